/* A train's variants side by side: the table that a pull request needs. */
#ifndef UG_ANALYSIS_ABLATION_H
#define UG_ANALYSIS_ABLATION_H

#include "analysis/formats.h"

bool ug_is_variant(const ug_result *result);

/* The variants of each train, by ug_result_case_key; less the trains of which none took a step. */
ug_groups ug_split_by_train(const ug_group *results);

/* Gives the results that it leaves to other tables. */
ug_group ug_md_ablations(ug_comment *comment, const ug_report_data *data);
void ug_html_ablations(FILE *out, const ug_report_data *data);

#endif

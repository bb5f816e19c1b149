/* Paired rounds, as reports show them. */
#ifndef UG_ANALYSIS_PAIRED_H
#define UG_ANALYSIS_PAIRED_H

#include "analysis/comment.h"
#include "analysis/groups.h"

ug_label ug_show_change(double ratio);              /* "+3.1%" */
ug_label ug_show_interval(const ug_result *result); /* "+2.9% to +3.4%" */

/* Sections of a report, which are left out if nothing was paired. */
void ug_md_paired(ug_comment *comment, const ug_group *results);
void ug_html_paired(FILE *out, const ug_group *results);

#endif

/* What a reference measures of its expected outputs: a quantizer's own error, or a router's near-ties. */
#ifndef UG_ANALYSIS_MEASURES_H
#define UG_ANALYSIS_MEASURES_H

#include "analysis/formats.h"

/* "snr 31.5 dB, saturated 0%": a new string, or NULL if the output has no measures. */
char *ug_describe_measures(const ug_result *result, const char *tensor);

void ug_md_measures(ug_comment *comment, const ug_report_data *data);
void ug_html_measures(FILE *out, const ug_report_data *data);

#endif

/* The writers behind ug_report. */
#ifndef UG_ANALYSIS_FORMATS_H
#define UG_ANALYSIS_FORMATS_H

#include "store/records.h"

#include <stdio.h>

typedef struct ug_report_data {
    const ug_records *records;
    const char *baseline;   /* NULL for none, as is `speedups` */
    const double *speedups; /* one for each result */
} ug_report_data;

void ug_report_csv(FILE *out, const ug_report_data *data);
void ug_report_json(FILE *out, const ug_report_data *data);
void ug_report_md(FILE *out, const ug_report_data *data);

/* Sections of the Markdown report. Each begins with a blank line, or prints nothing if it has nothing to say. */
void ug_md_timed(FILE *out, const ug_report_data *data);
void ug_md_untimed(FILE *out, const ug_records *records);
void ug_md_setup(FILE *out, const ug_records *records);

/* What ug_report_result prints, as a new string. */
char *ug_describe_result(const ug_result *result);

#endif

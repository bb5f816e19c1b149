/* Records as text for people and programs. */
#ifndef UG_ANALYSIS_REPORT_H
#define UG_ANALYSIS_REPORT_H

#include "store/records.h"

#include <stdio.h>

typedef struct ug_report_options {
    const char *format;   /* "md", "html", "junit", "csv" or "json" */
    const char *baseline; /* a kernel to give speed-ups over, or NULL */
    const char *plots;    /* a folder to write the plots into, or NULL */
} ug_report_options;

bool ug_report_check_format(const char *format, ug_error *error);

/* Fails, having printed nothing, on an unknown format or baseline, or on plots that cannot be written. */
bool ug_report(FILE *out, const ug_records *records, const ug_report_options *options, ug_error *error);

/* One result in full, as plain text: the verdict, its reasons, each output's figures and, for what failed, the worst
 * element, the contracts that would admit it and the command that replays it. */
void ug_report_result(FILE *out, const ug_result *result);

#endif

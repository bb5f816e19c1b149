/* Small runs, and their reports as strings. */
#ifndef TESTS_ANALYSIS_REPORTS_H
#define TESTS_ANALYSIS_REPORTS_H

#include "analysis/report.h"
#include "testing.h"

#include <stdlib.h>

/* Adds an untimed result of the case `op`/bf16/rows=`rows`/normal, and a run if there is none. */
ug_result *add_result(ug_records *records, const char *op, int rows, const char *kernel, ug_verdict verdict);
ug_result *add_timed(ug_records *records, int rows, const char *kernel, const char *method, double time_ns);

/* Frees the records. The text lasts until the next call. */
const char *report_of(ug_records *records, const char *format, const char *baseline);

int count_in(const char *text, const char *part);

#endif

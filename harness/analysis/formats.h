/* The writers behind ug_report. */
#ifndef UG_ANALYSIS_FORMATS_H
#define UG_ANALYSIS_FORMATS_H

#include "analysis/comment.h"
#include "analysis/groups.h"

#include <math.h>

typedef struct ug_report_data {
    const ug_records *records;
    const char *baseline;   /* NULL for none, as is `speedups` */
    const double *speedups; /* one for each result */
    ug_group latest;        /* the results that no later run repeats */
} ug_report_data;

static inline double ug_speedup_of(const ug_report_data *data, const ug_result *result)
{
    return data->speedups ? data->speedups[result - data->records->results] : NAN;
}

void ug_report_csv(FILE *out, const ug_report_data *data);
void ug_report_json(FILE *out, const ug_report_data *data);
void ug_report_md(FILE *out, const ug_report_data *data);
void ug_report_junit(FILE *out, const ug_report_data *data);
void ug_report_html(FILE *out, const ug_report_data *data);

/* What a Markdown report keeps first, if it cannot keep all. */
enum {
    UG_RANK_ALWAYS,
    UG_RANK_FAILURES,
    UG_RANK_VERDICTS,
    UG_RANK_MORE_FAILURES,
    UG_RANK_WARNINGS,
    UG_RANK_TIMES,
    UG_RANK_MEMORY,
    UG_RANK_NOTES,
    UG_RANK_DETAIL
};

void ug_md_timed(ug_comment *comment, const ug_report_data *data);
void ug_md_setup(ug_comment *comment, const ug_records *records, const ug_group *shown); /* a line for each run */

/* A row for each op, kernel and device, which counts its verdicts. */
ug_sheet ug_verdict_sheet(const ug_group *results);
ug_tone ug_verdict_tone(ug_verdict verdict);

/* What ug_report_result prints, as a new string. */
char *ug_describe_result(const ug_result *result);

#endif

/* What reports derive from a result, and how they show it. A figure that was not measured shows as "". */
#ifndef UG_ANALYSIS_FIGURES_H
#define UG_ANALYSIS_FIGURES_H

#include "store/records.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static inline const char *ug_or_empty(const char *text)
{
    return text ? text : "";
}

static inline bool ug_same_text(const char *a, const char *b)
{
    return strcmp(ug_or_empty(a), ug_or_empty(b)) == 0;
}

static inline const char *ug_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static inline double ug_measured(int64_t count)
{
    return count < 0 ? NAN : (double)count;
}

int64_t ug_count_characters(const char *text);
char *ug_clip(const char *text, int64_t most_characters); /* a new string, which ends in "..." if it was cut */
FILE *ug_open_text(char **text, size_t *size);            /* open_memstream, which aborts as ug_alloc does */

/* Its outputs are codes, so ulps and budgets say nothing of them. */
static inline bool ug_result_is_by_bits(const ug_result *result)
{
    return ug_same_text(result->engine, "bits");
}

bool ug_result_is_timed(const ug_result *result);
bool ug_result_is_emulated(const ug_result *result); /* its time says nothing of any device */

char *ug_result_case(const ug_result *result);     /* a new string: the id without its kernel */
char *ug_result_case_key(const ug_result *result); /* equal for results that had the same inputs and device */

const char *ug_short_device(const ug_result *result); /* without its maker */
double ug_share_rounded(const ug_result *result);     /* of all its judged elements */

/* NaN where it is unknown, or the time is emulated. */
double ug_time_over_floor(const ug_result *result);

/* A new array with each result's speed-up over the kernel `baseline` on the same case, device and seed: in the same
 * run, or else in the latest. It is NaN unless both were timed by one method, and not by emulation. Fails if no result
 * has that kernel. */
double *ug_speedups(const ug_records *records, const char *baseline, ug_error *error);

/* Rounding never carries these across the line that decides: 1.001 shows as 1.01, and 0.9999 as 99.9%. */
ug_label ug_show_used(double used);
ug_label ug_show_share(double share);

ug_label ug_show_ratio(double ratio); /* "1.25x" */
ug_label ug_show_measured_time(double ns);
ug_label ug_show_result_time(const ug_result *result); /* "1.25 ms emulated" */
ug_label ug_show_floor_share(double share);
ug_label ug_show_count(double count);
ug_label ug_show_byte_rate(double bytes_per_s);
ug_label ug_show_flop_rate(double flops_per_s);

#endif

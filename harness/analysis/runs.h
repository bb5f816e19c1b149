/* Several runs in one report. */
#ifndef UG_ANALYSIS_RUNS_H
#define UG_ANALYSIS_RUNS_H

#include "analysis/groups.h"

/* Moves the runs and results of `from` to the end of `to`. */
void ug_records_join(ug_records *to, ug_records *from);

/* Keeps the results whose ids match any of the globs, if there are globs. Fails if that leaves none. */
bool ug_records_filter(ug_records *records, const ug_names *globs, ug_error *error);

/* Orders rows of the runs by when they started, and then by row. Negative if `a` is the earlier. */
int ug_compare_runs(const ug_records *records, int64_t a, int64_t b);

/* For each id, device and seed, the result of the latest run. */
ug_group ug_latest_results(const ug_records *records);
const ug_result *ug_latest_of(const ug_records *records, const ug_group *group);

/* A new string: one line with what a reader needs to weigh or repeat the figures of some results of one run. */
char *ug_describe_run(const ug_run *run, const ug_group *results);

#endif

/* A sweep is the runs that together are one suite on one kind of device with one seed: its shards, their parts, and
 * their resumptions. */
#ifndef UG_ANALYSIS_SWEEPS_H
#define UG_ANALYSIS_SWEEPS_H

#include "analysis/groups.h"

typedef struct ug_sweep {
    int64_t *runs; /* rows of the records' runs */
    int64_t count;
    bool has_namesake; /* another differs only in the suite's text or its files of inputs */
} ug_sweep;

typedef struct ug_sweeps {
    ug_sweep *items; /* in the order of their first runs */
    int64_t count;
    int64_t *of_run;
} ug_sweeps;

ug_sweeps ug_sweeps_of(const ug_records *records);
void ug_sweeps_free(ug_sweeps *sweeps);

/* Fails if the shards of a sweep are of different builds, or divided the suite differently. `sources` names the file of
 * each run. */
bool ug_sweeps_check(const ug_sweeps *sweeps, const ug_records *records, const ug_names *sources, ug_error *error);

/* A new string that names the shards that are missing or unfinished, or NULL if there are none. */
char *ug_sweep_gaps(const ug_records *records, const ug_sweep *sweep);

/* The same for each sweep that has a result in `shown`, a line each. A shard that stands alone misses no others. */
char *ug_gaps_behind(const ug_records *records, const ug_group *shown);

/* Adds the numbers from `first` to `last` to a list such as "0,2-5". */
void ug_append_range(char **list, int64_t first, int64_t last);

#endif

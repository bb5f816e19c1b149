/* The results that a run owes: each of a suite's cases once, with the kernels that the filters and the shard leave. */
#ifndef UG_RUN_PLAN_H
#define UG_RUN_PLAN_H

#include "run/catalog.h"

typedef struct ug_task {
    const ug_entry *entry;
    char *id;
    char *skip_reason;         /* if it is plain already that it cannot run here */
    int64_t result;            /* its place among the run's results once it has one; else -1 */
    const ug_variant *variant; /* of a train, in the place of `entry` */
} ug_task;

typedef struct ug_planned_case {
    const ug_case *c;
    bool timed;
    ug_task *tasks;
    int64_t num_tasks;
    const ug_training *training; /* in the place of `c` */
    int64_t place;               /* among all the suite's cases */
} ug_planned_case;

typedef struct ug_plan {
    ug_planned_case *cases;
    int64_t num_cases;
    int64_t num_tasks;
    int64_t num_unsharded; /* the tasks that the filters leave in all shards together */
    uint64_t split;        /* a digest of which case goes to which shard */

    /* For each of the suite's `known`: a result that it covers was left out by the filters; or else by the shard. */
    bool *known_filtered, *known_elsewhere;
} ug_plan;

typedef struct ug_selection {
    const ug_names *filters; /* globs on result ids; none keeps all */
    int64_t shard, num_shards;
    int64_t part, num_parts; /* of the shard; all of it if `num_parts` is 0 or 1 */
} ug_selection;

/* It points into the catalog and the suite. */
ug_plan ug_plan_make(const ug_catalog *catalog, const ug_suite *suite, ug_selection selection);
void ug_plan_free(ug_plan *plan);

/* What one result of the case is estimated to cost, in output elements. It depends on nothing of the machine. */
double ug_result_cost(const ug_planned_case *planned, bool timed);

#endif

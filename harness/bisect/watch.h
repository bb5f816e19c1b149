/* The figures that a bisect watches, and where a step stands by them. */
#ifndef UG_BISECT_WATCH_H
#define UG_BISECT_WATCH_H

#include "analysis/groups.h"
#include "bisect/metric.h"

/* One run's results. All zeros is an empty one. */
typedef struct ug_reading {
    ug_records records;
    ug_groups by_id;
} ug_reading;

bool ug_reading_load(ug_reading *reading, const char *path, ug_error *error);
void ug_reading_free(ug_reading *reading);

/* The place of a figure. Its names belong to the reading that it was found in. */
typedef struct ug_item {
    const char *id;
    const char *tensor; /* NULL for a figure of the whole result */
    double gap;         /* its distance from one end to the other */
} ug_item;

typedef struct ug_watch {
    const ug_metric *metric;
    ug_item *items;
    int64_t count;
} ug_watch;

ug_figure ug_figure_at(const ug_reading *reading, const ug_item *item);

/* Every figure that both ends have. The caller frees `items`, here and below. */
ug_watch ug_watch_ends(const ug_metric *metric, const ug_reading *good, const ug_reading *bad);

/* Those that differ from `a` to `b` by at least that share of their gap. */
ug_watch ug_watch_moved(const ug_watch *watch, const ug_reading *a, const ug_reading *b, double least_share);

typedef enum ug_side { UG_UNCLEAR, UG_BEFORE, UG_AFTER } ug_side;

/* Whether `reading` has become as `after` is. One that is like neither has not. The watched figures vote, and those
 * that are missing or too noisy abstain. */
ug_side ug_side_of(const ug_watch *watch, const ug_reading *reading, const ug_reading *before, const ug_reading *after);

#endif

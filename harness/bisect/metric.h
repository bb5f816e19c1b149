/* What a bisect follows: a figure of each result, or of each of its outputs. */
#ifndef UG_BISECT_METRIC_H
#define UG_BISECT_METRIC_H

#include "store/records.h"

/* Either may be NULL, if the run lacks it. */
typedef struct ug_figure {
    const ug_result *result;
    const ug_output *output;
} ug_figure;

typedef struct ug_metric {
    const char *name;
    bool of_outputs;
    bool paired; /* a figure is a ratio to the good end's build, timed in the same run */
    bool (*exists)(ug_figure figure);
    bool (*differ)(ug_figure a, ug_figure b);     /* as `compare` would find, in either direction */
    double (*distance)(ug_figure a, ug_figure b); /* finite */
    ug_label (*show)(ug_figure figure);
    bool (*undecided)(ug_figure figure, ug_figure a, ug_figure b); /* optional: it may be nearer to either */
} ug_metric;

const ug_metric *ug_find_metric(const char *name, ug_error *error);

#endif

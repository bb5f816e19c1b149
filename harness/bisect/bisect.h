/* Finds the commit, or the value, at which a suite's results moved. */
#ifndef UG_BISECT_BISECT_H
#define UG_BISECT_BISECT_H

#include "bisect/metric.h"

#include <stdio.h>

typedef struct ug_bisect_options {
    const char *good, *bad; /* commits; or else */
    ug_names values;        /* from the good one to the bad one */
    const ug_metric *metric;
    const char *setup; /* a shell command, or NULL */
    const char *suite;
    const ug_names *plugins;
    const char *python;
    const ug_names *kept; /* paths in the checkout that stay as they are now */
    const char *save;     /* a folder for each step's run and log, or NULL */
    ug_names run_options; /* handed to `ulpgate run` as they are */
    FILE *progress;
} ug_bisect_options;

typedef enum ug_finding {
    UG_NO_FINDING, /* the error says why */
    UG_FOUND_RANGE,
    UG_FOUND_EXACTLY
} ug_finding;

/* Prints what it finds as Markdown. The process must be a keeper (process.h). */
ug_finding ug_bisect(const ug_bisect_options *options, FILE *out, ug_error *error);

#endif

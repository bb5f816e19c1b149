/* Replays a stored result, says where and how it is wrong, and finds a small case with the same fault. */
#ifndef UG_EXPLAIN_EXPLAIN_H
#define UG_EXPLAIN_EXPLAIN_H

#include "run/run.h"

#include <stdio.h>

typedef struct ug_explain_options {
    const char *path;
    const char *id;     /* or a glob that matches one result */
    const char *device; /* a glob, or NULL for any */
    int64_t seed;       /* or -1 for any */

    /* A backend, a Python or an engine that is NULL or automatic is as in the stored run; so are no plugins. */
    ug_judging_options judging; /* its output is the reproducer, or NULL for a name that is free */
    const char *file;           /* of saved tensors, or NULL to look for it */
    int tries;                  /* smaller cases */
    bool save, overwrite;
} ug_explain_options;

/* It prints as it goes, so what was found before a failure is not lost. */
bool ug_explain(FILE *out, const ug_explain_options *options, ug_error *error);

#endif

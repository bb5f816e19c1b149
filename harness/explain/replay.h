/* A stored result's kernel, loaded again, to be tried on its own case and on smaller ones. */
#ifndef UG_EXPLAIN_REPLAY_H
#define UG_EXPLAIN_REPLAY_H

#include "explain/explain.h"

/* It must not be moved once it is open. */
typedef struct ug_replay {
    const ug_explain_options *options;
    const ug_result *stored;
    const ug_run *stored_run;
    bool has_kernel; /* or else the outputs are saved tensors too: a result of `check` */

    ug_names words;   /* of the stored command */
    ug_names plugins; /* as --plugin would name them */
    char *missing;    /* the run's plugins that are gone */
    ug_catalog_options loading;
    ug_catalog catalog;
    ug_run run; /* this one */
    ug_engine_choice engine;
    bool timing;

    ug_case c;
    char *file;
} ug_replay;

/* The caller sets the first three fields, and the rest to zero. */
bool ug_replay_open(ug_replay *replay, ug_error *error);
void ug_replay_close(ug_replay *replay); /* also after a failed open */

/* The kernel on a case, as `run` would plan it. It points to `asked`, and is empty if no such kernel is loaded. */
ug_plan ug_replay_plan(const ug_replay *replay, ug_suite_case *asked);

/* A new string: whether the fresh result is the stored one, and a line for each reason why it may not be. */
char *ug_replay_differences(const ug_replay *replay, const ug_result *fresh);

#endif

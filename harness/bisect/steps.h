/* A step is one commit or value: built by --setup in a folder of its own, and measured by a child `ulpgate run`. */
#ifndef UG_BISECT_STEPS_H
#define UG_BISECT_STEPS_H

#include "bisect/bisect.h"
#include "bisect/scratch.h"
#include "bisect/watch.h"

typedef struct ug_step {
    char *name;  /* the full hash, or the value */
    char *brief; /* the short hash, or the value */
    char *folder;
    int number;
    ug_names plugins;
    char *failure;  /* why it could not be measured, or NULL */
    char *log_tail; /* what it printed last, if it failed */
    ug_reading reading;
} ug_step;

/* The first step is the good end. */
typedef struct ug_steps {
    const ug_bisect_options *options;
    ug_scratch_folder scratch;
    char *suite;
    ug_step **items;
    int64_t count;
} ug_steps;

bool ug_steps_open(ug_steps *steps, const ug_bisect_options *options, const char *checkout, ug_error *error);
void ug_steps_close(ug_steps *steps); /* also after a failed open */

ug_step *ug_steps_find(const ug_steps *steps, const char *name); /* NULL if it has not been tried */

/* These two fail only if the bisect cannot go on. What concerns the step alone sets its `failure`. */
ug_step *ug_step_build(ug_steps *steps, const char *name, ug_error *error);
bool ug_step_measure(const ug_steps *steps, ug_step *step, ug_reading *reading, ug_error *error);

/* Removes its files, unless paired rounds still need them. */
void ug_step_finish(const ug_steps *steps, const ug_step *step);

#endif

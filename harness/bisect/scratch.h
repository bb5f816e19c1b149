/* The scratch folder, and how the user's paths map into it.
 *
 *     ROOT/kept/     a copy of what --keep names
 *     ROOT/N/        step N: tree/ (the commit), site/, cache/, tmp/, log, and the scripts `enter` and `python` */
#ifndef UG_BISECT_SCRATCH_H
#define UG_BISECT_SCRATCH_H

#include "core/base.h"

typedef struct ug_scratch_folder {
    char *root;
    char *here;           /* the current folder */
    const char *checkout; /* NULL if no commits are involved */
} ug_scratch_folder;

bool ug_scratch_folder_open(ug_scratch_folder *scratch, const char *checkout, const ug_names *kept, ug_error *error);
void ug_scratch_folder_close(ug_scratch_folder *scratch); /* also after a failed open */

/* New strings. */
char *ug_absolute_path(const ug_scratch_folder *scratch, const char *path);

/* Absolute, and in the step's tree if `path` is in the checkout. It need not exist. */
char *ug_path_at_step(const ug_scratch_folder *scratch, const char *step, const char *path);

/* Fills in the folder of a step, with a tree if `name` is a commit. `STEP/enter COMMAND...` then runs a command in the
 * step's environment. */
bool ug_step_make(const ug_scratch_folder *scratch, const char *step, const char *name, ug_error *error);

/* Makes STEP/python start that interpreter in the step's environment, even in a run that belongs to another step. */
bool ug_step_set_python(const char *step, const char *python, ug_error *error);

void ug_step_empty_caches(const char *step);
void ug_remove_folder(const char *folder);

#endif

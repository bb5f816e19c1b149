/* A case made from tensors that a user saved: for `check`, and for `inputs = file(...)` in a suite. */
#ifndef UG_OP_SAVED_H
#define UG_OP_SAVED_H

#include "core/safetensors.h"
#include "op/case.h"

typedef struct ug_saved {
    ug_case c;                         /* checked; `file` is the path given, which must outlive this */
    ug_tensor tensors[UG_MAX_TENSORS]; /* in the op's shapes; read-only; `data` is NULL for what the file lacks */
    struct ug_saved_storage *storage;
} ug_saved;

typedef enum ug_saved_use {
    UG_SAVED_INPUTS, /* for a kernel to run on: every input must be there, and outputs are ignored */
    UG_SAVED_OUTPUTS /* to be judged: an output must be there; d_y and its like only if a gradient is */
} ug_saved_use;

/* Dims and dtype come from the tensors; other params from `settings` ("eps=1e-5"), then the file's metadata, then
 * their defaults. Inputs are given in the signature's dtypes, and have passed the op's check_inputs. An upstream
 * gradient that is absent and not needed is given as zeros. Outputs keep the dtype they were saved in. */
bool ug_saved_open(ug_saved *saved, const ug_op *op, const char *path, const ug_names *settings, ug_saved_use use,
                   ug_error *error);

typedef struct ug_saved_reading {
    const ug_names *settings;
    const ug_names *map; /* "NAME=KEY", for what the file holds under another key than the op's name; may be NULL */
    ug_saved_use use;
} ug_saved_reading;

bool ug_saved_open_mapped(ug_saved *saved, const ug_op *op, const char *path, ug_saved_reading reading,
                          ug_error *error);

/* The same for tensors in memory. `name` stands for the path; it and the tensors' data must outlive `saved`. */
bool ug_saved_bind(ug_saved *saved, const ug_op *op, const char *name, const ug_bundle *bundle,
                   const ug_names *settings, ug_saved_use use, ug_error *error);

void ug_saved_close(ug_saved *saved); /* also safe on all zeros, and after a failed open */

#endif

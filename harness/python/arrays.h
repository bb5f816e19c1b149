/* What ulpgate/_library.py calls to judge and save arrays. It mirrors these structs. */
#ifndef UG_PYTHON_ARRAYS_H
#define UG_PYTHON_ARRAYS_H

#include <ulpgate/types.h>

/* Dense and row-major, in host memory. */
typedef struct ug_py_array {
    const char *name;
    const char *dtype; /* as ug_dtype_name spells it; e2m1 is packed, and its last axis counts bytes */
    void *data;
    int64_t rank;
    int64_t shape[UG_MAX_RANK];
} ug_py_array;

/* One call of an op. Each list ends with NULL, or with an array whose name is NULL. */
typedef struct ug_py_call {
    const char *op;
    const char *const *plugins; /* files that bring more ops */
    const ug_py_array *arrays;
    const char *const *settings; /* "eps=1e-5" */
} ug_py_call;

/* Each of these three gives JSON, to be freed by ug_py_free; or NULL. */

/* {"params": [NAME...], "bools": [NAME...], "tensors": [{"name", "role", "dtype", "only_with"}...]}. It reads only `op`
 * and `plugins`. */
char *ug_py_signature(const ug_py_call *call, ug_error *error);

/* {"absent": [NAME...]}: the tensors that a call with these settings and arrays lacks. It reads no array's data. */
char *ug_py_absent(const ug_py_call *call, ug_error *error);

/* A row of the results table, with its outputs and its `text`. With `threads` 0 it takes every core. */
char *ug_py_check(const ug_py_call *call, const char *contract, const char *oracle, int threads, ug_error *error);

void ug_py_free(char *json);

/* Writes a safetensors file with the settings as its metadata, unless `ulpgate check` would refuse it. */
bool ug_py_save(const ug_py_call *call, const char *path, ug_error *error);

#endif

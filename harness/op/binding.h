/* The steps of ug_saved_bind: which saved tensor is which of the op's, what case they make, and their values. */
#ifndef UG_OP_BINDING_H
#define UG_OP_BINDING_H

#include "op/saved.h"

/* Indexed like the signature. NULL for a tensor that is absent or ignored. */
typedef struct ug_binding {
    const ug_named_tensor *sources[UG_MAX_TENSORS];
} ug_binding;

/* The value of the last "key=value" with this key, or NULL. */
const char *ug_value_of(const ug_names *pairs, const char *key);

/* As ug_tensor_read, also for the integer types that only files have. */
void ug_read_saved_values(const ug_named_tensor *source, int64_t first, int64_t count, double *values);

/* Whether a tensor is given whose presence this param governs. */
bool ug_binding_implies(const ug_binding *binding, const ug_op *op, int param);

/* Finds the op's tensors by name, and refuses a bundle that lacks one which this use needs. */
bool ug_bind_names(ug_binding *binding, const ug_op *op, const ug_bundle *bundle, ug_saved_use use, ug_error *error);

/* Sets the case's dtype and params, checks it, and checks every source's shape against it. */
bool ug_bind_case(const ug_binding *binding, ug_case *c, const ug_names *settings, const ug_names *metadata,
                  ug_error *error);

#endif

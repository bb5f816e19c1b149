/* Cases: building them from words, checking them, and their ids and shapes. */
#ifndef UG_OP_CASE_H
#define UG_OP_CASE_H

#include "core/base.h"

#include <ulpgate/op.h>

/* Whether an optional field is set. An op that was built against an older header ends before it. */
#define UG_OP_HAS(op, field) ((op)->size > offsetof(ug_op, field) && (op)->field)

/* The ops that are loaded. All zeros is the empty set. */
typedef struct ug_ops {
    const ug_op **items;
    int64_t count;
} ug_ops;

bool ug_ops_add(ug_ops *ops, const ug_op *op, ug_error *error); /* refuses a malformed op, or a second of one name */
void ug_ops_free(ug_ops *ops);

/* Look-ups by name. On a miss they give NULL or -1, and the error suggests the nearest name. */
const ug_op *ug_find_op(const ug_ops *ops, const char *name, ug_error *error);
const ug_pattern *ug_find_pattern(const ug_op *op, const char *name, ug_error *error);
int ug_find_param(const ug_op *op, const char *name, ug_error *error);
int ug_find_tensor(const ug_op *op, const char *name, ug_error *error);

const char *ug_role_name(ug_role role); /* "input", "upstream", "output" or "gradient" */

int ug_num_params(const ug_op *op);
int ug_num_tensors(const ug_op *op);

/* A contract with its modifiers, as in "llama+serial". */
typedef struct ug_terms {
    const ug_contract *contract;
    bool serial; /* a term of an f32 sum may pass through every addition */
} ug_terms;

bool ug_terms_parse(const ug_op *op, const char *name, ug_terms *terms, ug_error *error); /* NULL or "": the default */
ug_label ug_show_terms(ug_terms terms);
const char *ug_terms_unfit(ug_terms terms, const ug_case *c); /* why they say nothing of the case, or NULL */

/* bf16, dense, the default pattern and params; the dims are unset (NaN). */
ug_case ug_case_of(const ug_op *op);

/* Setters check the kind of the value. Text serves any kind of param. */
bool ug_case_set_number(ug_case *c, int param, double value, ug_error *error);
bool ug_case_set_text(ug_case *c, int param, const char *text, ug_error *error);
bool ug_case_set_dtype(ug_case *c, const char *name, ug_error *error);
bool ug_case_set_strides(ug_case *c, const char *name, ug_error *error);

/* Every dim is set, the op accepts the params, and no tensor is absurdly large. The functions below need this. */
bool ug_case_check(const ug_case *c, ug_error *error);

/* Why the case's pattern cannot be made for its params, or NULL. */
const char *ug_case_unfit(const ug_case *c);

/* New strings. The id is "OP/DTYPE/PARAMS/INPUTS". PARAMS lists the dims, then whatever is not at its default; INPUTS
 * is the pattern's name, or "file:" and the file's base name. */
char *ug_case_id(const ug_case *c);
char *ug_case_params(const ug_case *c);
char *ug_case_inputs(const ug_case *c);
ug_names ug_case_pairs(const ug_case *c); /* "eps=1e-06" for every param */
ug_label ug_show_param(const ug_param *param, double value);

/* The dtype and shape of one tensor, or of each; `data` is NULL. */
ug_tensor ug_case_tensor(const ug_case *c, int tensor);
void ug_case_tensors(const ug_case *c, ug_tensor tensors[UG_MAX_TENSORS]);

/* The leading elements of an output that a kernel writes, given these inputs. */
int64_t ug_case_written(const ug_case *c, const ug_tensor *tensors, int tensor);

/* Elements from one row to the next in a kernel's buffer. */
int64_t ug_case_pitch(const ug_case *c, int tensor);

/* The elements of all outputs, or the op's `effort` if that is more: a measure of what judging costs. */
int64_t ug_case_elements(const ug_case *c);

#endif

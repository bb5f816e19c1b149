/* Ops composed into a model, with its data and its optimizer. Layers run in order, and each takes data, weights and
 * earlier layers' outputs. The backward needs no description: d_X is the gradient of X. */
#ifndef UG_OP_MODEL_H
#define UG_OP_MODEL_H

#include "op/case.h"

typedef struct ug_model_tensor {
    char *name; /* "LAYER.TENSOR"; data has the suite's own names */
    enum ug_model_kind { UG_DATA, UG_WEIGHT, UG_ACTIVATION } kind;
    int64_t layer; /* the first that has it, or -1 for data that none takes */
    int place;     /* in that layer's signature */
    int readers;
    double mean, deviation; /* of a weight's start */
    ug_tensor values;       /* of data: one step's shape, in f64. Its memory is owned, and holds every step. */
} ug_model_tensor;

typedef struct ug_layer {
    char *name; /* what comes before a dot names its block */
    ug_case c;
    int64_t tensors[UG_MAX_TENSORS]; /* of its inputs and outputs; otherwise -1 */
} ug_layer;

typedef struct ug_model {
    ug_dtype dtype;
    int64_t steps;
    ug_model_tensor *tensors;
    int64_t num_tensors;
    ug_layer *layers;
    int64_t num_layers;
    int64_t loss; /* a scalar of the last layer */

    ug_case optimizer; /* with no dims */
    bool scheduled[UG_MAX_PARAMS];
    double (*schedule)[UG_MAX_PARAMS]; /* the optimizer's params at each step */
    const ug_op *sum;                  /* adds the gradients of a tensor that has several readers; may be NULL */
} ug_model;

void ug_model_free(ug_model *model);

/* The place of the tensor PREFIX + NAME, such as "d_" "x"; or -1. */
int ug_tensor_named(const ug_op *op, const char *prefix, const char *name);

/* The place of the n-th tensor with this role, from 0; or -1. */
int ug_nth_tensor(const ug_op *op, ug_role role, int n);

/* Sets those of the case's dims that are unset from a tensor's shape, whose leading axes fold into the op's first. */
void ug_case_take_dims(ug_case *c, int tensor, const ug_tensor *shape);
bool ug_case_accepts(const ug_case *c, int tensor, const ug_tensor *shape, ug_error *error);

/* These take the dtype in which the model is run, which need not be its own. */
ug_case ug_layer_case(const ug_layer *layer, ug_dtype dtype);
ug_tensor ug_model_shape(const ug_model *model, int64_t tensor, ug_dtype dtype);

/* The case that first updates a weight of this shape, and the one that adds two gradients. */
bool ug_update_case(const ug_model *model, const ug_tensor *shape, ug_case *c, ug_error *error);
bool ug_sum_case(const ug_model *model, const ug_tensor *shape, ug_case *c, ug_error *error);

/* A case of the optimizer, with the params of this step, from 1. */
ug_case ug_case_at_step(const ug_model *model, ug_case c, int64_t step);

/* Of the layers that read the tensor, those that give it a gradient. */
int ug_num_gradients(const ug_model *model, int64_t tensor);

/* The first layer of the run of layers that share this one's block; or -1 if its name has no dot. */
int64_t ug_block_start(const ug_model *model, int64_t layer);

#endif

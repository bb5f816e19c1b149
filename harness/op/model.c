#include "op/model.h"

#include "core/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void ug_model_free(ug_model *model)
{
    for (int64_t i = 0; i < model->num_tensors; i++) {
        free(model->tensors[i].name);
        free(model->tensors[i].values.data);
    }
    for (int64_t i = 0; i < model->num_layers; i++)
        free(model->layers[i].name);
    free(model->tensors);
    free(model->layers);
    free(model->schedule);
    *model = (ug_model){0};
}

int ug_tensor_named(const ug_op *op, const char *prefix, const char *name)
{
    const size_t length = strlen(prefix);
    for (int t = 0; op->tensors[t].name; t++)
        if (strncmp(op->tensors[t].name, prefix, length) == 0 && strcmp(op->tensors[t].name + length, name) == 0)
            return t;
    return -1;
}

int ug_nth_tensor(const ug_op *op, ug_role role, int n)
{
    for (int t = 0; op->tensors[t].name; t++)
        if (op->tensors[t].role == role && n-- == 0)
            return t;
    return -1;
}

/* With exactly `rank` axes: leading ones are multiplied together, or added with extent 1. */
static ug_tensor folded(const ug_tensor *tensor, int rank)
{
    ug_tensor result = {.dtype = tensor->dtype, .rank = rank};
    for (int axis = 0; axis < UG_MAX_RANK; axis++)
        result.shape[axis] = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        result.shape[UG_MAX(axis + rank - tensor->rank, 0)] *= tensor->shape[axis];
    return result;
}

void ug_case_take_dims(ug_case *c, int tensor, const ug_tensor *shape)
{
    ug_names axes = ug_names_split(c->op->tensors[tensor].shape);
    const ug_tensor given = folded(shape, (int)axes.count);
    for (int axis = 0; axis < given.rank; axis++) {
        ug_error ignored;
        const int param = ug_find_param(c->op, axes.items[axis], &ignored);
        if (param >= 0 && isnan(c->params[param]))
            c->params[param] = (double)given.shape[axis];
    }
    ug_names_free(&axes);
}

bool ug_case_accepts(const ug_case *c, int tensor, const ug_tensor *shape, ug_error *error)
{
    const ug_tensor declared = ug_case_tensor(c, tensor);
    const ug_tensor wanted = folded(&declared, declared.rank), given = folded(shape, declared.rank);
    if (wanted.dtype == given.dtype && memcmp(wanted.shape, given.shape, sizeof given.shape) == 0)
        return true;
    return ug_fail(error, "%s of %s must be %s %s, not %s %s", c->op->tensors[tensor].name, c->op->name,
                   ug_dtype_name(declared.dtype), ug_show_shape(&declared).text, ug_dtype_name(shape->dtype),
                   ug_show_shape(shape).text);
}

ug_case ug_layer_case(const ug_layer *layer, ug_dtype dtype)
{
    ug_case c = layer->c;
    c.dtype = dtype;
    return c;
}

ug_tensor ug_model_shape(const ug_model *model, int64_t tensor, ug_dtype dtype)
{
    const ug_model_tensor *of = &model->tensors[tensor];
    const ug_case c = ug_layer_case(&model->layers[of->layer], dtype);
    return ug_case_tensor(&c, of->place);
}

static bool fit(ug_case *c, const int *places, int count, const ug_tensor *shape, ug_error *error)
{
    c->dtype = shape->dtype;
    ug_case_take_dims(c, places[0], shape);
    bool ok = ug_case_check(c, error);
    for (int i = 0; ok && i < count; i++)
        ok = ug_case_accepts(c, places[i], shape, error);
    return ok;
}

ug_case ug_case_at_step(const ug_model *model, ug_case c, int64_t step)
{
    for (int i = 0; i < UG_MAX_PARAMS; i++)
        c.params[i] = model->scheduled[i] ? model->schedule[step - 1][i] : c.params[i];
    return c;
}

bool ug_update_case(const ug_model *model, const ug_tensor *shape, ug_case *c, ug_error *error)
{
    const ug_op *op = model->optimizer.op;
    const int places[] = {ug_tensor_named(op, "", "param"), ug_tensor_named(op, "", "grad")};
    *c = ug_case_at_step(model, model->optimizer, 1);
    if (places[0] < 0 || places[1] < 0)
        return ug_fail(error, "%s is no optimizer: it lacks the inputs param and grad", op->name);
    if (!fit(c, places, UG_COUNT(places), shape, error))
        return false;
    for (int t = 0; op->tensors[t].name; t++) {
        const ug_tensor state = ug_case_tensor(c, t);
        if (op->tensors[t].role != UG_INPUT || t == places[1] || !ug_present(&state))
            continue;
        const int next = ug_tensor_named(op, "new_", op->tensors[t].name);
        if (next < 0)
            return ug_fail(error, "%s cannot be carried from step to step: %s has no new_%s", op->tensors[t].name,
                           op->name, op->tensors[t].name);
        if (!ug_case_accepts(c, next, &state, error))
            return false;
    }
    return true;
}

bool ug_sum_case(const ug_model *model, const ug_tensor *shape, ug_case *c, ug_error *error)
{
    const ug_op *op = model->sum;
    const int places[] = {ug_nth_tensor(op, UG_INPUT, 0), ug_nth_tensor(op, UG_INPUT, 1),
                          ug_nth_tensor(op, UG_OUTPUT, 0)};
    *c = ug_case_of(op);
    if (places[1] < 0 || places[2] < 0 || ug_nth_tensor(op, UG_INPUT, 2) >= 0)
        return ug_fail(error, "%s cannot add gradients: that takes an op with two inputs and an output", op->name);
    return fit(c, places, UG_COUNT(places), shape, error);
}

int ug_num_gradients(const ug_model *model, int64_t tensor)
{
    int count = 0;
    for (const ug_layer *layer = model->layers; layer < model->layers + model->num_layers; layer++) {
        const ug_op *op = layer->c.op;
        for (int t = 0; op->tensors[t].name; t++)
            count += layer->tensors[t] == tensor && op->tensors[t].role == UG_INPUT &&
                     ug_tensor_named(op, "d_", op->tensors[t].name) >= 0;
    }
    return count;
}

int64_t ug_block_start(const ug_model *model, int64_t layer)
{
    const char *name = model->layers[layer].name, *dot = strchr(name, '.');
    while (dot && layer > 0 && strncmp(model->layers[layer - 1].name, name, (size_t)(dot - name) + 1) == 0)
        layer--;
    return dot ? layer : -1;
}

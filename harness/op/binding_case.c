/* A saved tensor may have more axes than the op's: the leading ones are batch axes, and fold into the op's first. */
#include "op/binding.h"

#include "core/tensor.h"
#include "op/links.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool set_dtype(const ug_binding *binding, ug_case *c, ug_error *error)
{
    for (int t = 0; c->op->tensors[t].name; t++) {
        const ug_named_tensor *source = binding->sources[t];
        if (!source || c->op->tensors[t].dtype != UG_T || !ug_is_input(&c->op->tensors[t]))
            continue;
        if (!ug_dtype_is_float(source->tensor.dtype))
            return ug_fail(error, "%s sets the dtype, which is bf16, f16 or f32, but it holds integers", source->name);
        return ug_case_set_dtype(c, ug_dtype_name(source->tensor.dtype), error) ||
               ug_fail(error, "%s sets the dtype: %s", source->name, error->message);
    }
    return true;
}

/* The first choice that means this dtype. With none the default stays, and the tensor is converted or refused. */
static void choose_dtype(ug_case *c, int param, ug_dtype dtype)
{
    int choice = 0;
    while (c->op->params[param].choices[choice] && ug_chosen_dtype(c, param, choice) != dtype)
        choice++;
    if (c->op->params[param].choices[choice])
        c->params[param] = choice;
}

/* Backwards, so that a link's first input decides. An integer is left unset, for the shapes to give. */
static void follow_links(const ug_binding *binding, ug_case *c)
{
    for (int t = ug_num_tensors(c->op) - 1; t >= 0; t--) {
        const int presence = ug_linked_param(c->op, t, UG_SETS_PRESENCE);
        const int chooser = ug_linked_param(c->op, t, UG_SETS_DTYPE);
        if (presence >= 0 && !ug_binding_implies(binding, c->op, presence))
            c->params[presence] = 0;
        else if (presence >= 0)
            c->params[presence] = c->op->params[presence].kind == UG_BOOL ? 1 : NAN;
        if (chooser >= 0 && binding->sources[t] && ug_is_input(&c->op->tensors[t]))
            choose_dtype(c, chooser, binding->sources[t]->tensor.dtype);
    }
}

/* A setting, or the metadata, may contradict the tensors that are there. */
static bool check_presence(const ug_binding *binding, const ug_case *c, int t, ug_error *error)
{
    const int param = ug_linked_param(c->op, t, UG_SETS_PRESENCE);
    if (param < 0 || (c->params[param] != 0) == ug_binding_implies(binding, c->op, param))
        return true;
    const ug_param *p = &c->op->params[param];
    return ug_fail(error, "%s is set to %s, but the tensor %s is %s", p->name, ug_show_param(p, c->params[param]).text,
                   c->op->tensors[t].name, c->params[param] != 0 ? "missing" : "given");
}

/* How many of the tensor's axes fold into the first of `rank`. With none, that axis has extent 1. */
static int batch_axes(const ug_tensor *tensor, int rank)
{
    return rank ? tensor->rank - rank + 1 : tensor->rank;
}

static double folded_extent(const ug_tensor *tensor, int rank, int axis)
{
    const int batch = batch_axes(tensor, rank);
    if (axis > 0)
        return (double)tensor->shape[batch + axis - 1];
    double extent = 1;
    for (int i = 0; i < batch; i++)
        extent *= (double)tensor->shape[i];
    return extent;
}

/* An axis that is no param may be dropped, so a tensor with such an axis is asked only if it has every axis. */
static bool infer_dims(ug_case *c, const ug_tensor_spec *spec, const ug_tensor *tensor, ug_error *error)
{
    ug_names axes = ug_names_split(spec->shape);
    const int rank = (int)axes.count;
    int params[UG_MAX_RANK], least_batch = 0;
    for (int axis = 0; axis < rank; axis++) {
        params[axis] = ug_find_param(c->op, axes.items[axis], error);
        least_batch |= params[axis] < 0;
    }
    ug_names_free(&axes);
    bool ok = true;
    if (batch_axes(tensor, rank) < least_batch)
        ok = least_batch || ug_fail(error, "it needs the axes (%s)", spec->shape);
    else
        for (int axis = 0; ok && axis < rank; axis++)
            if (params[axis] >= 0 && isnan(c->params[params[axis]]))
                ok = ug_case_set_number(c, params[axis], folded_extent(tensor, rank, axis), error);
    return ok || ug_fail(error, "%s has shape %s: %s", spec->name, ug_show_shape(tensor).text, error->message);
}

const char *ug_value_of(const ug_names *pairs, const char *key)
{
    const size_t length = strlen(key);
    for (int64_t i = pairs->count - 1; i >= 0; i--)
        if (strncmp(pairs->items[i], key, length) == 0 && pairs->items[i][length] == '=')
            return pairs->items[i] + length + 1;
    return NULL;
}

static bool check_setting(const ug_op *op, const char *setting, ug_error *error)
{
    const char *equals = strchr(setting, '=');
    if (!equals)
        return ug_fail(error, "a setting is PARAM=VALUE, not '%s'", setting);
    char *name = ug_format("%.*s", (int)(equals - setting), setting);
    const bool ok = ug_find_param(op, name, error) >= 0;
    free(name);
    return ok;
}

static bool set_param(ug_case *c, int param, const ug_names *settings, const ug_names *metadata, ug_error *error)
{
    const ug_param *p = &c->op->params[param];
    const char *setting = ug_value_of(settings, p->name), *stored = ug_value_of(metadata, p->name);
    const double before = c->params[param];
    const bool from_shapes = p->kind == UG_DIM && !isnan(before);
    if (!setting)
        return !stored || from_shapes || ug_case_set_text(c, param, stored, error) ||
               ug_fail(error, "in the metadata, %s", error->message);
    if (!ug_case_set_text(c, param, setting, error))
        return false;
    return !from_shapes || c->params[param] == before ||
           ug_fail(error, "%s is set to %s, but the shapes give %s", p->name, setting, ug_show_number(before).text);
}

static bool check_shape(const ug_case *c, int t, const ug_tensor *tensor, ug_error *error)
{
    const ug_tensor wanted = ug_case_tensor(c, t);
    bool ok = batch_axes(tensor, wanted.rank) >= 0;
    for (int axis = 0; ok && axis < UG_MAX(wanted.rank, 1); axis++)
        ok = folded_extent(tensor, wanted.rank, axis) == (wanted.rank ? (double)wanted.shape[axis] : 1);
    if (ok)
        return true;
    char *params = ug_case_params(c);
    ug_fail(error, "%s has shape %s, but with %s it should be %s", c->op->tensors[t].name, ug_show_shape(tensor).text,
            params, ug_show_shape(&wanted).text);
    free(params);
    return false;
}

/* The batch axes, less those of extent 1. */
static ug_tensor batch_of(const ug_case *c, int t, const ug_tensor *tensor)
{
    ug_tensor batch = {0};
    const int count = batch_axes(tensor, ug_case_tensor(c, t).rank);
    for (int i = 0; i < count; i++)
        if (tensor->shape[i] != 1)
            batch.shape[batch.rank++] = tensor->shape[i];
    return batch;
}

/* Logits of [batch, seq, vocab] and targets of [seq, batch] fold alike, but would pair the wrong rows. */
static bool check_batches(const ug_binding *binding, const ug_case *c, int t, ug_error *error)
{
    const ug_named_tensor *source = binding->sources[t];
    const ug_tensor batch = batch_of(c, t, &source->tensor);
    for (int u = 0; batch.rank > 1 && u < t; u++) {
        const ug_named_tensor *earlier = binding->sources[u];
        const ug_tensor other = earlier ? batch_of(c, u, &earlier->tensor) : (ug_tensor){0};
        if (other.rank == batch.rank && ug_tensor_count(&other) == ug_tensor_count(&batch) &&
            memcmp(other.shape, batch.shape, sizeof batch.shape) != 0)
            return ug_fail(error, "%s has shape %s and %s has %s: their batch axes differ", earlier->name,
                           ug_show_shape(&earlier->tensor).text, source->name, ug_show_shape(&source->tensor).text);
    }
    return true;
}

static void let_op_infer(const ug_binding *binding, ug_case *c, const ug_names *settings, const ug_names *metadata)
{
    ug_tensor saved[UG_MAX_TENSORS] = {0};
    bool stated[UG_MAX_PARAMS] = {0};
    for (int t = 0; c->op->tensors[t].name; t++)
        if (binding->sources[t])
            saved[t] = binding->sources[t]->tensor;
    for (int i = 0; c->op->params[i].name; i++)
        stated[i] = ug_value_of(settings, c->op->params[i].name) || ug_value_of(metadata, c->op->params[i].name);
    c->op->infer(c, saved, stated);
}

static bool has_gradient(const ug_binding *binding, const ug_op *op)
{
    for (int t = 0; op->tensors[t].name; t++)
        if (binding->sources[t] && op->tensors[t].role == UG_GRADIENT)
            return true;
    return false;
}

/* For an op with `dtype_of`. An input that the case lacks is ignored, but no output goes unjudged without a word. */
static bool check_wanted(const ug_binding *binding, const ug_case *c, int t, ug_error *error)
{
    const ug_tensor_spec *spec = &c->op->tensors[t];
    const bool wanted = ug_case_dtype(c, t) != UG_NO_DTYPE;
    const bool is_read = spec->role == UG_INPUT || (spec->role == UG_UPSTREAM && has_gradient(binding, c->op));
    if (is_read && wanted && !binding->sources[t] && !spec->ones_if_absent && !spec->zero_if_absent)
        return ug_fail(error, "an input is missing: %s", spec->name);
    if (ug_is_input(spec) || wanted || !binding->sources[t])
        return true;
    char *params = ug_case_params(c);
    ug_fail(error, "%s is given, but with %s there is no such output; set the param that makes it one", spec->name,
            params);
    free(params);
    return false;
}

static bool set_params(const ug_binding *binding, ug_case *c, const ug_names *settings, const ug_names *metadata,
                       ug_error *error)
{
    for (int64_t i = 0; i < settings->count; i++)
        if (!check_setting(c->op, settings->items[i], error))
            return false;
    follow_links(binding, c);
    for (int t = 0; c->op->tensors[t].name; t++)
        if (binding->sources[t] && !infer_dims(c, &c->op->tensors[t], &binding->sources[t]->tensor, error))
            return false;
    for (int i = 0; c->op->params[i].name; i++)
        if (!set_param(c, i, settings, metadata, error))
            return false;
    if (UG_OP_HAS(c->op, infer))
        let_op_infer(binding, c, settings, metadata);
    for (int t = 0; c->op->tensors[t].name; t++)
        if (!check_presence(binding, c, t, error) ||
            (UG_OP_HAS(c->op, dtype_of) && !check_wanted(binding, c, t, error)))
            return false;
    return true;
}

bool ug_bind_case(const ug_binding *binding, ug_case *c, const ug_names *settings, const ug_names *metadata,
                  ug_error *error)
{
    bool ok =
        set_dtype(binding, c, error) && set_params(binding, c, settings, metadata, error) && ug_case_check(c, error);
    for (int t = 0; ok && c->op->tensors[t].name; t++)
        if (binding->sources[t] && ug_case_dtype(c, t) != UG_NO_DTYPE)
            ok = check_shape(c, t, &binding->sources[t]->tensor, error) && check_batches(binding, c, t, error);
    return ok;
}

#include "op/case.h"

#include "core/format.h"
#include "op/links.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define ONE_ODD "odd:" /* then a tensor's name */
static const char *const stride_names[] = {[UG_DENSE] = "dense", [UG_PADDED] = "padded", [UG_ODD] = "odd", NULL};

/* Far above any memory, and far enough below 2^63 that byte counts can be added and padded freely. */
#define MOST_ELEMENTS 0x1p48

/* The lists of an op are arrays of structs that open with a name, and end with a NULL one. */
static const char *name_at(const void *list, size_t stride, int index)
{
    return list ? *(const char *const *)((const char *)list + stride * (size_t)index) : NULL;
}

static int count_of(const void *list, size_t stride)
{
    int count = 0;
    while (name_at(list, stride, count))
        count++;
    return count;
}

static int find_in(const void *list, size_t stride, const char *what, const char *name, ug_error *error)
{
    const int count = count_of(list, stride);
    for (int i = 0; i < count; i++)
        if (strcmp(name_at(list, stride, i), name) == 0)
            return i;
    ug_names known = {0};
    for (int i = 0; i < count; i++)
        ug_names_add(&known, name_at(list, stride, i));
    ug_fail_unknown(error, what, name, &known);
    ug_names_free(&known);
    return -1;
}

#define COUNT_OF(list) count_of(list, sizeof *(list))
#define FIND_IN(list, what, name, error) find_in(list, sizeof *(list), what, name, error)

const char *ug_role_name(ug_role role)
{
    static const char *const names[] = {
        [UG_INPUT] = "input", [UG_UPSTREAM] = "upstream", [UG_OUTPUT] = "output", [UG_GRADIENT] = "gradient"};
    return names[role];
}

int ug_num_params(const ug_op *op)
{
    return COUNT_OF(op->params);
}

int ug_num_tensors(const ug_op *op)
{
    return COUNT_OF(op->tensors);
}

int ug_find_param(const ug_op *op, const char *name, ug_error *error)
{
    return FIND_IN(op->params, "param", name, error);
}

int ug_find_tensor(const ug_op *op, const char *name, ug_error *error)
{
    return FIND_IN(op->tensors, "tensor", name, error);
}

const ug_pattern *ug_find_pattern(const ug_op *op, const char *name, ug_error *error)
{
    const int index = FIND_IN(op->patterns, "input pattern", name, error);
    return index < 0 ? NULL : &op->patterns[index];
}

const ug_op *ug_find_op(const ug_ops *ops, const char *name, ug_error *error)
{
    const char **names = ug_alloc((size_t)ops->count + 1, sizeof *names);
    for (int64_t i = 0; i < ops->count; i++)
        names[i] = ops->items[i]->name;
    const int index = FIND_IN(names, "op", name, error);
    free(names);
    return index < 0 ? NULL : ops->items[index];
}

static bool check_axes(const ug_op *op, const ug_tensor_spec *spec, ug_error *error)
{
    ug_names axes = ug_names_split(spec->shape);
    bool ok = axes.count <= UG_MAX_RANK || ug_fail(error, "more than %d axes", UG_MAX_RANK);
    for (int64_t i = 0; ok && !op->extent && i < axes.count; i++)
        ok = ug_find_param(op, axes.items[i], error) >= 0;
    ug_names_free(&axes);
    return ok || ug_fail(error, "op '%s', the shape of %s: %s", op->name, spec->name, error->message);
}

bool ug_ops_add(ug_ops *ops, const ug_op *op, ug_error *error)
{
    if (op->size != sizeof *op && op->size != offsetof(ug_op, links) && op->size != offsetof(ug_op, dtype_of))
        return ug_fail(error, "an op's `size` is %u, but sizeof(ug_op) is %zu in this ulpgate", op->size, sizeof *op);
    if (!op->name || !op->params || !op->reference || !op->floor || !COUNT_OF(op->tensors) ||
        !COUNT_OF(op->contracts) || !COUNT_OF(op->patterns))
        return ug_fail(error, "op '%s' needs a name, params, tensors, a contract, a pattern, a floor and a reference",
                       op->name ? op->name : "");
    if (ug_num_params(op) > UG_MAX_PARAMS || ug_num_tensors(op) > UG_MAX_TENSORS ||
        COUNT_OF(op->points) > UG_MAX_POINTS)
        return ug_fail(error, "op '%s' has more than %d params, %d tensors or %d rounding points", op->name,
                       UG_MAX_PARAMS, UG_MAX_TENSORS, UG_MAX_POINTS);
    for (const ug_tensor_spec *spec = op->tensors; spec->name; spec++)
        if (!check_axes(op, spec, error))
            return false;
    if (!ug_links_check(op, error))
        return false;
    if (ug_find_op(ops, op->name, error))
        return ug_fail(error, "op '%s' is defined twice", op->name);
    *UG_PUSH(ops->items, ops->count) = op;
    return true;
}

void ug_ops_free(ug_ops *ops)
{
    free(ops->items);
    *ops = (ug_ops){0};
}

bool ug_terms_parse(const ug_op *op, const char *name, ug_terms *terms, ug_error *error)
{
    static const char *const modifiers[] = {"serial", NULL};
    char *base = ug_copy(name ? name : ""), *modifier = strchr(base, '+');
    if (modifier)
        *modifier++ = '\0';
    const int index = *base ? FIND_IN(op->contracts, "contract", base, error) : 0;
    const bool ok = index >= 0 && (!modifier || FIND_IN(modifiers, "contract modifier", modifier, error) >= 0);
    if (ok)
        *terms = (ug_terms){&op->contracts[index], modifier != NULL};
    free(base);
    return ok;
}

ug_label ug_show_terms(ug_terms terms)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%s%s", terms.contract->name, terms.serial ? "+serial" : "");
    return label;
}

const char *ug_terms_unfit(ug_terms terms, const ug_case *c)
{
    return terms.contract->unfit ? terms.contract->unfit(c) : NULL;
}

ug_case ug_case_of(const ug_op *op)
{
    ug_case c = {.op = op, .dtype = UG_BF16, .pattern = op->patterns};
    for (int i = 0; op->params[i].name; i++)
        c.params[i] = op->params[i].kind == UG_DIM ? NAN : op->params[i].fallback;
    return c;
}

bool ug_case_set_number(ug_case *c, int param, double value, ug_error *error)
{
    const ug_param *p = &c->op->params[param];
    const ug_label shown = ug_show_number(value);
    if (p->kind == UG_CHOICE || p->kind == UG_BOOL)
        return ug_case_set_text(c, param, shown.text, error);
    if (p->kind == UG_FLOAT && !isfinite(ug_round_to(value, UG_F32)))
        return ug_fail(error, "%s must be finite in f32, not %s", p->name, shown.text);
    if (p->kind != UG_FLOAT && !(value == floor(value) && fabs(value) < 0x1p53))
        return ug_fail(error, "%s must be an integer below 2^53, not %s", p->name, shown.text);
    if (p->kind == UG_DIM && value < 1)
        return ug_fail(error, "%s must be at least 1, not %s", p->name, shown.text);
    if (p->kind == UG_INT && value < 0 && ug_param_is_linked(c->op, param))
        return ug_fail(error, "%s must not be negative, but is %s", p->name, shown.text);
    c->params[param] = value + 0.0; /* -0 and 0 are one case */
    return true;
}

/* Metadata may have been written by Python, or as a number. */
static bool set_bool(ug_case *c, int param, const char *text, ug_error *error)
{
    if (c->op->params[param].fallback == UG_AUTOMATIC && strcmp(text, "auto") == 0) {
        c->params[param] = UG_AUTOMATIC;
        return true;
    }
    const bool yes = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (!yes && strcasecmp(text, "false") != 0 && strcmp(text, "0") != 0)
        return ug_fail(error, "%s must be true or false, not '%s'", c->op->params[param].name, text);
    c->params[param] = yes;
    return true;
}

/* A choice that is a dtype, such as bf16, has that dtype's other names too. */
static const char *spell_choice(const ug_param *p, const char *text)
{
    ug_dtype given, offered;
    ug_error unused;
    for (const char *const *choice = p->choices; *choice; choice++)
        if (strcmp(*choice, text) == 0)
            return text;
    for (const char *const *choice = p->choices; *choice && ug_dtype_parse(text, &given, &unused); choice++)
        if (ug_dtype_parse(*choice, &offered, &unused) && offered == given)
            return *choice;
    return text;
}

bool ug_case_set_text(ug_case *c, int param, const char *text, ug_error *error)
{
    const ug_param *p = &c->op->params[param];
    if (p->kind == UG_BOOL)
        return set_bool(c, param, text, error);
    if (p->kind == UG_CHOICE) {
        const int index = FIND_IN(p->choices, p->name, spell_choice(p, text), error);
        if (index >= 0)
            c->params[param] = index;
        return index >= 0;
    }
    char *end = NULL;
    const double value = strtod(text, &end);
    if (end == text || *end)
        return ug_fail(error, "%s must be a number, not '%s'", p->name, text);
    return ug_case_set_number(c, param, value, error);
}

bool ug_case_set_dtype(ug_case *c, const char *name, ug_error *error)
{
    ug_dtype dtype = UG_NO_DTYPE;
    if (!ug_dtype_parse(name, &dtype, error))
        return false;
    if (dtype != UG_BF16 && dtype != UG_F16 && dtype != UG_F32)
        return ug_fail(error, "a case's dtype is bf16, f16 or f32, not %s", ug_dtype_name(dtype));
    c->dtype = dtype;
    return true;
}

bool ug_case_set_strides(ug_case *c, const char *name, ug_error *error)
{
    if (strncmp(name, ONE_ODD, strlen(ONE_ODD)) == 0) {
        const int tensor = ug_find_tensor(c->op, name + strlen(ONE_ODD), error);
        if (tensor >= 0) {
            c->strides = UG_ONE_ODD;
            c->odd_tensor = tensor;
        }
        return tensor >= 0;
    }
    const int index = FIND_IN(stride_names, "strides", name, error);
    if (index >= 0)
        c->strides = (ug_strides)index;
    return index >= 0;
}

bool ug_case_check(const ug_case *c, ug_error *error)
{
    const ug_op *op = c->op;
    for (int i = 0; op->params[i].name; i++)
        if (isnan(c->params[i]))
            return ug_fail(error, "%s needs %s", op->name, op->params[i].name);
    if (op->check_params && !op->check_params(c, error))
        return false;
    for (int t = 0; op->tensors[t].name; t++) {
        const ug_tensor tensor = ug_case_tensor(c, t);
        double count = 1;
        for (int axis = 0; axis < tensor.rank; axis++)
            count *= (double)tensor.shape[axis];
        if (count > MOST_ELEMENTS)
            return ug_fail(error, "%s would have %.3g elements; the limit is 2^48", op->tensors[t].name, count);
    }
    return true;
}

const char *ug_case_unfit(const ug_case *c)
{
    return c->pattern && c->pattern->unfit ? c->pattern->unfit(c) : NULL;
}

double ug_param_value(const ug_case *c, int param)
{
    const bool open = c->op->params[param].kind == UG_BOOL && c->params[param] == UG_AUTOMATIC;
    return open && UG_OP_HAS(c->op, automatic) ? c->op->automatic(c, param) : c->params[param];
}

int64_t ug_case_written(const ug_case *c, const ug_tensor *tensors, int tensor)
{
    return UG_OP_HAS(c->op, written) ? c->op->written(c, tensors, tensor) : ug_tensor_count(&tensors[tensor]);
}

ug_label ug_show_param(const ug_param *param, double value)
{
    ug_label label = ug_show_number(value);
    if (param->kind == UG_CHOICE)
        snprintf(label.text, sizeof label.text, "%s", param->choices[(int)value]);
    if (param->kind == UG_BOOL)
        snprintf(label.text, sizeof label.text, "%s", value == UG_AUTOMATIC ? "auto" : value != 0 ? "true" : "false");
    return label;
}

char *ug_case_params(const ug_case *c)
{
    char *text = ug_copy("");
    for (int i = 0; c->op->params[i].name; i++) {
        const ug_param *p = &c->op->params[i];
        if (p->kind == UG_DIM || c->params[i] != p->fallback)
            ug_append(&text, ",", "%s=%s", p->name, ug_show_param(p, c->params[i]).text);
    }
    if (c->strides == UG_ONE_ODD)
        ug_append(&text, ",", "strides=" ONE_ODD "%s", c->op->tensors[c->odd_tensor].name);
    else if (c->strides != UG_DENSE)
        ug_append(&text, ",", "strides=%s", stride_names[c->strides]);
    return text;
}

ug_names ug_case_pairs(const ug_case *c)
{
    ug_names pairs = {0};
    for (int i = 0; c->op->params[i].name; i++)
        *UG_PUSH(pairs.items, pairs.count) =
            ug_format("%s=%s", c->op->params[i].name, ug_show_param(&c->op->params[i], c->params[i]).text);
    return pairs;
}

char *ug_case_inputs(const ug_case *c)
{
    if (c->pattern)
        return ug_copy(c->pattern->name);
    const char *slash = strrchr(c->file, '/');
    return ug_format("file:%s", slash ? slash + 1 : c->file);
}

char *ug_case_id(const ug_case *c)
{
    char *params = ug_case_params(c), *inputs = ug_case_inputs(c);
    char *id = ug_format("%s/%s/%s/%s", c->op->name, ug_dtype_name(c->dtype), params, inputs);
    free(params);
    free(inputs);
    return id;
}

static int64_t extent_of(const ug_case *c, const char *axis)
{
    for (int i = 0; c->op->params[i].name; i++)
        if (strcmp(c->op->params[i].name, axis) == 0)
            return ug_int(c, i);
    return c->op->extent(c, axis);
}

ug_tensor ug_case_tensor(const ug_case *c, int tensor)
{
    ug_tensor result = {.dtype = ug_case_dtype(c, tensor)};
    if (!ug_present(&result))
        return (ug_tensor){.rank = 1};
    ug_names axes = ug_names_split(c->op->tensors[tensor].shape);
    for (int64_t i = 0; i < axes.count; i++) {
        const int64_t extent = extent_of(c, axes.items[i]);
        if (extent != UG_NO_AXIS)
            result.shape[result.rank++] = extent;
    }
    ug_names_free(&axes);
    return result;
}

void ug_case_tensors(const ug_case *c, ug_tensor tensors[UG_MAX_TENSORS])
{
    for (int t = 0; c->op->tensors[t].name; t++)
        tensors[t] = ug_case_tensor(c, t);
}

/* Pitches differ between tensors, so that a kernel which uses one's for another shows. */
int64_t ug_case_pitch(const ug_case *c, int tensor)
{
    const ug_tensor shape = ug_case_tensor(c, tensor);
    const int64_t cols = ug_tensor_cols(&shape);
    if (shape.rank < 2 || c->strides == UG_DENSE)
        return cols;
    if (c->strides == UG_ONE_ODD)
        return cols + (tensor == c->odd_tensor);
    return c->strides == UG_PADDED ? ((cols + 63) / 64 + 1 + tensor) * 64 : cols + 1 + 2 * (int64_t)tensor;
}

int64_t ug_case_elements(const ug_case *c)
{
    int64_t elements = 0;
    for (int t = 0; c->op->tensors[t].name; t++) {
        const ug_tensor tensor = ug_case_tensor(c, t);
        elements += ug_is_input(&c->op->tensors[t]) ? 0 : ug_tensor_count(&tensor);
    }
    /* The oracle samples what would take more than the cap. */
    const int64_t effort = UG_OP_HAS(c->op, effort) ? (int64_t)fmin(c->op->effort(c), 0x1p33) : 0;
    return UG_MAX(elements, effort);
}

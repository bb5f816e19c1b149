/* layer { ... }, inside the model of a train. Lua holds a tensor by its name. */
#include "op/links.h"
#include "suite/lookup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LAYERS = 1000 };
enum { SOURCES = UG_VALUE_TEXT | UG_VALUE_NUMBER | UG_VALUE_BOOLEAN };

static const ug_key layer_keys[] = {{"name", UG_VALUE_TEXT, true}, {"op", UG_VALUE_TEXT, true}, {NULL}};

int ug_lua_normal(lua_State *lua)
{
    luaL_checknumber(lua, 1);
    luaL_argcheck(lua, luaL_checknumber(lua, 2) >= 0, 2, "a deviation cannot be negative");
    lua_createtable(lua, 2, 0);
    for (int i = 1; i <= 2; i++) {
        lua_pushvalue(lua, i);
        lua_rawseti(lua, -2, i);
    }
    return 1;
}

int64_t ug_find_model_tensor(const ug_model *model, const char *name, ug_error *error)
{
    ug_names names = {0};
    for (int64_t i = 0; i < model->num_tensors; i++)
        ug_names_add(&names, model->tensors[i].name);
    const int64_t place = ug_names_find(&names, name);
    if (place < 0)
        ug_fail_unknown(error, "tensor", name, &names);
    ug_names_free(&names);
    return place;
}

/* A param and a tensor may share a name, as `bias` does. A boolean then means the param. */
static const ug_field *source_of(const ug_declaration *d, const ug_op *op, int t)
{
    const ug_field *field = op->tensors[t].role == UG_INPUT ? ug_field_of(d, op->tensors[t].name) : NULL;
    return field && field->values->kind != UG_VALUE_BOOLEAN ? field : NULL;
}

static bool check_keys(ug_declaration *d, const ug_op *op)
{
    ug_key keys[UG_COUNT(layer_keys) + UG_MAX_PARAMS + UG_MAX_TENSORS] = {0};
    int count = 0;
    for (int t = 0; op->tensors[t].name; t++)
        if (op->tensors[t].role == UG_INPUT)
            keys[count++] = (ug_key){op->tensors[t].name, SOURCES | UG_VALUE_LIST};
    for (const ug_param *param = op->params; param->name; param++)
        if (ug_tensor_named(op, "", param->name) < 0)
            keys[count++] = (ug_key){param->name, SOURCES};
    memcpy(keys + count, layer_keys, sizeof layer_keys);
    char *what = ug_format("%s input or param", op->name);
    const bool ok = ug_check_keys(d, keys, what) && ug_check_values(d, keys);
    free(what);
    return ok;
}

static bool set_params(ug_declaration *d, ug_case *c)
{
    for (int i = 0; c->op->params[i].name; i++) {
        const ug_field *field = ug_field_of(d, c->op->params[i].name);
        const int namesake = ug_tensor_named(c->op, "", c->op->params[i].name);
        if (field && (namesake < 0 || !source_of(d, c->op, namesake)) &&
            !ug_case_set_text(c, i, field->values->text, &d->error))
            return ug_blame(d, field->key, field->values);
    }
    for (int t = 0; c->op->tensors[t].name; t++) {
        const int presence = ug_linked_param(c->op, t, UG_SETS_PRESENCE);
        if (presence >= 0 && c->params[presence] == 0 && source_of(d, c->op, t))
            c->params[presence] = c->op->params[presence].kind == UG_BOOL ? 1 : NAN;
    }
    return true;
}

static ug_tensor known_shape(const ug_model *model, int64_t tensor)
{
    const ug_model_tensor *of = &model->tensors[tensor];
    return of->layer < 0 ? of->values : ug_model_shape(model, tensor, model->dtype);
}

static bool find_inputs(const ug_model *model, ug_declaration *d, ug_layer *layer)
{
    for (int t = 0; layer->c.op->tensors[t].name; t++) {
        const ug_field *field = source_of(d, layer->c.op, t);
        layer->tensors[t] = -1;
        if (!field || field->is_list || field->values->kind != UG_VALUE_TEXT)
            continue;
        layer->tensors[t] = ug_find_model_tensor(model, field->values->text, &d->error);
        if (layer->tensors[t] < 0)
            return ug_blame(d, field->key, field->values);
        const ug_tensor shape = known_shape(model, layer->tensors[t]);
        ug_case_take_dims(&layer->c, t, &shape);
    }
    return true;
}

static bool holds_integers(const ug_model *model, const ug_model_tensor *data, ug_error *error)
{
    const double *values = data->values.data;
    for (int64_t i = 0; i < model->steps * ug_tensor_count(&data->values); i++)
        if (values[i] != floor(values[i]) || !(fabs(values[i]) <= INT32_MAX))
            return ug_fail(error, "%s must hold 32-bit integers, not %s", data->name, ug_show_number(values[i]).text);
    return true;
}

/* Data takes its dtype from the first layer to read it. */
static bool take_input(ug_model *model, const ug_layer *layer, int t, ug_error *error)
{
    ug_model_tensor *input = &model->tensors[layer->tensors[t]];
    ug_tensor shape = known_shape(model, layer->tensors[t]);
    input->readers++;
    if (input->layer < 0) {
        shape.dtype = ug_case_dtype(&layer->c, t);
        input->layer = layer - model->layers;
        input->place = t;
        if (!ug_dtype_is_float(shape.dtype) && !holds_integers(model, input, error))
            return false;
    }
    return ug_case_accepts(&layer->c, t, &shape, error);
}

static ug_model_tensor *add_tensor(ug_model *model, ug_layer *layer, int t, enum ug_model_kind kind)
{
    layer->tensors[t] = model->num_tensors;
    ug_model_tensor *tensor = UG_PUSH(model->tensors, model->num_tensors);
    *tensor = (ug_model_tensor){ug_format("%s.%s", layer->name, layer->c.op->tensors[t].name), kind,
                                layer - model->layers, t, kind == UG_WEIGHT};
    return tensor;
}

static bool add_weight(ug_model *model, ug_layer *layer, int t, const ug_field *field, ug_error *error)
{
    double start[2] = {0};
    bool ok = field->count == (field->is_list ? 2 : 1);
    for (int64_t i = 0; ok && i < field->count; i++) {
        start[i] = strtod(field->values[i].text, NULL);
        ok = field->values[i].kind == UG_VALUE_NUMBER && isfinite(start[i]);
    }
    if (!ok)
        return ug_fail(error, "%s takes a tensor, or a new weight's start: a number, or normal(mean, deviation)",
                       field->key);
    if (!ug_dtype_is_float(ug_case_dtype(&layer->c, t)))
        return ug_fail(error, "%s holds integers, so it cannot be a weight", field->key);
    ug_model_tensor *weight = add_tensor(model, layer, t, UG_WEIGHT);
    weight->mean = start[0];
    weight->deviation = start[1];
    return true;
}

static bool bind(ug_model *model, ug_declaration *d, ug_layer *layer, int t)
{
    const ug_tensor_spec *spec = &layer->c.op->tensors[t];
    const ug_field *field = source_of(d, layer->c.op, t);
    if (ug_case_dtype(&layer->c, t) == UG_NO_DTYPE || spec->role == UG_UPSTREAM || spec->role == UG_GRADIENT)
        return true;
    if (spec->role == UG_OUTPUT) {
        add_tensor(model, layer, t, UG_ACTIVATION);
        return true;
    }
    if (!field)
        return ug_fail(&d->error, "%s needs %s", layer->c.op->name, spec->name);
    const bool ok =
        layer->tensors[t] >= 0 ? take_input(model, layer, t, &d->error) : add_weight(model, layer, t, field, &d->error);
    return ok || ug_blame(d, field->key, NULL);
}

static bool check_new_name(const ug_model *model, ug_declaration *d, const ug_value *name)
{
    for (int64_t i = 0; i < model->num_layers; i++)
        if (strcmp(model->layers[i].name, name->text) == 0)
            return ug_fail(&d->error, "there is a layer named %s already", name->text) || ug_blame(d, "name", name);
    return ug_check_name(d, name) &&
           (model->num_layers < MOST_LAYERS || ug_fail(&d->error, "more than the limit of %d layers", MOST_LAYERS));
}

bool ug_declare_layer(ug_loader *loader, ug_declaration *d)
{
    ug_model *model = loader->model;
    if (!ug_check_values(d, layer_keys))
        return false;
    const ug_value *name = ug_field_of(d, "name")->values;
    const ug_op *op = ug_lookup_op(loader, d, ug_field_of(d, "op")->values);
    if (!op || !check_keys(d, op) || !check_new_name(model, d, name))
        return false;
    ug_layer *layer = UG_PUSH(model->layers, model->num_layers);
    *layer = (ug_layer){ug_copy(name->text), ug_case_of(op)};
    layer->c.dtype = model->dtype;
    bool ok = set_params(d, &layer->c) && find_inputs(model, d, layer) && ug_case_check(&layer->c, &d->error);
    for (int t = 0; ok && op->tensors[t].name; t++)
        ok = bind(model, d, layer, t);
    return ok || ug_fail(&d->error, "layer %s: %s", layer->name, d->error.message);
}

int ug_push_outputs(lua_State *lua, const ug_model *model)
{
    const int below = lua_gettop(lua);
    luaL_checkstack(lua, UG_MAX_TENSORS, NULL);
    for (const ug_model_tensor *tensor = model->tensors; tensor < model->tensors + model->num_tensors; tensor++)
        if (tensor->kind == UG_ACTIVATION && tensor->layer == model->num_layers - 1)
            lua_pushstring(lua, tensor->name);
    return lua_gettop(lua) - below;
}

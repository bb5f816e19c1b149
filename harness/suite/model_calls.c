/* Calls a train's Lua functions: `data`, `model` and the optimizer's schedules. All that is made here belongs to the
 * suite at once, so these may raise. */
#include "core/tensor.h"
#include "suite/loader.h"
#include "suite/strict.h"

#include <stdlib.h>
#include <string.h>

#define MOST_DATA 0x1p27 /* numbers in one tensor, over all steps */
enum { TRAIN = 1, MODEL };

#define RAISE(lua, ...)                                                                                                \
    do {                                                                                                               \
        ug_error cause;                                                                                                \
        ug_fail(&cause, __VA_ARGS__);                                                                                  \
        return ug_sandbox_raise(lua, &cause);                                                                          \
    } while (0)

/* Calls the function on top of the stack, and leaves its result above it. */
static void call_on_step(lua_State *lua, int64_t step)
{
    lua_pushvalue(lua, -1);
    lua_pushinteger(lua, step);
    lua_call(lua, 1, 1);
}

/* These two take nested lists from the top of the stack, and leave them there. */
static ug_tensor shape_of(lua_State *lua)
{
    const int top = lua_gettop(lua);
    ug_tensor shape = {.dtype = UG_F64};
    for (; shape.rank < UG_MAX_RANK && lua_istable(lua, -1); lua_rawgeti(lua, -1, 1))
        shape.shape[shape.rank++] = (int64_t)lua_rawlen(lua, -1);
    lua_settop(lua, top);
    return shape;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the rank
static bool read_numbers(lua_State *lua, const ug_tensor *shape, int axis, double **next)
{
    if (axis == shape->rank) {
        *(*next)++ = lua_tonumber(lua, -1);
        return lua_type(lua, -1) == LUA_TNUMBER;
    }
    bool ok = lua_istable(lua, -1) && (int64_t)lua_rawlen(lua, -1) == shape->shape[axis];
    for (int64_t i = 1; ok && i <= shape->shape[axis]; i++) {
        lua_rawgeti(lua, -1, i);
        ok = read_numbers(lua, shape, axis + 1, next);
        lua_pop(lua, 1);
    }
    return ok;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const ug_model_tensor *)a)->name, ((const ug_model_tensor *)b)->name);
}

/* The first batch names the tensors, and fixes their shapes. */
static int declare_data(lua_State *lua, ug_model *model)
{
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING)
            RAISE(lua, "data must name its tensors, as in { target = { 3, 1, 4 } }");
        ug_tensor values = shape_of(lua);
        double count = (double)model->steps;
        for (int axis = 0; axis < values.rank; axis++)
            count *= (double)values.shape[axis];
        values.data = count >= 1 && count <= MOST_DATA ? calloc((size_t)count, sizeof(double)) : NULL;
        if (!values.data)
            RAISE(lua, "data's %s has %.0f numbers over all steps, but may have 1 to %.0f", lua_tostring(lua, -2),
                  count, MOST_DATA);
        *UG_PUSH(model->tensors, model->num_tensors) =
            (ug_model_tensor){ug_copy(lua_tostring(lua, -2)), UG_DATA, -1, .values = values};
    }
    if (model->num_tensors > 0)
        qsort(model->tensors, (size_t)model->num_tensors, sizeof *model->tensors, by_name);
    return 0;
}

static int draw_data(lua_State *lua, ug_model *model)
{
    lua_getfield(lua, TRAIN, "data");
    for (int64_t step = 1; step <= model->steps; step++, lua_pop(lua, 1)) {
        call_on_step(lua, step);
        if (!lua_istable(lua, -1))
            RAISE(lua, "data must return a table of tensors, not %s", luaL_typename(lua, -1));
        if (step == 1)
            declare_data(lua, model);
        for (int64_t i = 0; i < model->num_tensors; i++, lua_pop(lua, 1)) {
            const ug_model_tensor *data = &model->tensors[i];
            double *next = (double *)data->values.data + (step - 1) * ug_tensor_count(&data->values);
            lua_getfield(lua, -1, data->name);
            if (!read_numbers(lua, &data->values, 0, &next))
                RAISE(lua, "data's %s at step %lld is not numbers in the shape %s", data->name, (long long)step,
                      ug_show_shape(&data->values).text);
        }
    }
    return 0;
}

static int build_layers(lua_State *lua, ug_model *model)
{
    lua_getfield(lua, TRAIN, "model");
    lua_newtable(lua);
    for (int64_t i = 0; i < model->num_tensors; i++) {
        lua_pushstring(lua, model->tensors[i].name);
        lua_setfield(lua, -2, model->tensors[i].name);
    }
    ug_make_strict(lua, "tensor of the data", NULL, NULL);
    ug_loader_of(lua)->model = model;
    lua_call(lua, 1, 1);
    ug_loader_of(lua)->model = NULL;

    ug_error error;
    model->loss = lua_type(lua, -1) == LUA_TSTRING ? ug_find_model_tensor(model, lua_tostring(lua, -1), &error) : -1;
    const ug_model_tensor *loss = model->loss < 0 ? NULL : &model->tensors[model->loss];
    if (!loss || loss->kind != UG_ACTIVATION || loss->layer != model->num_layers - 1)
        RAISE(lua, "model must return the loss, which is an output of its last layer");
    const ug_op *op = model->layers[loss->layer].c.op;
    const ug_tensor shape = ug_model_shape(model, model->loss, model->dtype);
    if (ug_tensor_count(&shape) != 1 || ug_tensor_named(op, "d_", op->tensors[loss->place].name) < 0)
        RAISE(lua, "the loss must be one number, with a gradient; %s has the shape %s", loss->name,
              ug_show_shape(&shape).text);
    return 0;
}

/* A param named `step` counts the steps, unless the suite sets it. */
static int schedule_param(lua_State *lua, ug_model *model, int param)
{
    const char *name = model->optimizer.op->params[param].name;
    const int type = lua_getfield(lua, -1, name);
    model->scheduled[param] = type == LUA_TFUNCTION || (type == LUA_TNIL && strcmp(name, "step") == 0);
    for (int64_t step = 1; step <= model->steps; step++) {
        ug_case c = model->optimizer;
        ug_error error;
        double value = (double)step;
        if (type == LUA_TFUNCTION) {
            call_on_step(lua, step);
            if (lua_type(lua, -1) != LUA_TNUMBER)
                RAISE(lua, "the optimizer's %s must give a number, not %s", name, luaL_typename(lua, -1));
            value = lua_tonumber(lua, -1);
            lua_pop(lua, 1);
        }
        if (model->scheduled[param] && !ug_case_set_number(&c, param, value, &error))
            RAISE(lua, "the optimizer at step %lld: %s", (long long)step, error.message);
        model->schedule[step - 1][param] = c.params[param];
    }
    lua_pop(lua, 1);
    return 0;
}

static int call_all(lua_State *lua)
{
    ug_model *model = lua_touserdata(lua, MODEL);
    draw_data(lua, model);
    build_layers(lua, model);
    model->schedule = ug_alloc((size_t)model->steps, sizeof *model->schedule);
    lua_getfield(lua, TRAIN, "optimizer");
    for (int i = 0; model->optimizer.op->params[i].name; i++)
        schedule_param(lua, model, i);
    return 0;
}

bool ug_call_model(ug_loader *loader, ug_declaration *d, ug_model *model)
{
    lua_pushcfunction(d->lua, call_all);
    lua_pushvalue(d->lua, TRAIN);
    lua_pushlightuserdata(d->lua, model);
    d->placed = !ug_sandbox_call(d->lua, 2, 0, &d->error);
    loader->model = NULL;
    return !d->placed;
}

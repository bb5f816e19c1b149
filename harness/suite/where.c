#include "suite/where.h"

#include "suite/strict.h"

#include <math.h>
#include <stdlib.h>

typedef struct question {
    const ug_case *c;
    const char *strides;
    char *inputs;
} question;

static void set_text(lua_State *lua, const char *key, const char *text)
{
    lua_pushstring(lua, text);
    lua_setfield(lua, -2, key);
}

static void set_param(lua_State *lua, const ug_param *param, double value)
{
    if (param->kind == UG_CHOICE)
        lua_pushstring(lua, param->choices[(int)value]);
    else if (param->kind == UG_BOOL)
        lua_pushboolean(lua, value != 0);
    else if (param->kind == UG_FLOAT)
        lua_pushnumber(lua, value);
    else
        lua_pushinteger(lua, (lua_Integer)value);
    lua_setfield(lua, -2, param->name);
}

/* Takes the sweep's table and the question. */
static int call_where(lua_State *lua)
{
    const question *q = lua_touserdata(lua, 2);
    const ug_op *op = q->c->op;
    lua_getfield(lua, 1, "where");
    lua_createtable(lua, 0, 4 + ug_num_params(op));
    set_text(lua, "op", op->name);
    set_text(lua, "dtype", ug_dtype_name(q->c->dtype));
    set_text(lua, "inputs", q->inputs);
    set_text(lua, "strides", q->strides);
    for (int i = 0; op->params[i].name; i++)
        if (!isnan(q->c->params[i]))
            set_param(lua, &op->params[i], ug_param_value(q->c, i));
    ug_make_strict(lua, "case field", NULL, NULL);
    lua_call(lua, 1, 1);
    return 1;
}

ug_answer ug_ask_where(const ug_declaration *d, const ug_case *c, const char *strides, ug_error *error)
{
    if (!ug_field_of(d, "where"))
        return UG_KEEP;
    question q = {c, strides, ug_case_inputs(c)};
    lua_pushcfunction(d->lua, call_where);
    lua_pushvalue(d->lua, 1);
    lua_pushlightuserdata(d->lua, &q);
    const bool ok = ug_sandbox_call(d->lua, 2, 1, error);
    free(q.inputs);
    if (!ok)
        return UG_WHERE_FAILED;
    const bool keep = lua_toboolean(d->lua, -1);
    lua_pop(d->lua, 1);
    return keep ? UG_KEEP : UG_PRUNE;
}

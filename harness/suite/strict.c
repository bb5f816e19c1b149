#include "suite/strict.h"

#include "suite/sandbox.h"

#include <stdlib.h>
#include <string.h>

enum { WHAT = 1, OWNER, LACKING, NUM_UPVALUES = LACKING };

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static ug_names sorted_keys(lua_State *lua, int table)
{
    ug_names keys = {0};
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
        if (lua_type(lua, -2) == LUA_TSTRING)
            ug_names_add(&keys, lua_tostring(lua, -2));
    if (keys.count)
        qsort(keys.items, (size_t)keys.count, sizeof *keys.items, by_text);
    return keys;
}

static int refuse_key(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    const char *key = luaL_tolstring(lua, 2, NULL);
    ug_names lacking = ug_names_split(lua_tostring(lua, lua_upvalueindex(LACKING))), keys = sorted_keys(lua, 1);
    ug_error error;
    if (ug_names_find(&lacking, key) >= 0)
        ug_fail(&error, "%s has no '%s'", lua_tostring(lua, lua_upvalueindex(OWNER)), key);
    else
        ug_fail_unknown(&error, lua_tostring(lua, lua_upvalueindex(WHAT)), key, &keys);
    ug_names_free(&lacking);
    ug_names_free(&keys);
    return ug_sandbox_raise(lua, &error);
}

void ug_make_strict(lua_State *lua, const char *what, const char *owner, const char *lacking)
{
    lua_createtable(lua, 0, 1);
    lua_pushstring(lua, what);
    lua_pushstring(lua, owner);
    lua_pushstring(lua, lacking);
    lua_pushcclosure(lua, refuse_key, NUM_UPVALUES);
    lua_setfield(lua, -2, "__index");
    lua_setmetatable(lua, -2);
}

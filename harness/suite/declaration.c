#include "suite/declaration.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TABLE = 1 };

/* A suite has no other way to make userdata, so the type alone tells a file. */
int ug_lua_file(lua_State *lua)
{
    const char *path = luaL_checkstring(lua, 1);
    const size_t bytes = strlen(path) + 1;
    memcpy(lua_newuserdatauv(lua, bytes, 0), path, bytes);
    return 1;
}

bool ug_blame(ug_declaration *d, const char *key, const ug_value *value)
{
    snprintf(d->blamed_key.text, sizeof d->blamed_key.text, "%s", key);
    snprintf(d->blamed_word.text, sizeof d->blamed_word.text, "%s", value ? value->text : "");
    return false;
}

/* Each reader takes the top of the stack, and leaves it there. */
static bool read_value(lua_State *lua, ug_field *field, ug_error *error)
{
    ug_value *value = UG_PUSH(field->values, field->count);
    switch (lua_type(lua, -1)) {
    case LUA_TSTRING:
        *value = (ug_value){UG_VALUE_TEXT, ug_copy(lua_tostring(lua, -1))};
        return true;
    case LUA_TNUMBER:
        *value = (ug_value){UG_VALUE_NUMBER, ug_copy(ug_show_number(lua_tonumber(lua, -1)).text)};
        return true;
    case LUA_TBOOLEAN:
        *value = (ug_value){UG_VALUE_BOOLEAN, ug_copy(lua_toboolean(lua, -1) ? "true" : "false")};
        return true;
    case LUA_TUSERDATA:
        *value = (ug_value){UG_VALUE_FILE, ug_copy(lua_touserdata(lua, -1))};
        return true;
    case LUA_TFUNCTION:
        *value = (ug_value){UG_VALUE_FUNCTION, ug_copy("function")};
        return true;
    case LUA_TNIL:
        return ug_fail(error, "%s has a hole: item %lld is nil", field->key, (long long)field->count);
    default:
        return ug_fail(error, "%s has a list inside its list", field->key);
    }
}

static bool read_list(lua_State *lua, ug_field *field, ug_error *error)
{
    const int list = lua_gettop(lua);
    int64_t count = 0;
    bool ok = true;
    for (lua_pushnil(lua); lua_next(lua, list); lua_pop(lua, 1), count++)
        if (!lua_isinteger(lua, -2))
            ok = ug_fail(error, "%s must be a value or a list, not a table with named fields", field->key);
    if (count == 0)
        return ug_fail(error, "%s is an empty list", field->key);
    for (int64_t i = 1; ok && i <= count; i++) {
        lua_rawgeti(lua, list, i);
        ok = read_value(lua, field, error);
        lua_pop(lua, 1);
    }
    return ok;
}

static bool read_field(ug_declaration *d)
{
    if (lua_type(d->lua, -2) != LUA_TSTRING)
        return ug_fail(&d->error, "%s has a value with no key; a list needs braces, as in key = { 1, 2 }", d->name);
    ug_field *field = UG_PUSH(d->fields, d->num_fields);
    field->key = ug_copy(lua_tostring(d->lua, -2));
    field->is_list = lua_istable(d->lua, -1);
    for (const char *const *key = d->tables; key && *key; key++)
        if (strcmp(*key, field->key) == 0)
            return field->is_list || ug_fail(&d->error, "%s takes a table", *key) || ug_blame(d, *key, NULL);
    const bool ok = field->is_list ? read_list(d->lua, field, &d->error) : read_value(d->lua, field, &d->error);
    return ok || ug_blame(d, field->key, NULL);
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const ug_field *)a)->key, ((const ug_field *)b)->key);
}

bool ug_declaration_read(ug_declaration *d)
{
    if (lua_gettop(d->lua) != TABLE || !lua_istable(d->lua, TABLE))
        return ug_fail(&d->error, "%s takes one table: %s { key = value, ... }", d->name, d->name);
    return ug_declaration_read_at(d, TABLE);
}

bool ug_declaration_read_at(ug_declaration *d, int table)
{
    if (lua_getmetatable(d->lua, table))
        return ug_fail(&d->error, "%s takes a plain table, and would not see what a metatable adds", d->name);
    for (lua_pushnil(d->lua); lua_next(d->lua, table); lua_pop(d->lua, 1))
        if (!read_field(d))
            return false;
    if (d->num_fields)
        qsort(d->fields, (size_t)d->num_fields, sizeof *d->fields, by_key);
    return true;
}

void ug_declaration_free(ug_declaration *d)
{
    for (int64_t f = 0; f < d->num_fields; f++) {
        for (int64_t i = 0; i < d->fields[f].count; i++)
            free(d->fields[f].values[i].text);
        free(d->fields[f].values);
        free(d->fields[f].key);
    }
    free(d->fields);
}

const ug_field *ug_field_of(const ug_declaration *d, const char *key)
{
    for (int64_t f = 0; f < d->num_fields; f++)
        if (strcmp(d->fields[f].key, key) == 0)
            return &d->fields[f];
    return NULL;
}

static char *show_kinds(int kinds)
{
    static const char *const names[] = {"a string", "a number", "a boolean", "a file()", "a function"};
    char *text = ug_copy("");
    for (int i = 0; i < UG_COUNT(names); i++)
        if (kinds & 1 << i)
            ug_append(&text, " or ", "%s", names[i]);
    return text;
}

static bool check_kinds(ug_declaration *d, const ug_field *field, int kinds)
{
    if (field->is_list && !(kinds & UG_VALUE_LIST)) {
        ug_fail(&d->error, "%s takes one value, not a list", field->key);
        return ug_blame(d, field->key, NULL);
    }
    for (const ug_value *value = field->values; value < field->values + field->count; value++) {
        if (kinds & (int)value->kind)
            continue;
        char *wanted = show_kinds(kinds), *given = show_kinds((int)value->kind);
        ug_fail(&d->error, "%s takes %s, not %s", field->key, wanted, given);
        free(wanted);
        free(given);
        return ug_blame(d, field->key, value);
    }
    return true;
}

static ug_names names_of(const ug_key *keys)
{
    ug_names names = {0};
    for (; keys->name; keys++)
        ug_names_add(&names, keys->name);
    return names;
}

/* A required key is more often misspelt than forgotten. */
static bool fail_without(ug_declaration *d, const ug_key *keys, const char *missing)
{
    ug_names names = names_of(keys);
    ug_fail(&d->error, "%s needs %s", d->name, missing);
    for (int64_t f = 0; f < d->num_fields; f++) {
        const char *key = d->fields[f].key, *nearest = ug_nearest(key, &names);
        if (nearest && strcmp(nearest, missing) == 0) {
            ug_fail_unknown(&d->error, "key", key, &names);
            ug_blame(d, key, NULL);
        }
    }
    ug_names_free(&names);
    return false;
}

bool ug_check_values(ug_declaration *d, const ug_key *keys)
{
    for (const ug_key *key = keys; key->name; key++) {
        const ug_field *field = ug_field_of(d, key->name);
        if (!field && key->required)
            return fail_without(d, keys, key->name);
        if (field && !check_kinds(d, field, key->kinds))
            return false;
    }
    return true;
}

bool ug_check_keys(ug_declaration *d, const ug_key *keys, const char *what)
{
    ug_names names = names_of(keys);
    bool ok = true;
    for (int64_t f = 0; ok && f < d->num_fields; f++) {
        const char *key = d->fields[f].key;
        if (ug_names_find(&names, key) < 0) {
            ug_fail_unknown(&d->error, what, key, &names);
            ok = ug_blame(d, key, NULL);
        }
    }
    ug_names_free(&names);
    return ok;
}

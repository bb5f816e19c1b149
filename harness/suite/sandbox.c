#include "suite/sandbox.h"

#include "suite/strict.h"
#include "suite/watchdog.h"

#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INSTRUCTIONS_PER_CHECK = 1000 };

/* Besides what reaches the machine: Lua would run an xpcall handler with the hook off, and so without limits. */
static const char withheld[] = "io os package require debug dofile loadfile load coroutine collectgarbage xpcall warn";

/* Lua seeds its hashes anew in each process. Shards and resumed runs need the cases in one order. */
static const char prelude[] = "local next, type, sort, error = next, type, table.sort, error\n"
                              "local function before(a, b)\n"
                              "  local kind = type(a)\n"
                              "  if kind ~= type(b) then return kind < type(b) end\n"
                              "  return (kind == 'number' or kind == 'string') and a < b\n"
                              "end\n"
                              "function pairs(t)\n"
                              "  if type(t) ~= 'table' then error('pairs needs a table, not ' .. type(t), 2) end\n"
                              "  local keys, i = {}, 0\n"
                              "  for key in next, t do keys[#keys + 1] = key end\n"
                              "  sort(keys, before)\n"
                              "  return function()\n"
                              "    i = i + 1\n"
                              "    if keys[i] ~= nil then return keys[i], rawget(t, keys[i]) end\n"
                              "  end\n"
                              "end\n"
                              "math.randomseed(0)\n";

ug_sandbox *ug_sandbox_of(lua_State *lua)
{
    void *sandbox = NULL;
    lua_getallocf(lua, &sandbox);
    return sandbox;
}

int ug_sandbox_line(lua_State *lua)
{
    lua_Debug frame;
    for (int level = 0; lua_getstack(lua, level, &frame); level++)
        if (lua_getinfo(lua, "Sl", &frame) && strcmp(frame.source + 1, ug_sandbox_of(lua)->name) == 0)
            return frame.currentline;
    return 0;
}

bool ug_sandbox_place(lua_State *lua, int line, ug_error *error)
{
    const char *name = ug_sandbox_of(lua)->name;
    return line > 0 ? ug_fail(error, "%s:%d: %s", name, line, error->message)
                    : ug_fail(error, "%s: %s", name, error->message);
}

int ug_sandbox_raise(lua_State *lua, ug_error *error)
{
    ug_sandbox_place(lua, ug_sandbox_line(lua), error);
    lua_pushstring(lua, error->message);
    return lua_error(lua);
}

static void mark_stopped(ug_sandbox *sandbox, const ug_error *error)
{
    if (!sandbox->stopped)
        sandbox->cause = *error;
    sandbox->stopped = true;
}

int ug_sandbox_stop(lua_State *lua, const ug_error *error)
{
    mark_stopped(ug_sandbox_of(lua), error);
    lua_pushnil(lua);
    return lua_error(lua);
}

static void *allocate(void *context, void *block, size_t old_bytes, size_t new_bytes)
{
    ug_sandbox *sandbox = context;
    const size_t others = sandbox->used.bytes - (block ? old_bytes : 0); /* with no block, old_bytes is a type tag */
    if (new_bytes > sandbox->limits.bytes - others)
        return NULL;
    void *moved = NULL;
    if (new_bytes)
        moved = realloc(block, new_bytes);
    else
        free(block);
    if (moved || !new_bytes)
        sandbox->used.bytes = others + new_bytes;
    return moved;
}

static void check_limits(lua_State *lua, lua_Debug *frame)
{
    (void)frame;
    ug_sandbox *sandbox = ug_sandbox_of(lua);
    const ug_limits limits = sandbox->limits;
    ug_error error;
    sandbox->used.instructions += INSTRUCTIONS_PER_CHECK;
    if (sandbox->used.instructions > limits.instructions)
        ug_fail(&error, "still running at the limit of %lld Lua instructions", (long long)limits.instructions);
    else if (ug_seconds() - sandbox->used.seconds > limits.seconds)
        ug_fail(&error, "still running at the limit of %g s", limits.seconds);
    else
        return;
    ug_sandbox_place(lua, ug_sandbox_line(lua), &error);
    ug_sandbox_stop(lua, &error);
}

/* lua_pcall, with running out of memory as a stop. */
static int call_protected(lua_State *lua, int num_arguments, int num_results)
{
    const int status = lua_pcall(lua, num_arguments, num_results, 0);
    if (status == LUA_ERRMEM) {
        ug_sandbox *sandbox = ug_sandbox_of(lua);
        ug_error error;
        ug_fail(&error, "needs more memory than the limit of %s", ug_show_bytes((double)sandbox->limits.bytes).text);
        ug_sandbox_place(lua, 0, &error);
        mark_stopped(sandbox, &error);
    }
    return status;
}

bool ug_sandbox_call(lua_State *lua, int num_arguments, int num_results, ug_error *error)
{
    if (call_protected(lua, num_arguments, num_results) == LUA_OK)
        return true;
    const ug_sandbox *sandbox = ug_sandbox_of(lua);
    if (sandbox->stopped)
        *error = sandbox->cause;
    else if (lua_type(lua, -1) == LUA_TSTRING && strcmp(lua_tostring(lua, -1), "C stack overflow") == 0)
        ug_fail(error, "%s: nested deeper than the limit of 200 levels", sandbox->name);
    else if (lua_type(lua, -1) == LUA_TSTRING && ug_glob("attempt to load a binary*", lua_tostring(lua, -1)))
        ug_fail(error, "%s: not a text file: %s", sandbox->name, lua_tostring(lua, -1));
    else if (lua_type(lua, -1) == LUA_TSTRING)
        ug_fail(error, "%s", lua_tostring(lua, -1));
    else
        ug_fail(error, "%s: raised an error that is a %s, not a message", sandbox->name, luaL_typename(lua, -1));
    lua_pop(lua, 1);
    return false;
}

static int guarded_pcall(lua_State *lua)
{
    luaL_checkany(lua, 1);
    const int status = call_protected(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    if (ug_sandbox_of(lua)->stopped)
        return ug_sandbox_stop(lua, &ug_sandbox_of(lua)->cause);
    luaL_checkstack(lua, 1, NULL);
    lua_pushboolean(lua, status == LUA_OK);
    lua_insert(lua, 1);
    return lua_gettop(lua);
}

/* Finalizers, too, run with the hook off. */
static int guarded_setmetatable(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_argexpected(lua, lua_istable(lua, 2) || lua_isnil(lua, 2), 2, "nil or table");
    lua_pushliteral(lua, "__gc");
    luaL_argcheck(lua, lua_isnil(lua, 2) || lua_rawget(lua, 2) == LUA_TNIL, 2, "a suite has no finalizers");
    lua_settop(lua, 2);
    lua_setmetatable(lua, 1);
    return 1;
}

/* Stdout is for results. */
static int print_to_stderr(lua_State *lua)
{
    const int count = lua_gettop(lua);
    for (int i = 1; i <= count; i++) {
        fprintf(stderr, "%s%s", i > 1 ? "\t" : "", luaL_tolstring(lua, i, NULL));
        lua_pop(lua, 1);
    }
    fputc('\n', stderr);
    return 0;
}

static void load_and_run(lua_State *lua, const char *name, const char *text)
{
    if (luaL_loadbufferx(lua, text, strlen(text), lua_pushfstring(lua, "=%s", name), "t") != LUA_OK)
        lua_error(lua);
    lua_remove(lua, -2);
    lua_call(lua, 0, 1);
}

void ug_sandbox_do(lua_State *lua, const char *name, const char *text)
{
    ug_sandbox_of(lua)->name = name;
    load_and_run(lua, name, text);
}

static int open_libraries(lua_State *lua)
{
    static const luaL_Reg libraries[] = {{LUA_GNAME, luaopen_base},
                                         {LUA_STRLIBNAME, luaopen_string},
                                         {LUA_TABLIBNAME, luaopen_table},
                                         {LUA_MATHLIBNAME, luaopen_math},
                                         {LUA_UTF8LIBNAME, luaopen_utf8}};
    static const luaL_Reg replacements[] = {
        {"pcall", guarded_pcall}, {"setmetatable", guarded_setmetatable}, {"print", print_to_stderr}, {NULL, NULL}};
    for (int i = 0; i < UG_COUNT(libraries); i++)
        luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
    load_and_run(lua, "pairs", prelude);
    lua_pushglobaltable(lua);
    luaL_setfuncs(lua, replacements, 0);
    for (const char *name = withheld; *name; name += strspn(name, " ")) {
        const size_t length = strcspn(name, " ");
        lua_pushlstring(lua, name, length);
        lua_pushnil(lua);
        lua_rawset(lua, -3);
        name += length;
    }
    ug_make_strict(lua, "global", "a suite", withheld);
    return 0;
}

bool ug_sandbox_run(ug_sandbox *sandbox, lua_CFunction body, ug_error *error)
{
    sandbox->used.seconds = ug_seconds();
    lua_State *lua = lua_newstate(allocate, sandbox);
    if (!lua)
        return ug_fail(error, "%s: no memory to start Lua", sandbox->name);
    ug_watchdog_start(sandbox->name, sandbox->limits.seconds);
    lua_sethook(lua, check_limits, LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
    lua_pushcfunction(lua, body);
    lua_pushcfunction(lua, open_libraries);
    bool ok = ug_sandbox_call(lua, 0, 0, error);
    ok = ok && ug_sandbox_call(lua, 0, 0, error);
    ug_watchdog_stop();
    lua_close(lua);
    return ok;
}

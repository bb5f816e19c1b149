/* A Lua state that cannot reach the machine, gives the same answer every time, and runs under limits.
 *
 * A Lua error jumps past C cleanup. So C code holds memory only while it calls Lua functions that cannot raise, or
 * ug_sandbox_call; it frees that memory first, and raises last. */
#ifndef UG_SUITE_SANDBOX_H
#define UG_SUITE_SANDBOX_H

#include "core/base.h"

#include <lauxlib.h>
#include <lua.h>

typedef struct ug_limits {
    int64_t instructions;
    double seconds; /* for loops that spend their time in library calls */
    size_t bytes;
} ug_limits;

typedef struct ug_sandbox {
    ug_limits limits;
    const char *name; /* of the chunk that is running, for messages */
    void *owner;

    ug_limits used; /* `seconds` is when the run began */
    bool stopped;   /* by an error that the script may not catch */
    ug_error cause;
} ug_sandbox;

/* Calls `body` in a new state, and closes it. Set `limits` and `name` first, and zero the rest. */
bool ug_sandbox_run(ug_sandbox *sandbox, lua_CFunction body, ug_error *error);
ug_sandbox *ug_sandbox_of(lua_State *lua);

/* Runs source text and leaves its result on the stack. May raise. */
void ug_sandbox_do(lua_State *lua, const char *name, const char *text);

/* Like lua_pcall, with the message in `error`. */
bool ug_sandbox_call(lua_State *lua, int num_arguments, int num_results, ug_error *error);

/* The line that the chunk has reached, or 0. */
int ug_sandbox_line(lua_State *lua);

/* Puts "FILE:LINE: " before the message, and returns false. */
bool ug_sandbox_place(lua_State *lua, int line, ug_error *error);

/* These raise. The first adds the current line, and pcall can catch it; the second ends the run with just this text. */
int ug_sandbox_raise(lua_State *lua, ug_error *error);
int ug_sandbox_stop(lua_State *lua, const ug_error *error);

#endif

/* include(NAME): runs another suite's text in the same Lua state. */
#include "suite/loader.h"
#include "suite/text.h"

#include "core/digest.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST = 16 };

/* A new string, or NULL. */
static char *path_of(const ug_loader *loader, const char *name, ug_error *error)
{
    if (ug_glob("*.lua", name))
        return ug_path_beside(loader->path, name);
    const char *models = loader->words->models_path;
    char *file = ug_format("%s.lua", name), *path = models && !strchr(name, '/') ? ug_path_beside(models, file) : NULL;
    free(file);
    if (path && access(path, F_OK) == 0)
        return path;
    free(path);
    ug_fail(error, "include takes a shipped suite or a file whose name ends in .lua, not '%s'", name);
    return NULL;
}

static int run_text(lua_State *lua)
{
    const ug_loader *loader = ug_loader_of(lua);
    ug_sandbox_do(lua, ug_base_name(loader->path), loader->text);
    return 1;
}

int ug_lua_include(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    ug_loader *loader = ug_loader_of(lua);
    ug_error error;
    const bool allowed =
        (!loader->declaring || ug_fail(&error, "include cannot be called from `where` or from a train")) &&
        (loader->depth < DEEPEST ||
         ug_fail(&error, "includes are nested deeper than the limit of %d; does %s include itself?", DEEPEST, name));
    char *path = allowed ? path_of(loader, name, &error) : NULL, *text = path ? ug_read_text(path, &error) : NULL;
    if (!text) {
        free(path);
        return ug_sandbox_raise(lua, &error);
    }
    const char *outer_path = loader->path, *outer_text = loader->text, *outer_name = loader->sandbox.name;
    loader->suite->configs_digest = ug_digest_text(text, loader->suite->configs_digest);
    loader->path = path;
    loader->text = text;
    loader->depth++;
    lua_pushcfunction(lua, run_text);
    const bool ok = ug_sandbox_call(lua, 0, 1, &error);
    loader->depth--;
    loader->path = outer_path;
    loader->text = outer_text;
    loader->sandbox.name = outer_name;
    free(text);
    free(path);
    return ok ? 1 : ug_sandbox_stop(lua, &error);
}

#include "suite/suite.h"

#include "suite/loader.h"
#include "suite/locate.h"
#include "suite/text.h"

#include <stdlib.h>

static const ug_limits limits = {.instructions = 200000000, .seconds = 60, .bytes = (size_t)256 << 20};

static const struct {
    const char *name;
    bool (*declare)(ug_loader *loader, ug_declaration *d);
    const char *const *tables;
} declarations[] = {
    {"sweep", ug_declare_sweep},
    {"same_bits", ug_declare_same_bits},
    {"known", ug_declare_known},
    {"train", ug_declare_train, (const char *const[]){"optimizer", "variants", NULL}},
    {"layer", ug_declare_layer},
    {"planted", ug_declare_planted},
    {"assert_close", ug_declare_assert_close},
};

static bool check_place(const ug_loader *loader, ug_declaration *d, bool is_layer)
{
    if (is_layer)
        return loader->model || ug_fail(&d->error, "layer can be called only from the model of a train");
    return !loader->declaring || ug_fail(&d->error, "%s cannot be called from `where` or from a train", d->name);
}

/* A declaration that fails may have added some of its cases, so the suite may not catch the error and go on. */
static int declare(lua_State *lua)
{
    ug_loader *loader = ug_loader_of(lua);
    const lua_Integer which = lua_tointeger(lua, lua_upvalueindex(1));
    ug_declaration d = {.lua = lua, .name = declarations[which].name, .tables = declarations[which].tables};
    const bool is_layer = declarations[which].declare == ug_declare_layer;
    bool ok = check_place(loader, &d, is_layer);
    loader->declaring = true;
    ok = ok && ug_declaration_read(&d) && declarations[which].declare(loader, &d);
    loader->declaring = is_layer;
    ug_declaration_free(&d);
    if (ok)
        return is_layer ? ug_push_outputs(lua, loader->model) : 0;
    if (!d.placed) {
        const int line = ug_locate(loader->text, ug_sandbox_line(lua), d.name, d.blamed_key.text, d.blamed_word.text);
        ug_sandbox_place(lua, line, &d.error);
    }
    return ug_sandbox_stop(lua, &d.error);
}

static int run_suite(lua_State *lua)
{
    const ug_loader *loader = ug_loader_of(lua);
    if (loader->models_text)
        ug_sandbox_do(lua, ug_base_name(loader->words->models_path), loader->models_text);
    else
        lua_newtable(lua);
    ug_set_models(lua);
    lua_register(lua, "hf_config", ug_lua_hf_config);
    lua_register(lua, "file", ug_lua_file);
    lua_register(lua, "include", ug_lua_include);
    lua_register(lua, "normal", ug_lua_normal);
    for (int i = 0; i < UG_COUNT(declarations); i++) {
        lua_pushinteger(lua, i);
        lua_pushcclosure(lua, declare, 1);
        lua_setglobal(lua, declarations[i].name);
    }
    ug_sandbox_do(lua, ug_base_name(loader->path), loader->suite->text);
    return 0;
}

bool ug_suite_load(ug_suite *suite, const char *path, const ug_vocabulary *words, ug_error *error)
{
    *suite = (ug_suite){.text = ug_read_text(path, error)};
    if (!suite->text)
        return false;
    const char *name = ug_base_name(path);
    ug_loader loader = {.suite = suite, .words = words, .path = path, .text = suite->text};
    loader.sandbox = (ug_sandbox){.limits = limits, .name = name, .owner = &loader};
    loader.models_text = words->models_path ? ug_read_text(words->models_path, error) : NULL;
    const bool ok =
        (loader.models_text || !words->models_path) && ug_sandbox_run(&loader.sandbox, run_suite, error) &&
        (loader.num_swept + suite->num_trainings > 0 || ug_fail(error, "%s: the suite has no sweep or train", name));
    free(loader.models_text);
    free(loader.files);
    if (!ok)
        ug_suite_free(suite);
    return ok;
}

void ug_suite_free(ug_suite *suite)
{
    for (int64_t i = 0; i < suite->num_same_bits; i++) {
        ug_names_free(&suite->same_bits[i].kernels);
        ug_names_free(&suite->same_bits[i].outputs);
    }
    for (int64_t i = 0; i < suite->num_known; i++) {
        free(suite->known[i].glob);
        free(suite->known[i].reason);
        free(suite->known[i].place);
        free(suite->known[i].twin);
    }
    for (int64_t i = 0; i < suite->num_tolerances; i++) {
        free(suite->tolerances[i].name);
        free(suite->tolerances[i].glob);
        free(suite->tolerances[i].outputs);
    }
    for (int64_t i = 0; i < suite->num_lists; i++)
        ug_names_free(&suite->lists[i]);
    for (int64_t i = 0; i < suite->num_trainings; i++)
        ug_training_free(&suite->trainings[i]);
    free(suite->trainings);
    free(suite->text);
    free(suite->cases);
    free(suite->same_bits);
    free(suite->known);
    free(suite->tolerances);
    free(suite->lists);
    *suite = (ug_suite){0};
}

const char *ug_lua_version(void)
{
    return LUA_VERSION_MAJOR "." LUA_VERSION_MINOR "." LUA_VERSION_RELEASE;
}

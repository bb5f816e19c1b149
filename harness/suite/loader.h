/* The state of one ug_suite_load, and the words of the suite language that add to it. */
#ifndef UG_SUITE_LOADER_H
#define UG_SUITE_LOADER_H

#include "suite/declaration.h"
#include "suite/suite.h"

enum {
    UG_MOST_CASES = 1000000, /* in a suite; also the combinations that one sweep may try for an op */
    UG_MOST_MARKS = 10000    /* of each kind */
};

typedef struct ug_input_file {
    const ug_op *op;
    const char *path; /* the suite owns it */
} ug_input_file;

typedef struct ug_loader {
    ug_sandbox sandbox;
    ug_suite *suite;
    const ug_vocabulary *words;
    const char *path, *text; /* of the file that is running: the suite, or one that it includes */
    int depth;               /* of includes */
    char *models_text;
    ug_input_file *files;
    int64_t num_files;
    int64_t num_swept; /* cases; each sweep adds one or more */
    bool declaring;    /* inside a declaration, as `where` is */
    ug_model *model;   /* while its function runs */
} ug_loader;

static inline ug_loader *ug_loader_of(lua_State *lua)
{
    return ug_sandbox_of(lua)->owner;
}

/* Each leaves its error in the declaration. */
bool ug_declare_sweep(ug_loader *loader, ug_declaration *d);
bool ug_declare_same_bits(ug_loader *loader, ug_declaration *d);
bool ug_declare_known(ug_loader *loader, ug_declaration *d);
bool ug_declare_planted(ug_loader *loader, ug_declaration *d);
bool ug_declare_assert_close(ug_loader *loader, ug_declaration *d);
bool ug_declare_train(ug_loader *loader, ug_declaration *d);
bool ug_declare_layer(ug_loader *loader, ug_declaration *d);

/* Parts of a train. A name must be fit for an id. */
bool ug_check_name(ug_declaration *d, const ug_value *name);
bool ug_call_model(ug_loader *loader, ug_declaration *d, ug_model *model);
int64_t ug_find_model_tensor(const ug_model *model, const char *name, ug_error *error); /* -1 if there is none */

/* Pushes the names of the last layer's outputs, and counts them. May raise, as may the Lua function normal. */
int ug_push_outputs(lua_State *lua, const ug_model *model);
int ug_lua_normal(lua_State *lua);

/* Sets the global `models` from the presets on top of the stack. May raise, as may the Lua function hf_config. */
void ug_set_models(lua_State *lua);
int ug_lua_hf_config(lua_State *lua);

int ug_lua_include(lua_State *lua); /* may raise */

#endif

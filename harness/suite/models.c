/* `models` and hf_config(): a model's sizes, from a preset or from its Hugging Face config.json. */
#include "core/digest.h"
#include "suite/loader.h"
#include "suite/strict.h"
#include "suite/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { HIDDEN, WIDTH, VOCAB, HEADS, KV_HEADS, HEAD_DIM, EXPERTS, TOP_K, EXPERT_WIDTH, EPS, THETA, SOFTCAP, OFFSET };
enum { FIRST_FLOAT = EPS, NUM_FIELDS = OFFSET + 1 };

static const struct {
    const char *name;
    const char *keys[6]; /* in a config; the first that is there counts */
} fields[NUM_FIELDS] = {
    [HIDDEN] = {"hidden", {"hidden_size", "n_embd", "d_model"}},
    [WIDTH] = {"width", {"intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff"}},
    [VOCAB] = {"vocab", {"vocab_size"}},
    [HEADS] = {"heads", {"num_attention_heads", "n_head", "n_heads", "num_heads"}},
    [KV_HEADS] = {"kv_heads", {"num_key_value_heads", "num_kv_heads"}},
    [HEAD_DIM] = {"head_dim", {"head_dim", "d_kv"}},
    [EXPERTS] = {"experts", {"num_experts", "num_local_experts", "n_routed_experts"}},
    [TOP_K] = {"top_k", {"num_experts_per_tok"}},
    [EXPERT_WIDTH] = {"expert_width", {"moe_intermediate_size"}},
    [EPS] = {"eps", {"rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps", "norm_eps"}},
    [THETA] = {"theta", {"rope_theta"}},
    [SOFTCAP] = {"softcap", {"final_logit_softcapping"}},
    [OFFSET] = {"offset"},
};

/* No config says that its RMSNorm scales by 1 + weight; the model's code does. */
static const char *const offset_types[] = {"gemma", "gemma[23]", "gemma3_text", "qwen3_next", "qwen3_5*"};

/* A multimodal config keeps its language model's settings a level down. Null is as good as absent. */
static const json_t *find(const json_t *config, const char *key)
{
    const json_t *text = json_object_get(config, "text_config");
    const json_t *scopes[] = {text, json_object_get(text, "rope_parameters"), config,
                              json_object_get(config, "rope_parameters")};
    for (int i = 0; i < UG_COUNT(scopes); i++) {
        const json_t *value = json_object_get(scopes[i], key);
        if (value && !json_is_null(value))
            return value;
    }
    return NULL;
}

/* Gives NaN if the config lacks the field. */
static bool read_field(const json_t *config, int field, double *value, ug_error *error)
{
    const char *const *key = fields[field].keys;
    while (*key && !find(config, *key))
        key++;
    *value = *key ? json_number_value(find(config, *key)) : NAN;
    if (*key && !json_is_number(find(config, *key)))
        return ug_fail(error, "%s is not a number", *key);
    if (*key && field < FIRST_FLOAT && !(*value == floor(*value) && *value >= 0 && *value < 0x1p53))
        return ug_fail(error, "%s must be a whole number, not %s", *key, ug_show_number(*value).text);
    return true;
}

static void fall_back(double *value, double implied)
{
    if (isnan(*value))
        *value = implied;
}

/* What transformers assumes for a key that is left out, where that does not depend on the model's class. */
static void add_implied(const json_t *config, double *values)
{
    const char *named = json_string_value(find(config, "model_type")), *type = named ? named : "";
    values[OFFSET] = 0;
    for (int i = 0; i < UG_COUNT(offset_types); i++)
        if (ug_glob(offset_types[i], type))
            values[OFFSET] = 1;
    if (strcmp(type, "gemma2") != 0)
        fall_back(&values[SOFTCAP], 0);
    if (find(config, "n_embd"))
        fall_back(&values[WIDTH], 4 * values[HIDDEN]);
    if (find(config, "num_local_experts"))
        fall_back(&values[EXPERT_WIDTH], values[WIDTH]);
    /* Gemma's classes have head sizes of their own, and latent attention has several. */
    if (ug_glob("gemma*", type) || find(config, "kv_lora_rank"))
        return;
    fall_back(&values[KV_HEADS], json_is_true(find(config, "multi_query")) ? 1 : values[HEADS]);
    if (fmod(values[HIDDEN], values[HEADS]) == 0)
        fall_back(&values[HEAD_DIM], values[HIDDEN] / values[HEADS]);
}

static bool read_config(const char *path, double *values, ug_error *error)
{
    json_t *config = ug_read_loose_json(path, error);
    if (!config)
        return false;
    bool ok = true, any = false;
    for (int field = 0; ok && field < NUM_FIELDS; field++) {
        ok = read_field(config, field, &values[field], error);
        any |= !isnan(values[field]);
    }
    ok = ok && (any || ug_fail(error, "not a model's config: it has no hidden_size, vocab_size or the like"));
    if (ok)
        add_implied(config, values);
    json_decref(config);
    return ok || ug_fail(error, "%s: %s", path, error->message);
}

/* For the model on top of the stack. */
static void make_strict(lua_State *lua, const char *owner)
{
    luaL_Buffer names;
    luaL_buffinit(lua, &names);
    for (int field = 0; field < NUM_FIELDS; field++) {
        luaL_addstring(&names, fields[field].name);
        luaL_addchar(&names, ' ');
    }
    luaL_pushresult(&names);
    lua_pushvalue(lua, -2);
    ug_make_strict(lua, "model field", owner, lua_tostring(lua, -2));
    lua_pop(lua, 2);
}

int ug_lua_hf_config(lua_State *lua)
{
    const char *given = luaL_checkstring(lua, 1);
    char *path = ug_path_beside(ug_loader_of(lua)->path, given);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        ug_append(&path, "/", "config.json");
    double values[NUM_FIELDS] = {0};
    ug_error error;
    const bool ok = read_config(path, values, &error);
    free(path);
    if (!ok)
        return ug_sandbox_raise(lua, &error);

    uint64_t *digest = &ug_loader_of(lua)->suite->configs_digest;
    lua_newtable(lua);
    for (int field = 0; field < NUM_FIELDS; field++) {
        *digest = ug_digest_text(ug_show_number(values[field]).text, *digest);
        if (isnan(values[field]))
            continue;
        if (field < FIRST_FLOAT)
            lua_pushinteger(lua, (lua_Integer)values[field]);
        else
            lua_pushnumber(lua, values[field]);
        lua_setfield(lua, -2, fields[field].name);
    }
    make_strict(lua, given);
    return 1;
}

void ug_set_models(lua_State *lua)
{
    const char *file = ug_sandbox_of(lua)->name;
    if (!lua_istable(lua, -1))
        luaL_error(lua, "%s: must return a table of models", file);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING || !lua_istable(lua, -1))
            luaL_error(lua, "%s: each model must be a table with a name", file);
        make_strict(lua, lua_tostring(lua, -2));
    }
    ug_make_strict(lua, "model", NULL, NULL);
    lua_setglobal(lua, "models");
}

/* train { ... }: a model, and the variants that are to train it. */
#include "suite/lookup.h"

#include <stdlib.h>
#include <string.h>

enum { TEXTS = UG_VALUE_TEXT | UG_VALUE_LIST, LEAST_STEPS = 3, MOST_STEPS = 100000, MOST_VARIANTS = 100 };

static const ug_key train_keys[] = {
    {"name", UG_VALUE_TEXT, true},
    {"model", UG_VALUE_FUNCTION, true},
    {"data", UG_VALUE_FUNCTION, true},
    {"steps", UG_VALUE_NUMBER, true},
    {"optimizer", UG_VALUE_LIST, true},
    {"variants", UG_VALUE_LIST, true},
    {"envelope", TEXTS, true},
    {"sum", UG_VALUE_TEXT},
    {"dtype", UG_VALUE_TEXT},
    {"judge", UG_VALUE_TEXT},
    {"arch", TEXTS},
    {"timed", UG_VALUE_BOOLEAN},
    {NULL},
};

char *ug_training_id(const ug_training *training)
{
    const ug_model *model = &training->model;
    return ug_format(UG_TRAIN "/%s/steps=%lld/%s", ug_dtype_name(model->dtype), (long long)model->steps,
                     training->name);
}

static void free_variant(ug_variant *variant)
{
    free(variant->name);
    ug_names_free(&variant->kernels);
}

void ug_training_free(ug_training *training)
{
    for (int64_t i = 0; i < training->num_variants; i++)
        free_variant(&training->variants[i]);
    free_variant(&training->envelope);
    ug_model_free(&training->model);
    ug_names_free(&training->archs);
    free(training->variants);
    free(training->name);
}

bool ug_check_name(ug_declaration *d, const ug_value *name)
{
    if (*name->text && !ug_glob("*[!a-zA-Z0-9_.+-]*", name->text))
        return true;
    ug_fail(&d->error, "a name is made of letters, digits and _ . + -, unlike '%s'", name->text);
    return ug_blame(d, "name", name);
}

static const char *text_of(const ug_declaration *d, const char *key, const char *fallback)
{
    const ug_field *field = ug_field_of(d, key);
    return field ? field->values->text : fallback;
}

/* A name that ends in "?" need not be loaded. */
static bool read_kernels(const ug_loader *loader, ug_declaration *d, const char *key, ug_names *kernels)
{
    const ug_field *field = ug_field_of(d, key);
    ug_names loaded = {0};
    for (int64_t i = 0; i < loader->words->kernels->count; i++) {
        const char *name = loader->words->kernels->items[i];
        if (ug_names_find(&loaded, strchr(name, '/') + 1) < 0)
            ug_names_add(&loaded, strchr(name, '/') + 1);
    }
    bool ok = true;
    for (const ug_value *word = field->values; ok && word < field->values + field->count; word++) {
        const ug_names *choices = strchr(word->text, '/') ? loader->words->kernels : &loaded;
        const bool optional = ug_glob("?*[?]", word->text);
        *UG_PUSH(kernels->items, kernels->count) = ug_format("%.*s", (int)strlen(word->text) - optional, word->text);
        if (!optional && ug_names_find(choices, word->text) < 0)
            ok = ug_fail_unknown(&d->error, "kernel", word->text, choices) || ug_blame(d, key, word);
    }
    ug_names_free(&loaded);
    return ok;
}

static bool read_variant(const ug_loader *loader, ug_declaration *d, ug_training *training)
{
    static const ug_key keys[] = {
        {"name", UG_VALUE_TEXT, true}, {"kernels", TEXTS, true}, {"recompute", UG_VALUE_BOOLEAN}, {NULL}};
    if (!ug_check_keys(d, keys, "key of a variant") || !ug_check_values(d, keys))
        return false;
    const ug_value *name = ug_field_of(d, "name")->values;
    for (int64_t i = 0; i < training->num_variants; i++)
        if (strcmp(training->variants[i].name, name->text) == 0)
            return ug_fail(&d->error, "there is a variant named %s already", name->text);
    ug_variant *variant = UG_PUSH(training->variants, training->num_variants);
    *variant = (ug_variant){ug_copy(name->text), .recompute = strcmp(text_of(d, "recompute", ""), "true") == 0};
    return ug_check_name(d, name) && read_kernels(loader, d, "kernels", &variant->kernels);
}

static bool read_optimizer(const ug_loader *loader, ug_declaration *d, ug_training *training)
{
    ug_key keys[UG_MAX_PARAMS + 2] = {{"op", UG_VALUE_TEXT, true}};
    const ug_op *op = ug_check_values(d, keys) ? ug_lookup_op(loader, d, ug_field_of(d, "op")->values) : NULL;
    if (!op)
        return false;
    for (int i = 0; op->params[i].name; i++)
        keys[i + 1] =
            (ug_key){op->params[i].name, UG_VALUE_TEXT | UG_VALUE_NUMBER | UG_VALUE_BOOLEAN | UG_VALUE_FUNCTION};
    if (!ug_check_keys(d, keys, "param of the optimizer") || !ug_check_values(d, keys))
        return false;
    training->model.optimizer = ug_case_of(op);
    for (int i = 0; op->params[i].name; i++) {
        const ug_field *field = ug_field_of(d, op->params[i].name);
        if (field && field->values->kind != UG_VALUE_FUNCTION &&
            !ug_case_set_text(&training->model.optimizer, i, field->values->text, &d->error))
            return ug_blame(d, field->key, field->values);
    }
    return true;
}

/* Reads the table on top of the stack, which is in the value of `key`, and pops it. */
static bool read_inner(const ug_loader *loader, ug_declaration *d, const char *key, const char *what,
                       bool (*read)(const ug_loader *, ug_declaration *, ug_training *), ug_training *training)
{
    ug_declaration inner = {.lua = d->lua, .name = what};
    const int top = lua_gettop(d->lua);
    const bool ok = (lua_istable(d->lua, top) || ug_fail(&inner.error, "%s must be a table", what)) &&
                    ug_declaration_read_at(&inner, top) && read(loader, &inner, training);
    ug_declaration_free(&inner);
    lua_settop(d->lua, top - 1);
    d->error = inner.error;
    return ok || ug_blame(d, key, &(ug_value){UG_VALUE_TEXT, inner.blamed_word.text});
}

static bool read_tables(const ug_loader *loader, ug_declaration *d, ug_training *training)
{
    lua_getfield(d->lua, 1, "optimizer");
    if (!read_inner(loader, d, "optimizer", "the optimizer", read_optimizer, training))
        return false;
    lua_getfield(d->lua, 1, "variants");
    const int64_t count = (int64_t)lua_rawlen(d->lua, -1);
    bool ok = (count >= 1 && count <= MOST_VARIANTS) ||
              ug_fail(&d->error, "variants must list 1 to %d of { name = ..., kernels = ... }", MOST_VARIANTS) ||
              ug_blame(d, "variants", NULL);
    for (int64_t i = 1; ok && i <= count; i++) {
        lua_rawgeti(d->lua, -1, i);
        ok = read_inner(loader, d, "variants", "a variant", read_variant, training);
    }
    lua_pop(d->lua, 1);
    return ok;
}

static bool read_settings(const ug_loader *loader, ug_declaration *d, ug_training *training)
{
    const double steps = strtod(text_of(d, "steps", ""), NULL);
    if (!(steps >= LEAST_STEPS && steps <= MOST_STEPS) || steps != (double)(int64_t)steps)
        return ug_fail(&d->error, "steps must be an integer from %d to %d", LEAST_STEPS, MOST_STEPS) ||
               ug_blame(d, "steps", NULL);
    ug_case typed = {0};
    if (!ug_case_set_dtype(&typed, text_of(d, "dtype", "bf16"), &d->error))
        return ug_blame(d, "dtype", NULL);
    const int judge = ug_choose("judge", text_of(d, "judge", "layers"), "ops layers", &d->error);
    if (judge < 0)
        return ug_blame(d, "judge", NULL);
    const char *sum = text_of(d, "sum", NULL);
    training->model = (ug_model){typed.dtype, (int64_t)steps};
    training->model.sum = sum ? ug_find_op(loader->words->ops, sum, &d->error) : NULL;
    training->every_layer = judge == 1;
    training->timed = strcmp(text_of(d, "timed", "true"), "true") == 0;
    return (!sum || training->model.sum || ug_blame(d, "sum", NULL)) && ug_lookup_archs(d, &training->archs) &&
           read_kernels(loader, d, "envelope", &training->envelope.kernels);
}

static bool check_updates(const ug_model *model, const ug_tensor *shape, ug_error *error)
{
    ug_case c;
    bool ok = ug_update_case(model, shape, &c, error);
    for (int64_t step = 2; ok && step <= model->steps; step++) {
        c = ug_case_at_step(model, c, step);
        ok = ug_case_check(&c, error) || ug_fail(error, "at step %lld, %s", (long long)step, error->message);
    }
    return ok;
}

static bool check_gradients(const ug_model *model, ug_declaration *d)
{
    bool learns = false;
    for (int64_t i = 0; i < model->num_tensors; i++) {
        const ug_model_tensor *tensor = &model->tensors[i];
        const int count = tensor->kind == UG_DATA ? 0 : ug_num_gradients(model, i);
        if (count == 0)
            continue;
        ug_case c;
        const ug_tensor shape = ug_model_shape(model, i, model->dtype);
        if (count > 1 && !model->sum)
            return ug_fail(&d->error, "%s has %d gradients, so train needs `sum`: the op that adds them", tensor->name,
                           count);
        if (count > 1 && !ug_sum_case(model, &shape, &c, &d->error))
            return ug_fail(&d->error, "for %s: %s", tensor->name, d->error.message) || ug_blame(d, "sum", NULL);
        if (tensor->kind == UG_WEIGHT && !check_updates(model, &shape, &d->error))
            return ug_fail(&d->error, "for %s: %s", tensor->name, d->error.message) || ug_blame(d, "optimizer", NULL);
        learns |= tensor->kind == UG_WEIGHT;
    }
    return learns || ug_fail(&d->error, "the model has no weight with a gradient") || ug_blame(d, "model", NULL);
}

bool ug_declare_train(ug_loader *loader, ug_declaration *d)
{
    ug_suite *suite = loader->suite;
    if (!ug_check_keys(d, train_keys, "key") || !ug_check_values(d, train_keys))
        return false;
    const ug_value *name = ug_field_of(d, "name")->values;
    ug_training *training = UG_PUSH(suite->trainings, suite->num_trainings);
    training->name = ug_copy(name->text);
    if (!ug_check_name(d, name) || !read_settings(loader, d, training))
        return false;
    for (const ug_training *other = suite->trainings; other < training; other++)
        if (strcmp(other->name, name->text) == 0 && other->model.dtype == training->model.dtype &&
            other->model.steps == training->model.steps)
            return ug_fail(&d->error, "there is a train named %s already", name->text) || ug_blame(d, "name", name);
    return read_tables(loader, d, training) && ug_call_model(loader, d, &training->model) &&
           check_gradients(&training->model, d);
}

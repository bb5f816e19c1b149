#include "op/keys.h"

#include "op/binding.h"

#include <stdlib.h>
#include <string.h>

static const char *key_in(const char *pair)
{
    return strchr(pair, '=') + 1;
}

static bool check_pair(const char *pair, const ug_names *names, const ug_names *earlier, ug_error *error)
{
    if (!strchr(pair, '='))
        return ug_fail(error, "--map takes NAME=KEY, not '%s'", pair);
    char *name = ug_format("%.*s", (int)strcspn(pair, "="), pair);
    bool ok = !ug_value_of(earlier, name) || ug_fail(error, "--map gives %s twice", name);
    if (ug_names_find(names, name) < 0)
        ok = ug_names_find(names, key_in(pair)) >= 0
                 ? ug_fail(error, "--map takes the op's name first: --map %s=%s", key_in(pair), name)
                 : ug_fail_unknown(error, "tensor or param", name, names);
    free(name);
    return ok;
}

bool ug_wanted_keys(ug_names *keys, const ug_op *op, const ug_names *map, ug_error *error)
{
    for (int t = 0; op->tensors[t].name; t++)
        ug_names_add(keys, op->tensors[t].name);
    for (int i = 0; op->params[i].name; i++)
        ug_names_add(keys, op->params[i].name);
    for (int64_t i = 0; i < map->count; i++)
        if (!check_pair(map->items[i], keys, &(ug_names){map->items, i}, error))
            return false;
    for (int64_t i = 0; i < map->count; i++)
        ug_names_add(keys, key_in(map->items[i]));
    return true;
}

static const ug_named_tensor *find_tensor(const ug_bundle *bundle, const char *key)
{
    for (int64_t i = 0; i < bundle->count; i++)
        if (strcmp(bundle->tensors[i].name, key) == 0)
            return &bundle->tensors[i];
    return NULL;
}

static bool fail_without(const ug_bundle *bundle, const char *pair, ug_error *error)
{
    ug_names keys = {0};
    for (int64_t i = 0; i < bundle->count; i++)
        ug_names_add(&keys, bundle->tensors[i].name);
    const char *nearest = ug_nearest(key_in(pair), &keys);
    ug_fail(error, "--map %s: there is no key '%s'", pair, key_in(pair));
    if (nearest)
        ug_fail(error, "%s; did you mean '%s'?", error->message, nearest);
    ug_names_free(&keys);
    return false;
}

/* A key that is mapped, or whose name is given to another, no longer counts under its own name. */
static bool is_displaced(const char *key, const ug_names *map)
{
    bool displaced = ug_value_of(map, key) != NULL;
    for (int64_t i = 0; i < map->count; i++)
        displaced |= strcmp(key_in(map->items[i]), key) == 0;
    return displaced;
}

static bool add_mapped(ug_bundle *to, ug_safetensors *file, const char *pair, ug_error *error)
{
    const ug_named_tensor *source = find_tensor(&file->bundle, key_in(pair));
    const char *value = ug_value_of(&file->bundle.metadata, key_in(pair));
    char *name = *UG_PUSH(file->texts.items, file->texts.count) = ug_format("%.*s", (int)strcspn(pair, "="), pair);
    if (value)
        *UG_PUSH(to->metadata.items, to->metadata.count) = ug_format("%s=%s", name, value);
    if (source) {
        ug_named_tensor *named = UG_PUSH(to->tensors, to->count);
        *named = *source;
        named->name = name;
    }
    return source || value || fail_without(&file->bundle, pair, error);
}

static bool rename_keys(ug_safetensors *file, const ug_names *map, ug_error *error)
{
    ug_bundle *from = &file->bundle, to = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < map->count; i++)
        ok = add_mapped(&to, file, map->items[i], error);
    for (int64_t i = 0; i < from->count; i++)
        if (!is_displaced(from->tensors[i].name, map))
            *UG_PUSH(to.tensors, to.count) = from->tensors[i];
    for (int64_t i = 0; i < from->metadata.count; i++) {
        char *key = ug_format("%.*s", (int)strcspn(from->metadata.items[i], "="), from->metadata.items[i]);
        if (!is_displaced(key, map))
            ug_names_add(&to.metadata, from->metadata.items[i]);
        free(key);
    }
    free(from->tensors);
    ug_names_free(&from->metadata);
    *from = to;
    return ok;
}

static bool is_tensor_name(const ug_op *op, const char *name)
{
    for (int t = 0; op->tensors[t].name; t++)
        if (strcmp(op->tensors[t].name, name) == 0)
            return true;
    return false;
}

static bool is_scalar(const ug_named_tensor *named)
{
    bool scalar = !named->unreadable && !named->packed;
    for (int axis = 0; axis < named->tensor.rank; axis++)
        scalar &= named->tensor.shape[axis] == 1;
    return scalar;
}

/* The shortest decimal that is stored as this value, so that an eps saved in f32 is 1e-05 again. */
static ug_label show_stored(double value, ug_dtype dtype)
{
    for (int digits = 1; dtype == UG_F32 && digits <= 9; digits++) {
        char *text = ug_format("%.*g", digits, value);
        const double shorter = strtod(text, NULL);
        free(text);
        if (ug_round_to(shorter, UG_F32) == value)
            return ug_show_number(shorter);
    }
    return ug_show_number(value);
}

bool ug_apply_keys(ug_safetensors *file, const ug_op *op, const ug_names *map, ug_error *error)
{
    if (map->count > 0 && !rename_keys(file, map, error))
        return false;
    ug_names *metadata = &file->bundle.metadata;
    for (const ug_param *param = op->params; param->name; param++) {
        const ug_named_tensor *named = find_tensor(&file->bundle, param->name);
        if (named && is_scalar(named) && !is_tensor_name(op, param->name) && !ug_value_of(metadata, param->name)) {
            double value = 0;
            ug_read_saved_values(named, 0, 1, &value);
            *UG_PUSH(metadata->items, metadata->count) =
                ug_format("%s=%s", param->name, show_stored(value, named->tensor.dtype).text);
        } else if (ug_value_of(map, param->name) && !ug_value_of(metadata, param->name) &&
                   !is_tensor_name(op, param->name)) {
            return ug_fail(error, "--map: %s is a param, and '%s' is not one number", param->name,
                           ug_value_of(map, param->name));
        }
    }
    return true;
}

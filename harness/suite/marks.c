/* same_bits { ... } and known { ... }: what a suite says of results, beyond their budgets. */
#include "suite/lookup.h"

#include <stdlib.h>
#include <string.h>

static bool check_room(ug_declaration *d, int64_t count)
{
    return count < UG_MOST_MARKS || ug_fail(&d->error, "more than the limit of %d uses of %s", UG_MOST_MARKS, d->name);
}

static bool names_two_kernels(ug_declaration *d)
{
    const ug_field *field = ug_field_of(d, "kernels");
    const char *first = field->values->text;
    const size_t length = strcspn(first, "?");
    for (int64_t i = 1; i < field->count; i++)
        if (strcspn(field->values[i].text, "?") != length || strncmp(field->values[i].text, first, length) != 0)
            return true;
    ug_fail(&d->error, "same_bits needs two or more different kernels");
    return ug_blame(d, field->key, NULL);
}

static bool lookup_outputs(ug_declaration *d, const ug_op *op, ug_names *outputs)
{
    const ug_field *field = ug_field_of(d, "outputs");
    ug_names all = {0};
    for (const ug_tensor_spec *spec = op->tensors; spec->name; spec++)
        if (!ug_is_input(spec))
            ug_names_add(&all, spec->name);
    bool ok = true;
    for (int64_t i = 0; ok && field && i < field->count; i++) {
        const ug_value *name = &field->values[i];
        ug_names_add(outputs, name->text);
        if (ug_names_find(&all, name->text) < 0)
            ok = ug_fail_unknown(&d->error, "output", name->text, &all) || ug_blame(d, field->key, name);
    }
    ug_names_free(&all);
    return ok;
}

bool ug_declare_same_bits(ug_loader *loader, ug_declaration *d)
{
    static const ug_key keys[] = {{"op", UG_VALUE_TEXT, true},
                                  {"kernels", UG_VALUE_TEXT | UG_VALUE_LIST, true},
                                  {"outputs", UG_VALUE_TEXT | UG_VALUE_LIST},
                                  {NULL}};
    ug_suite *suite = loader->suite;
    if (!ug_check_keys(d, keys, "key") || !ug_check_values(d, keys) || !check_room(d, suite->num_same_bits))
        return false;
    ug_same_bits mark = {.op = ug_lookup_op(loader, d, ug_field_of(d, "op")->values)};
    const bool ok = mark.op && ug_lookup_kernels(loader, d, mark.op, &mark.kernels) && names_two_kernels(d) &&
                    lookup_outputs(d, mark.op, &mark.outputs);
    if (ok) {
        *UG_PUSH(suite->same_bits, suite->num_same_bits) = mark;
    } else {
        ug_names_free(&mark.kernels);
        ug_names_free(&mark.outputs);
    }
    return ok;
}

static const ug_value *filled_value(ug_declaration *d, const char *key)
{
    const ug_value *value = ug_field_of(d, key)->values;
    if (*value->text)
        return value;
    ug_fail(&d->error, "%s is empty", key);
    ug_blame(d, key, NULL);
    return NULL;
}

/* A mark with a misspelt op would match nothing, and say nothing. */
static bool check_op_of(const ug_loader *loader, ug_declaration *d, const ug_value *id)
{
    char *op = ug_format("%.*s", (int)strcspn(id->text, "/"), id->text);
    const bool ok = strpbrk(op, "*?[\\") || strcmp(op, UG_TRAIN) == 0 || ug_find_op(loader->words->ops, op, &d->error);
    free(op);
    return ok || ug_blame(d, "id", id);
}

bool ug_declare_known(ug_loader *loader, ug_declaration *d)
{
    static const ug_key keys[] = {{"id", UG_VALUE_TEXT, true}, {"reason", UG_VALUE_TEXT, true}, {NULL}};
    ug_suite *suite = loader->suite;
    if (!ug_check_keys(d, keys, "key") || !ug_check_values(d, keys) || !check_room(d, suite->num_known))
        return false;
    const ug_value *id = filled_value(d, "id"), *reason = filled_value(d, "reason");
    if (!id || !reason || !check_op_of(loader, d, id))
        return false;
    char *place = ug_format("%s:%d", loader->sandbox.name, ug_sandbox_line(d->lua));
    *UG_PUSH(suite->known, suite->num_known) = (ug_known){ug_copy(id->text), ug_copy(reason->text), place};
    return true;
}

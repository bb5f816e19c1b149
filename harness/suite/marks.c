/* same_bits, known, planted and assert_close: what a suite says of results, beyond their budgets. */
#include "suite/lookup.h"

#include <math.h>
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
    const bool ok = mark.op && ug_lookup_kernels(loader, d, mark.op, false, &mark.kernels) && names_two_kernels(d) &&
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

static char *place_of(const ug_loader *loader, const ug_declaration *d)
{
    return ug_format("%s:%d", loader->sandbox.name, ug_sandbox_line(d->lua));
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
    *UG_PUSH(suite->known, suite->num_known) =
        (ug_known){ug_copy(id->text), ug_copy(reason->text), place_of(loader, d)};
    return true;
}

bool ug_declare_planted(ug_loader *loader, ug_declaration *d)
{
    static const ug_key keys[] = {{"op", UG_VALUE_TEXT, true},
                                  {"kernels", UG_VALUE_TEXT | UG_VALUE_LIST, true},
                                  {"twin", UG_VALUE_TEXT, true},
                                  {NULL}};
    ug_suite *suite = loader->suite;
    if (!ug_check_keys(d, keys, "key") || !ug_check_values(d, keys))
        return false;
    const ug_op *op = ug_lookup_op(loader, d, ug_field_of(d, "op")->values);
    const ug_value *twin = ug_field_of(d, "twin")->values;
    ug_names faults = {0};
    bool ok = op && ug_lookup_kernels(loader, d, op, false, &faults) && ug_check_kernel(loader, d, op, "twin", twin);
    if (ok && ug_names_find(&faults, twin->text) >= 0)
        ok = ug_fail(&d->error, "%s cannot be its own twin", twin->text) || ug_blame(d, "twin", twin);
    for (int64_t i = 0; ok && i < faults.count; i++) {
        ok = check_room(d, suite->num_known);
        *UG_PUSH(suite->known, suite->num_known) =
            (ug_known){ug_format("%s/*/%s", op->name, faults.items[i]), ug_copy("a planted fault"), place_of(loader, d),
                       ug_copy(twin->text)};
    }
    ug_names_free(&faults);
    return ok;
}

static bool read_bound(ug_declaration *d, const char *key, double *bound)
{
    const ug_field *field = ug_field_of(d, key);
    *bound = field ? strtod(field->values->text, NULL) : NAN;
    if (!field || (*bound >= 0 && isfinite(*bound)))
        return true;
    ug_fail(&d->error, "%s must be finite and not negative", key);
    return ug_blame(d, key, field->values);
}

bool ug_declare_assert_close(ug_loader *loader, ug_declaration *d)
{
    static const ug_key keys[] = {{"name", UG_VALUE_TEXT, true}, {"id", UG_VALUE_TEXT},     {"outputs", UG_VALUE_TEXT},
                                  {"atol", UG_VALUE_NUMBER},     {"rtol", UG_VALUE_NUMBER}, {NULL}};
    ug_suite *suite = loader->suite;
    double atol, rtol;
    if (!ug_check_keys(d, keys, "key") || !ug_check_values(d, keys) || !check_room(d, suite->num_tolerances) ||
        !read_bound(d, "atol", &atol) || !read_bound(d, "rtol", &rtol) || !filled_value(d, "name"))
        return false;
    if (!isnan(atol) != !isnan(rtol))
        return ug_fail(&d->error, "assert_close takes both atol and rtol, or neither");
    const ug_field *id = ug_field_of(d, "id"), *outputs = ug_field_of(d, "outputs");
    if (id && (!filled_value(d, "id") || !check_op_of(loader, d, id->values)))
        return false;
    *UG_PUSH(suite->tolerances, suite->num_tolerances) =
        (ug_tolerance){ug_copy(ug_field_of(d, "name")->values->text), ug_copy(id ? id->values->text : "*"),
                       ug_copy(outputs ? outputs->values->text : "*"), atol, rtol};
    return true;
}

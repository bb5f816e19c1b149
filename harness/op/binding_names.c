#include "op/binding.h"

#include "op/links.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Enough to show what a file holds, even if it is a whole checkpoint. */
enum { MOST_KEYS_SHOWN = 12 };

/* Sets the sources, and gives the keys that are none of the op's. */
static ug_names match(ug_binding *binding, const ug_op *op, const ug_bundle *bundle, ug_saved_use use)
{
    ug_names extra = {0};
    for (int64_t i = 0; i < bundle->count; i++) {
        int t = 0;
        while (op->tensors[t].name && strcmp(op->tensors[t].name, bundle->tensors[i].name) != 0)
            t++;
        if (!op->tensors[t].name)
            ug_names_add(&extra, bundle->tensors[i].name);
        else if (use == UG_SAVED_OUTPUTS || ug_is_input(&op->tensors[t]))
            binding->sources[t] = &bundle->tensors[i];
    }
    return extra;
}

static bool has_role(const ug_binding *binding, const ug_op *op, ug_role role)
{
    for (int t = 0; op->tensors[t].name; t++)
        if (binding->sources[t] && op->tensors[t].role == role)
            return true;
    return false;
}

bool ug_binding_implies(const ug_binding *binding, const ug_op *op, int param)
{
    for (int t = 0; op->tensors[t].name; t++)
        if (binding->sources[t] && ug_linked_param(op, t, UG_SETS_PRESENCE) == param)
            return true;
    return false;
}

/* Adds to an error about missing names: the key that seems meant for one of them, or else the spare keys. */
static bool fail_with_hint(const ug_names *missing, const ug_names *extra, ug_error *error)
{
    for (int64_t i = 0; i < missing->count; i++) {
        const char *key = ug_nearest(missing->items[i], extra);
        if (key)
            return ug_fail(error, "%s; should '%s' be named '%s'?", error->message, key, missing->items[i]);
    }
    for (int64_t i = 0; i < UG_MIN(extra->count, MOST_KEYS_SHOWN); i++)
        ug_fail(error, "%s%s%s", error->message, i ? ", " : "; the other keys are ", extra->items[i]);
    return extra->count > MOST_KEYS_SHOWN && ug_fail(error, "%s, ...", error->message);
}

static bool fail_without(const char *complaint, const ug_names *missing, const ug_names *extra, ug_error *error)
{
    ug_fail(error, "%s", complaint);
    for (int64_t i = 0; i < missing->count; i++)
        ug_fail(error, "%s%s %s", error->message, i ? "," : "", missing->items[i]);
    return fail_with_hint(missing, extra, error);
}

static bool check_present(const ug_binding *binding, const ug_op *op, ug_saved_use use, const ug_names *extra,
                          ug_error *error)
{
    const bool has_gradient = has_role(binding, op, UG_GRADIENT), backward = use == UG_SAVED_INPUTS || has_gradient;
    ug_names inputs = {0}, outputs = {0};
    for (int t = 0; op->tensors[t].name; t++) {
        const ug_tensor_spec *spec = &op->tensors[t];
        const int presence = ug_linked_param(op, t, UG_SETS_PRESENCE);
        if (presence >= 0 && !ug_binding_implies(binding, op, presence))
            continue;
        if (!ug_is_input(spec))
            ug_names_add(&outputs, spec->name);
        else if (!binding->sources[t] && !spec->ones_if_absent && !spec->zero_if_absent &&
                 (spec->role == UG_INPUT || backward) &&
                 !UG_OP_HAS(op, dtype_of)) /* which such an op needs is known only with its params */
            ug_names_add(&inputs, spec->name);
    }
    bool ok = inputs.count == 0 || fail_without("an input is missing:", &inputs, extra, error);
    if (ok && !backward && !has_role(binding, op, UG_OUTPUT))
        ok = fail_without("there is no output to judge; save one or more of", &outputs, extra, error);
    ug_names_free(&inputs);
    ug_names_free(&outputs);
    return ok;
}

static bool same_letters(const char *a, const char *b)
{
    static const char punctuation[] = "_-. ";
    for (;; a++, b++) {
        a += strspn(a, punctuation);
        b += strspn(b, punctuation);
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

/* Taken as a spare key, `dX` would leave d_x unjudged without a word, and `dloss` would leave d_loss at 1. */
static bool check_spelling(const char *absent, const ug_names *extra, ug_error *error)
{
    for (int64_t i = 0; i < extra->count; i++)
        if (same_letters(absent, extra->items[i]))
            return ug_fail(error, "'%s' looks like %s, which is absent; rename or remove it", extra->items[i], absent);
    return true;
}

bool ug_bind_names(ug_binding *binding, const ug_op *op, const ug_bundle *bundle, ug_saved_use use, ug_error *error)
{
    *binding = (ug_binding){0};
    ug_names extra = match(binding, op, bundle, use);
    bool ok = check_present(binding, op, use, &extra, error);
    for (int t = 0; ok && op->tensors[t].name; t++) {
        const ug_named_tensor *source = binding->sources[t];
        if (source && source->unreadable)
            ok = ug_fail(error, "%s cannot be read: %s", source->name, source->unreadable);
        else if (!source && (use == UG_SAVED_OUTPUTS || ug_is_input(&op->tensors[t])))
            ok = check_spelling(op->tensors[t].name, &extra, error);
    }
    ug_names_free(&extra);
    return ok;
}

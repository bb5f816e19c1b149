#include "explain/contracts.h"

#include <stdlib.h>

/* How coarsely a point may round. f32 is coarser than nothing: such a rounding can spoil a fused multiply-add. */
static double coarseness(ug_dtype format, const ug_case *c)
{
    return format == UG_NO_DTYPE ? 0 : ug_ulp(1, format == UG_T ? c->dtype : format);
}

static bool allows_more_somewhere(ug_terms a, ug_terms b, const ug_case *c)
{
    bool more = a.serial && !b.serial;
    for (int point = 0; point < UG_MAX_POINTS; point++)
        more |= coarseness(a.contract->points[point], c) > coarseness(b.contract->points[point], c);
    return more;
}

/* Contracts are only partly ordered, so several may be strictest. */
static bool is_strictest(ug_terms terms, const ug_terms *met, int64_t count, const ug_case *c)
{
    for (int64_t i = 0; i < count; i++)
        if (allows_more_somewhere(terms, met[i], c) && !allows_more_somewhere(met[i], terms, c))
            return false;
    return true;
}

static char *say_met(const ug_trial *trial, const ug_terms *met, int64_t count, bool fails)
{
    char *strictest = NULL;
    for (int64_t i = 0; i < count; i++) {
        const ug_contract *contract = met[i].contract;
        if (!is_strictest(met[i], met, count, trial->c))
            continue;
        ug_append(&strictest, " or ", "%s", ug_show_terms(met[i]).text);
        if (contract != trial->terms.contract && contract->doc && *contract->doc)
            ug_append(&strictest, " ", "(%s)", contract->doc);
    }
    char *text = ug_format("it declares %s; on this case", ug_show_terms(trial->terms).text);
    if (strictest)
        ug_append(&text, " ", "the strictest that it meets is %s", strictest);
    else
        ug_append(&text, " ", fails ? "it meets no contract of %s" : "no contract of %s can decide",
                  trial->c->op->name);
    free(strictest);
    return text;
}

char *ug_contracts_met(const ug_trial *trial, const ug_candidate *candidate, ug_error *error)
{
    ug_trial open = *trial;
    char *admitted = NULL;
    open.terms = (ug_terms){0};
    bool ok = ug_find_admitting(&open, candidate, 1, &admitted, error);
    ug_names names = ug_names_split(admitted);
    ug_terms *met = ug_alloc((size_t)names.count, sizeof *met);
    for (int64_t i = 0; ok && i < names.count; i++)
        ok = ug_terms_parse(trial->c->op, names.items[i], &met[i], error);
    char *text = ok ? say_met(trial, met, names.count, ug_candidate_fails(trial->c, candidate)) : NULL;
    ug_names_free(&names);
    free(admitted);
    free(met);
    return text;
}

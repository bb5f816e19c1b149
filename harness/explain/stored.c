#include "explain/stored.h"

#include "analysis/figures.h"
#include "store/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LISTED = 8 };

static bool matches(const ug_result *result, const ug_explain_options *o, bool as_glob)
{
    const char *id = ug_or_empty(result->id);
    return (as_glob ? ug_glob(o->id, id) : strcmp(o->id, id) == 0) && (o->seed < 0 || o->seed == result->seed) &&
           (!o->device || ug_glob(o->device, ug_or_empty(result->device)));
}

/* Failures go first, since one of them is what the user is after. */
static void fail_listing(const ug_records *records, const ug_explain_options *o, bool as_glob, ug_error *error)
{
    char *list = NULL;
    int64_t count = 0;
    for (int bad = 1; bad >= 0; bad--) {
        for (const ug_result *r = records->results; r < records->results + records->num_results; r++) {
            if (!matches(r, o, as_glob) || ug_verdict_is_bad(r->verdict) != bad || count++ >= MOST_LISTED)
                continue;
            ug_append(&list, "\n", "  %-9s %s", ug_verdict_name(r->verdict), ug_or_empty(r->id));
            if (records->num_runs > 1)
                ug_append(&list, " ", "(%s, seed %lld)", ug_or_empty(r->device), (long long)r->seed);
        }
    }
    char *printable = ug_text_printable(list);
    ug_fail(error, "%lld results match '%s'; choose one by %s:\n%s%s", (long long)count, o->id,
            as_glob ? "its id" : "--device or --seed", printable, count > MOST_LISTED ? "\n  ..." : "");
    free(printable);
    free(list);
}

static void fail_absent(const ug_records *records, const ug_explain_options *o, ug_error *error)
{
    ug_names ids = {0};
    for (int64_t i = 0; i < records->num_results; i++)
        *UG_PUSH(ids.items, ids.count) = ug_text_printable(records->results[i].id);
    const char *nearest = ug_names_find(&ids, o->id) < 0 ? ug_nearest(o->id, &ids) : NULL;
    ug_fail(error, "no result of %s matches '%s'%s", o->path, o->id,
            o->device || o->seed >= 0 ? " on that --device and --seed" : "");
    if (nearest)
        ug_fail(error, "%s; did you mean '%s'?", error->message, nearest);
    else
        ug_fail(error, "%s; `ulpgate report %s --format csv` lists them", error->message, o->path);
    ug_names_free(&ids);
}

const ug_result *ug_stored_find(const ug_records *records, const ug_explain_options *options, ug_error *error)
{
    for (int as_glob = 0; as_glob < 2; as_glob++) {
        const ug_result *found = NULL;
        for (const ug_result *r = records->results; r < records->results + records->num_results; r++) {
            if (!matches(r, options, as_glob))
                continue;
            if (found) {
                fail_listing(records, options, as_glob, error);
                return NULL;
            }
            found = r;
        }
        if (found)
            return found;
    }
    fail_absent(records, options, error);
    return NULL;
}

static bool set_pair(ug_case *c, char *pair, ug_error *error)
{
    char *value = strchr(pair, '=');
    if (!value)
        return ug_fail(error, "'%s' is not PARAM=VALUE", pair);
    *value++ = '\0';
    if (strcmp(pair, "strides") == 0)
        return ug_case_set_strides(c, value, error);
    const int param = ug_find_param(c->op, pair, error);
    return param >= 0 && ug_case_set_text(c, param, value, error);
}

static bool set_inputs(ug_case *c, const char *inputs, ug_error *error)
{
    static const char prefix[] = "file:";
    c->file = strncmp(inputs, prefix, strlen(prefix)) == 0 ? inputs + strlen(prefix) : NULL;
    c->pattern = c->file ? NULL : ug_find_pattern(c->op, inputs, error);
    return c->file || (c->pattern && (!ug_case_unfit(c) || ug_fail(error, "%s", ug_case_unfit(c))));
}

bool ug_stored_case(const ug_result *result, const ug_ops *ops, ug_case *c, ug_error *error)
{
    const ug_op *op = ug_find_op(ops, ug_or_empty(result->op), error);
    if (!op)
        return false;
    *c = ug_case_of(op);
    char *params = ug_copy(ug_or_empty(result->params)), *rest = NULL;
    bool ok = ug_case_set_dtype(c, ug_or_empty(result->dtype), error);
    for (char *pair = strtok_r(params, ",", &rest); ok && pair; pair = strtok_r(NULL, ",", &rest))
        ok = set_pair(c, pair, error);
    free(params);
    return ok && ug_case_check(c, error) && set_inputs(c, ug_or_empty(result->inputs), error);
}

ug_names ug_stored_words(const char *command)
{
    ug_names words = {0};
    for (const char *at = ug_or_empty(command); *at; at += *at == ' ') {
        char *word = *UG_PUSH(words.items, words.count) = ug_alloc(strlen(at) + 1, 1);
        for (bool quoted = false; *at && (quoted || *at != ' '); at++) {
            if (*at == '\'')
                quoted = !quoted;
            else
                *word++ = *(!quoted && *at == '\\' && at[1] ? ++at : at);
        }
    }
    return words;
}

const char *ug_stored_option(const ug_names *words, const char *name)
{
    for (int64_t i = words->count - 2; i >= 0; i--)
        if (strcmp(words->items[i], name) == 0)
            return words->items[i + 1];
    return NULL;
}

ug_names ug_stored_values(const ug_names *words, const char *name)
{
    const size_t length = strlen(name);
    ug_names values = {0};
    for (int64_t i = 0; i < words->count; i++) {
        const char *rest = strncmp(words->items[i], name, length) == 0 ? words->items[i] + length : NULL;
        if (rest && *rest == '=')
            ug_names_add(&values, rest + 1);
        else if (rest && !*rest && i + 1 < words->count)
            ug_names_add(&values, words->items[++i]);
    }
    return values;
}

const char *ug_stored_namesake(const ug_names *words, const char *path)
{
    for (int64_t i = 0; i < words->count; i++)
        if (strcmp(basename(words->items[i]), basename(path)) == 0 && access(words->items[i], F_OK) == 0)
            return words->items[i];
    return NULL;
}

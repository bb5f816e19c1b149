/* sweep { ... }: for each op, every combination of its axes with each of its inputs. */
#include "suite/lookup.h"
#include "suite/where.h"

#include "op/saved.h"
#include "suite/watchdog.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TEXTS = UG_VALUE_TEXT | UG_VALUE_LIST, PARAM_VALUES = TEXTS | UG_VALUE_NUMBER | UG_VALUE_BOOLEAN };

static const ug_key sweep_keys[] = {
    {"op", TEXTS, true},
    {"dtype", TEXTS},
    {"strides", TEXTS},
    {"inputs", TEXTS | UG_VALUE_FILE},
    {"kernels", TEXTS},
    {"arch", TEXTS},
    {"timed", UG_VALUE_BOOLEAN},
    {"where", UG_VALUE_FUNCTION},
    {NULL},
};

enum { DTYPE = -1, STRIDES = -2 };

/* A field that multiplies. */
typedef struct axis {
    const ug_field *field;
    int param; /* or DTYPE or STRIDES */
    const ug_value *value;
} axis;

typedef struct input {
    const ug_pattern *pattern;
    const char *file;
    const ug_value *word; /* that asked for it; NULL for the default */
    bool is_edge;
} input;

typedef struct sweep {
    ug_loader *loader;
    ug_declaration *d;
    int64_t num_unfit;

    /* For the op at hand. */
    const ug_op *op;
    axis axes[UG_MAX_PARAMS + 2]; /* the slowest first */
    int num_axes;
    input *inputs;
    int64_t num_inputs;
    ug_suite_case shared; /* all but the case itself */
    const char *strides;
} sweep;

static bool check_keys(const sweep *s)
{
    ug_key keys[UG_COUNT(sweep_keys) + UG_MAX_PARAMS] = {0};
    const int num_params = ug_num_params(s->op);
    for (int i = 0; i < num_params; i++)
        keys[i] = (ug_key){s->op->params[i].name, PARAM_VALUES};
    memcpy(keys + num_params, sweep_keys, sizeof sweep_keys);
    char *what = ug_format("%s param or sweep key", s->op->name);
    const bool ok = ug_check_keys(s->d, keys, what) && ug_check_values(s->d, keys);
    free(what);
    return ok;
}

static void add_axis(sweep *s, const char *key, int param)
{
    const ug_field *field = ug_field_of(s->d, key);
    if (field)
        s->axes[s->num_axes++] = (axis){field, param};
}

static void plan_axes(sweep *s)
{
    s->num_axes = 0;
    add_axis(s, "dtype", DTYPE);
    for (int i = 0; s->op->params[i].name; i++)
        add_axis(s, s->op->params[i].name, i);
    add_axis(s, "strides", STRIDES);
}

static bool fail_unknown_input(const sweep *s, const ug_value *word)
{
    ug_names names = ug_names_split("edges");
    for (const ug_pattern *pattern = s->op->patterns; pattern->name; pattern++)
        ug_names_add(&names, pattern->name);
    ug_fail_unknown(&s->d->error, "input pattern", word->text, &names);
    ug_names_free(&names);
    return ug_blame(s->d, "inputs", word);
}

static bool plan_input(sweep *s, const ug_value *word)
{
    if (word->kind == UG_VALUE_FILE) {
        const char *file = ug_lookup_file(s->loader, s->d, s->op, word);
        *UG_PUSH(s->inputs, s->num_inputs) = (input){.file = file, .word = word};
        return file != NULL;
    }
    const bool edges = strcmp(word->text, "edges") == 0;
    const int64_t before = s->num_inputs;
    for (const ug_pattern *pattern = s->op->patterns; pattern->name; pattern++)
        if (edges ? !pattern->random : strcmp(pattern->name, word->text) == 0)
            *UG_PUSH(s->inputs, s->num_inputs) = (input){.pattern = pattern, .word = word, .is_edge = edges};
    if (s->num_inputs > before)
        return true;
    s->num_unfit++;
    return edges || fail_unknown_input(s, word);
}

static bool plan_inputs(sweep *s)
{
    const ug_field *field = ug_field_of(s->d, "inputs");
    s->num_inputs = 0;
    if (!field)
        *UG_PUSH(s->inputs, s->num_inputs) = (input){.pattern = s->op->patterns};
    for (int64_t i = 0; field && i < field->count; i++)
        if (!plan_input(s, &field->values[i]))
            return false;
    return true;
}

static bool plan_kernels(sweep *s)
{
    ug_suite *suite = s->loader->suite;
    ug_names *kernels = UG_PUSH(suite->lists, suite->num_lists);
    const bool ok = ug_lookup_kernels(s->loader, s->d, s->op, true, kernels);
    s->shared.kernels = *kernels;
    return ok;
}

static bool set_axis(sweep *s, ug_case *c, const axis *a)
{
    if (a->param == DTYPE)
        return ug_case_set_dtype(c, a->value->text, &s->d->error);
    if (a->param != STRIDES)
        return ug_case_set_text(c, a->param, a->value->text, &s->d->error);
    s->strides = a->value->text;
    return ug_case_set_strides(c, s->strides, &s->d->error);
}

/* Reads `combination` as a number with a digit for each axis. */
static bool set_axes(sweep *s, ug_case *c, int64_t combination)
{
    for (int i = s->num_axes - 1; i >= 0; i--) {
        axis *a = &s->axes[i];
        a->value = &a->field->values[combination % a->field->count];
        combination /= a->field->count;
        if (!set_axis(s, c, a))
            return ug_blame(s->d, a->field->key, a->value);
    }
    return true;
}

static bool keep(sweep *s, const ug_case *c)
{
    ug_suite *suite = s->loader->suite;
    if (++s->loader->num_swept > UG_MOST_CASES)
        return ug_fail(&s->d->error, "the suite has more cases than the limit of %d", UG_MOST_CASES);
    s->shared.c = *c;
    *UG_PUSH(suite->cases, suite->num_cases) = s->shared;
    return true;
}

static ug_answer ask(const sweep *s, const ug_case *c)
{
    const ug_answer answer = ug_ask_where(s->d, c, s->strides, &s->d->error);
    s->d->placed = answer == UG_WHERE_FAILED;
    return answer;
}

static bool refuse(const sweep *s, const ug_case *c, const char *why)
{
    char *id = ug_case_id(c);
    ug_fail(&s->d->error, "%s: %s; `where` can leave such cases out", id, why);
    free(id);
    return false;
}

static bool offer_pattern(sweep *s, ug_case c, const input *in)
{
    c.pattern = in->pattern;
    for (int i = 0; s->op->params[i].name; i++)
        if (isnan(c.params[i]))
            return ug_case_check(&c, &s->d->error); /* names the dim, which no `where` can supply */
    const ug_answer answer = ask(s, &c);
    if (answer != UG_KEEP)
        return answer == UG_PRUNE;
    if (!ug_case_check(&c, &s->d->error))
        return refuse(s, &c, s->d->error.message);
    const char *unfit = ug_case_unfit(&c);
    if (!unfit)
        return keep(s, &c);
    s->num_unfit++;
    return in->is_edge || refuse(s, &c, unfit) || ug_blame(s->d, "inputs", in->word);
}

/* Completes the case from its file, or leaves it as it was. */
static bool read_file(sweep *s, ug_case *c, ug_error *error)
{
    ug_names settings = {0};
    for (const axis *a = s->axes; a < s->axes + s->num_axes; a++)
        if (a->param >= 0)
            *UG_PUSH(settings.items, settings.count) = ug_format("%s=%s", a->field->key, a->value->text);
    const double start = ug_seconds();
    ug_watchdog_pause(true);
    ug_saved saved;
    bool ok = ug_saved_open(&saved, s->op, c->file, &settings, UG_SAVED_INPUTS, error);
    if (ok && ug_field_of(s->d, "dtype") && saved.c.dtype != c->dtype)
        ok = ug_fail(error, "%s: dtype is set to %s, but the tensors are %s", c->file, ug_dtype_name(c->dtype),
                     ug_dtype_name(saved.c.dtype));
    if (ok) {
        saved.c.strides = c->strides;
        saved.c.odd_tensor = c->odd_tensor;
        *c = saved.c;
    }
    ug_saved_close(&saved);
    ug_names_free(&settings);
    ug_watchdog_pause(false);
    s->loader->sandbox.used.seconds += ug_seconds() - start; /* a slow disk is no runaway suite */
    return ok;
}

static bool offer_file(sweep *s, ug_case c, const input *in)
{
    c.pattern = NULL;
    c.file = in->file;
    ug_error refusal;
    const bool readable = read_file(s, &c, &refusal);
    const ug_answer answer = ask(s, &c);
    if (answer == UG_PRUNE)
        return true;
    if (readable)
        return answer == UG_KEEP && keep(s, &c);
    /* `where` may have failed for want of the file's dims, so the file's error comes first. */
    s->d->error = refusal;
    s->d->placed = false;
    return ug_blame(s->d, "inputs", in->word);
}

static bool expand(sweep *s)
{
    double combinations = 1;
    for (int i = 0; i < s->num_axes; i++)
        combinations *= (double)s->axes[i].field->count;
    const double cases = combinations * (double)UG_MAX(s->num_inputs, 1);
    if (cases > UG_MOST_CASES)
        return ug_fail(&s->d->error, "the lists multiply to %.0f cases; the limit is %d", cases, UG_MOST_CASES);
    for (int64_t combination = 0; combination < (int64_t)combinations; combination++) {
        ug_case c = ug_case_of(s->op);
        if (!set_axes(s, &c, combination))
            return false;
        for (const input *in = s->inputs; in != s->inputs + s->num_inputs; in++)
            if (!(in->file ? offer_file(s, c, in) : offer_pattern(s, c, in)))
                return false;
    }
    return true;
}

static bool sweep_op(sweep *s, const ug_value *name)
{
    s->op = ug_lookup_op(s->loader, s->d, name);
    if (!s->op)
        return false;
    plan_axes(s);
    return check_keys(s) && plan_kernels(s) && plan_inputs(s) && expand(s);
}

bool ug_declare_sweep(ug_loader *loader, ug_declaration *d)
{
    const int64_t before = loader->num_swept;
    ug_names *archs = UG_PUSH(loader->suite->lists, loader->suite->num_lists);
    if (!ug_check_values(d, sweep_keys) || !ug_lookup_archs(d, archs))
        return false;
    const ug_field *ops = ug_field_of(d, "op"), *timed = ug_field_of(d, "timed");
    sweep s = {.loader = loader, .d = d, .strides = "dense"};
    s.shared = (ug_suite_case){.archs = *archs, .timed = !timed || strcmp(timed->values->text, "true") == 0};
    bool ok = true;
    for (int64_t i = 0; ok && i < ops->count; i++)
        ok = sweep_op(&s, &ops->values[i]);
    free(s.inputs);
    if (!ok || loader->num_swept > before)
        return ok;
    ug_fail(&d->error, "the sweep has no cases: %s", s.num_unfit ? "no edge pattern fits" : "`where` prunes them all");
    return ug_blame(d, s.num_unfit ? "inputs" : "where", NULL);
}

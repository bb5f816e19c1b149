#include "sample.h"

#include "op/inputs.h"

#include <ulpgate/kernel.h>

#include <stdlib.h>

#define MUST(call)                                                                                                     \
    do {                                                                                                               \
        ug_error error;                                                                                                \
        if (!(call)) {                                                                                                 \
            fail_msg("%s", error.message);                                                                             \
            abort();                                                                                                   \
        }                                                                                                              \
    } while (0)

const ug_op *const *shipped_ops(void)
{
    return ug_plugin_entry()->ops;
}

ug_case case_from(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = ug_vformat(format, arguments);
    va_end(arguments);
    ug_names words = ug_names_split(text);
    const ug_op *const *op = shipped_ops();
    while (strcmp((*op)->name, words.items[0]) != 0)
        op++;
    ug_case c = ug_case_of(*op);
    MUST(ug_case_set_dtype(&c, words.items[1], &error));
    c.pattern = ug_find_pattern(*op, words.items[2], &(ug_error){0});
    assert_non_null(c.pattern);
    for (int64_t i = 3; i < words.count; i++) {
        char *value = strchr(words.items[i], '=');
        *value++ = '\0';
        const int param = ug_find_param(*op, words.items[i], &(ug_error){0});
        assert_true(param >= 0);
        MUST(ug_case_set_text(&c, param, value, &error));
    }
    ug_names_free(&words);
    free(text);
    return c;
}

static ug_tensor with_room(ug_tensor shape, ug_dtype dtype)
{
    shape.dtype = dtype;
    shape.data = ug_alloc((size_t)ug_tensor_bytes(&shape), 1);
    return shape;
}

sample *sample_new(ug_case c, const char *contract, uint64_t seed)
{
    sample *s = ug_alloc(1, sizeof *s);
    s->c = c;
    s->trial = (ug_trial){.c = &s->c, .inputs = s->inputs, .engine = UG_FAST, .threads = 1, .seed = seed};
    MUST(ug_case_check(&c, &error) && ug_terms_parse(c.op, contract, &s->trial.terms, &error));
    ug_case_tensors(&c, s->inputs);
    for (int t = 0; c.op->tensors[t].name; t++) {
        const ug_tensor shape = s->inputs[t];
        if (ug_is_input(&c.op->tensors[t])) {
            s->inputs[t] = with_room(shape, shape.dtype);
            continue;
        }
        s->candidate.outputs[t] = with_room(shape, shape.dtype);
        s->exact[t] = with_room(shape, UG_F64);
        s->budgets[t] = with_room(shape, UG_F64);
    }
    ug_make_inputs(&c, s->inputs, seed, 1);
    return s;
}

void sample_free(sample *s)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        free(s->inputs[t].data);
        free(s->exact[t].data);
        free(s->budgets[t].data);
        free(s->candidate.outputs[t].data);
    }
    free(s);
}

static int index_of(const sample *s, const char *name)
{
    const int t = ug_find_tensor(s->c.op, name, &(ug_error){0});
    assert_true(t >= 0);
    return UG_MAX(t, 0);
}

const ug_tensor *tensor_of(const sample *s, const char *name)
{
    const int t = index_of(s, name);
    return s->inputs[t].data ? &s->inputs[t] : &s->candidate.outputs[t];
}

void set_values(const sample *s, const char *name, const double *values)
{
    ug_tensor_write(tensor_of(s, name), 0, ug_tensor_count(tensor_of(s, name)), values);
}

void evaluate(sample *s, ug_engine_choice engine)
{
    ug_trial trial = s->trial;
    trial.engine = engine;
    MUST(ug_evaluate(&trial, s->exact, s->budgets, &error));
}

double exact_of(const sample *s, const char *name, int64_t index)
{
    return ug_tensor_get(&s->exact[index_of(s, name)], index);
}

double budget_of(const sample *s, const char *name, int64_t index)
{
    return ug_tensor_get(&s->budgets[index_of(s, name)], index);
}

void store_exact(sample *s)
{
    evaluate(s, UG_FAST);
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (s->exact[t].data)
            ug_tensor_write(&s->candidate.outputs[t], 0, ug_tensor_count(&s->exact[t]), s->exact[t].data);
}

bool passes(sample *s)
{
    MUST(ug_judge(&s->trial, &s->candidate, 1, &error));
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (s->candidate.scores[t].judged + s->candidate.scores[t].unsampled < s->candidate.scores[t].elements)
            return false;
    return !ug_candidate_fails(&s->c, &s->candidate);
}

const ug_score *score_of(const sample *s, const char *name)
{
    return &s->candidate.scores[index_of(s, name)];
}

/* A watcher sees each element once, with the figures that decided the verdict. */
#include "sample.h"

#include <stdlib.h>

typedef struct seen {
    int times;
    double stored, exact, budget, used;
} seen;

static void note(void *context, const ug_sighting *s)
{
    seen *elements = ((seen **)context)[s->tensor] + s->first;
    for (int64_t i = 0; i < s->count; i++)
        elements[i] = (seen){elements[i].times + 1, s->stored[i], s->exact[i], s->budget[i], s->used[i]};
}

static void compare(const sample *s, int t, const seen *elements)
{
    const char *name = s->c.op->tensors[t].name;
    const ug_score *score = score_of(s, name);
    int64_t failed = 0;
    for (int64_t i = 0; i < score->elements; i++) {
        assert_int_equal(elements[i].times, 1);
        assert_near(elements[i].stored, ug_tensor_get(tensor_of(s, name), i), 0);
        assert_near(elements[i].exact, exact_of(s, name, i), 0);
        assert_near(elements[i].budget, budget_of(s, name, i), 0);
        failed += elements[i].used > 1;
    }
    assert_int_equal(failed, score->failed);
    assert_near(elements[score->worst_index].used, score->budget_used, 0);
}

TEST(a_watcher_sees_what_the_judge_does)
{
    sample *s = sample_new(case_from("rms_norm bf16 normal rows=130 hidden=601"), NULL, 0);
    evaluate(s, UG_FAST);
    store_exact(s);
    ug_tensor_set(tensor_of(s, "y"), 700, 9);
    ug_tensor_set(tensor_of(s, "d_x"), 130 * 601 - 1, -9);
    assert_false(passes(s));

    seen *elements[UG_MAX_TENSORS];
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        elements[t] = ug_alloc((size_t)s->candidate.scores[t].elements, sizeof(seen));
    ug_error error;
    s->trial.threads = 3;
    assert_true(ug_watch(&s->trial, &s->candidate, (ug_watcher){elements, note}, &error));
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        if (s->candidate.outputs[t].data)
            compare(s, t, elements[t]);
        free(elements[t]);
    }
    sample_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_watcher_sees_what_the_judge_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

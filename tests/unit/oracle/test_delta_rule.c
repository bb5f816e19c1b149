/* gated_delta_rule's mathematics and refusals, and the two budgets of a recurrence. */
#include "sample.h"

#define VALUES(...) ((const double[]){__VA_ARGS__})
#define STATES " initial_state=true final_state=true"

static const char *const contracts[] = {"default", "chunked_f32", "chunked"};

static sample *rule(const char *text, const char *contract)
{
    return sample_new(case_from("gated_delta_rule %s", text), contract, 3);
}

static int64_t count_of(const sample *s, const char *name)
{
    return ug_tensor_count(tensor_of(s, name));
}

/* S goes from (8, 4) to (4, 2) by decay and to (5, 2) by half the way to 6; then its second row is overwritten. */
TEST(two_tokens_have_their_known_values)
{
    for (int i = 0; i < UG_COUNT(contracts); i++) {
        sample *s = rule("f32 normal batch=1 seq=2 heads=1 key_dim=2 value_dim=1 scale=0.25" STATES, contracts[i]);
        set_values(s, "initial_state", VALUES(8, 4));
        set_values(s, "g", VALUES(-M_LN2, 0));
        set_values(s, "beta", VALUES(0.5, 1));
        set_values(s, "key", VALUES(1, 0, 0, 1));
        set_values(s, "query", VALUES(1, 1, 0, 1));
        set_values(s, "value", VALUES(6, -3));
        evaluate(s, UG_MPFR);
        assert_near(exact_of(s, "y", 0), 1.75, 1e-7);
        assert_near(exact_of(s, "y", 1), -0.75, 1e-15);
        assert_near(exact_of(s, "final_state", 0), 5, 1e-7);
        assert_near(exact_of(s, "final_state", 1), -3, 1e-15);
        sample_free(s);
    }
}

/* They share no formula, so this checks each against the other. */
TEST(chunks_give_the_values_of_tokens_on_every_pattern)
{
    ug_case c = case_from("gated_delta_rule bf16 normal batch=1 seq=27 heads=2 key_dim=5 value_dim=3 chunk=8 "
                          "sequences=4 lengths=tiny" STATES);
    for (; c.pattern->name; c.pattern++) {
        sample *tokens = sample_new(c, "default", 0), *chunks = sample_new(c, "chunked_f32", 0);
        assert_true(c.op->check_inputs(&c, tokens->inputs, &(ug_error){0}));
        evaluate(tokens, UG_FAST);
        evaluate(chunks, UG_FAST);
        for (const ug_tensor_spec *spec = c.op->tensors; spec->name; spec++)
            for (int64_t i = 0; !ug_is_input(spec) && i < count_of(tokens, spec->name); i++)
                assert_near(exact_of(chunks, spec->name, i), exact_of(tokens, spec->name, i), 1e-12);
        sample_free(tokens);
        sample_free(chunks);
    }
}

TEST(packed_sequences_are_a_batch_and_an_empty_one_passes_its_state_on)
{
    sample *dense = rule("f32 slow_decay batch=3 seq=5 heads=2 key_dim=3 value_dim=4 chunk=4" STATES, "chunked_f32");
    sample *packed =
        rule("f32 slow_decay batch=1 seq=15 heads=2 key_dim=3 value_dim=4 chunk=4 sequences=4" STATES, "chunked_f32");
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        for (int64_t i = 0; dense->inputs[t].data && i < ug_tensor_count(&dense->inputs[t]); i++)
            ug_tensor_set(&packed->inputs[t], i, ug_tensor_get(&dense->inputs[t], i));
    set_values(packed, "cu_seqlens", VALUES(0, 5, 10, 15, 15));
    evaluate(dense, UG_FAST);
    evaluate(packed, UG_FAST);
    for (const ug_tensor_spec *spec = dense->c.op->tensors; spec->name; spec++)
        for (int64_t i = 0; !ug_is_input(spec) && i < count_of(dense, spec->name); i++)
            assert_near(exact_of(packed, spec->name, i), exact_of(dense, spec->name, i), 0);
    for (int64_t i = count_of(dense, "final_state"); i < count_of(packed, "final_state"); i++) {
        assert_near(exact_of(packed, "final_state", i), ug_tensor_get(tensor_of(packed, "initial_state"), i), 0);
        assert_near(exact_of(packed, "d_initial_state", i), ug_tensor_get(tensor_of(packed, "d_final_state"), i), 0);
        assert_near(budget_of(packed, "final_state", i), 0, 0);
    }
    sample_free(dense);
    sample_free(packed);
}

/* As saved tensors, which get no statistical budget. */
static void without_reruns(sample *s)
{
    s->c.pattern = NULL;
}

static double width_of_y(const char *pattern, int seq)
{
    sample *s = sample_new(
        case_from("gated_delta_rule f32 %s batch=1 seq=%d heads=1 key_dim=16 value_dim=8 backward=false", pattern, seq),
        NULL, 0);
    without_reruns(s);
    store_exact(s);
    assert_true(passes(s));
    const double width = score_of(s, "y")->width;
    sample_free(s);
    return width;
}

TEST(radii_level_off_with_decay_and_grow_linearly_without)
{
    assert_near(width_of_y("normal", 2048) / width_of_y("normal", 256), 1, 0.2);
    assert_near(width_of_y("no_decay", 2048) / width_of_y("no_decay", 256), 8, 2);
    assert_true(width_of_y("no_decay", 2048) < 0.01);
}

/* The worst that f32 can do to a state that nothing is written to: exp is 2 ulps high and the product rounds up, at
 * every token. */
TEST(radii_hold_errors_that_all_lean_one_way_and_little_more)
{
    enum { SEQ = 500 };
    sample *s = rule("f32 normal batch=1 seq=500 heads=1 key_dim=1 value_dim=1 backward=false" STATES, NULL);
    for (int t = 0; t < SEQ; t++) {
        ug_tensor_set(tensor_of(s, "beta"), t, 0);
        ug_tensor_set(tensor_of(s, "g"), t, -0x1p-12);
    }
    store_exact(s);
    const double exact = exact_of(s, "final_state", 0);
    set_values(s, "final_state", VALUES(exact * pow(1 + 5 * 0x1p-24, SEQ)));
    assert_true(passes(s));
    set_values(s, "final_state", VALUES(exact * pow(1 + 7 * 0x1p-24, SEQ)));
    assert_false(passes(s));
    sample_free(s);
}

static void scale_last_chunk(const sample *s, double factor)
{
    for (int64_t i = count_of(s, "y") / 4 * 3; i < count_of(s, "y"); i++)
        ug_tensor_set(tensor_of(s, "y"), i, factor * exact_of(s, "y", i));
}

#define SLOW "bf16 slow_decay batch=1 seq=64 heads=1 key_dim=16 value_dim=16 chunk=16"

TEST(reruns_find_what_the_radii_admit_and_without_them_nothing_is_decided)
{
    sample *s = rule(SLOW, "chunked");
    store_exact(s);
    assert_true(passes(s) && score_of(s, "y")->by_reruns && score_of(s, "d_g")->width < 0.1);
    scale_last_chunk(s, 1.03);
    assert_false(passes(s));

    without_reruns(s);
    assert_true(passes(s) && score_of(s, "y")->by_radii && !score_of(s, "y")->by_reruns);
    assert_true(score_of(s, "d_g")->width > UG_MOST_ALLOWED);
    ug_tensor_set(tensor_of(s, "y"), 0, -exact_of(s, "y", 0));
    assert_false(passes(s));
    sample_free(s);
}

TEST(sharp_radii_need_no_reruns)
{
    sample *s = rule(SLOW, "default");
    store_exact(s);
    assert_true(passes(s) && score_of(s, "y")->by_radii && !score_of(s, "y")->by_reruns);
    sample_free(s);
}

TEST(a_sample_has_the_first_and_last_heads_and_threads_change_nothing)
{
    double used[2];
    for (int run = 0; run < 2; run++) {
        sample *s = rule("bf16 normal batch=2 seq=6 heads=3 key_dim=4 value_dim=5 chunk=4", "chunked");
        store_exact(s);
        s->trial.most_work = 1;
        s->trial.threads = 1 + 2 * run;
        assert_true(passes(s));
        assert_int_equal(score_of(s, "y")->judged, 2 * 6 * 5);
        assert_int_equal(score_of(s, "y")->unsampled, 4 * 6 * 5);
        ug_tensor_set(tensor_of(s, "y"), 0, 9);
        ug_tensor_set(tensor_of(s, "y"), count_of(s, "y") - 1, 9);
        assert_false(passes(s));
        assert_int_equal(score_of(s, "y")->failed, 2);
        assert_false(s->candidate.unconfirmed);
        used[run] = score_of(s, "y")->budget_used;
        sample_free(s);
    }
    assert_near(used[0], used[1], 0);
}

static void assert_refused(const char *name, int64_t index, double value, const char *message)
{
    sample *s = rule("f16 recall batch=1 seq=4 heads=2 key_dim=1 value_dim=3 sequences=2 lengths=even" STATES, NULL);
    ug_error error = {""};
    ug_tensor_set(tensor_of(s, name), index, value);
    assert_false(s->c.op->check_inputs(&s->c, s->inputs, &error));
    assert_contains(error.message, message);
    sample_free(s);
}

static void assert_params_refused(const char *params, const char *message)
{
    const ug_case c = case_from("gated_delta_rule f16 normal seq=4 heads=2 key_dim=1 value_dim=3 %s", params);
    ug_error error = {""};
    assert_false(ug_case_check(&c, &error));
    assert_contains(error.message, message);
}

TEST(inputs_that_could_grow_the_state_and_bad_packing_are_refused)
{
    assert_refused("g", 5, 0.125, "g[0, 2, 1] is 0.125");
    assert_refused("beta", 2, 2.125, "beta |key|^2 is 2.125 at [0, 1, 0]");
    assert_refused("beta", 2, -0.5, "is -0.5 at");
    assert_refused("key", 7, 3, "are the keys normalised?");
    assert_refused("g", 1, -INFINITY, "g must be finite, but its element 1 is -inf");
    assert_refused("d_final_state", 4, NAN, "d_final_state must be finite");
    assert_refused("cu_seqlens", 1, 5, "must not decrease");
    assert_refused("cu_seqlens", 2, 3, "must end at seq");
    assert_params_refused("batch=2 sequences=2", "needs a batch of 1");
    assert_params_refused("batch=1 chunk=0", "chunk must be from 1 to");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_tokens_have_their_known_values),
        cmocka_unit_test(chunks_give_the_values_of_tokens_on_every_pattern),
        cmocka_unit_test(packed_sequences_are_a_batch_and_an_empty_one_passes_its_state_on),
        cmocka_unit_test(radii_level_off_with_decay_and_grow_linearly_without),
        cmocka_unit_test(radii_hold_errors_that_all_lean_one_way_and_little_more),
        cmocka_unit_test(reruns_find_what_the_radii_admit_and_without_them_nothing_is_decided),
        cmocka_unit_test(sharp_radii_need_no_reruns),
        cmocka_unit_test(a_sample_has_the_first_and_last_heads_and_threads_change_nothing),
        cmocka_unit_test(inputs_that_could_grow_the_state_and_bad_packing_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

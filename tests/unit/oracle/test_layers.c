/* add_rms_norm, layer_norm, geglu and rope: values worked out elsewhere, and what they refuse. */
#include "sample.h"

#define SET(s, name, ...) set_values(s, name, (const double[]){__VA_ARGS__})

static sample *small(const char *text)
{
    return sample_new(case_from("%s", text), NULL, 0);
}

TEST(norms_have_their_known_values)
{
    sample *s = small("layer_norm f32 counting rows=1 hidden=3 eps=0");
    evaluate(s, UG_MPFR);
    for (int i = 0; i < 3; i++)
        assert_near(exact_of(s, "y", i), (i - 1) * sqrt(1.5), 1e-15);
    sample_free(s);

    s = small("layer_norm bf16 constant_rows rows=1 hidden=4097");
    evaluate(s, UG_FAST);
    assert_near(exact_of(s, "y", 5), ug_tensor_get(tensor_of(s, "bias"), 5), 0);
    sample_free(s);

    s = small("add_rms_norm bf16 normal rows=1 hidden=2 eps=0 offset=1");
    SET(s, "x", 3, -1);
    SET(s, "residual", -2, 3);
    SET(s, "weight", 0, 1);
    evaluate(s, UG_MPFR);
    assert_near(exact_of(s, "sum", 1), 2, 0);
    assert_near(exact_of(s, "y", 1), 2 * sqrt(1.6), 1e-15);
    sample_free(s);
}

TEST(geglu_has_its_known_values)
{
    sample *s = small("geglu f32 extremes rows=1 width=3");
    SET(s, "gate", 11, 1, -5.5);
    evaluate(s, UG_MPFR);
    assert_near(exact_of(s, "y", 0), 11, 1e-15);
    assert_near(exact_of(s, "y", 1), 0.8411919906, 1e-10);
    assert_near(exact_of(s, "y", 2), -5.9e-9, 1e-10);
    assert_true(budget_of(s, "y", 2) > 5.9e-9 && budget_of(s, "y", 2) < 1e-6); /* 1 + tanh may cancel to 0 */
    sample_free(s);

    s = small("geglu f32 extremes rows=1 width=1 approximate=none");
    SET(s, "gate", 1);
    evaluate(s, UG_MPFR);
    assert_near(exact_of(s, "y", 0), 0.8413447461, 1e-10);
    sample_free(s);
}

TEST(rope_turns_pairs_and_copies_the_rest)
{
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        sample *s = sample_new(case_from("rope bf16 unit tokens=1 heads=1 head_dim=5 rotary_dim=4 layout=%s",
                                         interleaved ? "interleaved" : "half"),
                               NULL, 0);
        ug_tensor_set(tensor_of(s, "x"), 4, 7);
        evaluate(s, UG_MPFR);
        assert_near(exact_of(s, "y", 0), 0.8193, 5e-5);
        assert_near(exact_of(s, "y", interleaved ? 1 : 2), -0.5734, 5e-5);
        assert_near(exact_of(s, "y", 3), sin(2.57), 1e-15);
        assert_true(exact_of(s, "y", 4) == 7 && budget_of(s, "y", 4) == 0);
        sample_free(s);
    }
}

TEST(yarn_ramps_from_pair_10_to_23)
{
    sample *s = small("rope f32 unit tokens=1 heads=1 head_dim=64 factor=16");
    SET(s, "positions", 1);
    evaluate(s, UG_MPFR);
    for (int pair = 0; pair < 32; pair++) {
        const double cosine = exact_of(s, "y", pair), sine = exact_of(s, "y", pair + 32);
        const double ramp = fmin(fmax((pair - 10) / 13.0, 0), 1);
        assert_near(hypot(cosine, sine), 1.27726, 5e-6);
        assert_near(atan2(sine, cosine) * pow(10000, pair / 32.0), 1 - ramp * 15 / 16, 1e-12);
    }
    sample_free(s);
}

TEST(ropes_budget_grows_with_the_angle)
{
    sample *s = sample_new(case_from("rope f32 unit tokens=2 heads=1 head_dim=2"), "f32", 0);
    SET(s, "positions", 0, 131071);
    evaluate(s, UG_MPFR);
    assert_true(budget_of(s, "y", 0) < 8 * 0x1p-24);
    const double radians = hypot(budget_of(s, "y", 2), budget_of(s, "y", 3));
    assert_true(radians > 131071 * 0x1p-24 && radians < 20 * 131071 * 0x1p-24);
    sample_free(s);
}

TEST(bad_params_and_positions_are_refused)
{
#define ROPE "rope bf16 normal tokens=2 heads=1 head_dim=8 "
    static const char *const refused[][2] = {
        {"layer_norm bf16 normal rows=1 hidden=1 eps=-1", "eps must not be negative"},
        {"add_rms_norm bf16 normal rows=1 hidden=1 eps=-1", "eps must not be negative"},
        {ROPE "head_dim=7", "must be even and in [2, head_dim], but is 7 of 7"},
        {ROPE "rotary_dim=10", "is 10 of 8"},
        {ROPE "rotary_dim=-2", "is -2 of 8"},
        {ROPE "theta=1", "theta must be above 1"},
        {ROPE "factor=0.5", "factor must be at least 1"},
        {ROPE "original_length=0", "original_length must be positive"},
        {ROPE "beta_slow=0", "beta_slow must be positive"},
        {ROPE "attention_factor=-1", "attention_factor must not be negative"},
    };
    ug_error error;
    for (int i = 0; i < UG_COUNT(refused); i++) {
        const ug_case c = case_from("%s", refused[i][0]);
        assert_false(ug_case_check(&c, &error));
        assert_contains(error.message, refused[i][1]);
    }
    sample *s = small(ROPE);
    for (int i = 0; i < 3; i++) {
        SET(s, "positions", 0, i ? 0x1p24 + i - 1 : -1);
        assert_int_equal(s->c.op->check_inputs(&s->c, s->inputs, &error), i == 1);
    }
    assert_contains(error.message, "positions[1] is 16777217");
    sample_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_have_their_known_values),        cmocka_unit_test(geglu_has_its_known_values),
        cmocka_unit_test(rope_turns_pairs_and_copies_the_rest), cmocka_unit_test(yarn_ramps_from_pair_10_to_23),
        cmocka_unit_test(ropes_budget_grows_with_the_angle),    cmocka_unit_test(bad_params_and_positions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* gdn_pre: values worked out elsewhere, what its contracts admit, its floor, and what it refuses. */
#include "sample.h"

#define SET(s, name, ...) set_values(s, name, (const double[]){__VA_ARGS__})

/* A row of x is then q q k k v z b a. */
#define ONE_HEAD "key_heads=1 value_heads=1 key_dim=2 value_dim=1"
enum { AT_V = 4, AT_Z, AT_B, AT_A, CHANNELS };

static sample *of_ones(const char *dtype, const char *params, const char *contract)
{
    return sample_new(case_from("gdn_pre %s ones " ONE_HEAD " %s", dtype, params), contract, 0);
}

static double silu(double c)
{
    return c / (1 + exp(-c));
}

static double slope(double c)
{
    return (1 + exp(-c) + c * exp(-c)) / pow(1 + exp(-c), 2);
}

TEST(the_convolution_is_causal_and_stops_at_boundaries)
{
    sample *s = of_ones("f32", "seq=3 batch=1 width=2 sequences=3", NULL);
    SET(s, "cu_seqlens", 0, 1, 1, 3);
    ug_tensor_set(tensor_of(s, "conv_weight"), (int64_t)2 * AT_V, 3);
    evaluate(s, UG_MPFR);
    assert_near(exact_of(s, "value", 1), 0.7310585786, 1e-10);
    assert_near(exact_of(s, "value", 2), silu(4), 1e-15);
    assert_near(exact_of(s, "d_x", AT_V), slope(1), 1e-15);
    assert_near(exact_of(s, "d_x", CHANNELS + AT_V), slope(1) + 3 * slope(4), 1e-14);
    assert_near(exact_of(s, "d_conv_weight", (int64_t)2 * AT_V), slope(4), 1e-15);
    assert_near(exact_of(s, "d_conv_weight", 2 * AT_V + 1), 2 * slope(1) + slope(4), 1e-14);
    sample_free(s);
}

TEST(x_is_sequence_first_and_the_outputs_batch_first)
{
    sample *s = of_ones("f32", "seq=2 batch=2 width=2", NULL);
    ug_tensor_set(tensor_of(s, "x"), CHANNELS + AT_V, 5);
    ug_tensor_set(tensor_of(s, "x"), CHANNELS + AT_Z, 7);
    evaluate(s, UG_MPFR);
    const double convolved[] = {1, 2, 5, 6};
    for (int i = 0; i < 4; i++) {
        assert_near(exact_of(s, "value", i), silu(convolved[i]), 1e-15);
        assert_near(exact_of(s, "gate", i), i == 2 ? 7 : 1, 0);
        assert_near(budget_of(s, "gate", i), 0, 0);
    }
    sample_free(s);
}

TEST(copies_of_a_head_are_neighbours)
{
    sample *s = sample_new(case_from("gdn_pre f32 ones seq=1 batch=1 key_heads=2 value_heads=4 key_dim=1"), NULL, 0);
    ug_tensor_set(tensor_of(s, "x"), 1, -1);
    evaluate(s, UG_MPFR);
    for (int head = 0; head < 4; head++)
        assert_near(exact_of(s, "query", head), head < 2 ? 1 : -1, 1e-5);
    sample_free(s);
}

TEST(the_epsilon_is_under_the_root)
{
    sample *s = of_ones("f32", "seq=1 batch=1", NULL);
    SET(s, "x", 0x1p-9, 0, 0, 0, 0, 0, 0, 0);
    evaluate(s, UG_MPFR);
    assert_near(exact_of(s, "query", 0), 0.699, 5e-4);
    assert_near(exact_of(s, "key", 0), 0, 0);
    assert_near(exact_of(s, "d_x", 2), 1000 * slope(0), 1e-9);
    sample_free(s);
}

TEST(the_softplus_has_a_relative_error_but_in_megatron)
{
    static const double ps[] = {100, 20, 0.5, 0, -0.5, -10, -17, -30, -60};
    for (int i = 0; i < 2 * UG_COUNT(ps); i++) {
        const double p = ps[i / 2], g = -log1p(exp(p));
        const bool megatron = i % 2;
        sample *s = of_ones("f32", "seq=1 batch=1", megatron ? "megatron" : "default");
        ug_tensor_set(tensor_of(s, "x"), AT_A, p);
        evaluate(s, UG_FAST);
        assert_near(exact_of(s, "g", 0), g, -1e-15 * g);
        assert_near(exact_of(s, "d_x", AT_A), -1 / (1 + exp(-p)), 1e-15);
        if (megatron && p < 0)
            assert_true(budget_of(s, "g", 0) > 0x1p-24 && budget_of(s, "g", 0) < 0x1p-19);
        else
            assert_true(budget_of(s, "g", 0) < -g * (32 + 5 * fmax(-p, 0)) * 0x1p-24);
        sample_free(s);
    }
}

static double budget_under(const char *contract, const char *name, int64_t index)
{
    sample *s = sample_new(case_from("gdn_pre bf16 normal seq=4 batch=1 decay_dtype=T " ONE_HEAD), contract, 0);
    evaluate(s, UG_FAST);
    const double budget = budget_of(s, name, index);
    sample_free(s);
    return budget;
}

TEST(each_contract_widens_only_what_it_names)
{
    const int64_t d_v = 3 * CHANNELS + AT_V;
    assert_true(budget_under("megatron", "value", 3) > 10 * budget_under("default", "value", 3));
    assert_near(budget_under("megatron", "d_x", d_v), budget_under("default", "d_x", d_v), 0);
    assert_true(budget_under("unfused", "d_x", d_v) > 10 * budget_under("megatron", "d_x", d_v));
    assert_true(budget_under("unfused", "g", 0) > 10 * budget_under("megatron", "g", 0));
    assert_near(budget_under("unfused", "beta", 0), budget_under("default", "beta", 0), 0);
    assert_true(budget_under("megatron_beta_t", "beta", 0) > 10 * budget_under("megatron", "beta", 0));
}

TEST(the_floor_leaves_out_a_gate_that_is_a_view)
{
    for (int copied = 0; copied < 2; copied++) {
        const ug_case c = case_from("gdn_pre bf16 normal seq=1 batch=1 copy_gate=%d", copied);
        ug_tensor tensors[UG_MAX_TENSORS];
        ug_case_tensors(&c, tensors);
        assert_near(c.op->floor(&c, tensors).bytes, (copied ? 57728 : 41344) + 74240, 0);
    }
}

static void assert_bad_params(const char *params, const char *message)
{
    const ug_case c = case_from("gdn_pre bf16 normal seq=4 batch=1 %s", params);
    ug_error error = {""};
    assert_false(ug_case_check(&c, &error));
    assert_contains(error.message, message);
}

static void assert_bad_boundaries(const double *boundaries, const char *message)
{
    sample *s = of_ones("bf16", "seq=4 batch=1 sequences=2", NULL);
    ug_error error = {""};
    set_values(s, "cu_seqlens", boundaries);
    assert_false(s->c.op->check_inputs(&s->c, s->inputs, &error));
    assert_contains(error.message, message);
    sample_free(s);
}

TEST(bad_heads_and_boundaries_are_refused)
{
    assert_bad_params("value_heads=24", "multiple of key_heads, but they are 24 and 16");
    assert_bad_params("key_heads=0", "key_heads must be in [1, ");
    assert_bad_params("width=17", "width must be in [1, 16]");
    assert_bad_params("batch=2 sequences=2", "cu_seqlens needs a batch of 1");
    assert_bad_params("lengths=tiny", "sequences is 0");
    assert_bad_params("seq=2147483648 sequences=1", "cu_seqlens is i32");
    assert_bad_boundaries((const double[]){1, 2, 4}, "must start at 0, but starts at 1");
    assert_bad_boundaries((const double[]){0, 5, 4}, "cu_seqlens[2] is 4, after 5");
    assert_bad_boundaries((const double[]){0, 2, 3}, "must end at seq, which is 4, but ends at 3");
}

TEST(generated_boundaries_are_valid)
{
    static const char *const lengths[] = {"even", "uneven", "tiny", "tiles"};
    static const int sizes[] = {1, 2, 7, 64, 65};
    for (int i = 0; i < UG_COUNT(lengths) * UG_COUNT(sizes) * UG_COUNT(sizes); i++) {
        sample *s = sample_new(case_from("gdn_pre bf16 ones batch=1 lengths=%s seq=%d sequences=%d " ONE_HEAD,
                                         lengths[i % 4], sizes[i / 4 % 5], sizes[i / 20]),
                               NULL, (uint64_t)i);
        ug_error error;
        assert_true(s->c.op->check_inputs(&s->c, s->inputs, &error));
        sample_free(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_convolution_is_causal_and_stops_at_boundaries),
        cmocka_unit_test(x_is_sequence_first_and_the_outputs_batch_first),
        cmocka_unit_test(copies_of_a_head_are_neighbours),
        cmocka_unit_test(the_epsilon_is_under_the_root),
        cmocka_unit_test(the_softplus_has_a_relative_error_but_in_megatron),
        cmocka_unit_test(each_contract_widens_only_what_it_names),
        cmocka_unit_test(the_floor_leaves_out_a_gate_that_is_a_view),
        cmocka_unit_test(bad_heads_and_boundaries_are_refused),
        cmocka_unit_test(generated_boundaries_are_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The layer of experts: known values, the kernel's own routing, samples, and refusals. */
#include "sample.h"

#define VALUES(...) ((const double[]){__VA_ARGS__})

static double silu(double x)
{
    return x / (1 + exp(-x));
}

TEST(a_token_mixes_its_chosen_experts_and_leaves_the_other_alone)
{
    static const char *const aligns[] = {"1", "128"};
    for (int i = 0; i < UG_COUNT(aligns); i++) {
        const ug_case c =
            case_from("moe_mlp bf16 normal tokens=1 hidden=1 ffn=1 experts=3 top_k=2 align=%s", aligns[i]);
        sample *s = sample_new(c, NULL, 0);
        set_values(s, "x", VALUES(2));
        set_values(s, "d_y", VALUES(1));
        set_values(s, "router_weight", VALUES(1, -1, 0.5));
        set_values(s, "weight1", VALUES(0.5, 1.5, 7, 7, -1, 0.25));
        set_values(s, "weight2", VALUES(2, 7, 4));
        evaluate(s, UG_MPFR);
        const double p = 1 / (1 + exp(-1)), first = 2 * silu(1) * 3, last = 4 * silu(-2) * 0.5;
        assert_near(exact_of(s, "y", 0), p * first + (1 - p) * last, 1e-15);
        assert_near(exact_of(s, "d_weight2", 2), (1 - p) * last / 4, 1e-15);
        assert_near(exact_of(s, "d_router_weight", 0), 2 * p * (1 - p) * (first - last), 1e-15);
        assert_true(exact_of(s, "routing_map", 0) == 1 && exact_of(s, "routing_map", 1) == 0);
        assert_true(exact_of(s, "d_router_weight", 1) == 0 && budget_of(s, "d_router_weight", 1) == 0);
        assert_true(exact_of(s, "d_weight1", 2) == 0 && budget_of(s, "d_weight1", 2) == 0);
        assert_true(exact_of(s, "d_weight2", 1) == 0 && budget_of(s, "d_weight2", 1) == 0);
        sample_free(s);
    }
}

/* Of two experts, the kernel took the second, whose logit is this much below the first's. A logit is about 1, from
 * terms of 2^-4 and one of the lead's size. With top_k 1, no other output depends on the logits. */
static sample *overtaken(double lead, const char *contract)
{
    enum { HIDDEN = 16 };
    sample *s = sample_new(case_from("moe_mlp bf16 normal tokens=1 hidden=16 ffn=4 experts=2 top_k=1"), contract, 0);
    const ug_tensor *router = tensor_of(s, "router_weight");
    for (int h = 0; h < HIDDEN; h++) {
        ug_tensor_set(tensor_of(s, "x"), h, 1);
        ug_tensor_set(router, h, h ? 0x1p-4 : -1);
        ug_tensor_set(router, HIDDEN + h, h ? 0x1p-4 : 0x1p-30);
    }
    store_exact(s);
    ug_tensor_set(router, 0, lead);
    return s;
}

TEST(the_logits_budget_says_which_choices_are_legal)
{
    static const struct {
        double lead;
        const char *contract;
        bool legal;
    } trials[] = {{0x1p-22, "default", true},
                  {0x1p-10, "default", false},
                  {0x1p-10, "router_t", true},
                  {0x1p-6, "router_t", false}};
    for (int i = 0; i < UG_COUNT(trials); i++) {
        sample *s = overtaken(trials[i].lead, trials[i].contract);
        assert_int_equal(passes(s), trials[i].legal);
        assert_int_equal(score_of(s, "routing_map")->failed, trials[i].legal ? 0 : 2);
        sample_free(s);
    }
}

TEST(the_outputs_must_be_those_of_the_choice_that_is_reported)
{
    sample *s = overtaken(0x1p-22, "default");
    set_values(s, "routing_map", VALUES(1, 0));
    assert_false(passes(s));
    assert_int_equal(score_of(s, "routing_map")->failed, 0);
    assert_true(score_of(s, "y")->failed > 0 && score_of(s, "d_weight2")->failed > 0);
    sample_free(s);
}

TEST(a_sample_finds_each_value_in_its_place_and_has_the_last)
{
    static const char *const sampled[] = {"y", "d_x", "d_weight1", "d_weight2"};
    sample *s = sample_new(case_from("moe_mlp f32 normal tokens=90 hidden=3 ffn=29 experts=3 top_k=2"), NULL, 1);
    store_exact(s);
    s->trial.most_work = 1;
    assert_true(passes(s));
    for (int i = 0; i < UG_COUNT(sampled); i++) {
        const ug_tensor *output = tensor_of(s, sampled[i]);
        const int64_t last = ug_tensor_count(output) - 1;
        assert_true(score_of(s, sampled[i])->unsampled > 0);
        ug_tensor_set(output, last, ug_tensor_get(output, last) + 0.5);
    }
    assert_false(passes(s));
    for (int i = 0; i < UG_COUNT(sampled); i++)
        assert_int_equal(score_of(s, sampled[i])->failed, 1);
    sample_free(s);
}

/* Four long sums lie behind it, so its worst case is wider than that. */
TEST(a_routers_gradient_that_is_a_tenth_too_large_fails_the_spread_test)
{
    sample *s = sample_new(case_from("moe_mlp bf16 normal tokens=64 hidden=128 ffn=96 experts=2 top_k=2"), NULL, 0);
    const ug_tensor *gradient = tensor_of(s, "d_router_weight");
    store_exact(s);
    for (int64_t i = 0; i < ug_tensor_count(gradient); i++)
        ug_tensor_set(gradient, i, 1.1 * ug_tensor_get(gradient, i));
    assert_false(passes(s));
    assert_int_equal(score_of(s, "d_router_weight")->failed, 0);
    assert_true(score_of(s, "d_router_weight")->spread_used > 1);
    sample_free(s);
}

#define SMALL "moe_mlp bf16 normal tokens=2 hidden=2 ffn=1 experts=2 top_k=1 "

static void assert_params_refused(const char *params, const char *message)
{
    ug_error error = {""};
    const ug_case c = case_from(SMALL "%s", params);
    assert_false(ug_case_check(&c, &error));
    assert_contains(error.message, message);
}

static void assert_input_refused(const char *name, double value, const char *message)
{
    ug_error error = {""};
    sample *s = sample_new(case_from(SMALL "score=sigmoid expert_bias=true"), NULL, 0);
    ug_tensor_set(tensor_of(s, name), 1, value);
    assert_false(s->c.op->check_inputs(&s->c, s->inputs, &error));
    assert_contains(error.message, message);
    sample_free(s);
}

TEST(bad_params_and_inputs_are_refused)
{
    assert_params_refused("top_k=3", "top_k is 3");
    assert_params_refused("align=0", "align must be in [1, 4096]");
    assert_params_refused("expert_bias=true", "expert_bias needs the score sigmoid");
    assert_input_refused("x", NAN, "x[0, 1] is nan");
    assert_input_refused("router_weight", -INFINITY, "router_weight[0, 1] is -inf");
    assert_input_refused("expert_bias", INFINITY, "expert_bias[1] is inf");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_mixes_its_chosen_experts_and_leaves_the_other_alone),
        cmocka_unit_test(the_logits_budget_says_which_choices_are_legal),
        cmocka_unit_test(the_outputs_must_be_those_of_the_choice_that_is_reported),
        cmocka_unit_test(a_sample_finds_each_value_in_its_place_and_has_the_last),
        cmocka_unit_test(a_routers_gradient_that_is_a_tenth_too_large_fails_the_spread_test),
        cmocka_unit_test(bad_params_and_inputs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

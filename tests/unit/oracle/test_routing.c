/* moe_route, moe_dispatch and moe_combine: known values, which choices are legal, the orders, and refusals. */
#include "sample.h"

#include <stdlib.h>
#include <string.h>

#define VALUES(...) ((const double[]){__VA_ARGS__})

enum { ROUTING_MAP = 4 }; /* among moe_route's tensors */

static sample *routed(const char *params, const char *contract, const double *logits, const double *bias)
{
    sample *s = sample_new(case_from("moe_route f32 normal tokens=1 %s", params), contract, 0);
    set_values(s, "logits", logits);
    if (bias)
        set_values(s, "expert_bias", bias);
    store_exact(s);
    return s;
}

static void compare_stored(const ug_tensor *stored, const double *values, size_t count, double within)
{
    assert_int_equal(ug_tensor_count(stored), count);
    for (size_t i = 0; i < count; i++)
        assert_near(ug_tensor_get(stored, (int64_t)i), values[i], within);
}

#define assert_stored(s, name, values, within) compare_stored(tensor_of(s, name), values, UG_COUNT(values), within)

TEST(each_score_has_its_known_values)
{
    const double logits[] = {0, log(3), -INFINITY, log(4)};
    sample *s = routed("experts=4 top_k=2", NULL, logits, NULL);
    assert_stored(s, "probs", VALUES(0, 3.0 / 7, 0, 4.0 / 7), 1e-7);
    sample_free(s);

    s = routed("experts=4 top_k=2 score=softmax_pre scale=2", NULL, logits, NULL);
    assert_stored(s, "probs", VALUES(0, 0.75, 0, 1), 1e-7);
    sample_free(s);

    s = routed("experts=4 top_k=2 score=sigmoid expert_bias=true", NULL, logits, VALUES(0.5, 0, 0, 0));
    assert_stored(s, "probs", VALUES(0.5 / 1.3, 0, 0, 0.8 / 1.3), 1e-7);
    sample_free(s);

    s = routed("experts=4 top_k=1 score=sigmoid", NULL, logits, NULL);
    assert_stored(s, "probs", VALUES(0, 0, 0, 0.8), 1e-7);
    sample_free(s);

    /* The best expert's group loses. */
    s = routed("experts=4 top_k=2 groups=2 top_groups=1", NULL, VALUES(5, -5, 1, 1), NULL);
    assert_stored(s, "routing_map", VALUES(0, 0, 1, 1), 0);
    sample_free(s);
}

/* Judges a map alone, given as bits. */
static bool admits(sample *s, unsigned choice)
{
    const ug_tensor *map = tensor_of(s, "routing_map");
    for (int64_t e = 0; e < ug_tensor_count(map); e++)
        ug_tensor_set(map, e, choice >> e & 1);
    ug_candidate alone = {.outputs[ROUTING_MAP] = *map};
    assert_true(ug_judge(&s->trial, &alone, 1, &(ug_error){0}));
    s->candidate.findings = alone.findings;
    return alone.scores[ROUTING_MAP].failed == 0;
}

enum { EXPERTS = 6, GROUP_SIZE = 2, GROUPS = EXPERTS / GROUP_SIZE };

/* Whether `taken` is `count` of those in `open`, with none larger left out. */
static bool is_top(unsigned taken, unsigned open, int count, const double *values)
{
    bool ok = __builtin_popcount(taken) == count && !(taken & ~open);
    for (int in = 0; in < EXPERTS; in++)
        for (int out = 0; out < EXPERTS; out++)
            ok &= !(taken >> in & (open & ~taken) >> out & 1) || values[in] >= values[out];
    return ok;
}

static bool some_tie_break_gives(unsigned choice, const double *logits, int top_k, int top_groups)
{
    double scores[EXPERTS] = {0};
    for (size_t g = 0; g < GROUPS; g++)
        scores[g] =
            top_k / top_groups == 1 ? fmax(logits[2 * g], logits[2 * g + 1]) : logits[2 * g] + logits[2 * g + 1];
    for (unsigned groups = 0; groups < 1 << GROUPS; groups++) {
        const unsigned open = 3 * ((groups & 1) | (groups & 2) << 1 | (groups & 4) << 2);
        if (is_top(groups, (1 << GROUPS) - 1, top_groups, scores) && is_top(choice, open, top_k, logits))
            return true;
    }
    return false;
}

TEST(exactly_the_choices_that_some_tie_break_gives_are_legal)
{
    static const int rules[][2] = {{2, 1}, {1, 1}, {2, 2}, {3, 2}, {4, 2}, {3, 3}};
    int legal = 0;
    for (int turn = 0; turn < 4 * UG_COUNT(rules); turn++) {
        const int top_k = rules[turn % UG_COUNT(rules)][0], top_groups = rules[turn % UG_COUNT(rules)][1];
        const ug_case c =
            case_from("moe_route f32 ties tokens=1 experts=6 groups=3 top_k=%d top_groups=%d", top_k, top_groups);
        sample *s = sample_new(c, NULL, (uint64_t)turn);
        double logits[EXPERTS];
        ug_tensor_read(tensor_of(s, "logits"), 0, EXPERTS, logits);
        for (unsigned choice = 0; choice < 1 << EXPERTS; choice++) {
            const bool wanted = some_tie_break_gives(choice, logits, top_k, top_groups);
            if (abs(__builtin_popcount(choice) - top_k) <= (turn < UG_COUNT(rules)))
                assert_int_equal(admits(s, choice), wanted);
            legal += wanted;
        }
        sample_free(s);
    }
    assert_true(legal > 6 * UG_COUNT(rules)); /* so ties were met */
}

TEST(a_near_tie_is_as_wide_as_the_keys_errors)
{
    const double close[] = {1, 1 + 0x1p-23}, apart[] = {1, 1 + 0x1p-15};
    sample *raw = routed("experts=2 top_k=1", NULL, close, NULL);
    sample *near = routed("experts=2 top_k=1 score=sigmoid", NULL, close, NULL);
    sample *far = routed("experts=2 top_k=1 score=sigmoid", NULL, apart, NULL);
    assert_true(admits(raw, 2) && !admits(raw, 1));
    assert_true(admits(near, 2) && admits(near, 1));
    assert_true(admits(far, 2) && !admits(far, 1));
    assert_contains(far->candidate.findings.details[ROUTING_MAP], "token 0 has expert 0, whose key is below that of 1");
    sample_free(raw);
    sample_free(near);
    sample_free(far);
}

TEST(the_reference_goes_on_from_the_kernels_choice)
{
    sample *s = routed("experts=3 top_k=2", NULL, VALUES(1, 1, 1), NULL);
    set_values(s, "d_probs", VALUES(8, 4, 2));
    set_values(s, "routing_map", VALUES(0, 1, 1));
    set_values(s, "probs", VALUES(0, 0.5, 0.5));
    set_values(s, "d_logits", VALUES(0, 0.5, -0.5));
    assert_true(passes(s));
    assert_true(s->candidate.findings.measures[0].value == 1 && s->candidate.findings.measures[1].value == 1);
    set_values(s, "probs", VALUES(0.5, 0.5, 0));
    assert_false(passes(s));

    ug_error error;
    ug_candidate without_map = s->candidate;
    without_map.outputs[ROUTING_MAP].data = NULL;
    assert_false(ug_judge(&s->trial, &without_map, 1, &error));
    assert_contains(error.message, "routing_map must be given too");
    sample_free(s);
}

TEST(lowest_index_settles_equal_experts_and_groups)
{
    sample *s = routed("experts=6 top_k=2 groups=3 top_groups=2", "lowest_index", VALUES(1, 0, 1, 0, 1, 0), NULL);
    assert_true(admits(s, 0x05) && !admits(s, 0x11) && !admits(s, 0x14));
    sample_free(s);

    s = routed("experts=3 top_k=1 score=sigmoid", "lowest_index", VALUES(30, 30, 31), NULL);
    assert_true(admits(s, 1) && !admits(s, 2) && admits(s, 4));
    sample_free(s);
}

TEST(only_bias_roundtrip_admits_a_sigmoid_that_is_recovered_from_its_key)
{
    for (int roundtrip = 0; roundtrip < 2; roundtrip++) {
        sample *s = routed("experts=1 top_k=1 score=sigmoid expert_bias=true", roundtrip ? "bias_roundtrip" : NULL,
                           VALUES(-12), VALUES(1));
        set_values(s, "probs", VALUES(ug_round_to(1 + 1 / (1 + exp(12)), UG_F32) - 1));
        assert_int_equal(passes(s), roundtrip);
        sample_free(s);
    }
}

TEST(only_groups_in_t_admits_the_group_that_a_rounded_score_ties)
{
    for (int in_t = 0; in_t < 2; in_t++) {
        const ug_case c = case_from("moe_route bf16 normal tokens=1 experts=4 top_k=2 groups=2 top_groups=1");
        sample *s = sample_new(c, in_t ? "groups_in_t" : NULL, 0);
        set_values(s, "logits", VALUES(256, 0.25, 256, 0.5));
        assert_true(admits(s, 0xC));
        assert_int_equal(admits(s, 0x3), in_t);
        sample_free(s);
    }
}

static sample *dispatched(const char *params)
{
    sample *s =
        sample_new(case_from("moe_dispatch f32 normal tokens=4 hidden=1 experts=4 top_k=2 %s", params), NULL, 0);
    set_values(s, "x", VALUES(10, 11, 12, 13));
    set_values(s, "routing_map", VALUES(1, 0, 0, 1, /**/ 0, 1, 0, 1, /**/ 1, 0, 0, 1, /**/ 1, 0, 0, 0));
    store_exact(s);
    return s;
}

TEST(each_order_has_its_known_rows)
{
    sample *s = dispatched("align=2 ranks=2");
    assert_stored(s, "row_token", VALUES(0, 2, 3, -1, 1, -1, 0, 1, 2, -1, -1, -1), 0);
    assert_stored(s, "y", VALUES(10, 12, 13, 0, 11, 0, 10, 11, 12, 0, 0, 0), 0);
    assert_stored(s, "group_sizes", VALUES(4, 2, 0, 4), 0);
    assert_stored(s, "rank_counts", VALUES(1, 1, 0, 2, 2, 0, 0, 1), 0);
    sample_free(s);

    s = dispatched("ranks=2 order=send");
    assert_stored(s, "row_token", VALUES(0, 1, 0, 1, 2, 3, 2, -1), 0);
    sample_free(s);

    s = dispatched("ranks=2 order=recv");
    assert_stored(s, "row_token", VALUES(0, 1, 2, 3, 0, 1, 2, -1), 0);
    sample_free(s);
}

/* With nothing but rank_counts, as a receiving rank would. */
TEST(regrouping_recv_by_expert_gives_the_rows_of_one_rank)
{
    enum { RANKS = 3, ALL = 12, OWN = ALL / RANKS };
#define SHAPE "moe_dispatch bf16 normal tokens=30 hidden=1 experts=12 top_k=3 load=skewed"
    sample *whole = sample_new(case_from(SHAPE), NULL, 1),
           *recv = sample_new(case_from(SHAPE " ranks=3 order=recv"), NULL, 1);
    memcpy(tensor_of(recv, "routing_map")->data, tensor_of(whole, "routing_map")->data, (size_t)30 * ALL);
    evaluate(whole, UG_FAST);
    evaluate(recv, UG_FAST);
    int64_t starts[RANKS * ALL], row = 0;
    for (int i = 0; i < RANKS * ALL; i++) {
        const int segment = i / OWN % RANKS * ALL + i / (OWN * RANKS) * OWN + i % OWN;
        starts[segment] = row;
        row += (int64_t)exact_of(recv, "rank_counts", segment);
    }
    row = 0;
    for (int expert = 0; expert < ALL; expert++)
        for (int segment = expert; segment < RANKS * ALL; segment += ALL)
            for (int64_t i = 0; i < (int64_t)exact_of(recv, "rank_counts", segment); i++)
                assert_near(exact_of(recv, "row_token", starts[segment] + i), exact_of(whole, "row_token", row++), 0);
    assert_int_equal(row, 90);
    sample_free(whole);
    sample_free(recv);
}

TEST(zero_prob_pads_has_zeros_where_the_default_has_the_token)
{
    for (int pads = 0; pads < 2; pads++) {
        sample *s = sample_new(case_from("moe_dispatch f32 normal tokens=1 hidden=1 experts=2 top_k=2"),
                               pads ? "zero_prob_pads" : NULL, 0);
        set_values(s, "x", VALUES(7));
        set_values(s, "probs", VALUES(0, 1));
        store_exact(s);
        assert_stored(s, "y", VALUES(pads ? 0 : 7, 7), 0);
        sample_free(s);
    }
}

TEST(quantizing_commutes_with_dispatch_and_with_combines_backward)
{
    sample *plain = sample_new(case_from("mxfp8_quantize bf16 normal rows=3 cols=64"), NULL, 0);
    sample *moved[] = {
        sample_new(case_from("moe_dispatch bf16 normal tokens=3 hidden=64 experts=2 align=4 format=mxfp8"), NULL, 0),
        sample_new(case_from("moe_combine bf16 normal tokens=3 hidden=64 align=4 format=mxfp8 row_probs=false"), NULL,
                   0)};
    static const char *const names[][3] = {{"x", "y", "y_scale"}, {"d_y", "d_x", "d_x_scale"}};
    evaluate(plain, UG_FAST);
    for (int i = 0; i < 2; i++) {
        memcpy(tensor_of(moved[i], names[i][0])->data, tensor_of(plain, "x")->data, (size_t)3 * 64 * 2);
        store_exact(moved[i]);
        for (int64_t at = 0; at < ug_tensor_count(tensor_of(moved[i], names[i][1])); at++) {
            const int64_t token = (int64_t)ug_tensor_get(tensor_of(moved[i], "row_token"), at / 64);
            const int64_t from = 64 * token + at % 64;
            assert_near(exact_of(moved[i], names[i][1], at), token < 0 ? 0 : exact_of(plain, "q", from), 0);
            assert_near(exact_of(moved[i], names[i][2], at / 32), token < 0 ? 0 : exact_of(plain, "scale", from / 32),
                        0);
        }
        sample_free(moved[i]);
    }
    sample_free(plain);
}

TEST(combine_skips_padding_and_only_sum_in_t_admits_a_sum_in_t)
{
    for (int in_t = 0; in_t < 2; in_t++) {
        sample *s =
            sample_new(case_from("moe_combine bf16 cancelling tokens=2 hidden=1 rows=4"), in_t ? "sum_in_t" : NULL, 0);
        set_values(s, "row_token", VALUES(1, -1, 1, 1));
        set_values(s, "x", VALUES(512, NAN, 2, -256));
        set_values(s, "row_probs", VALUES(0.5, NAN, 0.5, 1));
        set_values(s, "d_y", VALUES(5, 3));
        store_exact(s);
        assert_stored(s, "y", VALUES(0, 1), 0);
        assert_stored(s, "d_x", VALUES(1.5, 0, 1.5, 3), 0);
        assert_stored(s, "d_row_probs", VALUES(1536, 0, 6, -768), 0);
        set_values(s, "y", VALUES(0, 0));
        assert_int_equal(passes(s), in_t);
        sample_free(s);
    }
}

static int64_t count_groups(const char *load, double least, double most)
{
    sample *s =
        sample_new(case_from("moe_dispatch bf16 normal tokens=512 hidden=1 experts=32 top_k=2 load=%s", load), NULL, 0);
    int64_t count = 0;
    evaluate(s, UG_FAST);
    for (int64_t e = 0; e < 32; e++)
        count += exact_of(s, "group_sizes", e) >= least && exact_of(s, "group_sizes", e) <= most;
    sample_free(s);
    return count;
}

TEST(loads_are_as_their_names_say)
{
    assert_int_equal(count_groups("balanced", 12, 56), 32);
    assert_true(count_groups("skewed", 192, 512) > 0 && count_groups("skewed", 1, 24) > 16);
    assert_int_equal(count_groups("mostly_empty", 0, 0), 27);
    assert_int_equal(count_groups("one_takes_all", 512, 512), 2);
    assert_int_equal(count_groups("unrouted", 0, 0), 32);
}

static void assert_refused(const char *text, const char *name, const double *values, const char *message)
{
    ug_error error = {""};
    const ug_case c = case_from("%s", text);
    if (name) {
        sample *s = sample_new(c, NULL, 0);
        assert_true(c.op->check_inputs(&c, s->inputs, &error));
        set_values(s, name, values);
        assert_false(c.op->check_inputs(&c, s->inputs, &error));
        sample_free(s);
    } else {
        assert_false(ug_case_check(&c, &error));
    }
    assert_contains(error.message, message);
}

TEST(bad_params_and_inputs_are_refused)
{
#define ROUTE "moe_route f32 normal tokens=1 experts=4 top_k=2"
#define DISPATCH "moe_dispatch f32 normal tokens=2 hidden=3 experts=2"
#define COMBINE "moe_combine f32 normal tokens=2 hidden=3"
    const double none = -INFINITY;
    assert_refused(ROUTE " top_k=5", NULL, NULL, "among only 4 experts");
    assert_refused(ROUTE " groups=4", NULL, NULL, "among only 1 experts");
    assert_refused(ROUTE " groups=3", NULL, NULL, "groups must divide the 4 experts");
    assert_refused(ROUTE " top_groups=2", NULL, NULL, "top_groups must be in [1, 1]");
    assert_refused(ROUTE " groups=4 top_groups=3", NULL, NULL, "would have no terms");
    assert_refused(ROUTE " scale=0", NULL, NULL, "scale must be positive");
    assert_refused(ROUTE " expert_bias=true", NULL, NULL, "needs the score sigmoid");
    assert_refused(ROUTE, "logits", VALUES(0, NAN, 0, 0), "logits[0, 1] is NaN");
    assert_refused(ROUTE, "logits", VALUES(0, 0, INFINITY, 0), "logits[0, 2] is inf");
    assert_refused(ROUTE, "logits", VALUES(0, none, none, none), "too few finite logits: it needs 2");
    assert_refused(ROUTE " groups=2", "logits", VALUES(0, none, 0, none), "in whichever groups");
    assert_refused(ROUTE " score=softmax_pre", "logits", VALUES(none, none, none, none), "it needs 1");
    assert_refused(ROUTE " score=sigmoid expert_bias=true", "expert_bias", VALUES(0, 0, 0, NAN), "expert_bias[3] is");
    assert_refused(DISPATCH " ranks=2 tokens=3", NULL, NULL, "ranks must divide the 3 tokens and the 2 experts");
    assert_refused(DISPATCH " ranks=2 experts=3", NULL, NULL, "ranks must divide");
    assert_refused(DISPATCH " align=2 order=send", NULL, NULL, "align must be 1");
    assert_refused(DISPATCH " align=0", NULL, NULL, "align must be at least 1");
    assert_refused(DISPATCH " top_k=3", NULL, NULL, "top_k must be from 1 to the 2 experts");
    assert_refused(DISPATCH " format=mxfp8", NULL, NULL, "multiple of 32");
    assert_refused(DISPATCH " rows=-1", NULL, NULL, "rows must not be negative");
    assert_refused(DISPATCH " tokens=2000000000 top_k=2", NULL, NULL, "below 2^31");
    assert_refused(DISPATCH, "routing_map", VALUES(0, 0, 2, 0), "routing_map[1, 0] is 2");
    assert_refused(DISPATCH, "routing_map", VALUES(1, 1, 1, 0), "needs 3 rows, and there are 2");
    assert_refused(COMBINE " format=mxfp8", NULL, NULL, "multiple of 32");
    assert_refused(COMBINE, "row_token", VALUES(0, 2), "row_token[1] is 2");
    assert_refused(COMBINE, "row_token", VALUES(-2, 0), "row_token[0] is -2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_score_has_its_known_values),
        cmocka_unit_test(exactly_the_choices_that_some_tie_break_gives_are_legal),
        cmocka_unit_test(a_near_tie_is_as_wide_as_the_keys_errors),
        cmocka_unit_test(the_reference_goes_on_from_the_kernels_choice),
        cmocka_unit_test(lowest_index_settles_equal_experts_and_groups),
        cmocka_unit_test(only_bias_roundtrip_admits_a_sigmoid_that_is_recovered_from_its_key),
        cmocka_unit_test(only_groups_in_t_admits_the_group_that_a_rounded_score_ties),
        cmocka_unit_test(each_order_has_its_known_rows),
        cmocka_unit_test(regrouping_recv_by_expert_gives_the_rows_of_one_rank),
        cmocka_unit_test(zero_prob_pads_has_zeros_where_the_default_has_the_token),
        cmocka_unit_test(quantizing_commutes_with_dispatch_and_with_combines_backward),
        cmocka_unit_test(combine_skips_padding_and_only_sum_in_t_admits_a_sum_in_t),
        cmocka_unit_test(loads_are_as_their_names_say),
        cmocka_unit_test(bad_params_and_inputs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The grouped products: known values, recipes, samples, and emulated tensor cores. */
#include "core/base.h"
#include "sample.h"
#include "tensor_core.h"

#include <stdlib.h>

#define VALUES(...) ((const double[]){__VA_ARGS__})

static void put(const sample *s, const char *name, int64_t index, double value)
{
    ug_tensor_set(tensor_of(s, name), index, value);
}

static void clear(const sample *s, const char *name)
{
    memset(tensor_of(s, name)->data, 0, (size_t)ug_tensor_bytes(tensor_of(s, name)));
}

static int64_t size_of(const sample *s, int64_t group)
{
    return (int64_t)ug_tensor_get(tensor_of(s, "group_sizes"), group);
}

TEST(each_group_has_its_own_weight_and_an_empty_one_has_no_gradient)
{
    sample *s = sample_new(case_from("grouped_gemm f32 normal groups=3 rows=3 k=2 n=1 bias=true"), NULL, 0);
    set_values(s, "group_sizes", VALUES(1, 0, 2));
    set_values(s, "x", VALUES(1, 2, 3, 4, 5, 6));
    set_values(s, "weight", VALUES(1, 10, NAN, NAN, 100, 1000));
    set_values(s, "bias", VALUES(0.5, NAN, 0.25));
    set_values(s, "d_y", VALUES(2, 3, -1));
    evaluate(s, UG_MPFR);
    for (int i = 0; i < 6; i++) {
        assert_near(exact_of(s, "y", i / 2), VALUES(21.5, 4300.25, 6500.25)[i / 2], 0);
        assert_near(exact_of(s, "d_x", i), VALUES(2, 20, 300, 3000, -100, -1000)[i], 0);
        assert_near(exact_of(s, "d_weight", i), VALUES(2, 4, 0, 0, 4, 6)[i], 0);
        assert_near(exact_of(s, "d_bias", i / 2), VALUES(2, 0, 2)[i / 2], 0);
        assert_near(budget_of(s, "d_weight", i), 0, 0);
    }
    sample_free(s);
}

TEST(patterns_share_out_all_the_rows_as_their_names_say)
{
    ug_case c = case_from("grouped_gemm bf16 normal groups=16 rows=1600 k=1 n=1 align=2");
    sample *decoy = sample_new(c, NULL, 1);
    for (; c.pattern->name; c.pattern++) {
        sample *s = sample_new(c, NULL, 0);
        int64_t sum = 0, empty = 0, largest = 0, moved = 0;
        for (int g = 0; g < 16; g++) {
            assert_true(size_of(s, g) >= 0 && size_of(s, g) % 2 == 0);
            sum += size_of(s, g);
            empty += size_of(s, g) == 0;
            moved += size_of(s, g) != size_of(decoy, g);
            largest = UG_MAX(largest, size_of(s, g));
        }
        assert_true(sum == 1600 && moved > 8);
        const char *name = c.pattern->name;
        assert_true(strcmp(name, "balanced") != 0 || largest == 100);
        assert_true(strcmp(name, "skewed") != 0 || (largest == 474 && empty == 0));
        assert_true(strcmp(name, "mostly_empty") != 0 || empty == 14);
        assert_true(strcmp(name, "one_takes_all") != 0 || largest == 1600);
        assert_true(c.pattern->random || size_of(s, 0) + size_of(s, 3) + size_of(s, 4) + size_of(s, 15) == 0);
        sample_free(s);
    }
    sample_free(decoy);
}

static void assert_refused(sample *s, const char *message)
{
    ug_error error = {""};
    assert_false(s->c.op->check_inputs(&s->c, s->inputs, &error) &&
                 ug_evaluate(&s->trial, s->exact, s->budgets, &error));
    assert_contains(error.message, message);
}

TEST(bad_sizes_and_values_are_refused)
{
    sample *s = sample_new(case_from("grouped_gemm bf16 normal groups=2 rows=32 k=16 n=16 align=16"), "nvfp4", 0);
    set_values(s, "group_sizes", VALUES(33, -1));
    assert_refused(s, "group_sizes[1] is -1");
    set_values(s, "group_sizes", VALUES(16, 15));
    assert_refused(s, "add up to 31, but there are 32 rows");
    set_values(s, "group_sizes", VALUES(15, 17));
    assert_refused(s, "multiple of 16, but group_sizes[0] is 15");
    set_values(s, "group_sizes", VALUES(16, 16));
    put(s, "d_y", 300, NAN);
    assert_refused(s, "d_y must be finite, and is not in group 1");
    sample_free(s);

    s = sample_new(case_from("grouped_gemm_fp8 bf16 normal groups=1 rows=1 k=128 n=128"), NULL, 0);
    put(s, "x_scale", 0, INFINITY);
    assert_refused(s, "x_scale must be finite");
    sample_free(s);

    static const char *const cases[][2] = {{"grouped_gemm_fp8 bf16 normal groups=1 rows=1 k=64 n=128", "of 128"},
                                           {"grouped_gemm bf16 normal groups=1 rows=3 k=1 n=1 align=2", "divide rows"},
                                           {"grouped_gemm bf16 normal groups=1 rows=3 k=1 n=1 align=0", "at least 1"}};
    for (int i = 0; i < UG_COUNT(cases); i++) {
        ug_error error;
        const ug_case c = case_from("%s", cases[i][0]);
        assert_false(ug_case_check(&c, &error));
        assert_contains(error.message, cases[i][1]);
    }
}

/* x holds `large` at (0, 0) and `small` at (0, 1). The weight and d_y pick out the small one. In y it shares a block
 * with the large one, and in d_weight it has a block to itself. */
static void check_recipe(const char *contract, int side, double large, double small, double in_y, double in_d_weight)
{
    sample *s = sample_new(
        case_from("grouped_gemm f32 normal groups=1 rows=%d k=%d n=%d align=%d", side, side, side, side), contract, 0);
    clear(s, "x");
    clear(s, "weight");
    clear(s, "d_y");
    const double picker = 1.75; /* which every recipe keeps, to f32's precision */
    put(s, "x", 0, large);
    put(s, "x", 1, small);
    put(s, "weight", 1, picker);
    put(s, "d_y", 0, picker);
    evaluate(s, UG_FAST);
    assert_near(exact_of(s, "y", 0), picker * in_y, 1e-6 * in_y);
    assert_near(exact_of(s, "d_weight", 1), picker * in_d_weight, 1e-6 * in_d_weight);
    assert_true(budget_of(s, "y", 0) <= (side == 128 ? 3e-3 : 1e-5) * picker * in_y);
    sample_free(s);
}

TEST(each_product_quantizes_along_its_own_sum_and_that_gets_no_budget)
{
    check_recipe("fp8_block", 128, 448, 0x1.5p-9, 0x1p-9, 0x1.4p-9);
    check_recipe("fp8_block_f32", 128, 448, 0x1.5p-9, 0x1p-9, 0x1.5p-9);
    check_recipe("mxfp8", 32, 576, 0x1.5p-8, 0x1p-8, 0x1.4p-8);
    check_recipe("nvfp4", 16, 2688, 500, 448, 6 * 80);
    check_recipe("nvfp4_row", 16, 2688, 500, 448, 500);
}

TEST(an_amax_does_not_reach_into_another_group)
{
    sample *s = sample_new(case_from("grouped_gemm f32 balanced groups=2 rows=32 k=16 n=16 align=16"), "nvfp4", 0);
    store_exact(s);
    const double y = exact_of(s, "y", 0), d_weight = exact_of(s, "d_weight", 0);
    put(s, "x", 511, 1000);
    put(s, "weight", 511, 1000);
    put(s, "d_y", 511, 1000);
    evaluate(s, UG_MPFR);
    assert_near(exact_of(s, "y", 0), y, 1e-12);
    assert_near(exact_of(s, "d_weight", 0), d_weight, 1e-12);
    assert_false(passes(s));
    sample_free(s);
}

TEST(a_sample_has_both_ends_of_every_group)
{
    sample *s = sample_new(case_from("grouped_gemm f32 skewed groups=40 rows=3000 k=3 n=50"), NULL, 3);
    store_exact(s);
    s->trial.most_work = 1;
    assert_true(passes(s));
    assert_int_equal(score_of(s, "y")->judged, 4 * 40 * 50);
    assert_int_equal(score_of(s, "d_weight")->unsampled, (2000 - 4 * 40) * 3);
    for (int64_t g = 0, first = 0; g < 40; first += size_of(s, g++)) {
        put(s, "y", first * 50, 100);
        put(s, "d_x", (first + size_of(s, g)) * 3 - 1, 1000);
        put(s, "d_weight", g * 150 + 149, 1000);
    }
    assert_false(passes(s));
    assert_int_equal(score_of(s, "y")->failed, 40);
    assert_int_equal(score_of(s, "d_x")->failed, 40);
    assert_int_equal(score_of(s, "d_weight")->failed, 40);
    sample_free(s);
}

/* Of a case with one group, in which only y is judged. */
static bool y_passes(sample *s, matrix y)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        if (s->candidate.outputs[t].data && s->c.op->tensors[t].role == UG_GRADIENT) {
            free(s->candidate.outputs[t].data);
            s->candidate.outputs[t].data = NULL;
        }
    }
    store_matrix(tensor_of(s, "y"), y);
    forget_matrices();
    return passes(s);
}

static bool passes_on(sample *s, tensor_core core)
{
    return y_passes(s,
                    multiply(core, UG_BF16, matrix_of(tensor_of(s, "x")), turned(matrix_of(tensor_of(s, "weight")))));
}

TEST(one_dropped_term_shows_in_a_sum_of_32768)
{
    sample *s = sample_new(case_from("grouped_gemm bf16 integers groups=1 rows=2 k=32768 n=3"), NULL, 0);
    assert_true(passes_on(s, H100));
    assert_false(passes_on(s, (tensor_core){16, 25, .drops_last = true}));
    sample_free(s);
}

/* After a first term of 1, every other is just too small for that card to see. */
TEST(hopper_admits_an_h100_at_its_worst_and_not_an_a100)
{
    enum { TERMS = 1024 };
    for (int on_a100 = 0; on_a100 < 2; on_a100++) {
        sample *s = sample_new(case_from("grouped_gemm f32 integers groups=1 rows=1 k=%d n=1", TERMS), "hopper", 0);
        for (int64_t i = 0; i < TERMS; i++) {
            put(s, "x", i, i ? 0x1.fep-13 : 1);
            put(s, "weight", i, i ? 0x1p-13 * (1 + on_a100) : 1);
        }
        assert_true(passes_on(s, H100));
        assert_true(on_a100 ? !passes_on(s, A100) : score_of(s, "y")->budget_used > 0.7);
        sample_free(s);
    }
}

static matrix codes_of(const sample *s, const char *name)
{
    const matrix x = matrix_of(tensor_of(s, name));
    UG_EACH_ENTRY (x, i, j)
        *at(x, i, j) = ug_decode((uint64_t)*at(x, i, j), UG_E4M3);
    return x;
}

static sample *fp8_sample(const char *pattern, int k, const char *contract)
{
    sample *s = sample_new(case_from("grouped_gemm_fp8 f32 %s groups=1 rows=1 k=%d n=128", pattern, k), contract, 5);
    for (int block = 0; block < k / 128; block++) {
        put(s, "x_scale", block, 1);
        put(s, "weight_scale", block, 1);
    }
    return s;
}

static bool fp8_passes_on(sample *s, tensor_core core, bool promoted)
{
    const matrix x = codes_of(s, "x");
    core.pieces = promoted ? (int)x.cols / 128 : 1;
    return y_passes(s, multiply(core, UG_E4M3, x, turned(codes_of(s, "weight"))));
}

TEST(fp8_tensor_cores_pass_on_every_pattern)
{
    static const char *const patterns[] = {"normal", "positive", "integers", "sparse", "absorbed", "all_codes"};
    for (int i = 0; i < 2 * UG_COUNT(patterns); i++) {
        sample *s = fp8_sample(patterns[i / 2], 512, i % 2 ? "default" : "fast_accum");
        assert_true(fp8_passes_on(s, H100_FP8, i % 2));
        assert_true(fp8_passes_on(s, ADA_FP8, i % 2));
        sample_free(s);
    }
}

TEST(fp8_sums_without_promotion_fail_the_default)
{
    for (int i = 0; i < 2; i++) {
        sample *s = fp8_sample(i ? "positive" : "absorbed", i ? 4096 : 384, NULL);
        assert_true(fp8_passes_on(s, H100_FP8, true));
        assert_false(fp8_passes_on(s, H100_FP8, false));
        sample_free(s);
    }
}

TEST(promoted_integers_have_no_budget_only_while_13_bits_hold_them)
{
    sample *s = fp8_sample("integers", 4096, NULL);
    evaluate(s, UG_FAST);
    assert_near(budget_of(s, "y", 0), 0, 0);
    put(s, "x", 0, (double)ug_encode(448, UG_E4M3));
    put(s, "weight", 0, (double)ug_encode(448, UG_E4M3));
    assert_true(fp8_passes_on(s, H100_FP8, true));
    assert_true(score_of(s, "y")->budget_used > 0);
    sample_free(s);
}

/* The first product is 0.875, but is aligned as if it were 4, so every other term of the step is lost. */
TEST(a_subnormal_code_is_aligned_as_the_least_normal)
{
    sample *s = fp8_sample("integers", 128, NULL);
    clear(s, "x");
    for (int64_t i = 0; i < 32; i++) {
        put(s, "x", i, (double)ug_encode(i ? 0x1.ep-6 : 0x1p-9, UG_E4M3));
        put(s, "weight", i, (double)ug_encode(i ? 0x1p-6 : 448, UG_E4M3));
    }
    assert_true(fp8_passes_on(s, H100_FP8, true));
    assert_near(ug_tensor_get(tensor_of(s, "y"), 0), 0.875, 0);
    sample_free(s);
}

TEST(fast_accum_still_tells_right_from_wrong_or_is_undecided)
{
    sample *s = fp8_sample("normal", 7168, "fast_accum");
    assert_true(fp8_passes_on(s, H100_FP8, false));
    assert_false(y_passes(s, new_matrix(1, 128)));
    sample_free(s);

    s = fp8_sample("normal", 8192, "fast_accum");
    evaluate(s, UG_FAST);
    assert_true(isinf(budget_of(s, "y", 0)));
    sample_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_group_has_its_own_weight_and_an_empty_one_has_no_gradient),
        cmocka_unit_test(patterns_share_out_all_the_rows_as_their_names_say),
        cmocka_unit_test(bad_sizes_and_values_are_refused),
        cmocka_unit_test(each_product_quantizes_along_its_own_sum_and_that_gets_no_budget),
        cmocka_unit_test(an_amax_does_not_reach_into_another_group),
        cmocka_unit_test(a_sample_has_both_ends_of_every_group),
        cmocka_unit_test(one_dropped_term_shows_in_a_sum_of_32768),
        cmocka_unit_test(hopper_admits_an_h100_at_its_worst_and_not_an_a100),
        cmocka_unit_test(fp8_tensor_cores_pass_on_every_pattern),
        cmocka_unit_test(fp8_sums_without_promotion_fail_the_default),
        cmocka_unit_test(promoted_integers_have_no_budget_only_while_13_bits_hold_them),
        cmocka_unit_test(a_subnormal_code_is_aligned_as_the_least_normal),
        cmocka_unit_test(fast_accum_still_tells_right_from_wrong_or_is_undecided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The oracle's matrix product, on an op that is nothing else, against emulated tensor cores. */
#include "oracle/gemm.h"
#include "sample.h"
#include "tensor_core.h"

#include <ulpgate/reference.h>

#include <stdlib.h>

enum { M, K, N, LAYOUT, SHORTCUT };
enum { PLAIN, B_TRANSPOSED, ALL_TRANSPOSED }; /* the last goes through the columns of c */
enum { A, B, C };
enum { AT_SCALED, AT_OPERANDS };

static int64_t extent(const ug_case *c, const char *axis)
{
    return ug_int(c, (strcmp(axis, "b_rows") == 0) == (ug_int(c, LAYOUT) == B_TRANSPOSED) ? N : K);
}

/* Under the contract `scaled`, both operands are first tripled, and have budgets. */
static ug_val operand(ug_ref *r, ug_val x)
{
    return ug_allows(r, AT_SCALED) ? ug_may_round(r, AT_SCALED, ug_mul(r, x, ug_constant(r, 3))) : x;
}

static void product_rows(ug_ref *r, ug_span span)
{
    const int64_t layout = ug_int(ug_case_in(r), LAYOUT), terms = ug_int(ug_case_in(r), K);
    ug_val b = ug_load(r, B, UG_ALL);
    if (layout == ALL_TRANSPOSED) {
        ug_val a = ug_transpose(r, operand(r, ug_load(r, A, UG_ALL)));
        b = operand(r, ug_take(r, ug_transpose(r, b), span));
        ug_expect_columns(r, C, span, ug_matmul_within(r, b, a, terms, AT_OPERANDS));
    } else {
        b = layout == B_TRANSPOSED ? ug_transpose(r, operand(r, b)) : operand(r, b);
        ug_expect(r, C, span, ug_matmul_within(r, operand(r, ug_load(r, A, span)), b, terms, AT_OPERANDS));
    }
}

static void reference(ug_ref *r, const ug_case *c)
{
    const int rows = ug_int(c, LAYOUT) == ALL_TRANSPOSED ? N : M, cols = M + N - rows;
    if (ug_int(c, SHORTCUT) < 0)
        product_rows(r, (ug_span){0, ug_int(c, rows)});
    else
        ug_product_stage(
            r, (ug_workload){ug_int(c, rows), ug_int(c, cols), c->params[K] * c->params[cols], ug_int(c, SHORTCUT)},
            product_rows, NULL);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_normal(in, A, 0, 1);
    ug_fill_normal(in, B, 0, 1);
}

static void positive(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_uniform(in, A, 0, 1);
    ug_fill_uniform(in, B, 0, 1);
}

static void subnormal(ug_inputs *in, const ug_case *c)
{
    ug_fill_normal(in, A, 0, c->dtype == UG_F16 ? 0x1p-20 : 0x1p-128);
    ug_fill_normal(in, B, 0, c->dtype == UG_F16 ? 1 : 0x1p30);
}

static void integers(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_integers(in, A, -20, 20);
    ug_fill_integers(in, B, -20, 20);
    ug_fill_scaled(in, B, B, 0x1p-6);
}

static const ug_pattern patterns[] = {{"normal", "", normal, true},
                                      {"positive", "", positive, true},
                                      {"subnormal", "", subnormal, true},
                                      {"integers", "", integers},
                                      {0}};
enum { NORMAL, POSITIVE, SUBNORMAL, INTEGERS };

static const ug_op op = {
    .size = sizeof(ug_op),
    .name = "product",
    .params =
        (const ug_param[]){{"m", UG_DIM}, {"k", UG_DIM}, {"n", UG_DIM}, {"layout", UG_INT}, {"shortcut", UG_INT}, {0}},
    .tensors =
        (const ug_tensor_spec[]){
            {"a", UG_INPUT, UG_T, "m k"}, {"b", UG_INPUT, UG_T, "b_rows b_cols"}, {"c", UG_OUTPUT, UG_F32, "m n"}, {0}},
    .contracts = (const ug_contract[]){{"plain"}, {"scaled", "", {UG_T}}, {"tf32", "", {[AT_OPERANDS] = UG_TF32}}, {0}},
    .patterns = patterns,
    .extent = extent,
    .reference = reference,
};

#define SAMPLE(dtype, pattern, contract, ...)                                                                          \
    sample_new((ug_case){&op, dtype, UG_DENSE, &patterns[pattern], NULL, {__VA_ARGS__}}, contract, 7)

static bool passes_on(sample *s, tensor_core core)
{
    matrix a = matrix_of(&s->inputs[A]), b = matrix_of(&s->inputs[B]);
    if (s->trial.terms.contract->points[AT_SCALED]) {
        a = rounded(added(added(a, a), a), s->c.dtype);
        b = rounded(added(added(b, b), b), s->c.dtype);
    }
    store_matrix(tensor_of(s, "c"), multiply(core, s->c.dtype, a, s->c.params[LAYOUT] == B_TRANSPOSED ? turned(b) : b));
    forget_matrices();
    return passes(s);
}

static void check_gemm(ug_gemm gemm, bool single, bool by_columns)
{
    enum { ROWS = 64, COLS = 24, TERMS = 5, ROOM = COLS * UG_COLUMN_PITCH };
    double sums[COLS * ROWS] = {1}, *a = ug_alloc(ROOM, sizeof *a), *b = ug_alloc(ROOM, sizeof *b);
    const ug_tensor as = {a, single ? UG_F32 : UG_F64}, bs = {b, as.dtype};
    for (int64_t k = 0; k < TERMS; k++) {
        for (int64_t i = 0; i < ROWS; i++)
            ug_tensor_set(&as, (i / gemm.panel * TERMS + k) * gemm.panel + i % gemm.panel, (double)(i + k));
        for (int64_t j = 0; j < COLS; j++)
            ug_tensor_set(&bs, by_columns ? j * UG_COLUMN_PITCH + k : k * UG_TERM_PITCH + j, (double)(j * k + 1));
    }
    gemm.multiply(&(ug_block){sums, a, b, ROWS, COLS, TERMS, by_columns});
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLS; j++)
            assert_near(sums[j * ROWS + i], (i + j == 0) + 10 * i * j + 5 * i + 30 * j + 10, 0);
    free(a);
    free(b);
}

TEST(each_vector_width_multiplies_a_block)
{
    for (int bytes = 16; bytes <= UG_WIDEST_VECTOR; bytes *= 2)
        for (int kind = 0; kind < 4; kind++)
            check_gemm(ug_gemm_for(kind & 1, bytes), kind & 1, kind & 2);
}

TEST(fast_agrees_with_mpfr_across_blocks_and_bands)
{
    static const double shapes[][3] = {{1, 1, 1}, {259, 2, 3}, {3, 515, 2}, {2, 3, 197}, {17, 9, 13}};
    for (int i = 0; i < 3 * 3 * UG_COUNT(shapes); i++) {
        const double *shape = shapes[i / 9];
        const char *contract = op.contracts[i / 3 % 3].name;
        sample *fast = SAMPLE(UG_F32, NORMAL, contract, shape[0], shape[1], shape[2], i % 3, -(i % 2));
        sample *truth = SAMPLE(UG_F32, NORMAL, contract, shape[0], shape[1], shape[2], i % 3, -(i % 2));
        evaluate(fast, UG_FAST);
        evaluate(truth, UG_MPFR);
        for (int64_t e = 0; e < (int64_t)(shape[0] * shape[2]); e++) {
            assert_near(exact_of(fast, "c", e), exact_of(truth, "c", e), 0x1p-24 * budget_of(truth, "c", e));
            assert_near(budget_of(fast, "c", e), budget_of(truth, "c", e), 1e-6 * budget_of(truth, "c", e));
        }
        sample_free(fast);
        sample_free(truth);
    }
}

TEST(threads_change_no_bit)
{
    for (int shortcut = -1; shortcut <= UG_NO_SHORTCUT; shortcut++) {
        sample *s[2];
        for (int i = 0; i < 2; i++) {
            s[i] = SAMPLE(UG_F32, NORMAL, "tf32", 70, 300, 200, B_TRANSPOSED, shortcut);
            s[i]->trial.threads = 1 + 4 * i;
            evaluate(s[i], UG_FAST);
        }
        assert_memory_equal(s[0]->exact[C].data, s[1]->exact[C].data, (size_t)ug_tensor_bytes(&s[0]->exact[C]));
        assert_memory_equal(s[0]->budgets[C].data, s[1]->budgets[C].data, (size_t)ug_tensor_bytes(&s[0]->exact[C]));
        sample_free(s[0]);
        sample_free(s[1]);
    }
}

/* The spread test is on for all but the integers, so this also shows that it takes truncation's bias as legal. */
TEST(every_tensor_core_passes)
{
    const tensor_core cores[] = {V100, A100, H100, MI300, {16, 25, .pieces = 5}};
    static const double shapes[][3] = {{40, 1, 40}, {1, 2, 600}, {12, 37, 12}, {3, 2100, 3}};
    int turn = 0;
    for (int i = 0; i < UG_COUNT(cores); i++) {
        for (int pattern = NORMAL; pattern <= INTEGERS; pattern++) {
            for (int j = 0; j < 2 * UG_COUNT(shapes); j++) {
                const ug_dtype dtype = i == 0 || turn % 5 < 2 ? UG_F16 : UG_BF16;
                const double *shape = shapes[j / 2];
                sample *s = SAMPLE(dtype, pattern, op.contracts[j % 2].name, shape[0], shape[1], shape[2], turn++ % 3);
                if (!passes_on(s, cores[i]))
                    fail_msg("core %d, %s, shape %d: budget used %g, spread used %g", i, patterns[pattern].name, j,
                             score_of(s, "c")->budget_used, score_of(s, "c")->spread_used);
                sample_free(s);
            }
        }
    }
}

/* After a first term of 1, every other is just too small to be seen. */
TEST(the_worst_case_is_near_the_budget)
{
    for (int on_v100 = 0; on_v100 < 2; on_v100++) {
        sample *s = SAMPLE(on_v100 ? UG_F16 : UG_BF16, INTEGERS, "plain", 1, 4096, 1);
        for (int64_t k = 0; k < 4096; k++) {
            ug_tensor_set(&s->inputs[A], k, k ? 0x1.fep-13 : 1);
            ug_tensor_set(&s->inputs[B], k, k ? (on_v100 ? 0x1p-11 : 0x1p-12) : 1);
        }
        assert_true(passes_on(s, on_v100 ? V100 : A100));
        assert_true(score_of(s, "c")->budget_used > 0.55);
        sample_free(s);
    }
}

TEST(small_integers_have_no_budget)
{
    sample *s = SAMPLE(UG_BF16, INTEGERS, "plain", 3, 8192, 3);
    assert_true(passes_on(s, MI300));
    assert_near(score_of(s, "c")->worst_budget, 0, 0);
    assert_false(passes_on(s, (tensor_core){16, 25, .drops_last = true}));

    /* Sizes that add up to 2^24 of the finest step no longer fit. */
    ug_tensor_set(&s->inputs[A], 0, 0x1p-5);
    evaluate(s, UG_FAST);
    assert_true(budget_of(s, "c", 0) > 0 && budget_of(s, "c", 3) == 0);
    sample_free(s);
}

TEST(zeros_cost_nothing)
{
    sample *s = SAMPLE(UG_F32, POSITIVE, "plain", 1, 8192, 1);
    for (int64_t k = 1; k < 8191; k++)
        ug_tensor_set(&s->inputs[B], k, 0);
    evaluate(s, UG_FAST);
    assert_near(budget_of(s, "c", 0), 14 * 0x1p-24 * exact_of(s, "c", 0), 1e-10);
    assert_true(passes_on(s, A100));
    assert_false(passes_on(s, (tensor_core){8, 24, .drops_last = true}));
    sample_free(s);
}

/* In a long sum, TF32 is inside the worst case of f32. */
TEST(the_spread_test_finds_tf32_and_a_narrow_accumulator)
{
    const tensor_core tf32 = {4, 24, .tf32 = true};
    sample *s = SAMPLE(UG_F32, NORMAL, "plain", 16, 4096, 16);
    assert_false(passes_on(s, tf32));
    assert_true(score_of(s, "c")->failed == 0 && score_of(s, "c")->spread_used > 1);
    sample_free(s);

    for (int pattern = NORMAL; pattern <= POSITIVE; pattern++) {
        s = SAMPLE(UG_F32, pattern, "tf32", 16, 1024, 16);
        assert_true(passes_on(s, tf32));
        assert_false(passes_on(s, (tensor_core){4, 24, .kept_in = UG_BF16}));
        sample_free(s);
    }
}

TEST(nan_is_certain_and_overflow_is_void)
{
    sample *s = SAMPLE(UG_F32, NORMAL, "plain", 4, 2, 1);
    set_values(s, "a", (double[]){NAN, 1, INFINITY, 1, 0x1p127, -0x1p127, 0, 0});
    set_values(s, "b", (double[]){1.5, 1.5});
    for (ug_engine_choice engine = UG_MPFR; engine <= UG_FAST; engine++) {
        evaluate(s, engine);
        assert_true(isnan(exact_of(s, "c", 0)) && budget_of(s, "c", 0) == 0);
        assert_true(isinf(budget_of(s, "c", 1)) && isinf(budget_of(s, "c", 2)));
        assert_true(exact_of(s, "c", 3) == 0 && budget_of(s, "c", 3) == 0);
    }
    sample_free(s);
}

static void check_sample(int layout)
{
    enum { LINES = 1001 };
    const bool by_columns = layout == ALL_TRANSPOSED;
    sample *s =
        SAMPLE(UG_BF16, NORMAL, "plain", by_columns ? 2 : LINES, 8, by_columns ? LINES : 2, layout, UG_MAY_SAMPLE);
    s->trial.most_work = 128 * (8 + 100) * 2;
    assert_true(passes_on(s, H100));
    assert_int_equal(score_of(s, "c")->judged, 128 * 2);
    assert_int_equal(score_of(s, "c")->unsampled, (LINES - 128) * 2);

    evaluate(s, UG_FAST);
    for (int64_t line = 0; line < LINES; line++) {
        const bool picked = exact_of(s, "c", by_columns ? line : 2 * line) != 0;
        assert_true(picked || (line % 32 != 0 && line % 32 != 31 && line != LINES - 1));
    }
    ug_tensor_set(tensor_of(s, "c"), by_columns ? LINES + 543 : 2 * 543 + 1, 100);
    assert_false(passes(s));
    assert_true(score_of(s, "c")->failed == 1 && !s->candidate.unconfirmed);

    s->trial.engine = UG_WHOLE;
    assert_true(passes_on(s, H100));
    assert_int_equal(score_of(s, "c")->judged, LINES * 2);
    sample_free(s);
}

TEST(a_sample_has_the_ends_and_the_tile_edges)
{
    check_sample(PLAIN);
    check_sample(ALL_TRANSPOSED);
}

TEST(an_estimate_holds_the_whole_of_the_true_budget)
{
    for (int i = 0; i < 4; i++) {
        sample *rough = SAMPLE(UG_F32, i % 2, "plain", 5, 700, 7, i < 2 ? PLAIN : B_TRANSPOSED, UG_MAY_ESTIMATE);
        sample *fine = SAMPLE(UG_F32, i % 2, "plain", 5, 700, 7, i < 2 ? PLAIN : B_TRANSPOSED, UG_MAY_ESTIMATE);
        rough->trial.most_work = 1;
        evaluate(rough, UG_FAST);
        evaluate(fine, UG_FAST);
        for (int64_t e = 0; e < 35; e++) {
            const double off = fabs(exact_of(rough, "c", e) - exact_of(fine, "c", e));
            assert_true(off > 0 && off + budget_of(fine, "c", e) <= budget_of(rough, "c", e));
            assert_true(budget_of(rough, "c", e) < 2.2 * budget_of(fine, "c", e));
        }
        assert_true(passes_on(rough, A100));
        sample_free(rough);
        sample_free(fine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_vector_width_multiplies_a_block),
        cmocka_unit_test(fast_agrees_with_mpfr_across_blocks_and_bands),
        cmocka_unit_test(threads_change_no_bit),
        cmocka_unit_test(every_tensor_core_passes),
        cmocka_unit_test(the_worst_case_is_near_the_budget),
        cmocka_unit_test(small_integers_have_no_budget),
        cmocka_unit_test(zeros_cost_nothing),
        cmocka_unit_test(the_spread_test_finds_tf32_and_a_narrow_accumulator),
        cmocka_unit_test(nan_is_certain_and_overflow_is_void),
        cmocka_unit_test(a_sample_has_the_ends_and_the_tile_edges),
        cmocka_unit_test(an_estimate_holds_the_whole_of_the_true_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

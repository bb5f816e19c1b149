/* Verdicts on c = (a b) b, where the oracle takes a sample or the budget is wide. */
#include "op/inputs.h"
#include "run/verdict.h"
#include "testing.h"

#include <ulpgate/reference.h>

enum { ROWS = 66, SIDE = 900 };
enum { A, B, C };

static void twice(ug_ref *r, ug_span rows)
{
    ug_val b = ug_load(r, B, UG_ALL);
    ug_expect(r, C, rows, ug_matmul(r, ug_may_round(r, 0, ug_matmul(r, ug_load(r, A, rows), b)), b));
}

static void reference(ug_ref *r, const ug_case *c)
{
    (void)c;
    ug_product_stage(r, (ug_workload){ROWS, SIDE, 2 * SIDE * SIDE, UG_MAY_SAMPLE}, twice, NULL);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_normal(in, A, 0, 1);
    ug_fill_normal(in, B, 0, 1);
}

/* Two bits of fraction make a short sum's budget as wide as a long one's in bf16. */
static const ug_op op = {
    .size = sizeof(ug_op),
    .name = "twice",
    .params = (const ug_param[]){{"rows", UG_DIM}, {"side", UG_DIM}, {0}},
    .tensors = (const ug_tensor_spec[]){{"a", UG_INPUT, UG_T, "rows side"},
                                        {"b", UG_INPUT, UG_T, "side side"},
                                        {"c", UG_OUTPUT, UG_T, "rows side"},
                                        {0}},
    .contracts = (const ug_contract[]){{"narrow", "", {UG_BF16}}, {"wide", "", {UG_E5M2}}, {0}},
    .patterns = (const ug_pattern[]){{"normal", "", normal, true}, {0}},
    .reference = reference,
};

static float a[ROWS * SIDE], b[SIDE * SIDE], c[ROWS * SIDE];

/* Of saved tensors whose c is right, but for an error of this share of each budget. */
static ug_result judged(int contract, double most_work, double error_share)
{
    static double budgets[ROWS * SIDE];
    ug_case saved = {&op, UG_F32, UG_DENSE, op.patterns, "saved", {ROWS, SIDE}};
    const ug_tensor tensors[UG_MAX_TENSORS] = {
        {a, UG_F32, 2, {ROWS, SIDE}}, {b, UG_F32, 2, {SIDE, SIDE}}, {NULL, UG_F32, 2, {ROWS, SIDE}}};
    const ug_tensor widths[UG_MAX_TENSORS] = {[C] = {budgets, UG_F64, 2, {ROWS, SIDE}}};
    ug_candidate candidate = {{[C] = {c, UG_F32, 2, {ROWS, SIDE}}}};
    ug_trial trial = {&saved, {&op.contracts[contract]}, tensors, UG_FAST, 1};
    ug_make_inputs(&saved, tensors, 0, 1);
    saved.pattern = NULL;

    ug_error error;
    assert_true(ug_evaluate(&trial, candidate.outputs, widths, &error));
    for (int i = 0; i < ROWS * SIDE; i++)
        c[i] += (float)(error_share * budgets[i]);
    ug_result result = ug_result_blank(), *results = &result;
    result.verdict = UG_PASS;
    trial.most_work = most_work;
    assert_true(ug_judge_results(&trial, &candidate, &results, 1, &error));
    return result;
}

TEST(a_sampled_pass_says_so_and_is_not_undecided)
{
    ug_result result = judged(0, 1, 0);
    assert_int_equal(result.verdict, UG_PASS);
    assert_near(result.coverage, 64.0 / ROWS, 1e-12);
    assert_int_equal(result.outputs->unsampled, (ROWS - 64) * SIDE);
    assert_string_equal(result.checks, "budget spread sampled");
    ug_result_free(&result);
}

TEST(errors_that_only_a_swamping_budget_admits_are_undecided)
{
    static const struct {
        int contract;
        double error_share;
        ug_verdict verdict;
    } cases[] = {{0, 0.95, UG_PASS}, {1, 0.05, UG_PASS}, {1, 0.95, UG_UNDECIDED}};
    for (int i = 0; i < UG_COUNT(cases); i++) {
        ug_result result = judged(cases[i].contract, 0, cases[i].error_share);
        assert_int_equal(result.verdict, cases[i].verdict);
        assert_int_equal(result.spread_used > 4, cases[i].error_share > 0.5);
        assert_near(result.coverage, 1, 0);
        ug_result_free(&result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sampled_pass_says_so_and_is_not_undecided),
        cmocka_unit_test(errors_that_only_a_swamping_budget_admits_are_undecided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

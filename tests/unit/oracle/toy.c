#include "toy.h"

static ug_val (*formula)(ug_ref *r, ug_val x);
int64_t rows_left_out;

static void toy_rows(ug_ref *r, ug_span rows)
{
    ug_expect(r, Y, rows, formula(r, ug_load(r, X, rows)));
}

static void toy_reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS) - rows_left_out, 2, toy_rows, NULL);
}

static void toy_fill(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_uniform(in, X, 1, 2);
}

sample *toy(ug_val (*f)(ug_ref *, ug_val), ug_dtype dtype, int64_t rows, int64_t cols)
{
    static const ug_param params[] = {{"rows", UG_DIM}, {"cols", UG_DIM}, {0}};
    static const ug_tensor_spec tensors[] = {
        {"x", UG_INPUT, UG_F32, "rows cols"}, {"y", UG_OUTPUT, UG_T, "rows cols"}, {0}};
    static const ug_contract contracts[] = {{"rounding", "", {UG_BF16, UG_F16}}, {0}};
    static const ug_pattern patterns[] = {{"uniform", "", toy_fill, true}, {0}};
    static const ug_op op = {.name = "toy",
                             .params = params,
                             .tensors = tensors,
                             .contracts = contracts,
                             .patterns = patterns,
                             .reference = toy_reference};
    formula = f;
    rows_left_out = 0;
    return sample_new((ug_case){&op, dtype, UG_DENSE, patterns, NULL, {(double)rows, (double)cols}}, NULL, 0);
}

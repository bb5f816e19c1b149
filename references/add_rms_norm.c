/* sum = x + residual, and y = rms_norm(sum). d_x and d_residual are both rms_norm's gradient at sum, plus d_sum. */
#include "common/rms.h"

enum { X, RESIDUAL, WEIGHT, D_Y, D_SUM, Y, SUM, D_X, D_RESIDUAL, D_WEIGHT };
enum { AT_SUM = NUM_RMS_POINTS, AT_GRADIENT };

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows hidden"},
    [RESIDUAL] = {"residual", UG_INPUT, UG_T, "rows hidden"},
    [WEIGHT] = {"weight", UG_INPUT, UG_T, "hidden"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows hidden"},
    [D_SUM] = {"d_sum", UG_UPSTREAM, UG_T, "rows hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows hidden"},
    [SUM] = {"sum", UG_OUTPUT, UG_T, "rows hidden"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows hidden"},
    [D_RESIDUAL] = {"d_residual", UG_GRADIENT, UG_T, "rows hidden"},
    [D_WEIGHT] = {"d_weight", UG_GRADIENT, UG_T, "hidden"},
    {0},
};

static const ug_point points[] = {
    RMS_POINTS,
    [AT_SUM] = {"sum", "x + residual, before it is normalised; it is the x of the other points"},
    [AT_GRADIENT] = {"gradient", "the norm's gradient, before d_sum is added"},
    {0},
};

static const ug_contract contracts[] = {
    {"llama",
     "an addition and the Llama module under autograd; Liger's casting mode llama",
     {LLAMA_ROUNDINGS, [AT_SUM] = UG_T, [AT_GRADIENT] = UG_T}},
    {"f32", "f32 throughout, from the sum as it is stored; Liger's casting mode gemma", {[AT_SUM] = UG_T}},
    {"native",
     "the forward in T throughout; Liger's casting mode none",
     {NATIVE_ROUNDINGS, [AT_SUM] = UG_T, [AT_GRADIENT] = UG_T}},
    {0},
};

static void normalise_rows(ug_ref *r, ug_span rows)
{
    ug_val sum = ug_add(r, ug_load(r, X, rows), ug_load(r, RESIDUAL, rows));
    const rms_rows norm =
        rms_normalise(r, ug_may_round(r, AT_SUM, sum), ug_load(r, WEIGHT, UG_ALL), ug_load(r, D_Y, rows));
    ug_val d_x = ug_add(r, ug_may_round(r, AT_GRADIENT, norm.d_x), ug_load(r, D_SUM, rows));
    ug_expect(r, Y, rows, norm.y);
    ug_expect(r, SUM, rows, sum);
    ug_expect(r, D_X, rows, d_x);
    ug_expect(r, D_RESIDUAL, rows, d_x);
    ug_accumulate(r, D_WEIGHT, norm.d_weight);
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, normalise_rows, NULL);
    ug_expect(r, D_WEIGHT, UG_ALL, ug_total(r, D_WEIGHT));
}

/* The two gradients may be one buffer. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){8 * (double)ug_tensor_bytes(&inputs[X]), 15 * (double)ug_tensor_count(&inputs[X])};
}

static void normal(ug_inputs *in, const ug_case *c)
{
    norm_normal(in, c);
    ug_fill_normal(in, RESIDUAL, 0, 1);
    ug_fill_normal(in, D_SUM, 0, 1);
}

static void opposite(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    for (int64_t row = 0; row < ug_int(c, ROWS); row++)
        for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
            ug_put(in, RESIDUAL, row, col, -ug_get(in, X, row, col));
}

static void dominant(ug_inputs *in, const ug_case *c)
{
    norm_normal(in, c);
    ug_fill_normal(in, RESIDUAL, 0, 1000);
    ug_fill_normal(in, D_SUM, 0, 0.001);
}

static void exact_sums(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_integers(in, X, 1, 3);
    ug_fill_integers(in, RESIDUAL, -6, -4);
}

static void past_halfway(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_uniform(in, RESIDUAL, 1, 1.5);
    ug_fill_constant(in, X, 0.875 * ug_ulp(1, c->dtype));
}

static const ug_pattern patterns[] = {
    {"normal", "x, residual, d_y and d_sum of deviation 1, w near 1", normal, true},
    {"opposite", "residual = -x, so the sum is 0", opposite, false, norm_needs_eps},
    {"dominant", "the residual is 1000 times as large as x", dominant},
    {"exact_sums", "small integers, whose sum is not rounded, so that the budgets are those of rms_norm", exact_sums},
    {"past_halfway", "x is 7/8 of the residual's ulp, which a truncating store loses", past_halfway},
    NORM_EDGES, /* with residual = d_sum = 0 */
    {0},
};

const ug_op ug_op_add_rms_norm = {
    .size = sizeof(ug_op),
    .name = "add_rms_norm",
    .doc = "sum = x + residual, and y = rms_norm(sum)",
    .params = rms_params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = norm_check_params,
    .floor = least_work,
    .reference = reference,
};

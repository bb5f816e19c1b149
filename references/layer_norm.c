/* With means along the row: c = x - mean(x), r = (mean(c^2) + eps)^-1/2, n = c r and m = d_y weight,
 *
 *     y = n weight + bias        d_x = r (m - mean(m) - n mean(m n))
 *
 * d_weight is the sum over rows of d_y n, and d_bias that of d_y. */
#include "common/norm.h"

enum { X, WEIGHT, BIAS, D_Y, Y, D_X, D_WEIGHT, D_BIAS };
enum { AT_SAVED };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [HIDDEN] = {"hidden", UG_DIM},
    [EPS] = {"eps", UG_FLOAT, 1e-5, "added to the variance"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows hidden"},
    [WEIGHT] = {"weight", UG_INPUT, UG_T, "hidden"},
    [BIAS] = {"bias", UG_INPUT, UG_T, "hidden"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows hidden"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows hidden"},
    [D_WEIGHT] = {"d_weight", UG_GRADIENT, UG_T, "hidden"},
    [D_BIAS] = {"d_bias", UG_GRADIENT, UG_T, "hidden"},
    {0},
};

static const ug_point points[] = {
    [AT_SAVED] = {"saved", "the mean and r, as the backward gets them"},
    {0},
};

static const ug_contract contracts[] = {
    {"f32", "f32 throughout, with the variance taken about the mean, and rounded once on store"},
    {"saved_stats", "the same, but the forward saves each row's mean and r in T", {[AT_SAVED] = UG_T}},
    {0},
};

/* Welford's running mean takes a difference and a quotient of each term, so it rounds even where the sum is exact. */
enum { WELFORD_ROUNDINGS = 6 };

static void normalise_rows(ug_ref *r, ug_span rows)
{
    ug_val x = ug_load(r, X, rows), d_y = ug_load(r, D_Y, rows), weight = ug_load(r, WEIGHT, UG_ALL);
    ug_val mean = ug_row_mean(r, ug_reworked(r, x, WELFORD_ROUNDINGS)), centred = ug_sub(r, x, mean);
    ug_val rstd = ug_rsqrt(r, ug_add(r, ug_row_mean(r, ug_mul(r, centred, centred)), ug_scalar(r, EPS)));
    ug_val n = ug_mul(r, centred, rstd);
    ug_expect(r, Y, rows, ug_add(r, ug_mul(r, n, weight), ug_load(r, BIAS, UG_ALL)));

    if (ug_allows(r, AT_SAVED)) {
        rstd = ug_shared(r, ug_may_round(r, AT_SAVED, rstd));
        n = ug_mul(r, ug_sub(r, x, ug_shared(r, ug_may_round(r, AT_SAVED, mean))), rstd);
    }
    ug_val m = ug_mul(r, d_y, weight), pull = ug_mul(r, n, ug_row_mean(r, ug_mul(r, m, n)));
    ug_expect(r, D_X, rows, ug_mul(r, rstd, ug_sub(r, ug_sub(r, m, ug_row_mean(r, m)), pull)));
    ug_accumulate(r, D_WEIGHT, ug_mul(r, d_y, n));
    ug_accumulate(r, D_BIAS, d_y);
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, normalise_rows, NULL);
    ug_expect(r, D_WEIGHT, UG_ALL, ug_total(r, D_WEIGHT));
    ug_expect(r, D_BIAS, UG_ALL, ug_total(r, D_BIAS));
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){5 * (double)ug_tensor_bytes(&inputs[X]), 20 * (double)ug_tensor_count(&inputs[X])};
}

static void shifted(ug_inputs *in, const ug_case *c)
{
    norm_normal(in, c);
    ug_fill_normal(in, X, 100, 1);
}

static void constant_rows(ug_inputs *in, const ug_case *c)
{
    norm_normal(in, c);
    for (int64_t row = 0; row < ug_int(c, ROWS); row += 2)
        norm_fill_row(in, c, X, row, row % 4 ? -0.3 : 3);
}

static const char *needs_usual_eps(const ug_case *c)
{
    return ug_float(c, EPS) >= 1e-7 ? NULL : "it needs an eps of at least 1e-7, to outweigh the mean's error";
}

static void counting(ug_inputs *in, const ug_case *c)
{
    norm_normal(in, c);
    ug_fill_constant(in, WEIGHT, 1);
    ug_fill_constant(in, BIAS, 0);
    for (int64_t row = 0; row < ug_int(c, ROWS); row++)
        for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
            ug_put(in, X, row, col, (double)(1 + (row + col) % 3));
}

static const ug_pattern patterns[] = {
    {"normal", "x and d_y of deviation 1, weight near 1", norm_normal, true},
    {"shifted", "x has a mean of 100, so mean(x^2) - mean(x)^2 cancels", shifted},
    {"constant_rows", "every other row is constant, so y = bias", constant_rows, false, needs_usual_eps},
    {"counting", "rows of 1, 2, 3 over and over; weight 1 and bias 0", counting},
    NORM_EDGES,
    {0},
};

const ug_op ug_op_layer_norm = {
    .size = sizeof(ug_op),
    .name = "layer_norm",
    .doc = "y = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias, along each row",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = norm_check_params,
    .floor = least_work,
    .reference = reference,
};

/* With means along the row: r = (mean(x^2) + eps)^-1/2, n = x r, w = weight + offset and m = d_y w,
 *
 *     y = n w        d_x = r (m - n mean(m n))        d_weight = the sum over rows of d_y n */
#include "common/rms.h"

#include <math.h>

const ug_param rms_params[] = {
    [ROWS] = {"rows", UG_DIM},
    [HIDDEN] = {"hidden", UG_DIM},
    [EPS] = {"eps", UG_FLOAT, 1e-6, "added to the mean square"},
    [OFFSET] = {"offset", UG_FLOAT, 0, "added to the weight; 1 in Gemma"},
    {0},
};

static ug_val mean_square(ug_ref *r, ug_val x)
{
    if (!ug_allows(r, AT_SQUARES))
        return ug_row_mean(r, ug_mul(r, x, x));
    /* A chain of bf16 additions has no bound from 256 terms on, so this one assumes 16 terms a thread, then a tree. */
    const double hidden = ug_case_in(r)->params[HIDDEN], depth = fmin(hidden - 1, ceil(log2(hidden)) + 16);
    ug_val sum = ug_row_sum_within(r, ug_may_round(r, AT_SQUARES, ug_mul(r, x, x)), depth, AT_SQUARES);
    return ug_may_round(r, AT_RSTD, ug_div(r, sum, ug_constant(r, hidden)));
}

rms_rows rms_normalise(ug_ref *r, ug_val x, ug_val weight, ug_val d_y)
{
    ug_val offset = ug_shared(r, ug_may_round(r, AT_WEIGHT, ug_scalar(r, OFFSET)));
    ug_val w = ug_shared(r, ug_may_round(r, AT_WEIGHT, ug_add(r, weight, offset)));
    ug_val eps = ug_may_round(r, AT_RSTD, ug_scalar(r, EPS));
    ug_val padded = ug_may_round(r, AT_RSTD, ug_add(r, mean_square(r, x), eps));
    ug_val rstd = ug_shared(r, ug_may_round(r, AT_RSTD, ug_rsqrt(r, padded)));
    ug_val n = ug_mul(r, x, rstd), n_kept = ug_may_round(r, AT_NORMED, n);
    ug_val m = ug_may_round(r, AT_D_NORMED, ug_mul(r, d_y, w));
    ug_val pull = ug_shared(r, ug_row_mean(r, ug_mul(r, m, n)));
    return (rms_rows){.y = ug_mul(r, n_kept, w),
                      .d_x = ug_mul(r, rstd, ug_sub(r, m, ug_mul(r, n, pull))),
                      .d_weight = ug_may_round(r, AT_PRODUCT, ug_mul(r, d_y, n_kept))};
}

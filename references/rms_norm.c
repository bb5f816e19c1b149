/* With means along the row: r = (mean(x^2) + eps)^-1/2, n = x r, w = weight + offset and m = d_y w,
 *
 *     y = n w        d_x = r (m - n mean(m n))        d_weight = the sum over rows of d_y n */
#include <ulpgate/reference.h>

#include <math.h>

enum { ROWS, HIDDEN, EPS, OFFSET };
enum { X, WEIGHT, D_Y, Y, D_X, D_WEIGHT };
enum { AT_NORMED, AT_D_NORMED, AT_PRODUCT, AT_WEIGHT, AT_SQUARES, AT_RSTD };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [HIDDEN] = {"hidden", UG_DIM},
    [EPS] = {"eps", UG_FLOAT, 1e-6, "added to the mean square"},
    [OFFSET] = {"offset", UG_FLOAT, 0, "added to the weight; 1 in Gemma"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows hidden"},
    [WEIGHT] = {"weight", UG_INPUT, UG_T, "hidden"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows hidden"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows hidden"},
    [D_WEIGHT] = {"d_weight", UG_GRADIENT, UG_T, "hidden"},
    {0},
};

static const ug_point points[] = {
    [AT_NORMED] = {"normed", "x r, in y and d_weight but never in d_x"},
    [AT_D_NORMED] = {"d_normed", "d_y w"},
    [AT_PRODUCT] = {"product", "each term of d_weight"},
    [AT_WEIGHT] = {"weight", "offset, and weight + offset"},
    [AT_SQUARES] = {"squares", "each x^2 and each partial sum of them, in a tree of depth ceil(log2 hidden) + 16"},
    [AT_RSTD] = {"rstd", "eps, the mean square, their sum and r"},
    {0},
};

static const ug_contract contracts[] = {
    {"llama",
     "the Llama module under autograd; Liger's casting mode llama",
     {[AT_NORMED] = UG_T, [AT_D_NORMED] = UG_T, [AT_PRODUCT] = UG_T}},
    {"f32", "f32 throughout, rounded once on store; Liger's casting mode gemma"},
    {"native",
     "the forward in T throughout; Liger's casting mode none",
     {[AT_NORMED] = UG_T,
      [AT_D_NORMED] = UG_T,
      [AT_PRODUCT] = UG_T,
      [AT_WEIGHT] = UG_T,
      [AT_SQUARES] = UG_T,
      [AT_RSTD] = UG_T}},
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

static void normalise_rows(ug_ref *r, ug_span rows)
{
    ug_val x = ug_load(r, X, rows), d_y = ug_load(r, D_Y, rows);
    ug_val offset = ug_shared(r, ug_may_round(r, AT_WEIGHT, ug_scalar(r, OFFSET)));
    ug_val w = ug_shared(r, ug_may_round(r, AT_WEIGHT, ug_add(r, ug_load(r, WEIGHT, UG_ALL), offset)));
    ug_val eps = ug_may_round(r, AT_RSTD, ug_scalar(r, EPS));
    ug_val padded = ug_may_round(r, AT_RSTD, ug_add(r, mean_square(r, x), eps));
    ug_val rstd = ug_shared(r, ug_may_round(r, AT_RSTD, ug_rsqrt(r, padded)));
    ug_val n = ug_mul(r, x, rstd), n_kept = ug_may_round(r, AT_NORMED, n);
    ug_val m = ug_may_round(r, AT_D_NORMED, ug_mul(r, d_y, w));
    ug_val pull = ug_shared(r, ug_row_mean(r, ug_mul(r, m, n)));
    ug_expect(r, Y, rows, ug_mul(r, n_kept, w));
    ug_expect(r, D_X, rows, ug_mul(r, rstd, ug_sub(r, m, ug_mul(r, n, pull))));
    ug_accumulate(r, D_WEIGHT, ug_may_round(r, AT_PRODUCT, ug_mul(r, d_y, n_kept)));
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, normalise_rows, NULL);
    ug_expect(r, D_WEIGHT, UG_ALL, ug_total(r, D_WEIGHT));
}

static bool check_params(const ug_case *c, ug_error *error)
{
    return c->params[EPS] >= 0 || ug_fail(error, "eps must not be negative, but is %g", c->params[EPS]);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){5 * (double)ug_tensor_bytes(&inputs[X]), 13 * (double)ug_tensor_count(&inputs[X])};
}

static void normal(ug_inputs *in, const ug_case *c)
{
    ug_fill_normal(in, X, 0, 1);
    ug_fill_normal(in, WEIGHT, 1 - c->params[OFFSET], 0.25);
    ug_fill_normal(in, D_Y, 0, 1);
}

static void fill_row(ug_inputs *in, const ug_case *c, int tensor, int64_t row, double value)
{
    for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
        ug_put(in, tensor, row, col, value);
}

static const char *needs_eps(const ug_case *c)
{
    return ug_float(c, EPS) >= 0x1p-60 ? NULL : "it needs an eps of at least 2^-60";
}

static void zero_rows(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    for (int64_t row = 0; row < ug_int(c, ROWS); row += 2)
        fill_row(in, c, X, row, 0);
}

static void near_eps(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_normal(in, X, 0, sqrt(ug_float(c, EPS)));
}

static void large(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_normal(in, X, 0, c->dtype == UG_F16 ? 0x1p13 : 0x1p30);
    fill_row(in, c, X, 0, 256);
}

static void parallel(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, WEIGHT, 1 - c->params[OFFSET]);
    for (int64_t row = 0; row < ug_int(c, ROWS); row++)
        for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
            ug_put(in, D_Y, row, col, 2 * ug_get(in, X, row, col));
}

static void one_nan(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_put(in, X, ug_int(c, ROWS) / 2, ug_draw(in, ug_int(c, HIDDEN)), NAN);
}

/* Every row has the same mean square, 1, so each n is 1 or -1 to within eps. */
static void signs(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    for (int64_t row = 0; row < ug_int(c, ROWS); row++)
        for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
            ug_put(in, X, row, col, copysign(1, ug_get(in, X, row, col)));
}

static void integers(ug_inputs *in, const ug_case *c)
{
    signs(in, c);
    ug_fill_integers(in, D_Y, -2, 2);
}

static const char *needs_three_rows(const ug_case *c)
{
    return ug_int(c, ROWS) >= 3 ? NULL : "it needs at least 3 rows";
}

static void cancelling(ug_inputs *in, const ug_case *c)
{
    const double big = 2 / ug_ulp(1, c->dtype == UG_F32 ? UG_BF16 : c->dtype); /* T cannot hold big + 1 */
    const double terms[] = {big, 1, -big};
    normal(in, c);
    ug_fill_constant(in, X, 1);
    ug_fill_constant(in, D_Y, 0);
    for (int64_t col = 0; col < ug_int(c, HIDDEN); col++) {
        const int64_t first = col == 0 ? 0 : ug_edge(in, ug_int(c, ROWS) - 2, col / 3);
        for (int i = 0; i < 3; i++)
            ug_put(in, D_Y, first + i, col, terms[(i + col) % 3]);
    }
}

/* Each row's two sums, and each column's, have a term or two: none can be dropped unseen. */
static void sparse(ug_inputs *in, const ug_case *c)
{
    const int64_t rows = ug_int(c, ROWS), hidden = ug_int(c, HIDDEN);
    ug_fill_normal(in, WEIGHT, 1 - c->params[OFFSET], 0.25);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t col = ug_edge(in, hidden, row);
        ug_put(in, X, row, col, 1 + (double)ug_draw(in, 8));
        ug_put(in, D_Y, row, col, 1);
        ug_put(in, X, row, ug_draw(in, hidden), -2);
    }
}

static void sparse_rows(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, D_Y, 0);
    for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
        ug_put(in, D_Y, ug_edge(in, ug_int(c, ROWS), col), col, 1);
}

static const ug_pattern patterns[] = {
    {"normal", "x and d_y of deviation 1, w near 1", normal, true},
    {"zero_rows", "every other row is 0, so d_x = m / sqrt(eps)", zero_rows, false, needs_eps},
    {"near_eps", "the mean square is near eps, so a wrong eps shows", near_eps, false, needs_eps},
    {"large", "squares overflow f16; the first row is all 256", large},
    {"parallel", "m is parallel to x, so d_x cancels to nearly 0", parallel},
    {"nan", "one NaN, which spoils its row and all of d_weight", one_nan},
    {"integers", "d_weight sums small integers, so one term more or less shows", integers},
    {"cancelling", "each column of d_y is 256, 1, -256 in some order (f16: 2048)", cancelling, false, needs_three_rows},
    {"sparse", "two terms in each row, at tile edges and seeded places", sparse},
    {"sparse_rows", "one term in each column of d_weight, from rows at tile edges", sparse_rows},
    {0},
};

const ug_op ug_op_rms_norm = {
    .size = sizeof(ug_op),
    .name = "rms_norm",
    .doc = "y = x / sqrt(mean(x^2) + eps) * (weight + offset), along each row",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = check_params,
    .floor = least_work,
    .reference = reference,
};

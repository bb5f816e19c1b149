#include "common/norm.h"

#include <math.h>
#include <string.h>

static int index_of(const ug_case *c, const char *tensor)
{
    for (int t = 0; c->op->tensors[t].name; t++)
        if (strcmp(c->op->tensors[t].name, tensor) == 0)
            return t;
    return -1;
}

static bool is_centred(const ug_case *c)
{
    return index_of(c, "bias") >= 0;
}

/* Of the weight. */
static double offset(const ug_case *c)
{
    return is_centred(c) ? 0 : c->params[NUM_NORM_PARAMS];
}

bool norm_check_params(const ug_case *c, ug_error *error)
{
    return c->params[EPS] >= 0 || ug_fail(error, "eps must not be negative, but is %g", c->params[EPS]);
}

void norm_normal(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x"), weight = index_of(c, "weight"), d_y = index_of(c, "d_y");
    ug_fill_normal(in, x, 0, 1);
    ug_fill_normal(in, weight, 1 - offset(c), 0.25);
    ug_fill_normal(in, d_y, 0, 1);
    if (is_centred(c))
        ug_fill_normal(in, index_of(c, "bias"), 0, 0.5);
}

void norm_fill_row(ug_inputs *in, const ug_case *c, int tensor, int64_t row, double value)
{
    for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
        ug_put(in, tensor, row, col, value);
}

const char *norm_needs_eps(const ug_case *c)
{
    return ug_float(c, EPS) >= 0x1p-60 ? NULL : "it needs an eps of at least 2^-60";
}

void norm_zero_rows(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x");
    norm_normal(in, c);
    for (int64_t row = 0; row < ug_int(c, ROWS); row += 2)
        norm_fill_row(in, c, x, row, 0);
}

void norm_near_eps(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x");
    norm_normal(in, c);
    ug_fill_normal(in, x, 0, sqrt(ug_float(c, EPS)));
}

/* A few large values may be so close that the mean's own error outweighs their variance and eps together. */
const char *norm_needs_spread(const ug_case *c)
{
    return !is_centred(c) || ug_int(c, HIDDEN) >= 8 ? NULL : "it needs a hidden size of at least 8";
}

/* Or a constant row would be centred to nothing. */
static void alternate_if_centred(ug_inputs *in, const ug_case *c, int x, int64_t row)
{
    for (int64_t col = 1; is_centred(c) && col < ug_int(c, HIDDEN); col += 2)
        ug_put(in, x, row, col, -ug_get(in, x, row, col));
}

void norm_large(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x");
    norm_normal(in, c);
    ug_fill_normal(in, x, 0, c->dtype == UG_F16 ? 0x1p13 : 0x1p30);
    norm_fill_row(in, c, x, 0, 256);
    alternate_if_centred(in, c, x, 0);
}

void norm_parallel(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x"), weight = index_of(c, "weight"), d_y = index_of(c, "d_y");
    norm_normal(in, c);
    ug_fill_constant(in, weight, 1 - offset(c));
    for (int64_t row = 0; row < ug_int(c, ROWS); row++)
        for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
            ug_put(in, d_y, row, col, 2 * ug_get(in, x, row, col));
}

void norm_nan(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x");
    norm_normal(in, c);
    ug_put(in, x, ug_int(c, ROWS) / 2, ug_draw(in, ug_int(c, HIDDEN)), NAN);
}

/* Every row has the same mean square, 1, so each n is 1 or -1 to within eps. */
static void signs(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x");
    norm_normal(in, c);
    for (int64_t row = 0; row < ug_int(c, ROWS); row++)
        for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
            ug_put(in, x, row, col, copysign(1, ug_get(in, x, row, col)));
}

void norm_integers(ug_inputs *in, const ug_case *c)
{
    const int d_y = index_of(c, "d_y");
    signs(in, c);
    ug_fill_integers(in, d_y, -2, 2);
}

const char *norm_needs_three_rows(const ug_case *c)
{
    return ug_int(c, ROWS) >= 3 ? NULL : "it needs at least 3 rows";
}

void norm_cancelling(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x"), d_y = index_of(c, "d_y");
    const double big = 2 / ug_ulp(1, c->dtype == UG_F32 ? UG_BF16 : c->dtype); /* T cannot hold big + 1 */
    const double terms[] = {big, 1, -big};
    norm_normal(in, c);
    ug_fill_constant(in, x, 1);
    for (int64_t row = 0; row < ug_int(c, ROWS); row++)
        alternate_if_centred(in, c, x, row);
    ug_fill_constant(in, d_y, 0);
    for (int64_t col = 0; col < ug_int(c, HIDDEN); col++) {
        const int64_t first = col == 0 ? 0 : ug_edge(in, ug_int(c, ROWS) - 2, col / 3);
        for (int i = 0; i < 3; i++)
            ug_put(in, d_y, first + i, col, terms[(i + col) % 3]);
    }
}

/* Each row's two sums, and each column's, have a term or two: none can be dropped unseen. */
void norm_sparse(ug_inputs *in, const ug_case *c)
{
    const int x = index_of(c, "x"), weight = index_of(c, "weight"), d_y = index_of(c, "d_y");
    const int64_t rows = ug_int(c, ROWS), hidden = ug_int(c, HIDDEN);
    ug_fill_normal(in, weight, 1 - offset(c), 0.25);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t col = ug_edge(in, hidden, row);
        ug_put(in, x, row, col, 1 + (double)ug_draw(in, 8));
        ug_put(in, d_y, row, col, 1);
        ug_put(in, x, row, ug_draw(in, hidden), -2);
    }
}

void norm_sparse_rows(ug_inputs *in, const ug_case *c)
{
    const int d_y = index_of(c, "d_y");
    norm_normal(in, c);
    ug_fill_constant(in, d_y, 0);
    for (int64_t col = 0; col < ug_int(c, HIDDEN); col++)
        ug_put(in, d_y, ug_edge(in, ug_int(c, ROWS), col), col, 1);
}

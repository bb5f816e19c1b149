/* What the norms share: their first params, and the rows that they are tried on. Patterns find tensors by name, and
 * leave any but x, weight, bias and d_y at 0. */
#ifndef REFERENCES_NORM_H
#define REFERENCES_NORM_H

#include <ulpgate/reference.h>

enum { ROWS, HIDDEN, EPS, NUM_NORM_PARAMS };

bool norm_check_params(const ug_case *c, ug_error *error);

void norm_fill_row(ug_inputs *in, const ug_case *c, int tensor, int64_t row, double value);

typedef void norm_pattern(ug_inputs *in, const ug_case *c);
norm_pattern norm_normal, norm_zero_rows, norm_near_eps, norm_large, norm_parallel, norm_nan, norm_integers,
    norm_cancelling, norm_sparse, norm_sparse_rows;

const char *norm_needs_eps(const ug_case *c);
const char *norm_needs_spread(const ug_case *c);
const char *norm_needs_three_rows(const ug_case *c);

/* clang-format off */
#define NORM_EDGES \
    {"zero_rows", "every other row is 0, so only eps keeps d_x finite", norm_zero_rows, false, norm_needs_eps}, \
    {"near_eps", "the mean square is near eps, so a wrong eps shows", norm_near_eps, false, norm_needs_eps}, \
    {"large", "squares overflow f16; the first row is 256 in size", norm_large, false, norm_needs_spread}, \
    {"parallel", "m is parallel to x, so d_x cancels to nearly 0", norm_parallel}, \
    {"nan", "one NaN, which spoils its row and all of d_weight", norm_nan}, \
    {"integers", "the sums over rows add small integers, so one term more or less shows", norm_integers}, \
    {"cancelling", "each column of d_y is 256, 1, -256 in some order (f16: 2048)", norm_cancelling, false, \
     norm_needs_three_rows}, \
    {"sparse", "two terms in each row, at tile edges and seeded places", norm_sparse}, \
    {"sparse_rows", "one term in each column of d_weight, from rows at tile edges", norm_sparse_rows}
/* clang-format on */

#endif

/* The mathematics and the contracts of rms_norm, which add_rms_norm applies to a sum. */
#ifndef REFERENCES_RMS_H
#define REFERENCES_RMS_H

#include "common/norm.h"

enum { OFFSET = NUM_NORM_PARAMS };
enum { AT_NORMED, AT_D_NORMED, AT_PRODUCT, AT_WEIGHT, AT_SQUARES, AT_RSTD, NUM_RMS_POINTS };

extern const ug_param rms_params[];

/* clang-format off */
#define RMS_POINTS \
    [AT_NORMED] = {"normed", "x r, in y and d_weight but never in d_x"}, \
    [AT_D_NORMED] = {"d_normed", "d_y w"}, \
    [AT_PRODUCT] = {"product", "each term of d_weight"}, \
    [AT_WEIGHT] = {"weight", "offset, and weight + offset"}, \
    [AT_SQUARES] = {"squares", "each x^2 and each partial sum of them, in a tree of depth ceil(log2 hidden) + 16"}, \
    [AT_RSTD] = {"rstd", "eps, the mean square, their sum and r"}
/* clang-format on */

#define LLAMA_ROUNDINGS [AT_NORMED] = UG_T, [AT_D_NORMED] = UG_T, [AT_PRODUCT] = UG_T
#define NATIVE_ROUNDINGS LLAMA_ROUNDINGS, [AT_WEIGHT] = UG_T, [AT_SQUARES] = UG_T, [AT_RSTD] = UG_T

typedef struct rms_rows {
    ug_val y, d_x;
    ug_val d_weight; /* its terms */
} rms_rows;

rms_rows rms_normalise(ug_ref *r, ug_val x, ug_val weight, ug_val d_y);

#endif

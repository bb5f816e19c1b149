/* The products of a grouped linear layer, for any GPU and the host. Group g owns the next sizes[g] rows, and rows past
 * the last group are neither read nor written. The sizes are read only on the device.
 *
 * Sums are f32, in ascending order, and each result is rounded once. A weight [groups, n, k] is a Matrix of groups n
 * rows. These are built once, in grouped_gemm.cu, for bf16, f16 and float. */
#pragma once

#include "simt/simt.h"

namespace moe
{

using namespace simt;

struct Groups {
    const int32_t *sizes; /* on the device */
    int count;
};

template <class T>
struct GroupedGemm {
    /* y = x weight[g]' + bias[g]. The bias, [groups, n], may be left out. */
    static void y(Call &call, Groups groups, Matrix<T> y, Matrix<T> x, Matrix<T> weight, Matrix<T> bias = {});

    /* d_x = d_y weight[g] */
    static void d_x(Call &call, Groups groups, Matrix<T> d_x, Matrix<T> d_y, Matrix<T> weight);

    /* d_weight[g] = d_y' x, which is 0 for an empty group. */
    static void d_weight(Call &call, Groups groups, Matrix<T> d_weight, Matrix<T> d_y, Matrix<T> x);

    /* d_bias[g] = the column sums of d_y, likewise. */
    static void d_bias(Call &call, Groups groups, Matrix<T> d_bias, Matrix<T> d_y);
};

/* Of a call of either grouped_gemm op. */
inline Groups groups_of(Call &call)
{
    return {call.data<const int32_t>("group_sizes"), int(call.integer("groups"))};
}

} // namespace moe

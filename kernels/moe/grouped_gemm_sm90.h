/* The products of grouped_gemm.h on Hopper's tensor cores. They are built once, in grouped_gemm_sm90.cu, for bf16 and
 * f16, and every matrix must be one that fits(). */
#pragma once

#include "moe/grouped_gemm.h"

namespace moe::hopper
{

/* Whether the copy engine can move this matrix. */
template <class T>
bool fits(const Matrix<T> &m)
{
    return m.has_whole_packs() && std::max(m.rows, m.cols) <= max_span;
}

template <class T>
void require_fit(Call &call, std::initializer_list<const char *> names)
{
    for (const char *name : names)
        if (!fits(call.matrix<T>(name)))
            call.decline("needs rows of whole, aligned 16 bytes, and under 2^31 of them");
}

template <class T>
struct TensorCoreGemm : GroupedGemm<T> {
    static void y(Call &call, Groups groups, Matrix<T> y, Matrix<T> x, Matrix<T> weight, Matrix<T> bias = {});
    static void d_x(Call &call, Groups groups, Matrix<T> d_x, Matrix<T> d_y, Matrix<T> weight);
    static void d_weight(Call &call, Groups groups, Matrix<T> d_weight, Matrix<T> d_y, Matrix<T> x);
};

} // namespace moe::hopper

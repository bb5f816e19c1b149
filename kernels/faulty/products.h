/* What the faulty kernels that multiply have in common. */
#pragma once

#include "faulty/plain.h"
#include "simt/gemm.h"

namespace faulty
{

/* A dropped term shows at once in a short sum, so the faults that drop one spare those. */
constexpr int64_t long_sum = 256;

/* Launches body(row, col) for each element. */
template <class T, class Body>
void for_elements(Call &call, Matrix<T> matrix, Body body)
{
    for_each(call, matrix.rows * matrix.cols, [=] SIMT_LAMBDA(int64_t i) { body(i / matrix.cols, i % matrix.cols); });
}

template <class T>
Matrix<T> some_cols(Matrix<T> matrix, int64_t first, int64_t count)
{
    return {matrix.data + first, matrix.rows, count, matrix.pitch};
}

/* out = aᵀ b, over the first `rows` rows of each. */
template <class T>
void multiply_over_rows(Call &call, Matrix<T> out, Matrix<T> a, Matrix<T> b, int64_t rows)
{
    multiply(call, out, transposed(some_rows(a, 0, rows)), some_rows(b, 0, rows));
}

} // namespace faulty

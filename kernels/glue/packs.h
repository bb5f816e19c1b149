/* A thread for each pack of a matrix. */
#pragma once

#include "simt/simt.h"

namespace glue
{

using namespace simt;

constexpr int block_threads = 128;

template <class T, class Body>
SIMT_KERNEL(block_threads)
void visit_packs(int64_t rows, int64_t packs_per_row, Body body)
{
    const int64_t i = block_idx() * num_threads() + thread_idx();
    if (i / packs_per_row < rows)
        body(i / packs_per_row, int(i % packs_per_row) * pack_size<T>);
}

/* Launches body(row_idx, col). */
template <class T, class Body>
void for_packs(Call &call, const Matrix<T> &matrix, Body body)
{
    const int64_t packs_per_row = ceil_div(matrix.cols, pack_size<T>);
    if (matrix.cols > max_span)
        call.fail("its rows are too long");
    call.launch(visit_packs<T, Body>, {ceil_div(matrix.rows * packs_per_row, block_threads), block_threads},
                matrix.rows, packs_per_row, body);
}

} // namespace glue

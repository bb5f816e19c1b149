/* Packing the rows that are not ignored together, so that products can leave the others out. */
#pragma once

#include "linear/by_columns.h"

namespace linear
{

constexpr int sorting_threads = 256;

/* One block. Lists the live rows and then the ignored, each in their order, and after them the number that are live.
 * An ignored row's loss is 0. */
static SIMT_KERNEL(sorting_threads) void sort_rows(int *order, const int64_t *target, int rows, int64_t ignore_index,
                                                   float *row_loss)
{
    int *counts = static_cast<int *>(shared_memory());
    const int begin = int(int64_t(rows) * thread_idx() / num_threads());
    const int end = int(int64_t(rows) * (thread_idx() + 1) / num_threads());
    int mine = 0, before = 0, num_live = 0;
    for (int row = begin; row < end; row++)
        mine += target[row] != ignore_index;
    counts[thread_idx()] = mine;
    barrier();
    for (int t = 0; t < num_threads(); t++) {
        before += t < thread_idx() ? counts[t] : 0;
        num_live += counts[t];
    }
    for (int row = begin; row < end; row++) {
        const bool live = target[row] != ignore_index;
        order[live ? before : num_live + row - before] = row;
        before += live;
        row_loss[row] = 0;
    }
    if (thread_idx() == 0)
        order[rows] = num_live;
}

/* to[to_order[i]] = from[from_order[i]], or zeros past the end of `from`. */
template <class T>
SIMT_KERNEL(strip_threads)
void copy_strips(Strips<T> to, Order to_order, Matrix<T> from, Order from_order)
{
    const auto [strip_idx, begin, end, col] = to.share();
    for (int64_t i = begin; i < end; i++)
        to.matrix.row(to_order[i]).store(col, from.row(from_order[i]).load(col));
}

template <class T>
void copy_rows(Call &call, Matrix<T> to, Order to_order, Matrix<T> from, Order from_order)
{
    const Strips<T> strips = {to, rows_in_flight};
    call.launch(copy_strips<T>, strips.grid(), strips, to_order, from, from_order);
}

struct LiveRows {
    Order order;
    int64_t count;
};

/* Waits for the device. The count takes in a few ignored rows, so that it is whole packs and never 0. */
template <class Loss>
LiveRows find_live_rows(Call &call, const Loss &loss)
{
    int *order = call.scratch<int>(loss.rows + 1), num_live = 0;
    call.launch(sort_rows, {1, sorting_threads, sorting_threads * sizeof(int)}, order, loss.target, int(loss.rows),
                loss.ignore_index, loss.row_loss);
    if (call.ok())
        call.fail(read_back(call.raw, &num_live, order + loss.rows, sizeof num_live));
    return {{order}, std::min(loss.rows, round_up(std::max(num_live, 1), pack_size<typename Loss::Element>))};
}

} // namespace linear

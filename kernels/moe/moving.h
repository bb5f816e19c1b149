/* The kernels that move data between tokens and rows. A block takes a token, so that the token's side is read or
 * written once, and no sum needs an atomic. Each block also clears the padding among an equal share of the rows. */
#pragma once

#include "moe/routing.h"
#include "quantizers/mx.h"
#include "quantizers/native_casts.h"
#include "simt/async.h"
#include "simt/early.h"

namespace moe
{

constexpr int most_listed = 64; /* a thread loads each entry, and a block has at least so many */
constexpr int moving_threads = 128, copying_threads = 512; /* at most */
constexpr int most_at_once = 4;

struct MovingMemory {
    Sums<float, most_at_once> warps[moving_threads / 32]; /* first, for Team::reduce */
    int unsorted[most_listed], sorted[most_listed];
};

static SIMT_COLD int search_rows(const int32_t *row_token, int token, int row)
{
    SIMT_ROLLED
    while (row_token[row] != token)
        row++;
    return row;
}

/* The rows of the block's token, in ascending order. Every thread must make one; that passes a barrier. */
class OwnRows
{
  public:
    int token, count;

    SIMT_DEVICE explicit OwnRows(const TokenRows &lists)
        : token(int(block_idx())), count(lists.counts[token]), row_token_(lists.row_token)
    {
        MovingMemory &memory = *static_cast<MovingMemory *>(shared_memory());
        const int slot = thread_idx();
        if (slot < lists.capacity) /* loaded with the count, not after it */
            memory.unsorted[slot] = lists.lists[int64_t(token) * lists.capacity + slot];
        barrier();
        sorted_ = count <= lists.capacity ? memory.sorted : nullptr;
        if (sorted_ && slot < count) {
            int place = 0;
            for (int i = 0; i < count; i++)
                place += memory.unsorted[i] < memory.unsorted[slot];
            memory.sorted[place] = memory.unsorted[slot];
        }
        barrier();
    }

    /* The i-th, which follows `last`; before the first, that is -1. */
    SIMT_DEVICE int at(int i, int last) const
    {
        return sorted_ ? sorted_[i] : search_rows(row_token_, token, last + 1);
    }

    /* Those from the i-th on. Past the end, the last is repeated. */
    template <int size>
    SIMT_DEVICE void batch(int i, int (&rows)[size]) const
    {
        int last = i ? rows[size - 1] : -1;
        EACH_BELOW (size, k)
            last = rows[k] = i + k < count ? at(i + k, last) : last;
    }

    /* Calls body(row) for each, from one of the block's threads. */
    template <class Body>
    SIMT_DEVICE void share_out(int num_rows, Body body) const
    {
        SIMT_ROLLED
        for (int i = thread_idx(); i < (sorted_ ? count : num_rows); i += num_threads())
            if (sorted_ || row_token_[i] == token)
                body(sorted_ ? sorted_[i] : i);
    }

  private:
    const int32_t *row_token_;
    const int *sorted_;
};

template <class Body>
SIMT_DEVICE void for_own_padding(const TokenRows &lists, Body body)
{
    const int64_t share = (lists.rows - 1) / lists.tokens + 1, first = block_idx() * share;
    SIMT_ROLLED
    for (int64_t row = first; row < first + share && row < lists.rows; row++)
        if (lists.row_token[row] < 0)
            body(row);
}

template <class T>
SIMT_DEVICE void clear(const Span<T> &row)
{
    SIMT_ROLLED
    for (int col = thread_idx() * pack_size<T>; col < row.size; col += num_threads() * pack_size<T>)
        row.store(col, {});
}

/* A thread's place along a row. It loads so many packs of so many rows before it uses any, to hide their latency. */
template <class T, int num_packs, int num_rows, bool aligned, bool streams = false>
struct Step {
    static constexpr int packs = num_packs, rows = num_rows;

    int cols, first = thread_idx() * pack_size<T>, stride = num_threads() * pack_size<T>;

    SIMT_DEVICE explicit Step(int64_t size) : cols(int(size))
    {
    }

    SIMT_DEVICE bool has(int j) const
    {
        return first + j * stride < cols;
    }

    SIMT_DEVICE void advance()
    {
        first += packs * stride;
    }

    /* Zeros, past the end of the row or if it is not wanted. */
    SIMT_DEVICE Pack<T> load(const Matrix<T> &matrix, int row, int j, bool wanted = true) const
    {
        if (!wanted || !has(j))
            return {};
        if constexpr (aligned)
            return {load_words(matrix[row] + first + j * stride)};
        else
            return matrix.row(row).load(first + j * stride);
    }

    SIMT_DEVICE void store(const Matrix<T> &matrix, int row, int j, Pack<T> pack) const
    {
        if (!has(j))
            return;
        if constexpr (streams)
            stream_words(matrix[row] + first + j * stride, pack.words);
        else if constexpr (aligned)
            store_words(matrix[row] + first + j * stride, pack.words);
        else
            matrix.row(row).store(first + j * stride, pack);
    }
};

/* For matrices whose rows are whole aligned packs; and last, for any others. */
template <class T>
using WideStep = Step<T, 2, most_at_once, true>;
template <class T>
using CopyStep = Step<T, 2, 1, true, true>; /* its stores would evict the rows that were fetched ahead */
template <class T>
using AnyStep = Step<T, 1, 1, false>;

/* The first blocks start while the rows are still being numbered, and the memory is idle. */
template <class T>
SIMT_DEVICE void fetch_and_wait(const Matrix<T> &from)
{
    constexpr int line = 64 / sizeof(T);
    SIMT_ROLLED
    for (int col = thread_idx() * line; col < from.cols; col += num_threads() * line)
        prefetch(from[block_idx()] + col);
    wait_for_earlier();
}

template <class T, class S>
SIMT_KERNEL(copying_threads)
void copy_token(TokenRows lists, Matrix<T> from, Matrix<T> to)
{
    fetch_and_wait(from);
    const OwnRows own(lists);
    for (S step(from.cols); own.count > 0 && step.has(0); step.advance()) {
        Pack<T> packs[S::packs];
        EACH_BELOW (S::packs, j)
            packs[j] = step.load(from, own.token, j);
        SIMT_ROLLED
        for (int i = 0, row = -1; i < own.count; i++) {
            row = own.at(i, row);
            EACH_BELOW (S::packs, j)
                step.store(to, row, j, packs[j]);
        }
    }
    for_own_padding(lists, [&](int64_t row) { clear(to.row(row)); });
}

template <class T, class S>
SIMT_KERNEL(moving_threads)
void sum_token(TokenRows lists, Matrix<T> from, const float *weights, Matrix<T> to, PairValues values)
{
    wait_for_earlier();
    SIMT_ROLLED
    for (int e = thread_idx(); values.by_row && e < values.by_pair.cols; e += num_threads())
        values.by_pair[block_idx()][e] = 0;
    const OwnRows own(lists);
    for (S step(to.cols); step.has(0); step.advance()) {
        Floats<T> sums[S::packs] = {};
        int rows[S::rows] = {};
        SIMT_ROLLED
        for (int i = 0; i < own.count; i += S::rows) {
            Pack<T> packs[S::rows][S::packs];
            float factors[S::rows];
            own.batch(i, rows);
            EACH_BELOW (S::rows, k) {
                EACH_BELOW (S::packs, j)
                    packs[k][j] = step.load(from, rows[k], j, i + k < own.count);
                factors[k] = weights && i + k < own.count ? weights[rows[k]] : 1;
            }
            EACH_BELOW (S::rows, k) {
                EACH_BELOW (S::packs, j) {
                    const Floats<T> term = widen(packs[k][j]);
                    SIMT_EACH (T, lane)
                        sums[j][lane] += factors[k] * term[lane];
                }
            }
        }
        EACH_BELOW (S::packs, j)
            step.store(to, own.token, j, narrow(sums[j]));
    }
    if (values.by_row)
        own.share_out(lists.rows,
                      [&](int row) { values.by_pair[own.token][lists.row_expert[row]] = values.by_row[row]; });
}

template <class T>
SIMT_DEVICE float dot(Floats<T> a, const Floats<T> &b)
{
    SIMT_EACH (T, lane)
        a[lane] *= b[lane];
    return fold(a, Add{});
}

template <class T>
SIMT_DEVICE Pack<T> times(Floats<T> x, float factor)
{
    SIMT_EACH (T, lane)
        x[lane] *= factor;
    return narrow(x);
}

template <class T, class S>
SIMT_KERNEL(moving_threads)
void weigh_token(TokenRows lists, Matrix<T> from, const float *weights, Matrix<T> d_to, Matrix<T> d_from,
                 float *d_weights)
{
    const OwnRows own(lists);
    const Team block(num_threads());
    int rows[S::rows] = {};
    for (int i = 0; i < own.count; i += S::rows) {
        Sums<float, S::rows> dots;
        float factors[S::rows];
        own.batch(i, rows);
        EACH_BELOW (S::rows, k)
            factors[k] = weights[rows[k]];
        SIMT_ROLLED
        for (S step(from.cols); step.has(0); step.advance()) {
            Pack<T> upstream[S::packs], packs[S::rows][S::packs];
            EACH_BELOW (S::packs, j) {
                upstream[j] = step.load(d_to, own.token, j);
                EACH_BELOW (S::rows, k)
                    packs[k][j] = step.load(from, rows[k], j, i + k < own.count);
            }
            EACH_BELOW (S::packs, j) {
                const Floats<T> d = widen(upstream[j]);
                EACH_BELOW (S::rows, k) {
                    dots.at[k] += dot(widen(packs[k][j]), d);
                    if (d_from.data && i + k < own.count)
                        step.store(d_from, rows[k], j, times(d, factors[k]));
                }
            }
        }
        dots = block.reduce(dots);
        EACH_BELOW (S::rows, k)
            if (thread_idx() == k && i + k < own.count)
                d_weights[rows[k]] = dots.at[k];
    }
    for_own_padding(lists, [&](int64_t row) {
        clear(d_from.row(row));
        if (thread_idx() == 0)
            d_weights[row] = 0;
    });
}

/* A thread's run of a row as MXFP8. Two neighbouring threads share a scale, so all of a warp must make one together. */
struct QuantizedRun {
    quantizers::Codes<8> codes = {};
    uint32_t scale = 0;

    QuantizedRun() = default;

    SIMT_DEVICE QuantizedRun(const quantizers::Values &values, const quantizers::MxRule &rule)
    {
        quantizers::Largest amax;
        EACH_BELOW (quantizers::run_size, i)
            amax.take(quantizers::bits_of(values.at[i]) & INT32_MAX);
        amax.merge_lanes(quantizers::mx_block / quantizers::run_size);
        codes = quantizers::NativeCasts::fp8(quantizers::scaled(values, rule.apply(amax, scale)), quantizers::e4m3());
    }
};

template <class T>
SIMT_KERNEL(copying_threads)
void quantize_token(TokenRows lists, Matrix<T> from, const float *weights, Matrix<uint8_t> codes,
                    Matrix<uint8_t> scales, quantizers::MxRule rule)
{
    using quantizers::mx_block, quantizers::run_size;
    fetch_and_wait(from);
    const OwnRows own(lists);
    for (int first = 0; own.count > 0 && first < from.cols; first += num_threads() * run_size) {
        const int col = first + thread_idx() * run_size;
        quantizers::Values values = {};
        EACH_BELOW (run_size / pack_size<T>, j) {
            const Floats<T> part =
                widen(col < from.cols ? from.row(own.token).load(col + j * pack_size<T>) : Pack<T>{});
            SIMT_EACH (T, lane)
                values.at[j * pack_size<T> + lane] = part[lane];
        }
        QuantizedRun run;
        SIMT_ROLLED
        for (int i = 0, row = -1; i < own.count; i++) {
            row = own.at(i, row);
            if (weights || i == 0)
                run = QuantizedRun(quantizers::scaled(values, weights ? weights[row] : 1), rule);
            if (col < from.cols)
                codes.row(row).store(col, bit_cast<Pack<uint8_t>>(run.codes));
            if (col < from.cols && col % mx_block == 0)
                scales[row][col / mx_block] = uint8_t(run.scale);
        }
    }
    for_own_padding(lists, [&](int64_t row) {
        clear(codes.row(row));
        clear(scales.row(row));
    });
}

} // namespace moe

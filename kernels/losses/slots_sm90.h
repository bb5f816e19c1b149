/* How a row's packs pass through shared memory on Hopper. In each step a thread has a slot for each stream. */
#pragma once

#include "losses/row_loss.h"
#include "simt/shifted.h"
#include "simt/sm90.h"

namespace losses
{

constexpr int block_threads = 256;

/* No other thread touches a thread's slots. */
template <class Loss, class T = typename Loss::Element>
struct OwnSlots {
    static constexpr int in_step = Loss::num_streams * block_threads;

    static SIMT_DEVICE void request(Pack<T> *step, const typename Loss::Row &row, int col)
    {
        SIMT_UNROLL
        for (int s = 0; s < Loss::num_streams; s++)
            sm90::stage(step + s * block_threads + thread_idx(), row.streams[s], col, Loss::fill(s));
    }

    /* Once the thread has waited for its copies. */
    static SIMT_DEVICE void read(Pack<T> *packs, const Pack<T> *step, const typename Loss::Row &, int /*col*/)
    {
        SIMT_UNROLL
        for (int s = 0; s < Loss::num_streams; s++)
            packs[s] = {load_words(step + s * block_threads + thread_idx())};
    }

    static SIMT_DEVICE void write(const Pack<T> *packs, const typename Loss::Row &row, int col)
    {
        store_packs(packs, row, col);
    }
};

/* For a second stream whose rows may be aligned otherwise than the first's. A warp whose packs all lie within such a
 * row copies the 33 aligned ones that hold them, and each thread splices two. */
template <class Loss, class T = typename Loss::Element>
struct SharedSlots {
    static constexpr int lanes = 32, in_step = 2 * block_threads + block_threads / lanes;

    static SIMT_DEVICE void request(Pack<T> *step, const typename Loss::Row &row, int col)
    {
        sm90::stage(step + thread_idx(), row.streams[0], col, Loss::fill(0));
        Pack<T> *slot = step + second_slot();
        if (!is_shifted(row, col))
            return sm90::stage(slot, row.streams[1], col, Loss::fill(1));
        const T *aligned = row.streams[1].data + col + aligned_origin(row.streams[1].data + row.origin);
        sm90::copy(slot, aligned);
        if (thread_idx() % lanes == lanes - 1)
            sm90::copy(slot + 1, aligned + pack_size<T>);
    }

    static SIMT_DEVICE void read(Pack<T> *packs, const Pack<T> *step, const typename Loss::Row &row, int col)
    {
        const Pack<T> *slot = step + second_slot();
        packs[0] = {load_words(step + thread_idx())};
        packs[1] = {load_words(slot)};
        if (is_shifted(row, col)) {
            __syncwarp();
            packs[1] = {spliced(packs[1].words, load_words(slot + 1), int(sizeof(Words)) - skew(row))};
            __syncwarp(); /* the slots may now be filled again */
        }
    }

    static SIMT_DEVICE void write(const Pack<T> *packs, const typename Loss::Row &row, int col)
    {
        row.streams[0].store(col, packs[0]);
        if (is_shifted(row, col))
            store_shifted<lanes>(row.streams[1].data + col, packs[1].words);
        else
            row.streams[1].store(col, packs[1]);
    }

  private:
    static SIMT_DEVICE int second_slot()
    {
        return block_threads + thread_idx() + thread_idx() / lanes;
    }

    static SIMT_DEVICE int skew(const typename Loss::Row &row)
    {
        return skew_of(row.streams[1].data + row.origin);
    }

    /* A warp agrees on it. Its aligned packs lie within the row too. */
    static SIMT_DEVICE bool is_shifted(const typename Loss::Row &row, int col)
    {
        const int first = col - thread_idx() % lanes * pack_size<T>;
        return skew(row) != 0 && first >= pack_size<T> && first + (lanes + 1) * pack_size<T> <= row.streams[1].size;
    }
};

} // namespace losses

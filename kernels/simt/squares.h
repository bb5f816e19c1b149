/* Products of 64 x 64 matrices of bf16 or f16, by a group of 128 threads. They are Hopper's wgmma, and the host
 * emulates them, so that a kernel which needs no more of Hopper can be run and debugged there. */
#pragma once

#include "simt/async.h"
#include "simt/simt.h"

namespace simt::squares
{

constexpr int side = 64, group_size = 128;

/* A thread holds 32 elements of a square: 16 in each of two rows. Each 4 lanes share those rows. */
constexpr int own_elements = side * side / group_size, own_pairs = own_elements / 2, lanes_in_row = 4;
constexpr int packs_in_row = side / pack_size<bf16>, own_packs = side * packs_in_row / group_size;

/* NOLINTBEGIN(bugprone-macro-parentheses): i is the name being declared */
#define EACH_HELD(i) SIMT_UNROLL for (int i = 0; i < simt::squares::own_elements; i++)
#define EACH_HELD_PAIR(i) SIMT_UNROLL for (int i = 0; i < simt::squares::own_pairs; i++)
/* NOLINTEND(bugprone-macro-parentheses) */

SIMT_DEVICE int group_rank()
{
    return unsigned(thread_idx()) % group_size;
}

/* Which of the thread's two rows element i is in. */
SIMT_DEVICE int half_of(int i)
{
    return i / 2 % 2;
}

SIMT_DEVICE int row_of(int i)
{
    return group_rank() / 32 * 16 + group_rank() % 32 / lanes_in_row + 8 * half_of(i);
}

SIMT_DEVICE int col_of(int i)
{
    return i / 4 * 8 + group_rank() % lanes_in_row * 2 + i % 2;
}

/* In registers, as sums. */
struct Square {
    float at[own_elements];

    SIMT_DEVICE float &operator[](int i)
    {
        return at[i];
    }

    SIMT_DEVICE float operator[](int i) const
    {
        return at[i];
    }
};

/* In registers, narrowed. Pair p is elements 2p and 2p + 1. */
template <class T>
struct Pairs {
    uint32_t at[own_pairs];

    SIMT_DEVICE float operator[](int i) const
    {
        return widen(T{uint16_t(i % 2 ? at[i / 2] >> 16 : at[i / 2])});
    }
};

/* Rounds element(i) for each of the thread's. */
template <class T, class Element>
SIMT_DEVICE Pairs<T> pairs_of(Element element)
{
    Pairs<T> pairs;
    EACH_HELD_PAIR (p)
        pairs.at[p] = narrow_pair(T{}, element(2 * p), element(2 * p + 1));
    return pairs;
}

template <class T>
SIMT_DEVICE Pairs<T> narrowed(const Square &square)
{
    return pairs_of<T>([&](int i) { return square[i]; });
}

/* In shared memory, at a multiple of 1024 bytes from its start. A row's packs are in an order that differs with the
 * row, so that a column's are in different banks. */
template <class T>
struct alignas(Words) Box {
    T elements[side * side];

    SIMT_DEVICE T *at(int row, int col)
    {
        return elements + row * side + (col ^ (row & 7) * pack_size<T>);
    }

    SIMT_DEVICE const T *at(int row, int col) const
    {
        return const_cast<Box *>(this)->at(row, col);
    }

    SIMT_DEVICE Pairs<T> load() const
    {
        Pairs<T> pairs;
        EACH_HELD_PAIR (p)
            pairs.at[p] = load_chunk<1>(at(row_of(2 * p), col_of(2 * p))).at[0];
        return pairs;
    }

    SIMT_DEVICE void store(const Pairs<T> &pairs)
    {
        EACH_HELD_PAIR (p)
            store_chunk<1>(at(row_of(2 * p), col_of(2 * p)), {pairs.at[p]});
    }

    SIMT_DEVICE void clear()
    {
        SIMT_UNROLL
        for (int i = 0; i < own_packs; i++)
            store_words(elements + (i * group_size + group_rank()) * pack_size<T>, {});
    }
};

/* Transposes the 4 x 4 words that a row's lanes hold. */
SIMT_DEVICE Words swapped_in_row(Words words)
{
    SIMT_UNROLL
    for (int bit = 1; bit < lanes_in_row; bit *= 2) {
        const bool upper = group_rank() & bit;
        SIMT_UNROLL
        for (int low = 0; low < lanes_in_row; low++) {
            if (low & bit)
                continue;
            const uint32_t got = shuffle_xor(upper ? words.at[low] : words.at[low + bit], bit);
            words.at[low] = upper ? got : words.at[low];
            words.at[low + bit] = upper ? words.at[low + bit] : got;
        }
    }
    return words;
}

/* In global memory, between launches. It lies by rows: a copy whose lanes go down a box's column has 8 times the
 * accesses to shared memory. */
template <class T>
struct Spill {
    Pack<T> packs[side][packs_in_row];

    /* For a whole warp. */
    SIMT_DEVICE void store(const Pairs<T> &pairs)
    {
        SIMT_UNROLL
        for (int i = 0; i < own_packs; i++) {
            const uint32_t *at = pairs.at + i / 2 * 2 * lanes_in_row + i % 2;
            store_words(&packs[row_of(2 * i)][i / 2 * lanes_in_row + group_rank() % lanes_in_row],
                        swapped_in_row({{at[0], at[2], at[4], at[6]}}));
        }
    }

    /* The group starts the copies. */
    SIMT_DEVICE void send_to(Box<T> &box) const
    {
        const int row = group_rank() / packs_in_row, pack = group_rank() % packs_in_row;
        SIMT_UNROLL
        for (int i = 0; i < side; i += side / own_packs)
            start_copy(box.at(row, pack * pack_size<T>) + i * side, &packs[row + i][pack]);
    }
};

/* A factor of a product: a box, or its transpose. */
template <class T, bool is_turned>
struct Factor {
    const Box<T> &box;
};

template <class T>
SIMT_DEVICE Factor<T, false> plain(const Box<T> &box)
{
    return {box};
}

template <class T>
SIMT_DEVICE Factor<T, true> turned(const Box<T> &box)
{
    return {box};
}

} // namespace simt::squares

#ifdef __CUDACC__
#include "simt/squares_sm90.h"
#else
#include "simt/squares_host.h"
#endif

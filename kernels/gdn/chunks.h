/* What the launches of the chunked delta rule share. A chunk's tokens fill one square, and a head's dims two, with
 * zeros past the end of either. The letters are those of the contract `chunked`. */
#pragma once

#include "simt/squares.h"

namespace gdn::chunked
{

using namespace simt;
using namespace simt::squares;

constexpr int halves = 2, widest_head = halves * side;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): h is the name being declared */
#define EACH_HALF(h) SIMT_UNROLL for (int h = 0; h < halves; h++)

/* Some tokens of one head. */
struct Stretch {
    int64_t first;
    int head, count;
};

/* Each chunk has a slot in scratch. A sequence's first slot follows from where it begins, which leaves up to one unused
 * after each. */
struct Sequences {
    int64_t count, seq;
    const int32_t *cu_seqlens;
    int heads, chunk;

    SIMT_DEVICE int64_t begin(int64_t sequence) const
    {
        return cu_seqlens ? cu_seqlens[sequence] : sequence * seq;
    }

    SIMT_DEVICE int64_t first_slot(int64_t sequence) const
    {
        return cu_seqlens ? cu_seqlens[sequence] / chunk + sequence : sequence * ((seq + chunk - 1) / chunk);
    }

    /* Scratch has an item for each slot and head. */
    int64_t num_items() const
    {
        return heads * (cu_seqlens ? seq / chunk + count : count * ceil_div(seq, chunk));
    }

    /* Of the tokens from `first` to `end`, those in the first chunk. The count is not positive if there are none. */
    SIMT_DEVICE Stretch chunk_at(int64_t first, int64_t end, int head) const
    {
        return {first, head, int(end - first < chunk ? end - first : chunk)};
    }

    SIMT_DEVICE Stretch chunk_of(int64_t item) const
    {
        const int64_t slot = unsigned(item) / heads;
        int64_t low = cu_seqlens ? 0 : slot / first_slot(1);
        for (int64_t high = cu_seqlens ? count : 0; high - low > 1;) {
            const int64_t middle = (low + high) / 2;
            (first_slot(middle) <= slot ? low : high) = middle;
        }
        return chunk_at(begin(low) + (slot - first_slot(low)) * chunk, begin(low + 1), int(item - slot * heads));
    }
};

/* A tensor with a row for each token and head, which a group moves to and from boxes. */
template <class T>
struct Vectors {
    T *data;
    int64_t pitch, token_pitch;
    int dim;
    bool whole_packs;

    static Vectors of(Call &call, const char *name)
    {
        const Matrix<T> m = call.optional_matrix<T>(name);
        return {m.data, m.pitch, m.pitch * call.integer("heads"), int(m.cols), m.has_whole_packs()};
    }

    /* Starts the copies, for `count` halves from `half` on. */
    SIMT_DEVICE void send_to(Box<T> *boxes, Stretch chunk, int half = 0, int count = halves) const
    {
        if (!whole_packs)
            return by_elements(part(chunk, half), boxes, count, true);
        each_pack(part(chunk, half), boxes, count, [](T *in_box, const T *from, bool exists) {
            if (exists)
                start_copy(in_box, from);
            else
                store_words(in_box, {});
        });
    }

    SIMT_DEVICE void store(Box<T> *boxes, Stretch chunk, int half = 0, int count = halves) const
    {
        if (!whole_packs)
            return by_elements(part(chunk, half), boxes, count, false);
        each_pack(part(chunk, half), boxes, count, [](const T *in_box, T *to, bool exists) {
            if (exists)
                store_words(to, load_words(in_box));
        });
    }

    /* Brings both halves into the cache. */
    SIMT_DEVICE void expect(Stretch chunk) const
    {
        if (const int row = group_rank() / halves, col = group_rank() % halves * side; row < chunk.count && col < dim)
            prefetch(part(chunk, 0)[row] + col);
    }

  private:
    SIMT_DEVICE Matrix<T> part(Stretch chunk, int half) const
    {
        return {data + chunk.first * token_pitch + chunk.head * pitch + half * side, chunk.count, dim - half * side,
                token_pitch};
    }

    template <class Visit>
    static SIMT_DEVICE void each_pack(Matrix<T> rows, Box<T> *boxes, int count, Visit visit)
    {
        const int row = group_rank() / packs_in_row, col = group_rank() % packs_in_row * pack_size<T>;
        T *first = rows[row] + col;
        SIMT_UNROLL
        for (int i = 0; i < side; i += side / own_packs) {
            SIMT_UNROLL
            for (int h = 0; h < count; h++)
                visit(boxes[h].at(row, col) + i * side, first + i * rows.pitch + h * side,
                      row + i < int(rows.rows) && h * side + col < int(rows.cols));
        }
    }

    /* It is kept apart, since the kernels barely fit the cache of instructions. */
    static SIMT_COLD void by_elements(Matrix<T> rows, Box<T> *boxes, int count, bool inwards)
    {
        SIMT_ROLLED
        for (int i = group_rank(); i < count * side * side; i += group_size) {
            const int row = i / side % side, half = i / (side * side), col = half * side + i % side;
            T &in_box = *boxes[half].at(row, i % side);
            if (inwards)
                in_box = row < rows.rows && col < rows.cols ? rows[row][col] : T{};
            else if (row < rows.rows && col < rows.cols)
                rows[row][col] = in_box;
        }
    }
};

/* A chunk's gates. Past its last token beta is 0, and G stays as it was. */
struct alignas(Words) Gates {
    float beta[side], sums[side];         /* the second is G */
    float from_start[side], to_end[side]; /* exp(G) and exp(G_last - G) */

    SIMT_DEVICE float whole() const
    {
        return from_start[side - 1];
    }

    /* Gamma, mirrored in its diagonal. */
    SIMT_DEVICE float decay(int row, int col) const
    {
        return simt::exp(-fabsf(sums[row] - sums[col]));
    }

    SIMT_DEVICE void send_to(Gates &shared) const
    {
        if (group_rank() < int(sizeof(Gates) / sizeof(Words)))
            start_copy(reinterpret_cast<Words *>(&shared) + group_rank(),
                       reinterpret_cast<const Words *>(this) + group_rank());
    }
};

/* What is known of a chunk without the state. States are held transposed, and so is all that is added to them. */
template <class T>
struct Factors {
    Gates gates;
    Spill<T> scores; /* <q k' Gamma> */
    Spill<T> minus_w[halves], u_turned[halves];
};

/* What the backward's launches hand each other besides. States are by halves of value_dim, and then of key_dim. */
template <class T>
struct Trail {
    Spill<T> scaled_scores, decayed_query[halves];
    Spill<T> m_turned; /* the last launch reads from here on */
    Spill<T> state[halves][halves], delta[halves];
    Spill<T> gradient[halves][halves], d_delta[halves];
};

template <class T>
struct Problem {
    Sequences sequences;
    int key_dim, value_dim;
    float scale;
    Vectors<T> query, key, value, y, d_y, d_query, d_key, d_value;
    Matrix<float> beta, g, d_beta, d_g;
    int multiprocessors;
    Factors<T> *factors;
    Trail<T> *trails; /* null in the forward */
};

} // namespace gdn::chunked

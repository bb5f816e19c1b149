/* Where gdn_pre's operands lie, and how they are dealt out. A thread keeps one pack of one head's channels and walks
 * down a tile of tokens; a block is neighbouring packs of one tile. */
#pragma once

#include "simt/async.h"
#include "simt/simt.h"

namespace gdn_pre
{

using namespace simt;

constexpr int block_size = 128;
constexpr int max_taps = 4;
constexpr int max_head_lanes = 32; /* a q or k head is summed by shuffles, within the narrowest warp */
constexpr float epsilon = 1e-6f;

struct Shape {
    int64_t batch;
    int seq, key_heads, value_heads, key_dim, value_dim, width, sequences;
    const int32_t *cu_seqlens; /* null if dense */

    /* The first channel of v, z and b in x. Those before z are convolved. */
    int v_start, z_start, b_start;

    static Shape of(Call &call)
    {
        const auto param = [&](const char *name) { return int(call.integer(name)); };
        Shape s = {call.integer("batch"), param("seq"),       param("key_heads"), param("value_heads"),
                   param("key_dim"),      param("value_dim"), param("width"),     param("sequences")};
        s.cu_seqlens = s.sequences ? call.data<int32_t>("cu_seqlens") : nullptr;
        s.v_start = 2 * s.key_heads * s.key_dim;
        s.z_start = s.v_start + s.value_heads * s.value_dim;
        s.b_start = s.z_start + s.value_heads * s.value_dim;
        return s;
    }

    int copies() const
    {
        return value_heads / key_heads;
    }

    /* Tiles of `most` tokens, or shorter ones where there would be too few to fill a GPU. */
    int tile(int most) const
    {
        constexpr int least = 16, enough_tiles = 32;
        const uint64_t fitting = std::bit_floor(uint64_t(batch * seq / enough_tiles));
        return int(std::min<uint64_t>(std::max<uint64_t>(fitting, least), most));
    }
};

inline void check_shape(Call &call)
{
    call.dispatch("x", [&](auto zero) {
        if (call.integer("key_dim") > max_head_lanes * pack_size<decltype(zero)>)
            call.decline("a q or k head must fit 512 bytes");
    });
    if (call.integer("width") > max_taps)
        call.decline("width must be at most 4");
    if (call.integer("seq") > max_span || call.matrix<char>("x").cols > max_span / max_head_lanes)
        call.decline("tokens and channels are counted in 32 bits");
}

/* A tensor as [batch, token, head, channel], whatever the order of its first two axes. */
template <class T>
struct Heads {
    T *data;
    int64_t batch_step, token_step, head_step;

    /* Some of the channels of a sequence-first matrix, such as x. */
    static Heads within(Matrix<T> rows, const Shape &shape, int start, int dim)
    {
        return {rows.data + start, rows.pitch, shape.batch * rows.pitch, dim};
    }

    /* A batch-first output, or its gradient. */
    static Heads named(Call &call, const Shape &shape, const char *name)
    {
        const Matrix<T> rows = call.matrix<T>(name);
        return {rows.data, rows.pitch * shape.value_heads * shape.seq, rows.pitch * shape.value_heads, rows.pitch};
    }

    /* Heads are aligned to 16 bytes, and 32 bits count the bytes to the next token or head. */
    bool is_regular() const
    {
        const bool aligned = reinterpret_cast<uintptr_t>(data) % sizeof(Words) == 0 &&
                             (batch_step | token_step | head_step) % pack_size<T> == 0;
        return aligned && std::max(token_step, head_step) <= INT32_MAX / int64_t(sizeof(T));
    }
};

/* A thread's share. */
struct Place {
    int64_t batch, tile_idx;
    int first, end; /* tokens */
    int head, col;
    int count; /* of its pack's channels that exist; may be 0 */
    bool warp_is_idle;
};

/* The blocks that cover some heads. */
struct Tasks {
    int heads, dim, lanes; /* threads to a head */
    int seq, tile, tiles_per_sequence, blocks_per_tile;
    int64_t num_tiles, num_blocks;

    static Tasks of(const Shape &shape, int heads, int dim, int lanes, int tile)
    {
        const int tiles = int(ceil_div(shape.seq, tile)), across = int(ceil_div(int64_t(heads) * lanes, block_size));
        return {heads, dim, lanes, shape.seq, tile, tiles, across, shape.batch * tiles, shape.batch * tiles * across};
    }

    template <class T>
    static Tasks over(const Shape &shape, int heads, int dim, int tile)
    {
        return of(shape, heads, dim, int(ceil_div(dim, pack_size<T>)), tile);
    }

    /* The q heads and then the k heads, each on a power of two of lanes. */
    template <class T>
    static Tasks over_keys(const Shape &shape, int tile)
    {
        const int lanes = int(std::bit_ceil(uint64_t(ceil_div(shape.key_dim, pack_size<T>))));
        return of(shape, 2 * shape.key_heads, shape.key_dim, lanes, tile);
    }

    template <class T>
    SIMT_DEVICE Place place(int block) const
    {
        const int tile_idx = block / blocks_per_tile, lane = block % blocks_per_tile * block_size + thread_idx();
        const int first = tile_idx % tiles_per_sequence * tile, head = lane / lanes, col = lane % lanes * pack_size<T>;
        const bool exists = head < heads && col < dim;
        return {tile_idx / tiles_per_sequence,
                tile_idx,
                first,
                first + tile < seq ? first + tile : seq,
                exists ? head : 0,
                exists ? col : 0,
                exists ? Min{}(dim - col, pack_size<T>) : 0,
                lane - lane % warp_size() >= heads * lanes};
    }
};

/* A thread's pack at every token, in one head and in those after it. Channels that do not exist read as 0. */
template <class T>
struct Column {
    T *data;
    int64_t token_step, head_step;
    int count;
    bool whole; /* each is one aligned access */

    SIMT_DEVICE Column(const Heads<T> &heads, const Place &place, int head)
        : data(heads.data + place.batch * heads.batch_step + head * heads.head_step + place.col),
          token_step(heads.token_step), head_step(heads.head_step), count(place.count),
          whole(count == pack_size<T> && aligned_origin(data) == 0 && (token_step | head_step) % pack_size<T> == 0)
    {
        pin(data);
    }

    SIMT_DEVICE Column(const Heads<T> &heads, const Place &place) : Column(heads, place, place.head)
    {
    }

    /* In regular heads, each term is one instruction. */
    template <bool regular = false>
    SIMT_DEVICE T *at(int token, int copy = 0) const
    {
        if constexpr (!regular)
            return data + token * token_step + copy * head_step;
        const auto bytes = [](int steps, int64_t step) {
            return uint64_t(uint32_t(steps)) * uint32_t(step * sizeof(T));
        };
        return reinterpret_cast<T *>(reinterpret_cast<char *>(data) + bytes(token, token_step) +
                                     bytes(copy, head_step));
    }

    SIMT_DEVICE Pack<T> load(const T *from) const
    {
        return whole ? Pack<T>{load_words(from)} : count ? gather(from, count, 0, T{}) : Pack<T>{};
    }

    SIMT_DEVICE Floats<T> get(int token, int copy = 0) const
    {
        return widen(load(at(token, copy)));
    }

    template <bool regular = false>
    SIMT_DEVICE void write(int token, int copy, Pack<T> pack) const
    {
        if (regular && count)
            stream_words(at<regular>(token, copy), pack.words);
        else if (!regular && whole)
            store_words(at(token, copy), pack.words);
        else if (!regular && count)
            scatter(at(token, copy), count, 0, pack);
    }
};

/* The batch-first side of some heads. Those from `split` on are in the second tensor, and each has `copies` there. */
template <class T>
struct Copies {
    Heads<T> tensors[2];
    int split, copies;

    static Copies of_keys(Call &call, const Shape &shape, const char *query, const char *key)
    {
        return {
            {Heads<T>::named(call, shape, query), Heads<T>::named(call, shape, key)}, shape.key_heads, shape.copies()};
    }

    static Copies of_values(Call &call, const Shape &shape, const char *name)
    {
        return {{Heads<T>::named(call, shape, name)}, shape.value_heads, 1};
    }

    SIMT_DEVICE Column<T> column(const Place &place) const
    {
        const bool second = place.head >= split;
        return {tensors[second], place, (second ? place.head - split : place.head) * copies};
    }
};

/* The start of each token's sequence, for tokens that are visited from last to first. */
class Starts
{
  public:
    SIMT_DEVICE Starts(const Shape &shape, int last_token) : entry_(shape.cu_seqlens)
    {
        SIMT_ROLLED
        for (int left = shape.sequences; left > 1; left -= left / 2)
            entry_ += entry_[left / 2] <= last_token ? left / 2 : 0;
        start_ = entry_ ? *entry_ : 0;
    }

    /* How many earlier tokens this one's convolution reads. */
    SIMT_DEVICE int reach(int token, int width)
    {
        SIMT_ROLLED
        while (token < start_)
            start_ = *--entry_;
        return Min{}(token - start_, width - 1);
    }

    SIMT_DEVICE int start() const
    {
        return start_;
    }

  private:
    const int32_t *entry_;
    int start_;
};

/* A bit-for-bit move between the two layouts. */
template <class T>
struct Move {
    Tasks tasks;
    Heads<T> from, to;

    static Move of(const Shape &shape, Heads<T> from, Heads<T> to)
    {
        return {Tasks::over<T>(shape, shape.value_heads, shape.value_dim, 16), from, to};
    }

    static Move to_gate(Call &call, const Shape &shape)
    {
        return of(shape, Heads<T>::within(call.matrix<T>("x"), shape, shape.z_start, shape.value_dim),
                  Heads<T>::named(call, shape, "gate"));
    }

    static Move from_d_gate(Call &call, const Shape &shape)
    {
        return of(shape, Heads<T>::named(call, shape, "d_gate"),
                  Heads<T>::within(call.matrix<T>("d_x"), shape, shape.z_start, shape.value_dim));
    }

    SIMT_DEVICE void run(int block) const
    {
        constexpr int in_flight = 8;
        const Place place = tasks.place<T>(block);
        const Column<T> source(from, place), target(to, place);
        int token = place.first;
        SIMT_ROLLED
        for (; source.whole && target.whole && token + in_flight <= place.end; token += in_flight) {
            Words packs[in_flight];
            SIMT_UNROLL
            for (int i = 0; i < in_flight; i++)
                packs[i] = load_words(source.at(token + i));
            SIMT_UNROLL
            for (int i = 0; i < in_flight; i++)
                store_words(target.at(token + i), packs[i]);
        }
        SIMT_ROLLED
        for (; place.count && token < place.end; token++)
            target.write(token, 0, source.load(source.at(token)));
    }
};

} // namespace gdn_pre

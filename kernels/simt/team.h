/* A team is the threads that share a row: a power of two up to a warp, or whole warps up to a block. Short rows get
 * small teams, several to a block. Reductions have a fixed order, so their results repeat bit for bit. */
#pragma once

#include "simt/numbers.h"

#include <algorithm>
#include <bit>

namespace simt
{

/* Combines `value` over each aligned group of `width` lanes, a power of two. All of them get the result. */
template <class V, class Combine>
SIMT_DEVICE V reduce_lanes(V value, int width, Combine combine)
{
    for (int distance = width / 2; distance > 0; distance /= 2)
        value = combine(value, shuffle_xor(value, distance));
    return value;
}

/* What a team reduces: V{} is the identity, and merge_lanes(width) does to it what reduce_lanes does to a scalar. */
template <class V, int count = 1>
struct Sums {
    V at[count] = {};

    SIMT_DEVICE void merge_lanes(int width)
    {
        for (int distance = width / 2; distance > 0; distance /= 2) {
            SIMT_UNROLL
            for (int i = 0; i < count; i++)
                at[i] += shuffle_xor(at[i], distance);
        }
    }
};

/* Merges `count` values in shared memory, at most a warp of them. Every lane of the warp gets the result. */
template <class V>
SIMT_DEVICE V merge_values(const V *values, int count)
{
    int width = 1;
    while (width < count)
        width *= 2;
    const int idx = thread_idx() & (width - 1);
    V value = idx < count ? values[idx] : V{};
    value.merge_lanes(width);
    return value;
}

struct Team {
    int size;
    int rank;    /* of this thread in the team */
    int64_t idx; /* of the team in the grid */

    SIMT_DEVICE explicit Team(int team_size)
        : size(team_size), rank(thread_idx() % size), idx(block_idx() * (num_threads() / size) + thread_idx() / size)
    {
    }

    /* Every thread of the block must call this, and gets its team's result. It uses one V for each warp at the start of
     * shared memory, and leaves them free again. */
    template <class V>
    SIMT_DEVICE V reduce(V value) const
    {
        if (size <= warp_size()) {
            value.merge_lanes(size);
            return value;
        }
        V *warps = static_cast<V *>(shared_memory());
        value.merge_lanes(warp_size());
        if (rank % warp_size() == 0)
            warps[thread_idx() / warp_size()] = value;
        barrier();
        value = merge_values(warps + (thread_idx() - rank) / warp_size(), size / warp_size());
        barrier();
        return value;
    }
};

/* The host's side of Team. */
struct Teams {
    int size;
    int per_block;

    /* Teams of a power of two, as near `wanted` threads as `most` allows. */
    static Teams of(int64_t wanted, int most, int least_block = 128)
    {
        const int size = int(std::bit_ceil(uint64_t(std::min<int64_t>(wanted, most))));
        return {size, std::max(1, least_block / size)};
    }

    int num_threads() const
    {
        return size * per_block;
    }

    /* A grid of at least `count` teams, which may reduce values of `value_bytes`. */
    Grid grid(int64_t count, size_t value_bytes = 0) const
    {
        constexpr int narrowest_warp = 32;
        return {ceil_div(count, per_block), num_threads(), value_bytes * (num_threads() / narrowest_warp)};
    }
};

} // namespace simt

/* The kernels that find each pair's row, and each token's rows. A chunk is 32 tokens of one rank, and a stretch is some
 * consecutive chunks of one rank. There are few stretches, so any block can add up their counts for itself.
 *
 *     mark_stretch   for each chunk and expert: which tokens are routed, and how many were earlier in the stretch
 *     place_chunk    finds each expert's first row for this chunk, and numbers the chunk's pairs */
#pragma once

#include "moe/routing.h"
#include "simt/counters.h"
#include "simt/early.h"

namespace moe
{

constexpr int chunk_tokens = 32, placing_threads = 256, scan_slots = placing_threads / 32;
constexpr int usual_stretches = 16; /* of all ranks together; each rank has at least one */

struct Prefix {
    int before, total;
};

/* Over each aligned group of `size` threads, a power of two. Every thread of the block must call it.
 * Groups wider than a warp use the first scan_slots ints of shared memory, and do not free them. */
SIMT_DEVICE Prefix scan_team(int value, int size)
{
    Prefix prefix = {0, value};
    for (int distance = 1; distance < size && distance < warp_size(); distance *= 2) {
        const int other = shuffle_xor(prefix.total, distance);
        prefix.before += thread_idx() & distance ? other : 0;
        prefix.total += other;
    }
    if (size <= warp_size())
        return prefix;
    int *warps = static_cast<int *>(shared_memory());
    const int own = thread_idx() / warp_size(), first = thread_idx() / size * size / warp_size();
    if (thread_idx() % warp_size() == 0)
        warps[own] = prefix.total;
    barrier();
    prefix.total = 0;
    for (int warp = first; warp < first + size / warp_size(); warp++) {
        prefix.before += warp < own ? warps[warp] : 0;
        prefix.total += warps[warp];
    }
    return prefix;
}

struct Chunks {
    int experts, ranks, rank_tokens;
    int per_rank, per_stretch, rank_stretches;
    uint32_t *masks; /* [chunks, experts], as is `before` */
    int32_t *before;
    int32_t *totals; /* [stretches, experts] */

    /* Of a chunk, by its place in its rank. */
    SIMT_DEVICE int64_t cell(int source, int place, int expert) const
    {
        return (int64_t(source) * per_rank + place) * experts + expert;
    }

    SIMT_DEVICE int first_token(int source, int place) const
    {
        return source * rank_tokens + place * chunk_tokens;
    }

    SIMT_DEVICE int size(int place) const
    {
        return Min{}(chunk_tokens, rank_tokens - place * chunk_tokens);
    }
};

/* A block takes a stretch and `width` experts, a power of two. It also makes every row padding, and fetches the
 * probabilities that place_chunk will wait for. */
static SIMT_KERNEL(placing_threads) void mark_stretch(Matrix<uint8_t> map, Matrix<float> probs, Chunks chunks,
                                                      Placing to, int width)
{
    let_later_start();
    const int stretches = chunks.ranks * chunks.rank_stretches, stretch = int(block_idx()) % stretches;
    const int source = stretch / chunks.rank_stretches, start = stretch % chunks.rank_stretches * chunks.per_stretch;
    const int expert = int(block_idx()) / stretches * width + thread_idx() % width;
    const int lanes = placing_threads / width, lane = thread_idx() / width;
    const int share = (chunks.per_stretch + lanes - 1) / lanes, first = start + lane * share;
    const int end =
        expert < chunks.experts ? Min{}(Min{}(first + share, start + chunks.per_stretch), chunks.per_rank) : 0;
    int own = 0;
    SIMT_ROLLED
    for (int place = first; place < end; place++) {
        const int token = chunks.first_token(source, place), size = chunks.size(place);
        const uint8_t *column = map[token] + expert;
        uint32_t mask = 0;
        SIMT_UNROLL
        for (int i = 0; i < chunk_tokens; i++, column += i < size ? map.pitch : 0)
            mask |= uint32_t(*column != 0) << i;
        mask &= UINT32_MAX >> (chunk_tokens - size);
        chunks.masks[chunks.cell(source, place, expert)] = mask;
        own += count_ones(mask);
        SIMT_ROLLED
        for (; to.row_probs && mask; mask &= mask - 1)
            prefetch(probs[token + lowest_one(mask)] + expert);
    }
    int *counts = static_cast<int *>(shared_memory());
    counts[thread_idx()] = own;
    barrier();
    int before = 0;
    for (int other = thread_idx() % width; other < thread_idx(); other += width)
        before += counts[other];
    if (lane == lanes - 1 && expert < chunks.experts)
        chunks.totals[int64_t(stretch) * chunks.experts + expert] = before + own;
    SIMT_ROLLED
    for (int place = first; place < end; place++) {
        chunks.before[chunks.cell(source, place, expert)] = before;
        if (place + 1 < end)
            before += count_ones(chunks.masks[chunks.cell(source, place, expert)]);
    }
    SIMT_ROLLED
    for (int64_t row = block_idx() * placing_threads + thread_idx(); row < to.rows;
         row += num_blocks() * placing_threads) {
        to.row_token[row] = -1;
        if (to.row_probs)
            to.row_probs[row] = 0;
    }
}

/* An expert's pairs that come before a rank's, before one of its stretches, and before the next rank's; and all. */
struct Earlier {
    int rank = 0, stretch = 0, next_rank = 0, all = 0;

    SIMT_DEVICE Earlier(const Chunks &chunks, int source, int own_stretch, int expert)
    {
        const int first = source * chunks.rank_stretches, count = chunks.ranks * chunks.rank_stretches;
        const int32_t *totals = chunks.totals + expert;
        SIMT_ROLLED
        for (int base = 0; base < count; base += usual_stretches) {
            SIMT_UNROLL
            for (int i = 0; i < usual_stretches; i++) {
                const int idx = base + i, total = idx < count ? totals[int64_t(idx) * chunks.experts] : 0;
                rank += idx < first ? total : 0;
                stretch += idx < first + own_stretch ? total : 0;
                next_rank += idx < first + chunks.rank_stretches ? total : 0;
                all += total;
            }
        }
    }
};

/* In shared memory. Every order sorts rows by (band of experts, source rank, expert, token). So to one rank a band is
 * three runs of rows for each expert: those of earlier ranks, its own, and those of later ranks with the padding. */
struct Runs {
    int *sizes, *firsts; /* of the runs, in the order of the rows; and this chunk's first row of each expert */
    uint32_t *masks;

    static constexpr size_t bytes(size_t experts)
    {
        return (scan_slots + 5 * experts) * sizeof(int);
    }

    /* Every thread of the block must make one. */
    SIMT_DEVICE Runs(const Chunks &chunks, const Placing &to, int band, int source, int place)
        : sizes(static_cast<int *>(shared_memory()) + scan_slots), firsts(sizes + 3 * ptrdiff_t(chunks.experts)),
          masks(reinterpret_cast<uint32_t *>(firsts + chunks.experts))
    {
        const auto own_run = [band](int e) { return e + 2 * (e - e % band) + band; };
        SIMT_ROLLED
        for (int e = thread_idx(); e < chunks.experts; e += placing_threads) {
            const uint32_t mask = chunks.masks[chunks.cell(source, place, e)];
            const int before = chunks.before[chunks.cell(source, place, e)];
            const Earlier earlier(chunks, source, place / chunks.per_stretch, e);
            const int padded = earlier.all ? ((earlier.all - 1) / to.align + 1) * to.align : 0;
            masks[e] = mask;
            firsts[e] = earlier.stretch - earlier.rank + before;
            sizes[own_run(e) - band] = earlier.rank;
            sizes[own_run(e)] = earlier.next_rank - earlier.rank;
            sizes[own_run(e) + band] = padded - earlier.next_rank;
            if (place == 0 && source == 0)
                to.group_sizes[e] = padded;
            if (place == 0 && to.rank_counts.data)
                to.rank_counts[source][e] = earlier.next_rank - earlier.rank;
        }
        barrier();
        sizes_to_starts(3 * chunks.experts);
        barrier();
        SIMT_ROLLED
        for (int e = thread_idx(); e < chunks.experts; e += placing_threads)
            firsts[e] += sizes[own_run(e)];
        barrier();
    }

    SIMT_DEVICE void sizes_to_starts(int count) const
    {
        const int share = (count + placing_threads - 1) / placing_threads;
        const int first = thread_idx() * share, end = Min{}(first + share, count);
        int row = 0;
        SIMT_ROLLED
        for (int i = first; i < end; i++)
            row += sizes[i];
        row = scan_team(row, placing_threads).before;
        SIMT_ROLLED
        for (int i = first; i < end; i++) {
            row += sizes[i];
            sizes[i] = row - sizes[i];
        }
    }

    SIMT_DEVICE int row_of(int expert, int bit) const
    {
        return firsts[expert] + count_ones(masks[expert] & ((1u << bit) - 1));
    }
};

/* Eight threads take a token. Each first gathers its experts' bits, so that the loop over pairs is short. */
static SIMT_KERNEL(placing_threads) void place_chunk(Chunks chunks, int band, Matrix<float> probs, Placing to,
                                                     TokenRows lists)
{
    constexpr int lanes = placing_threads / chunk_tokens;
    let_later_start();
    const int source = int(block_idx()) / chunks.per_rank, place = int(block_idx()) % chunks.per_rank;
    const int bit = thread_idx() / lanes, lane = thread_idx() % lanes, token = chunks.first_token(source, place) + bit;
    wait_for_earlier();
    const Runs runs(chunks, to, band, source, place);
    int listed = 0;
    SIMT_ROLLED
    for (int base = 0; base < chunks.experts; base += 32 * lanes) {
        uint32_t found = 0;
        for (int i = 0, e = base + lane; i < 32 && e < chunks.experts; i++, e += lanes)
            found |= (runs.masks[e] >> bit & 1) << i;
        SIMT_ROLLED
        for (uint32_t left = found; left; left &= left - 1)
            if (runs.row_of(base + lane + lanes * lowest_one(left), bit) >= to.rows)
                found ^= 1u << lowest_one(left);
        const Prefix prefix = scan_team(count_ones(found), lanes);
        SIMT_ROLLED
        for (int slot = listed + prefix.before; found; found &= found - 1, slot++) {
            const int e = base + lane + lanes * lowest_one(found), row = runs.row_of(e, bit);
            const float p = to.row_probs ? probs[token][e] : 0;
            to.row_token[row] = token;
            lists.row_expert[row] = e;
            if (slot < lists.capacity)
                lists.lists[int64_t(token) * lists.capacity + slot] = row;
            if (to.row_probs)
                to.row_probs[row] = p;
        }
        listed += prefix.total;
    }
    if (lane == 0 && bit < chunks.size(place))
        lists.counts[token] = listed;
}

static SIMT_KERNEL(placing_threads) void clear_counts(TokenRows lists)
{
    let_later_start();
    const int64_t token = block_idx() * placing_threads + thread_idx();
    if (token < lists.tokens)
        lists.counts[token] = 0;
}

/* In any order: whoever reads a list sorts it. */
static SIMT_KERNEL(placing_threads) void enlist(TokenRows lists)
{
    const int64_t row = block_idx() * placing_threads + thread_idx();
    let_later_start();
    if (row < lists.rows)
        prefetch(lists.row_token + row);
    wait_for_earlier();
    const int token = row < lists.rows ? lists.row_token[row] : -1;
    if (unsigned(token) >= unsigned(lists.tokens))
        return;
    const int slot = take_turn(lists.counts + token);
    if (slot < lists.capacity)
        lists.lists[int64_t(token) * lists.capacity + slot] = int(row);
}

} // namespace moe

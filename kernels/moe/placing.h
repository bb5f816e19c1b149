/* The kernels that find each pair's row, and each token's rows. A chunk is 32 tokens of one rank, and a segment is the
 * pairs of one rank and one expert, which every order keeps together.
 *
 *     mark_chunks    for each chunk and expert, a mask of the tokens that are routed
 *     count_before   for each of those, how many of its segment's pairs come earlier
 *     place_chunk    each block sums up to its own segments' first rows, and numbers its chunk's pairs */
#pragma once

#include "moe/routing.h"
#include "simt/counters.h"

namespace moe
{

constexpr int chunk_tokens = 32, placing_threads = 256, scan_slots = placing_threads / 32;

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
    int experts, ranks, rank_tokens, per_rank;
    uint32_t *masks; /* [chunks, experts], as is `before` */
    int32_t *before;

    /* A chunk's first token, and how many it has. */
    SIMT_DEVICE int first_token(int chunk) const
    {
        return chunk / per_rank * rank_tokens + chunk % per_rank * chunk_tokens;
    }

    SIMT_DEVICE int size(int chunk) const
    {
        return Min{}(chunk_tokens, rank_tokens - chunk % per_rank * chunk_tokens);
    }
};

/* It also makes every row padding. */
static SIMT_KERNEL(placing_threads) void mark_chunks(Matrix<uint8_t> map, Chunks chunks, Placing to)
{
    const int64_t idx = block_idx() * placing_threads + thread_idx();
    if (idx < to.rows) {
        to.row_token[idx] = -1;
        if (to.row_probs)
            to.row_probs[idx] = 0;
    }
    if (idx >= int64_t(chunks.ranks) * chunks.per_rank * chunks.experts)
        return;
    const int chunk = int(idx / chunks.experts), size = chunks.size(chunk);
    const uint8_t *column = map[chunks.first_token(chunk)] + idx % chunks.experts;
    uint32_t mask = 0;
    SIMT_UNROLL
    for (int i = 0; i < chunk_tokens; i++)
        mask |= uint32_t(column[Min{}(i, size - 1) * map.pitch] != 0 && i < size) << i;
    chunks.masks[idx] = mask;
}

static SIMT_KERNEL(placing_threads) void count_before(Chunks chunks, Matrix<int32_t> counts, int team_size)
{
    const Team team(team_size);
    const int source = int(team.idx / chunks.experts), expert = int(team.idx % chunks.experts);
    const int share = (chunks.per_rank + team_size - 1) / team_size, first = team.rank * share;
    const int end = source < chunks.ranks ? Min{}(first + share, chunks.per_rank) : 0;
    const auto at = [&](int chunk) { return (int64_t(source) * chunks.per_rank + chunk) * chunks.experts + expert; };
    int own = 0;
    for (int chunk = first; chunk < end; chunk++)
        own += count_ones(chunks.masks[at(chunk)]);
    Prefix prefix = scan_team(own, team_size);
    for (int chunk = first; chunk < end; chunk++) {
        chunks.before[at(chunk)] = prefix.before;
        prefix.before += count_ones(chunks.masks[at(chunk)]);
    }
    if (team.rank == 0 && source < chunks.ranks)
        counts[source][expert] = prefix.total;
}

/* Every order sorts the segments by (band of experts, source, expert). */
struct Segments {
    Matrix<int32_t> counts;
    int ranks, band, align;

    SIMT_DEVICE int source(int idx) const
    {
        return idx / band % ranks;
    }

    SIMT_DEVICE int expert(int idx) const
    {
        return idx / (band * ranks) * band + idx % band;
    }

    SIMT_DEVICE int pairs_of(int expert_idx) const
    {
        int pairs = 0;
        for (int rank = 0; rank < ranks; rank++)
            pairs += counts[rank][expert_idx];
        return pairs;
    }

    SIMT_DEVICE int padding(int pairs) const
    {
        return (align - pairs % align) % align;
    }

    /* An expert's last segment has its padding. */
    SIMT_DEVICE int rows(int idx) const
    {
        const bool pads = align > 1 && source(idx) == ranks - 1;
        return counts[source(idx)][expert(idx)] + (pads ? padding(pairs_of(expert(idx))) : 0);
    }
};

static SIMT_KERNEL(placing_threads) void place_chunk(Chunks chunks, Segments segments, Matrix<float> probs, Placing to,
                                                     TokenRows lists)
{
    const int chunk = int(block_idx()), experts = chunks.experts;
    int *firsts = static_cast<int *>(shared_memory()) + scan_slots; /* this chunk's first row of each expert */
    uint32_t *masks = reinterpret_cast<uint32_t *>(firsts + experts);
    for (int e = thread_idx(); e < experts; e += placing_threads) {
        masks[e] = chunks.masks[int64_t(chunk) * experts + e];
        firsts[e] = chunks.before[int64_t(chunk) * experts + e];
        if (chunk == 0)
            to.group_sizes[e] = segments.pairs_of(e) + segments.padding(segments.pairs_of(e));
    }
    const int count = chunks.ranks * experts, share = (count + placing_threads - 1) / placing_threads;
    const int first = thread_idx() * share, end = Min{}(first + share, count);
    int row = 0;
    for (int idx = first; idx < end; idx++)
        row += segments.rows(idx);
    row = scan_team(row, placing_threads).before;
    for (int idx = first; idx < end; row += segments.rows(idx++))
        if (segments.source(idx) == chunk / chunks.per_rank)
            firsts[segments.expert(idx)] += row;
    barrier();

    /* Eight threads take a token. Each first gathers its experts' bits, so that the loop over pairs is short. */
    constexpr int lanes = placing_threads / chunk_tokens;
    const int bit = thread_idx() / lanes, lane = thread_idx() % lanes, token = chunks.first_token(chunk) + bit;
    int listed = 0;
    for (int base = 0; base < experts; base += 32 * lanes) {
        const auto row_of = [&](int e) { return firsts[e] + count_ones(masks[e] & ((1u << bit) - 1)); };
        uint32_t found = 0;
        for (int i = 0, e = base + lane; i < 32 && e < experts; i++, e += lanes)
            found |= (masks[e] >> bit & 1) << i;
        for (uint32_t left = found; left; left &= left - 1)
            if (row_of(base + lane + lanes * lowest_one(left)) >= to.rows)
                found ^= 1u << lowest_one(left);
        const Prefix prefix = scan_team(count_ones(found), lanes);
        for (int slot = listed + prefix.before; found; found &= found - 1, slot++) {
            const int e = base + lane + lanes * lowest_one(found), own = row_of(e);
            to.row_token[own] = token;
            lists.row_expert[own] = e;
            if (slot < lists.capacity)
                lists.lists[int64_t(token) * lists.capacity + slot] = own;
            if (to.row_probs)
                to.row_probs[own] = probs[token][e];
        }
        listed += prefix.total;
    }
    if (lane == 0 && bit < chunks.size(chunk))
        lists.counts[token] = listed;
}

static SIMT_KERNEL(placing_threads) void clear_counts(TokenRows lists)
{
    const int64_t token = block_idx() * placing_threads + thread_idx();
    if (token < lists.tokens)
        lists.counts[token] = 0;
}

/* In any order: whoever reads a list sorts it. */
static SIMT_KERNEL(placing_threads) void enlist(TokenRows lists)
{
    const int64_t row = block_idx() * placing_threads + thread_idx();
    const int token = row < lists.rows ? lists.row_token[row] : -1;
    if (unsigned(token) >= unsigned(lists.tokens))
        return;
    const int slot = take_turn(lists.counts + token);
    if (slot < lists.capacity)
        lists.lists[int64_t(token) * lists.capacity + slot] = int(row);
}

} // namespace moe

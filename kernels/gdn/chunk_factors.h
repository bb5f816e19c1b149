/* The launch that gives each chunk its Factors. A block takes one chunk of one head. */
#pragma once

#include "gdn/chunks.h"

namespace gdn::chunked
{

/* Row j is column j of beta k k' Gamma. Its packs are shuffled as a box's are. */
struct Lower {
    float elements[side * side];

    SIMT_DEVICE float *at(int row, int col)
    {
        return elements + row * side + (col ^ (row & 3) * 8);
    }
};

template <class T>
struct FactorsDesk {
    union {
        Box<T> query[halves];
        Lower lower;
        Box<T> m_turned;
    };
    Box<T> key[halves], value[halves];
    Gates gates;
    alignas(Words) float g[side];
};

/* Half of the threads get a token's g, and half its beta. */
template <class T>
SIMT_DEVICE float load_gate(const Problem<T> &p, Stretch chunk)
{
    const int token = thread_idx() % side;
    return token < chunk.count ? (thread_idx() < side ? p.g : p.beta)[chunk.first + token][chunk.head] : 0;
}

/* All sum in one order, so G never rises, and is the same for each token past the last. */
template <class T>
SIMT_DEVICE void find_gates(float loaded, FactorsDesk<T> &desk)
{
    const int token = thread_idx() % side;
    (thread_idx() < side ? desk.g : desk.gates.beta)[token] = loaded;
    barrier();
    if (thread_idx() >= side)
        return;
    float sum = 0, total = 0;
    SIMT_UNROLL
    for (int i = 0; i < side; i++) {
        total += desk.g[i];
        sum = i == token ? total : sum;
    }
    desk.gates.sums[token] = sum;
    desk.gates.from_start[token] = simt::exp(sum);
    desk.gates.to_end[token] = simt::exp(total - sum);
}

/* Steps of forward substitution, on a column of the inverse. */
template <int first, int end>
SIMT_DEVICE void eliminate(float (&column)[side], Lower &lower)
{
    SIMT_UNROLL
    for (int j = first; j < end; j++) {
        SIMT_UNROLL
        for (int from = (j + 1) / pack_size<float> * pack_size<float>; from < side; from += pack_size<float>) {
            const Floats<float> below = widen(Pack<float>{load_words(lower.at(j, from))});
            SIMT_EACH (float, i)
                if (from + i > j)
                    column[from + i] -= below[i] * column[j];
        }
    }
}

/* In f32, by a thread for each column. */
template <class T>
SIMT_DEVICE void invert(Pack<T> (&rounded)[packs_in_row], FactorsDesk<T> &desk)
{
    float column[side];
    SIMT_UNROLL
    for (int i = 0; i < side; i++)
        column[i] = i == thread_idx();
    if (thread_idx() < side / 2)
        eliminate<0, side / 2>(column, desk.lower);
    eliminate<side / 2, side>(column, desk.lower);
    SIMT_UNROLL
    for (int from = 0; from < side; from += pack_size<T>) {
        Floats<T> part;
        SIMT_EACH (T, i)
            part[i] = column[from + i];
        rounded[from / pack_size<T>] = narrow(part);
    }
}

template <class T>
SIMT_DEVICE void scale_row(Box<T> &to, const Box<T> &from, int row, float factor)
{
    Words packs[packs_in_row];
    SIMT_UNROLL
    for (int pack = 0; pack < packs_in_row; pack++)
        packs[pack] = load_words(from.at(row, pack * pack_size<T>));
    SIMT_UNROLL
    for (int pack = 0; pack < packs_in_row; pack++) {
        Floats<T> x = widen(Pack<T>{packs[pack]});
        SIMT_EACH (T, i)
            x[i] *= factor;
        store_words(to.at(row, pack * pack_size<T>), narrow(x).words);
    }
}

template <class T>
SIMT_DEVICE void weigh_pairs(const Problem<T> &p, int64_t item, FactorsDesk<T> &desk)
{
    const Gates &gates = desk.gates;
    Square qk, kk;
    EACH_HALF (h) {
        multiply(qk, plain(desk.query[h]), turned(desk.key[h]), h > 0);
        multiply(kk, plain(desk.key[h]), turned(desk.key[h]), h > 0);
    }
    finish(qk, kk);
    EACH_HELD (i) {
        const float decay = gates.decay(row_of(i), col_of(i));
        qk[i] = col_of(i) <= row_of(i) ? qk[i] * decay : 0;
        kk[i] = kk[i] * decay * gates.beta[col_of(i)];
    }
    if (p.trails) {
        p.trails[item].scaled_scores.store(pairs_of<T>([&](int i) { return qk[i] * p.scale; }));
        EACH_HALF (h) {
            const Pairs<T> query = desk.query[h].load();
            p.trails[item].decayed_query[h].store(
                pairs_of<T>([&](int i) { return query[i] * gates.from_start[row_of(i)]; }));
        }
    } else {
        p.factors[item].scores.store(narrowed<T>(qk));
    }
    barrier();
    EACH_HELD_PAIR (pair) {
        const int i = 2 * pair;
        store_chunk<2>(desk.lower.at(row_of(i), col_of(i)), {bit_cast<uint32_t>(kk[i]), bit_cast<uint32_t>(kk[i + 1])});
    }
}

/* Blocks go from the last chunk to the first, so that a scan finds its first ones in the cache. */
template <class T>
static SIMT_KERNEL(group_size, 4) void find_factors(SIMT_CONSTANT Problem<T> p)
{
    auto &desk = shared_as<FactorsDesk<T>>();
    const int64_t item = num_blocks() - 1 - block_idx();
    const Stretch chunk = p.sequences.chunk_of(item);
    if (chunk.count <= 0)
        return;
    const float gate = load_gate(p, chunk);
    p.key.send_to(desk.key, chunk);
    p.query.send_to(desk.query, chunk);
    close_copies();
    p.value.send_to(desk.value, chunk);
    close_copies();
    find_gates(gate, desk);
    wait_for_copies<1>();
    publish();

    weigh_pairs(p, item, desk);
    wait_for_copies<0>();
    barrier();

    Factors<T> &factors = p.factors[item];
    Pack<T> column[packs_in_row];
    if (const int token = thread_idx() - side; token < 0) {
        invert(column, desk);
    } else {
        const float beta = desk.gates.beta[token];
        SIMT_ROLLED
        for (int i = 0; i < 2 * halves; i++) {
            Box<T> &box = i < halves ? desk.key[i] : desk.value[i - halves];
            scale_row(box, box, token, i < halves ? -beta * desk.gates.from_start[token] : beta);
        }
        store_words(reinterpret_cast<Words *>(&factors.gates) + token,
                    load_words(reinterpret_cast<const Words *>(&desk.gates) + token));
    }
    barrier();
    if (thread_idx() < side) {
        SIMT_UNROLL
        for (int pack = 0; pack < packs_in_row; pack++)
            store_words(desk.m_turned.at(thread_idx(), pack * pack_size<T>), column[pack].words);
    }
    publish();

    SIMT_ROLLED
    for (int h = 0; h < halves; h++) {
        Square minus_w, u_turned;
        multiply(minus_w, turned(desk.m_turned), plain(desk.key[h]));
        multiply(u_turned, turned(desk.value[h]), plain(desk.m_turned));
        finish(minus_w, u_turned);
        factors.minus_w[h].store(narrowed<T>(minus_w));
        factors.u_turned[h].store(narrowed<T>(u_turned));
    }
    if (p.trails)
        p.trails[item].m_turned.store(desk.m_turned.load());
}

} // namespace gdn::chunked

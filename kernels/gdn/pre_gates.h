/* beta and g with their backward, and the sums that finish the parameters' gradients. */
#pragma once

#include "gdn/pre_math.h"

namespace gdn_pre
{

/* a_log, dt_bias or a gradient of one. */
template <class T>
struct PerHead {
    void *data;
    bool is_f32;

    static PerHead named(Call &call, const char *name)
    {
        return {call.data<char>(name), call.chose("decay_dtype", "f32")};
    }

    SIMT_DEVICE float get(int head) const
    {
        return is_f32 ? static_cast<float *>(data)[head] : widen(static_cast<T *>(data)[head]);
    }

    SIMT_DEVICE void put(int head, float value) const
    {
        if (is_f32)
            static_cast<float *>(data)[head] = value;
        else
            static_cast<T *>(data)[head] = narrow<T>(value);
    }
};

/* A thread takes one head of a few tokens. */
template <class T>
struct Gates {
    Heads<T> b, d_b;       /* a follows b, `heads` further on */
    Matrix<float> beta, g; /* in the backward, their gradients */
    PerHead<T> a_log, dt_bias;
    Words *partials; /* d_a_log and d_dt_bias, for each tile and head */
    int heads, seq, tile, tiles_per_sequence;
    int64_t num_tiles, num_blocks;

    static Gates of(Call &call, const Shape &shape, const char *beta, const char *g, int tile)
    {
        const int tiles = int(ceil_div(shape.seq, tile));
        return {.b = Heads<T>::within(call.matrix<T>("x"), shape, shape.b_start, 1),
                .beta = call.matrix<float>(beta),
                .g = call.matrix<float>(g),
                .a_log = PerHead<T>::named(call, "a_log"),
                .dt_bias = PerHead<T>::named(call, "dt_bias"),
                .heads = shape.value_heads,
                .seq = shape.seq,
                .tile = tile,
                .tiles_per_sequence = tiles,
                .num_tiles = shape.batch * tiles,
                .num_blocks = ceil_div(shape.batch * tiles * shape.value_heads, block_size)};
    }

    static Gates for_forward(Call &call, const Shape &shape)
    {
        return of(call, shape, "beta", "g", 4);
    }

    static Gates for_backward(Call &call, const Shape &shape)
    {
        Gates gates = of(call, shape, "d_beta", "d_g", 16);
        gates.d_b = Heads<T>::within(call.matrix<T>("d_x"), shape, shape.b_start, 1);
        gates.partials = call.scratch<Words>(gates.num_tiles * gates.heads);
        return gates;
    }

    template <bool backward>
    SIMT_DEVICE void run(int block) const
    {
        const int64_t item = int64_t(block) * block_size + thread_idx(), tile_idx = item / heads;
        if (tile_idx >= num_tiles)
            return;
        const int64_t batch = tile_idx / tiles_per_sequence;
        const int head = int(item - tile_idx * heads), first = int(tile_idx - batch * tiles_per_sequence) * tile;
        const int end = Min{}(first + tile, seq);
        const T *in = b.data + batch * b.batch_step + head;
        SIMT_ROLLED
        for (int token = first + 1; token < end; token++) {
            prefetch(in + token * b.token_step);
            prefetch(in + token * b.token_step + heads);
            if constexpr (backward) {
                prefetch(beta[batch * seq + token] + head);
                prefetch(g[batch * seq + token] + head);
            }
        }
        const float rate = -simt::exp(a_log.get(head)), bias = dt_bias.get(head);
        float d_a_log = 0, d_dt_bias = 0;
        SIMT_ROLLED
        for (int token = first; token < end; token++) {
            float &beta_slot = beta[batch * seq + token][head], &g_slot = g[batch * seq + token][head];
            const float sigma = sigmoid(widen(in[token * b.token_step]));
            const float p = widen(in[token * b.token_step + heads]) + bias;
            const float decay = rate * (fmaxf(p, 0) + log1pf(simt::exp(-fabsf(p))));
            if constexpr (backward) {
                T *out = d_b.data + batch * d_b.batch_step + token * d_b.token_step + head;
                const float d_beta = beta_slot, d_g = g_slot, d_a = rounded_product(d_g * rate, sigmoid(p));
                out[0] = narrow<T>(d_beta * sigma * (1 - sigma));
                out[heads] = narrow<T>(d_a);
                d_a_log = fmaf(d_g, decay, d_a_log);
                d_dt_bias += d_a;
            } else {
                beta_slot = sigma;
                g_slot = decay;
            }
        }
        if constexpr (backward)
            store_words(partials + item, {{bit_cast<uint32_t>(d_a_log), bit_cast<uint32_t>(d_dt_bias)}});
    }
};

/* Four sums for each tile and column. */
struct Partials {
    Words *data;
    int64_t num_tiles;
    int cols;
};

/* Adds up the tiles in an order that only the shape decides. A block takes a few columns, and deals their tiles out to
 * groups of threads. The heads' blocks come first, since they have the most tiles. */
template <class T>
struct Totals {
    static constexpr int num_threads = 256;

    Partials of_heads, of_taps;
    Matrix<T> d_weight;
    PerHead<T> d_a_log, d_dt_bias;

    static constexpr int head_cols = 2, tap_cols = 16;

    SIMT_DEVICE void run() const
    {
        const int head_blocks = (of_heads.cols + head_cols - 1) / head_cols;
        const bool for_heads = block_idx() < head_blocks;
        const Partials &from = for_heads ? of_heads : of_taps;
        const int cols = for_heads ? head_cols : tap_cols, groups = num_threads / cols;
        const int col = int(for_heads ? block_idx() : block_idx() - head_blocks) * cols + thread_idx() % cols;
        Floats<float> sum = {};
        for (int64_t tile = thread_idx() / cols; col < from.cols && tile < from.num_tiles; tile += groups)
            sum += widen(Pack<float>{load_words(from.data + tile * from.cols + col)});

        auto *sums = static_cast<Floats<float> *>(shared_memory());
        SIMT_ROLLED
        for (int half = num_threads / 2; half >= cols; half /= 2) {
            if (thread_idx() >= half && thread_idx() < 2 * half)
                sums[thread_idx()] = sum;
            barrier();
            if (thread_idx() < half)
                sum += sums[thread_idx() + half];
        }
        if (thread_idx() >= cols || col >= from.cols)
            return;
        if (for_heads) {
            d_a_log.put(col, sum[0]);
            d_dt_bias.put(col, sum[1]);
            return;
        }
        SIMT_UNROLL
        for (int lag = 0; lag < max_taps; lag++)
            if (lag < d_weight.cols)
                d_weight[col][d_weight.cols - 1 - lag] = narrow<T>(sum[lag]);
    }
};

template <class T>
SIMT_KERNEL(Totals<T>::num_threads)
void add_up(SIMT_CONSTANT Totals<T> totals)
{
    totals.run();
}

template <class T>
void finish_gradients(Call &call, const Gates<T> &gates, Partials of_taps)
{
    using Sums = Totals<T>;
    const Sums totals = {{gates.partials, gates.num_tiles, gates.heads},
                         of_taps,
                         call.matrix<T>("d_conv_weight"),
                         PerHead<T>::named(call, "d_a_log"),
                         PerHead<T>::named(call, "d_dt_bias")};
    const int64_t blocks = ceil_div(gates.heads, Sums::head_cols) + ceil_div(of_taps.cols, Sums::tap_cols);
    call.launch(add_up<T>, {blocks, Sums::num_threads, Sums::num_threads * sizeof(Words)}, totals);
}

} // namespace gdn_pre

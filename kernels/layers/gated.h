/* y = activation(gate) * up, for any activation. Nothing is saved: the backward computes the activation again.
 *
 * An activation is made from the Call, and takes a gate and an up to a Gated. Kernels differ in num_packs, how many
 * packs of each tensor a thread loads before it computes. */
#pragma once

#include "simt/simt.h"

namespace layers
{

using namespace simt;

constexpr int block_threads = 256;

/* The op at one element. */
struct Gated {
    float activation, slope;
    float up;
    bool gate_clamped = false, up_clamped = false;
};

/* A comparison, so that a NaN goes through it. */
SIMT_DEVICE float clamp(float x, float limit)
{
    return fabsf(x) > limit ? copysignf(limit, x) : x;
}

/* Both s and 1 - s come from an exponential that cannot overflow, and neither from a subtraction. */
struct Sigmoid {
    float value, rest;

    SIMT_DEVICE explicit Sigmoid(float x)
    {
        const float e = simt::exp(-fabsf(x)), larger = reciprocal(1 + e), smaller = e * larger;
        value = x < 0 ? smaller : larger;
        rest = x < 0 ? larger : smaller;
    }
};

template <class T, class Function>
struct GatedForward {
    using Activation = Function;
    static constexpr int num_inputs = 2, num_outputs = 1;
    static constexpr const char *names[] = {"gate", "up", "y"};

    static SIMT_DEVICE void apply(Activation activation, const Pack<T> *in, Pack<T> *out)
    {
        const Floats<T> gate = widen(in[0]), up = widen(in[1]);
        Floats<T> y;
        SIMT_EACH (T, i) {
            const Gated at = activation(gate[i], up[i]);
            y[i] = at.activation * at.up;
        }
        out[0] = narrow(y);
    }
};

template <class T, class Function>
struct GatedBackward {
    using Activation = Function;
    static constexpr int num_inputs = 3, num_outputs = 2;
    static constexpr const char *names[] = {"gate", "up", "d_y", "d_gate", "d_up"};

    static SIMT_DEVICE void apply(Activation activation, const Pack<T> *in, Pack<T> *out)
    {
        const Floats<T> gate = widen(in[0]), up = widen(in[1]), d_y = widen(in[2]);
        Floats<T> d_gate, d_up;
        SIMT_EACH (T, i) {
            const Gated at = activation(gate[i], up[i]);
            d_gate[i] = at.gate_clamped ? 0 : d_y[i] * at.up * at.slope;
            d_up[i] = at.up_clamped ? 0 : d_y[i] * at.activation;
        }
        out[0] = narrow(d_gate);
        out[1] = narrow(d_up);
    }
};

/* Tensors of one shape, inputs first, cut into tiles of one team each. */
template <class T, int count>
struct Tiled {
    Matrix<T> tensors[count];
    int64_t rows, cols, tiles_per_row;
    int team_size;
};

template <class T, class Map, int num_packs>
static SIMT_KERNEL(block_threads) void map_tiles(Tiled<T, Map::num_inputs + Map::num_outputs> tiled,
                                                 typename Map::Activation activation)
{
    const Team team(tiled.team_size);
    const int stride = team.size * pack_size<T>, tile_cols = stride * num_packs;
    const int64_t row_idx = team.idx / tiled.tiles_per_row;
    if (row_idx >= tiled.rows)
        return;
    const int64_t start = (team.idx - row_idx * tiled.tiles_per_row) * tile_cols;
    const int size = tiled.cols - start < tile_cols ? int(tiled.cols - start) : tile_cols;
    const auto tile = [&](int tensor_idx) { return Span<T>(tiled.tensors[tensor_idx][row_idx] + start, size); };
    const int first_col = team.rank * pack_size<T>;

    Pack<T> in[num_packs][Map::num_inputs], out[Map::num_outputs];
    SIMT_UNROLL
    for (int p = 0; p < num_packs; p++) {
        SIMT_UNROLL
        for (int t = 0; t < Map::num_inputs; t++)
            in[p][t] = tile(t).load(first_col + p * stride);
    }
    SIMT_UNROLL
    for (int p = 0; p < num_packs; p++) {
        Map::apply(activation, in[p], out);
        SIMT_UNROLL
        for (int t = 0; t < Map::num_outputs; t++)
            tile(Map::num_inputs + t).store(first_col + p * stride, out[t]);
    }
}

/* An output may be one of the inputs. */
template <class T, class Map, int num_packs>
static void map_matrices(Call &call, const Matrix<T> (&tensors)[Map::num_inputs + Map::num_outputs])
{
    constexpr int count = Map::num_inputs + Map::num_outputs;
    Tiled<T, count> tiled = {.rows = tensors[0].rows, .cols = tensors[0].cols};
    bool dense = true;
    for (int t = 0; t < count; t++) {
        tiled.tensors[t] = tensors[t];
        dense = dense && tiled.tensors[t].pitch == tiled.cols;
    }
    if (dense) { /* one long row, which is aligned whatever the width */
        tiled.cols *= tiled.rows;
        tiled.rows = 1;
    }
    const int64_t threads_per_row = ceil_div(tiled.cols, num_packs * pack_size<T>);
    const Teams teams = Teams::of(threads_per_row, block_threads);
    tiled.team_size = teams.size;
    tiled.tiles_per_row = ceil_div(threads_per_row, teams.size);
    call.launch(map_tiles<T, Map, num_packs>, teams.grid(tiled.rows * tiled.tiles_per_row), tiled,
                typename Map::Activation(call));
}

template <template <class, class> class Pass, class Activation, int num_packs>
static void gated_pass(Call &call)
{
    call.dispatch("gate", [&](auto zero) {
        using T = decltype(zero);
        using Map = Pass<T, Activation>;
        Matrix<T> tensors[Map::num_inputs + Map::num_outputs];
        for (size_t t = 0; t < std::size(tensors); t++)
            tensors[t] = call.matrix<T>(Map::names[t]);
        map_matrices<T, Map, num_packs>(call, tensors);
    });
}

} // namespace layers

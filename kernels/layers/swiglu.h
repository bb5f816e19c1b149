/* swiglu, with the clamps fused in. Nothing is saved: the backward computes the sigmoid again.
 *
 * Kernels differ in num_packs, how many packs of each tensor a thread loads before it computes. */
#pragma once

#include "simt/simt.h"

namespace layers
{

using namespace simt;

constexpr int block_threads = 256;

struct Gating {
    float limit; /* infinite when off */
    float alpha, up_offset;
};

/* The op at one element. Clamps are comparisons, so that a NaN goes through them. */
struct Gated {
    float activation, slope; /* g s, and its derivative */
    float up;

    SIMT_DEVICE Gated(Gating gating, float gate, float raw_up)
    {
        /* The sigmoid is 0 or 1 well before this. Stopping here keeps inf times 0 out of the slope. */
        constexpr float saturated = 128;
        const float g = gate > gating.limit ? gating.limit : gate;
        const float t = clamp(gating.alpha * g, saturated);

        /* Both s and 1 - s come from an exponential that cannot overflow, and neither from a subtraction. */
        const float e = simt::exp(-fabsf(t)), larger = reciprocal(1 + e), smaller = e * larger;
        const float s = t < 0 ? smaller : larger, rest = t < 0 ? larger : smaller;
        activation = g * s;
        slope = s * (1 + t * rest);
        up = clamp(raw_up, gating.limit) + gating.up_offset;
    }

    static SIMT_DEVICE float clamp(float x, float limit)
    {
        return fabsf(x) > limit ? copysignf(limit, x) : x;
    }
};

template <class T>
struct SwigluForward {
    static constexpr int num_inputs = 2, num_outputs = 1;
    static constexpr const char *names[] = {"gate", "up", "y"};

    static SIMT_DEVICE void apply(Gating gating, const Pack<T> *in, Pack<T> *out)
    {
        const Floats<T> gate = widen(in[0]), up = widen(in[1]);
        Floats<T> y;
        SIMT_EACH (T, i) {
            const Gated at(gating, gate[i], up[i]);
            y[i] = at.activation * at.up;
        }
        out[0] = narrow(y);
    }
};

template <class T>
struct SwigluBackward {
    static constexpr int num_inputs = 3, num_outputs = 2;
    static constexpr const char *names[] = {"gate", "up", "d_y", "d_gate", "d_up"};

    static SIMT_DEVICE void apply(Gating gating, const Pack<T> *in, Pack<T> *out)
    {
        const Floats<T> gate = widen(in[0]), up = widen(in[1]), d_y = widen(in[2]);
        Floats<T> d_gate, d_up;
        SIMT_EACH (T, i) {
            const Gated at(gating, gate[i], up[i]);
            d_gate[i] = gate[i] > gating.limit ? 0 : d_y[i] * at.up * at.slope;
            d_up[i] = fabsf(up[i]) > gating.limit ? 0 : d_y[i] * at.activation;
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
static SIMT_KERNEL(block_threads) void map_tiles(Tiled<T, Map::num_inputs + Map::num_outputs> tiled, Gating gating)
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
        Map::apply(gating, in[p], out);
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

    const float limit = call.real("limit");
    const Gating gating = {limit > 0 ? limit : INFINITY, call.real("alpha"), call.real("up_offset")};
    call.launch(map_tiles<T, Map, num_packs>, teams.grid(tiled.rows * tiled.tiles_per_row), tiled, gating);
}

template <class T, class Map, int num_packs>
static void launch_map(Call &call)
{
    Matrix<T> tensors[Map::num_inputs + Map::num_outputs];
    for (size_t t = 0; t < std::size(tensors); t++)
        tensors[t] = call.matrix<T>(Map::names[t]);
    map_matrices<T, Map, num_packs>(call, tensors);
}

template <template <class> class Map, int num_packs>
static void swiglu_pass(Call &call)
{
    call.dispatch("gate", [&](auto zero) { launch_map<decltype(zero), Map<decltype(zero)>, num_packs>(call); });
}

template <int num_packs>
static ug_kernel swiglu_kernel(const char *name, const char *archs)
{
    return {
        .op = "swiglu",
        .name = name,
        .contract = "f32",
        .archs = archs,
        .forward = entry<swiglu_pass<SwigluForward, num_packs>>,
        .backward = entry<swiglu_pass<SwigluBackward, num_packs>>,
    };
}

} // namespace layers

/* nvfp4_quantize: a pass for the tensor's maximum, one block to turn it into factors, and a pass for the codes. Rows
 * alone, if they have their own scales, take a single pass. */
#pragma once

#include "quantizers/amax.h"

namespace quantizers
{

/* What blocks need of the tensor's maximum. */
struct alignas(8) Nvfp4Factors {
    float to_scale; /* E / 6 */
    float decode;   /* D */

    static constexpr float full_range = 448 * 6;

    static SIMT_DEVICE Nvfp4Factors of(float amax)
    {
        const float encode = amax == 0 || amax == INFINITY ? 1 : fminf(full_range / amax, largest_f32);
        return {rounded_product(encode, 0x1.555556p-3f), 1 / encode};
    }
};

/* Philox-4x32 with 7 rounds (Salmon et al., 2011), which gives a run its 16 random bytes. */
SIMT_DEVICE Codes<8> philox(Codes<8> counter, uint64_t key)
{
    uint32_t *c = counter.at, low = uint32_t(key), high = uint32_t(key >> 32);
    EACH_BELOW (7, round) {
        const uint64_t a = uint64_t(0xd2511f53) * c[0], b = uint64_t(0xcd9e8d57) * c[2];
        counter = {{uint32_t(b >> 32) ^ c[1] ^ low, uint32_t(b), uint32_t(a >> 32) ^ c[3] ^ high, uint32_t(a)}};
        low += 0x9e3779b9;
        high += 0xbb67ae85;
    }
    return counter;
}

/* Where a stochastic cast gets its bytes: from `rbits`, or, if there is a state, from a generator. */
struct Noise {
    Lines<uint8_t> rbits;
    const uint64_t *state = nullptr; /* seed, offset */
    int direction = 0;

    SIMT_DEVICE Codes<8> draw(Place place) const
    {
        const uint32_t offset[] = {uint32_t(state[1]), uint32_t(state[1] >> 32)};
        return philox({{uint32_t(place.start + direction), offset[0], uint32_t(place.line), offset[1]}}, state[0]);
    }

    SIMT_DEVICE Codes<8> of_run(Place place) const
    {
        return state ? draw(place) : load_run<Codes<8>>(rbits, place);
    }

    SIMT_DEVICE Patch<Codes<8>> of_patch(Place place) const
    {
        if (!state)
            return load_patch<Codes<8>>(rbits, place);
        Patch<Codes<8>> bytes;
        EACH_LINE (i)
            bytes.at[i] = draw({place.line + i, place.start});
        return bytes;
    }
};

/* A direction's tensors and params. */
struct Nvfp4Set {
    Lines<uint8_t> q;
    Scales<uint8_t> scales;
    const Nvfp4Factors *factors = nullptr;
    int last_factors = 0; /* the index of the last line's; 0 if the tensor has one scale */
    bool square = false;
    Noise noise;
    Hadamard transform;
};

template <class Casts, bool stochastic>
struct Nvfp4 : PlainRecipe, Nvfp4Set {
    static constexpr int blocks_per_multiprocessor = stochastic ? 3 : 4;

    /* Gives the block's scale, and returns what its elements are multiplied by. */
    static SIMT_DEVICE float choose_scale(Largest amax, Nvfp4Factors factors, uint32_t &byte)
    {
        byte = Casts::e4m3_code(rounded_product(amax.value(), factors.to_scale));
        return fminf(1 / rounded_product(Casts::e4m3_value(byte), factors.decode), largest_f32);
    }

    template <class T>
    static SIMT_DEVICE Codes<4> encode(const Run<T> &x, float factor, const Noise &source, const Codes<8> &noise)
    {
        const Values v = scaled(values_of<T>(x), factor);
        if constexpr (stochastic)
            return source.state ? e2m1_dithered<Casts>(v, noise) : e2m1_stochastic(v, noise);
        else
            return Casts::e2m1(v);
    }

    template <class T>
    static SIMT_DEVICE void take_run(const Nvfp4Set &set, const Run<T> &x, Place place, Nvfp4Factors factors)
    {
        const Codes<8> noise = stochastic ? set.noise.of_run(place) : Codes<8>{};
        uint32_t byte;
        const float factor = choose_scale(largest_of<T>(x), factors, byte);
        *set.scales.at(place.line, unsigned(place.start) / run_size) = uint8_t(byte);
        store_run(set.q, in_bytes<4>(place), encode<T>(x, factor, set.noise, noise));
    }

    template <class T>
    SIMT_DEVICE void take(Patch<Run<T>> x, const Site &site) const
    {
        Patch<Codes<8>> bytes = {};
        if constexpr (stochastic)
            bytes = noise.of_patch(site);
        transform.apply<T>(x);
        Patch<Nvfp4Factors> of_line;
        EACH_LINE (i)
            of_line.at[i] = factors[Min{}(site.line + i, last_factors)];
        Patch<Largest> amax = largest_of<T>(x);
        widen_to_blocks<run_size>(amax, site, square);
        Patch<uint32_t> scale;
        Patch<float> factor;
        EACH_LINE (i)
            factor.at[i] = choose_scale(amax.at[i], of_line.at[i], scale.at[i]);
        scales.store(site.line, unsigned(site.start) / run_size, scale);
        Patch<Codes<4>> codes;
        EACH_LINE (i)
            codes.at[i] = encode<T>(x.at[i], factor.at[i], noise, bytes.at[i]);
        store_patch(q, in_bytes<4>(site), codes);
    }
};

/* A team takes its row in stretches of 4 runs to a thread. The last stretch stays in registers between the two sweeps,
 * and is usually the only one. Teams go on past the last row and column, over zeros, to write the swizzle's padding. */
template <class Casts, bool stochastic, class T>
static SIMT_KERNEL(tile_threads, sizeof(T) == 2 ? 4 : 2) void scale_rows(Lines<T> x, Gate gate, Nvfp4Set set,
                                                                         TensorScale out, int team_size)
{
    using Recipe = Nvfp4<Casts, stochastic>;
    if (gate.closed())
        return;
    const Team team(team_size);
    const int row = int(team.idx), step = team.size * run_size, stretch = patch_lines * step;
    const int end = row < set.scales.num_lines ? set.scales.num_blocks * run_size : 0;
    int start = team.rank * run_size - stretch;
    Patch<Run<T>> runs;
    const auto load = [&] {
        EACH_LINE (i)
            runs.at[i] = start + i * step < x.size ? load_run<Run<T>>(x, {row, start + i * step}) : Run<T>{};
    };
    Largest amax;
    SIMT_ROLLED
    do {
        start += stretch;
        load();
        amax.take(over_lines(largest_of<T>(runs)).bits);
    } while (start + stretch < end);
    amax = team.reduce(amax);
    if (team.rank == 0 && row < x.count)
        out.store(amax.value(), amax.value() / Nvfp4Factors::full_range, row);

    const Nvfp4Factors factors = Nvfp4Factors::of(amax.value());
    SIMT_ROLLED
    for (;; load()) {
        EACH_LINE (i)
            if (start + i * step < end)
                Recipe::template take_run<T>(set, runs.at[i], {row, start + i * step}, factors);
        start -= stretch;
        if (start < 0)
            return;
    }
}

/* A maximum in parts, and where its results go. */
struct Nvfp4Summary {
    const float *partials = nullptr;
    int num_partials = 0;
    Nvfp4Factors *factors = nullptr;
    TensorScale out;

    SIMT_DEVICE void store(float amax, int line = 0) const
    {
        factors[line] = Nvfp4Factors::of(amax);
        out.store(amax, amax / Nvfp4Factors::full_range, line);
    }
};

/* A block for each direction. */
static SIMT_KERNEL(max_threads) void choose_factors(Gate gate, Nvfp4Summary first, Nvfp4Summary second)
{
    if (gate.closed())
        return;
    const Nvfp4Summary summary = block_idx() == 0 ? first : second;
    const float amax = largest_partial(summary.partials, summary.num_partials);
    if (thread_idx() == 0)
        summary.store(amax);
}

/* The lines of one direction, each of which has a partial in each band. */
struct LineSummary : Nvfp4Summary {
    int num_lines = 0;
};

constexpr int line_team = 8;

/* A team for each row, and then for each column. */
static SIMT_KERNEL(tile_threads) void choose_line_factors(Gate gate, LineSummary by_rows, LineSummary by_cols)
{
    if (gate.closed())
        return;
    const Team team(line_team);
    const LineSummary summary = team.idx < by_rows.num_lines ? by_rows : by_cols;
    const int64_t line = team.idx < by_rows.num_lines ? team.idx : team.idx - by_rows.num_lines;
    constexpr int batch = 8;
    Largest amax;
    for (int first = team.rank; first < summary.num_partials && line < summary.num_lines; first += batch * line_team) {
        EACH_BELOW (batch, i) {
            const int64_t band = first + i * line_team;
            amax.take(band < summary.num_partials ? bits_of(summary.partials[band * summary.num_lines + line]) : 0);
        }
    }
    amax = team.reduce(amax);
    if (team.rank == 0 && line < summary.num_lines)
        summary.store(amax.value(), int(line));
}

inline Nvfp4Set nvfp4_set(Call &call, Direction direction, bool own_rng)
{
    Nvfp4Set set = {.q = code_lines(call, direction, 4), .square = call.integer("block_2d") != 0};
    set.scales = scale_bytes(call, direction, set.q.count, set.q.size / (run_size / 2));
    set.transform = Hadamard::of(call, direction);
    if (call.integer("stochastic") && own_rng)
        set.noise = {.state = call.data<uint64_t>("rng_state"), .direction = int(direction)};
    else if (call.integer("stochastic"))
        set.noise = {.rbits = {call.matrix<uint8_t>(name_in(direction, "rbits").c_str()), false}};
    return set;
}

/* Unless the columns are transformed, the rows' maximum serves both directions. */
template <class Casts, bool stochastic, class T>
static void nvfp4_by_tensor(Call &call, bool own_rng, const Tuning &tuning)
{
    const Tiling tiling = Tiling::of(call, call.integer("block_2d"), tuning);
    const bool own_maxima = call.integer("rht");
    const Tiling measured = own_maxima ? tiling : Tiling(call, true, false, false, tuning);
    Recipes<Nvfp4<Casts, stochastic>> recipes = {};
    Recipes<Measure> measures = {};
    Nvfp4Summary summaries[2];
    measured.each_direction([&](Direction, int i) { measures.at[i].partials = call.scratch<float>(measured.count); });
    tiling.each_direction([&](Direction direction, int i) {
        Nvfp4Set set = nvfp4_set(call, direction, own_rng);
        measures.at[i].transform = set.transform;
        summaries[i] = {measures.at[own_maxima ? i : 0].partials, measured.count, call.scratch<Nvfp4Factors>(1),
                        TensorScale::of(call, direction)};
        set.factors = summaries[i].factors;
        recipes.at[i] = {{}, set};
    });
    measure<T>(call, measured, measures);
    const Grid blocks = {1 + tiling.last_direction - tiling.first_direction, max_threads, last_block.shared_bytes};
    call.launch(choose_factors, blocks, Gate::of(call), summaries[tiling.first_direction], summaries[1]);
    launch_tiles(call, call.matrix<T>("x"), tiling, Gate::of(call), recipes);
}

template <class Casts, bool stochastic, class T>
static void nvfp4_by_row(Call &call, bool own_rng)
{
    const Nvfp4Set set = nvfp4_set(call, Direction::row, own_rng);
    const Teams teams = Teams::of(ceil_div(set.scales.num_blocks, patch_lines), tile_threads);
    call.launch(scale_rows<Casts, stochastic, T>, teams.grid(set.scales.num_lines, sizeof(Largest)),
                Lines<T>(call.matrix<T>("x"), false), Gate::of(call), set, TensorScale::of(call, Direction::row),
                teams.size);
}

template <class Casts, bool stochastic, class T>
static void nvfp4_by_line(Call &call, bool own_rng, const Tuning &tuning)
{
    const Tiling tiling = Tiling::of(call, true, tuning);
    Recipes<Nvfp4<Casts, stochastic>> recipes = {};
    Recipes<Measure> measures = {};
    LineSummary summaries[2];
    tiling.each_direction([&](Direction direction, int i) {
        Nvfp4Set set = nvfp4_set(call, direction, own_rng);
        const int lines = set.q.count,
                  bands = direction == Direction::row ? tiling.across : tiling.count / tiling.across;
        measures.at[i].partials = call.scratch<float>(int64_t(bands) * lines);
        measures.at[i].num_lines = lines;
        summaries[i] = {
            {measures.at[i].partials, bands, call.scratch<Nvfp4Factors>(lines), TensorScale::of(call, direction)},
            lines};
        set.factors = summaries[i].factors;
        set.last_factors = lines - 1;
        recipes.at[i] = {{}, set};
    });
    measure<T>(call, tiling, measures);
    const Teams teams = {line_team, tile_threads / line_team};
    call.launch(choose_line_factors, teams.grid(int64_t(summaries[0].num_lines) + summaries[1].num_lines),
                Gate::of(call), summaries[0], summaries[1]);
    launch_tiles(call, call.matrix<T>("x"), tiling, Gate::of(call), recipes);
}

template <class Casts, bool stochastic, class T>
static void nvfp4_passes(Call &call, bool own_rng, const Tuning &tuning)
{
    if (!call.integer("row_scaled"))
        nvfp4_by_tensor<Casts, stochastic, T>(call, own_rng, tuning);
    else if (call.chose("direction", "row"))
        nvfp4_by_row<Casts, stochastic, T>(call, own_rng);
    else
        nvfp4_by_line<Casts, stochastic, T>(call, own_rng, tuning);
}

template <class Casts>
static void nvfp4_quantize(Call &call, bool own_rng, const Tuning &tuning)
{
    call.dispatch("x", [&](auto zero) {
        if (call.integer("stochastic"))
            nvfp4_passes<Casts, true, decltype(zero)>(call, own_rng, tuning);
        else
            nvfp4_passes<Casts, false, decltype(zero)>(call, own_rng, tuning);
    });
}

} // namespace quantizers

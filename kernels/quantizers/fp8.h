/* fp8_quantize. Blocks take one launch. `current` measures x first, and `delayed` measures it on the way. */
#pragma once

#include "quantizers/amax.h"

namespace quantizers
{

/* From a maximum to S, which elements are multiplied by. */
struct Fp8Rule {
    float largest_code, amax_eps, on_overflow;
    bool pow2;

    static Fp8Rule of(Call &call, float on_overflow)
    {
        return {fp8_format(call).largest, call.real("amax_eps"), on_overflow, call.integer("pow2") != 0};
    }

    SIMT_DEVICE float factor(float amax) const
    {
        const float a = fmaxf(amax, amax_eps);
        const float exact = a == 0 || a == INFINITY ? 1 : largest_code / a, s = exact == INFINITY ? on_overflow : exact;
        return pow2 ? bit_cast<float>(bits_of(s) & exponent_mask) : s;
    }
};

template <class Casts>
struct Fp8Blocks : PlainRecipe {
    Lines<uint8_t> q;
    Scales<float> scales;
    Fp8 format;
    Fp8Rule rule;
    bool square;

    template <class T>
    SIMT_DEVICE void take(const Patch<Run<T>> &x, const Site &site) const
    {
        Patch<Largest> amax = largest_of<T>(x);
        widen_to_blocks<tile_side>(amax, site, square);

        /* The 8 lanes of a block have the same four maxima, so each divides by one, and they swap the quotients. */
        const int own = thread_idx() % patch_lines;
        const Largest low = own & 1 ? amax.at[1] : amax.at[0], high = own & 1 ? amax.at[3] : amax.at[2];
        const float factor = rule.factor((own & 2 ? high : low).value());
        Patch<Codes<8>> codes;
        EACH_LINE (i)
            codes.at[i] = Casts::fp8(scaled(values_of<T>(x.at[i]), shuffle_xor(factor, own ^ i)), format);
        store_patch(q, site, codes);

        const int line = square ? site.line / tile_side : site.line + own, block = site.start / tile_side;
        const bool stores = square ? thread_idx() == 0 : thread_idx() % square_runs == own;
        if (stores && line < scales.num_lines && block < scales.num_blocks)
            scales.data[line * scales.line_pitch + block] = 1 / factor;
    }
};

template <class Casts>
struct Fp8Tensor : PlainRecipe {
    Lines<uint8_t> q;
    Fp8 format;
    const float *factor;
    float *partials; /* or null */

    template <class T>
    SIMT_DEVICE void take(const Patch<Run<T>> &x, const Site &site) const
    {
        const Largest amax = over_lines(largest_of<T>(x));
        const float s = *factor;
        Patch<Codes<8>> codes;
        EACH_LINE (i)
            codes.at[i] = Casts::fp8(scaled(values_of<T>(x.at[i]), s), format);
        store_patch(q, site, codes);
        if (partials)
            report(partials, site, amax);
    }
};

/* What the last block of a per-tensor scaling starts from. */
struct Fp8Summary {
    Gate gate;
    float *partials;
    int num_partials;
    TensorScale by_rows, by_cols;

    Fp8Summary(Call &call, const Tiling &tiling)
        : gate(Gate::of(call)), partials(call.scratch<float>(tiling.count)), num_partials(tiling.count),
          by_rows(TensorScale::of(call, Direction::row)), by_cols(TensorScale::of(call, Direction::col))
    {
    }

    SIMT_DEVICE void store(float amax, float factor) const
    {
        by_rows.store(amax, 1 / factor);
        by_cols.store(amax, 1 / factor);
    }
};

static SIMT_KERNEL(max_threads) void choose_factor(Fp8Summary summary, Fp8Rule rule, float *factor)
{
    if (summary.gate.closed())
        return;
    const float amax = largest_partial(summary.partials, summary.num_partials);
    if (thread_idx() > 0)
        return;
    *factor = rule.factor(amax);
    summary.store(amax, *factor);
}

struct History {
    const float *factor, *amaxes;
    float *new_factor, *new_amaxes;
    int length;
    float target; /* M * 2^-margin */
    bool most_recent;
};

static SIMT_KERNEL(max_threads) void advance_history(Fp8Summary summary, History history)
{
    if (summary.gate.closed())
        return;
    const float factor = *history.factor, first = history.amaxes[0];
    Largest older;
    for (int i = 1 + thread_idx(); i < history.length; i += max_threads) {
        older.take(bits_of(fmaxf(history.amaxes[i], 0)) & INT32_MAX);
        if (i > 1)
            history.new_amaxes[i - 1] = history.amaxes[i];
    }
    const float amax = largest_partial(summary.partials, summary.num_partials), newest = fmaxf(first, amax);
    older = Team(max_threads).reduce(older);
    if (thread_idx() > 0)
        return;
    const float a = history.most_recent ? newest : fmaxf(newest, older.value());
    *history.new_factor = a > 0 && a < INFINITY ? fminf(history.target / a, largest_f32) : factor;
    history.new_amaxes[history.length - 1] = newest;
    history.new_amaxes[0] = 0;
    summary.store(amax, factor);
}

template <class Casts, class T>
static void fp8_by_blocks(Call &call, const Tuning &tuning)
{
    const float largest = is_same_v<T, float> ? largest_f32 : is_same_v<T, bf16> ? 0x1.fep127f : 65504;
    const bool square = call.chose("scaling", "128x128");
    const Tiling tiling = Tiling::of(call, square, tuning);
    Recipes<Fp8Blocks<Casts>> recipes = {};
    tiling.each_direction([&](Direction direction, int i) {
        const auto scales = Scales<float>::plain(call.matrix<float>(name_in(direction, "scale").c_str()));
        recipes.at[i] = {{},    code_lines(call, direction, 8), scales, fp8_format(call), Fp8Rule::of(call, largest),
                         square};
    });
    launch_tiles(call, call.matrix<T>("x"), tiling, Gate::of(call), recipes);
}

template <class Casts, class T>
static void fp8_by_factor(Call &call, const Tiling &tiling, const float *factor, float *partials)
{
    Recipes<Fp8Tensor<Casts>> recipes = {};
    tiling.each_direction([&](Direction direction, int i) {
        recipes.at[i] = {{}, code_lines(call, direction, 8), fp8_format(call), factor, nullptr};
    });
    recipes.at[tiling.last_direction].partials = partials;
    launch_tiles(call, call.matrix<T>("x"), tiling, Gate::of(call), recipes);
}

template <class Casts, class T>
static void fp8_current(Call &call, const Tuning &tuning)
{
    const Tiling rows(call, true, false, false, tuning);
    const Fp8Summary summary(call, rows);
    float *factor = call.scratch<float>(1);
    measure<T>(call, rows, {{{.partials = summary.partials}}});
    call.launch(choose_factor, last_block, summary, Fp8Rule::of(call, largest_f32), factor);
    fp8_by_factor<Casts, T>(call, Tiling::of(call, false, tuning), factor, nullptr);
}

template <class Casts, class T>
static void fp8_delayed(Call &call, const Tuning &tuning)
{
    const Tiling tiling = Tiling::of(call, false, tuning);
    const Fp8Summary summary(call, tiling);
    const History history = {call.data<float>("encode_scale"),
                             call.data<float>("amax_history"),
                             call.data<float>("new_encode_scale"),
                             call.data<float>("new_amax_history"),
                             int(call.integer("history")),
                             fp8_format(call).largest * std::ldexp(1.0f, -int(call.integer("margin"))),
                             call.chose("amax_algo", "most_recent")};
    fp8_by_factor<Casts, T>(call, tiling, history.factor, summary.partials);
    call.launch(advance_history, last_block, summary, history);
}

template <class Casts>
static void fp8_quantize(Call &call, const Tuning &tuning)
{
    call.dispatch("x", [&](auto zero) {
        using T = decltype(zero);
        if (call.chose("scaling", "current"))
            fp8_current<Casts, T>(call, tuning);
        else if (call.chose("scaling", "delayed"))
            fp8_delayed<Casts, T>(call, tuning);
        else
            fp8_by_blocks<Casts, T>(call, tuning);
    });
}

} // namespace quantizers

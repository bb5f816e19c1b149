/* mxfp8_quantize and mxfp4_quantize: 32 elements share a power of two. One launch gives both directions. */
#pragma once

#include "quantizers/tiles.h"

namespace quantizers
{

constexpr int mx_block = 32;

/* From a block's maximum to its scale. Both rules take the exponent of a product, after an addition to its bits. */
struct MxRule {
    float multiplier;
    int32_t addend;
    bool as_te; /* the contract `te`: the maximum skips NaN, and inf has a scale */

    static MxRule of(float largest_code, bool floors, bool as_te)
    {
        if (floors)
            return {1, -(std::ilogb(largest_code) << 23), as_te};
        return {1 / largest_code, 0x7fffff, as_te};
    }

    /* Gives the scale's byte, and returns its reciprocal. That of FF is NaN, which makes every code 7F. */
    SIMT_DEVICE float apply(Largest amax, uint32_t &byte) const
    {
        const uint32_t ratio = bits_of(rounded_product(amax.value(), multiplier));
        const int32_t sum = int32_t(ratio + uint32_t(addend));
        const uint32_t exponent = ratio <= bits_of(0x1p-127f) || sum < 0 ? 0 : uint32_t(sum) >> 23;
        const bool finite = amax.bits < exponent_mask;
        const uint32_t last_byte = as_te ? 0xfe : 0xff, last_factor = as_te ? bits_of(0x1p-127f) : INT32_MAX;
        byte = finite ? exponent : last_byte;
        return bit_cast<float>(finite ? (0xfe - exponent) << 23 : last_factor);
    }
};

template <class Casts, int bits>
struct Mx : PlainRecipe {
    static constexpr bool stays_untransposed = bits == 8;

    Fp8 format;
    MxRule rule;
    bool square = false;
    Lines<uint8_t> q;
    Scales<uint8_t> scales;

    template <class T>
    SIMT_DEVICE Codes<bits> encode(const Run<T> &x, float factor) const
    {
        if constexpr (bits == 8)
            return Casts::fp8(scaled(values_of<T>(x), factor), format);
        else if constexpr (is_same_v<T, bf16>)
            return Casts::e2m1_of_bf16(x, factor);
        else
            return Casts::e2m1(scaled(values_of<T>(x), factor));
    }

    template <class T>
    SIMT_DEVICE void take(const Patch<Run<T>> &x, const Site &site) const
    {
        Patch<Largest> amax = rule.as_te ? largest_of<T, false>(x) : largest_of<T, true>(x);
        widen_to_blocks<mx_block>(amax, site, bits == 8 && square);
        Patch<uint32_t> bytes;
        Patch<Codes<bits>> codes;
        EACH_LINE (i)
            codes.at[i] = encode<T>(x.at[i], rule.apply(amax.at[i], bytes.at[i]));
        store_patch<stays_untransposed>(q, in_bytes<bits>(site), codes);
        if (site.start % mx_block == 0)
            scales.store(site.line, unsigned(site.start) / mx_block, bytes);
    }
};

template <class Casts, int bits>
static void mx_quantize(Call &call, bool as_te, const Tuning &tuning)
{
    using Recipe = Mx<Casts, bits>;
    const Fp8 format = bits == 8 ? fp8_format(call) : Fp8{.largest = 6};
    const Recipe common = {.format = format,
                           .rule = MxRule::of(format.largest, call.chose("scale_rule", "floor"), as_te),
                           .square = bits == 8 && call.integer("block_2d")};
    const Tiling tiling = Tiling::of(call, common.square, tuning);
    Recipes<Recipe> recipes = {{common, common}};
    tiling.each_direction([&](Direction direction, int i) {
        const bool down = Recipe::stays_untransposed && direction == Direction::col;
        const Lines<uint8_t> q = recipes.at[i].q = code_lines(call, direction, bits, down);
        recipes.at[i].scales = scale_bytes(call, direction, q.count, q.size / (mx_block * bits / 8), down);
    });
    call.dispatch(
        "x", [&](auto zero) { launch_tiles(call, call.matrix<decltype(zero)>("x"), tiling, Gate::of(call), recipes); });
}

} // namespace quantizers

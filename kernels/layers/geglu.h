/* geglu's activation. The approximation (1 + tanh z) / 2 is taken as sigmoid(2 z), which does not cancel below 0. */
#pragma once

#include "layers/gated.h"

namespace layers
{

template <bool approximate>
struct Gelu {
    explicit Gelu(Call &)
    {
    }

    SIMT_DEVICE Gated operator()(float gate, float up) const
    {
        /* The distribution is 0 or 1 in f32 before this. Stopping here keeps inf times 0 out of the slope. */
        const float g = clamp(gate, 16), square = g * g;
        if constexpr (approximate) {
            constexpr double k = 2 * 0.7978845608028654, cubic = 0.044715; /* twice √(2/π) */
            const Sigmoid p(g * (float(k) + float(k * cubic) * square));
            return {gate * p.value, p.value * (1 + g * (float(k) + float(3 * k * cubic) * square) * p.rest), up};
        } else {
            const float p = 0.5f + 0.5f * erff(g * 0.70710678f), density = 0.39894228f * simt::exp(-0.5f * square);
            return {gate * p, p + g * density, up};
        }
    }
};

template <template <class, class> class Map, int num_packs>
static void geglu_pass(Call &call)
{
    if (call.chose("approximate", "tanh"))
        gated_pass<Map, Gelu<true>, num_packs>(call);
    else
        gated_pass<Map, Gelu<false>, num_packs>(call);
}

template <int num_packs>
static ug_kernel geglu_kernel(const char *name, const char *archs)
{
    return {
        .op = "geglu",
        .name = name,
        .contract = "f32",
        .archs = archs,
        .forward = entry<geglu_pass<GatedForward, num_packs>>,
        .backward = entry<geglu_pass<GatedBackward, num_packs>>,
    };
}

} // namespace layers

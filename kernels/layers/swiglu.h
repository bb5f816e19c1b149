/* swiglu's activation, with the clamps fused in. */
#pragma once

#include "layers/gated.h"

namespace layers
{

struct Swish {
    float limit; /* infinite when off */
    float alpha, up_offset;

    explicit Swish(Call &call)
        : limit(call.real("limit") > 0 ? call.real("limit") : INFINITY), alpha(call.real("alpha")),
          up_offset(call.real("up_offset"))
    {
    }

    SIMT_DEVICE Gated operator()(float gate, float up) const
    {
        /* The sigmoid is 0 or 1 well before this. Stopping here keeps inf times 0 out of the slope. */
        constexpr float saturated = 128;
        const float g = gate > limit ? limit : gate, t = clamp(alpha * g, saturated);
        const Sigmoid s(t);
        return {g * s.value, s.value * (1 + t * s.rest), clamp(up, limit) + up_offset, gate > limit, fabsf(up) > limit};
    }
};

template <class T>
using SwigluForward = GatedForward<T, Swish>;

template <class T>
using SwigluBackward = GatedBackward<T, Swish>;

template <int num_packs>
static ug_kernel swiglu_kernel(const char *name, const char *archs)
{
    return {
        .op = "swiglu",
        .name = name,
        .contract = "f32",
        .archs = archs,
        .forward = entry<gated_pass<GatedForward, Swish, num_packs>>,
        .backward = entry<gated_pass<GatedBackward, Swish, num_packs>>,
    };
}

} // namespace layers

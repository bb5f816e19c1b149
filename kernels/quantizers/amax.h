/* The pass that finds the largest size in x, or in its Hadamard transform, before a quantizer that scales by it. */
#pragma once

#include "quantizers/tiles.h"

namespace quantizers
{

/* NVFP4's random Hadamard transform of a run, as four rounds of butterflies. It is for bf16. */
struct Hadamard {
    bool applies = false;
    float quarters[run_size] = {}; /* each element's sign, over 4 */

    /* Under `both`, only the columns are transformed. */
    static Hadamard of(Call &call, Direction direction)
    {
        Hadamard transform = {call.integer("rht") && (direction == Direction::col || call.chose("direction", "row"))};
        const int64_t signs = call.integer("rht_signs");
        for (int i = 0; i < run_size; i++)
            transform.quarters[i] = signs >> i & 1 ? -0.25f : 0.25f;
        return transform;
    }

    /* Every sum opens with element 0, so adding 0 to that makes all exact zeros positive. */
    SIMT_DEVICE Run<bf16> applied_to(const Run<bf16> &run) const
    {
        Values x = values_of<bf16>(run);
        EACH_BELOW (run_size, i)
            x.at[i] = i == 0 ? x.at[i] * quarters[i] + 0.0f : x.at[i] * quarters[i];
        EACH_BELOW (4, round) {
            EACH_BELOW (run_size, i) {
                if (i >> round & 1)
                    continue;
                const float a = x.at[i], b = x.at[i + (1 << round)];
                x.at[i] = a + b;
                x.at[i + (1 << round)] = a - b;
            }
        }
        return run_of<bf16>(x);
    }

    template <class T>
    SIMT_DEVICE void apply(Patch<Run<T>> &x) const
    {
        if constexpr (is_same_v<T, bf16>) {
            if (!applies)
                return;
            EACH_LINE (i)
                x.at[i] = applied_to(x.at[i]);
        }
    }
};

/* Leaves a maximum for each tile. With `num_lines`, it leaves one for each line of each square tile instead, a band of
 * tiles after another. */
struct Measure : PlainRecipe {
    float *partials = nullptr;
    int num_lines = 0;
    Hadamard transform;

    template <class T>
    SIMT_DEVICE void take(Patch<Run<T>> x, const Site &site) const
    {
        transform.apply<T>(x);
        Patch<Largest> sizes = largest_of<T>(x);
        if (num_lines == 0)
            return report(partials, site, over_lines(sizes));
        widen_to_blocks<tile_side>(sizes, site, false);
        EACH_LINE (i)
            if (site.seat.start == 0 && site.line + i < num_lines)
                partials[int64_t(site.start / tile_side) * num_lines + site.line + i] = sizes.at[i].value();
    }
};

template <class T>
static void measure(Call &call, Tiling tiling, const Recipes<Measure> &recipes)
{
    tiling.backwards = true;
    launch_tiles(call, call.matrix<T>("x"), tiling, Gate::of(call), recipes);
}

/* An output of f32, or null if the case lacks it. */
inline float *optional_floats(Call &call, Direction direction, const char *name)
{
    const std::string full = name_in(direction, name);
    return call.has(full.c_str()) ? call.data<float>(full.c_str()) : nullptr;
}

/* The outputs `amax` and `tensor_scale` of a direction. */
struct TensorScale {
    float *amax = nullptr, *scale = nullptr;

    static TensorScale of(Call &call, Direction direction)
    {
        return {optional_floats(call, direction, "amax"), optional_floats(call, direction, "tensor_scale")};
    }

    SIMT_DEVICE void store(float largest, float value, int line = 0) const
    {
        if (amax)
            amax[line] = largest;
        if (scale)
            scale[line] = value;
    }
};

} // namespace quantizers

/* A softmax's normaliser, gathered a pack at a time and merged across threads. */
#pragma once

#include "simt/simt.h"

#include <cfloat>

namespace losses
{

using namespace simt;

/* Stands for `sum` times exp(`top`). A term is rescaled at most once for each later pack of its thread, and once for
 * each level of merging. */
struct Softmax {
    float top = -INFINITY;
    float sum = 0;

    template <class T>
    SIMT_DEVICE void absorb(Floats<T> z)
    {
        raise_to(fmaxf(top, fold(z, Max{})));
        SIMT_EACH (T, i)
            z[i] = simt::exp(z[i] - finite_top());
        sum += fold(z, Add{});
    }

    SIMT_DEVICE void merge_lanes(int width)
    {
        raise_to(reduce_lanes(top, width, Max{}));
        sum = reduce_lanes(sum, width, Add{});
    }

    SIMT_DEVICE float log_sum_exp() const
    {
        return top + logf(sum);
    }

    /* Subtracts before it adds, so that an offset common to all logits costs nothing. */
    SIMT_DEVICE float minus_log_p(float z) const
    {
        return (top - z) + logf(sum);
    }

  private:
    /* While all that was seen is -inf, subtracting the top itself would give NaN. */
    SIMT_DEVICE float finite_top() const
    {
        return fmaxf(top, -FLT_MAX);
    }

    SIMT_DEVICE void raise_to(float new_top)
    {
        const float old_top = top;
        top = new_top;
        sum *= simt::exp(old_top - finite_top());
    }
};

/* A factor times the softmax, as a function of a logit. */
struct ScaledSoftmax {
    float top, scale;

    SIMT_DEVICE ScaledSoftmax(Softmax softmax, float factor) : top(softmax.top), scale(factor * reciprocal(softmax.sum))
    {
    }

    SIMT_DEVICE float operator()(float z) const
    {
        return simt::exp(z - top) * scale;
    }
};

/* Whether the pack at column `col` holds column `wanted`. */
template <class T>
SIMT_DEVICE bool holds(int col, int wanted)
{
    return unsigned(wanted - col) < unsigned(pack_size<T>);
}

/* x[idx] and x[idx] -= amount, written so that x stays in registers. */
template <class T>
SIMT_DEVICE float pick(const Floats<T> &x, int idx)
{
    float picked = 0;
    SIMT_EACH (T, i)
        picked = i == idx ? x[i] : picked;
    return picked;
}

template <class T>
SIMT_DEVICE void subtract_at(Floats<T> &x, int idx, float amount)
{
    SIMT_EACH (T, i)
        x[i] -= i == idx ? amount : 0;
}

} // namespace losses

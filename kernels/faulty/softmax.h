/* The faults of the cross-entropies, and the two steps in which both ops have them. */
#pragma once

#include "faulty/plain.h"

namespace faulty
{

enum class LossFault {
    none,
    target_rounded_early,
    upstream_first_row,
    mean_counts_ignored,
    neginf_first_tile,
    sum_unrounded,
    argmax_last,
};

/* Of z(0) .. z(vocab - 1), online, a tile at a time. */
template <class Logit>
SIMT_DEVICE double log_sum_exp(Logit z, int64_t vocab, LossFault fault)
{
    constexpr int64_t tile = 2048;
    float top = -INFINITY;
    double sum = 0;
    for (int64_t begin = 0; begin < vocab; begin += tile) {
        const int64_t end = begin + tile < vocab ? begin + tile : vocab;
        const float old_top = top;
        for (int64_t col = begin; col < end; col++)
            top = fmaxf(top, z(col));
        if (top == -INFINITY && fault != LossFault::neginf_first_tile)
            continue; /* or else exp(-inf - -inf) is NaN */
        sum *= expf(old_top - top);
        for (int64_t col = begin; col < end; col++)
            sum += expf(z(col) - top);
    }
    return top + ::log(sum);
}

/* The gradient at the target, from its softmax part and its label part. */
template <class T>
SIMT_DEVICE float at_target(float softmax_part, float label_part, LossFault fault)
{
    return (fault == LossFault::target_rounded_early ? round_to<T>(softmax_part) : softmax_part) - label_part;
}

} // namespace faulty

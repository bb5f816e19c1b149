/* The router's kernels. A team of up to 32 threads takes a token, and keeps its keys in shared memory. The backward
 * saves nothing: it finds the probabilities again from the logits and the map. */
#pragma once

#include "moe/routing.h"

namespace moe
{

constexpr int choosing_threads = 128, widest_team = 32;

/* Orders as the keys do, and among equal keys puts the lower index higher. No key has the standing 0. */
SIMT_DEVICE uint64_t standing(float key, int idx)
{
    const uint32_t bits = bit_cast<uint32_t>(key + 0.0f); /* -0 equals 0 */
    return uint64_t(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | uint32_t(INT32_MAX - idx);
}

SIMT_DEVICE uint64_t higher(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

SIMT_DEVICE float sigmoid(float z)
{
    return reciprocal(1 + simt::exp(-z));
}

/* The experts of a thread: none if its team is past the last token. */
#define EACH_EXPERT(token, e) for (int e = (token).rank; e < (token).experts; e += (token).team_size) /* NOLINT */

template <class T>
struct Token {
    const T *logits;
    int experts, rank, team_size;
    Score score;
    float top = 0, inverse = 1;

    SIMT_DEVICE Token(const Team &team, const Matrix<T> &all, Score kind)
        : logits(all[team.idx < all.rows ? team.idx : 0]), experts(team.idx < all.rows ? int(all.cols) : 0),
          rank(team.rank), team_size(team.size), score(kind)
    {
    }

    /* An expert's share of the probability, once normalise has run. */
    SIMT_DEVICE float weight(int e) const
    {
        const float z = widen(logits[e]);
        return (score == Score::sigmoid ? sigmoid(z) : simt::exp(z - top)) * inverse;
    }

    /* Makes the weights of the experts that count sum to 1. */
    template <class Counts>
    SIMT_DEVICE void normalise(Counts counts)
    {
        float largest = -INFINITY, sum = 0;
        EACH_EXPERT(*this, e)
        largest = counts(e) ? fmaxf(largest, widen(logits[e])) : largest;
        top = reduce_lanes(largest, team_size, Max{});
        EACH_EXPERT(*this, e)
        if (counts(e))
            sum += weight(e);
        inverse = reciprocal(reduce_lanes(sum, team_size, Add{}) + (score == Score::sigmoid ? 1e-20f : 0));
    }
};

/* The sum of a group's `count` best keys. Each group starts at another place, and so in another bank. */
SIMT_DEVICE float group_score(const float *keys, int size, int group, int count)
{
    float sum = 0;
    for (uint64_t bar = UINT64_MAX; count > 0; count--) {
        uint64_t best = 0;
        for (int i = 0, at = group % size; i < size; i++, at = at + 1 < size ? at + 1 : 0) {
            const uint64_t own = standing(keys[at], at);
            best = own < bar ? higher(best, own) : best;
        }
        bar = best;
        sum += keys[INT32_MAX - uint32_t(best)];
    }
    return sum;
}

/* Turns the keys of all but the best groups into NaN. Every thread of the block must call it. */
SIMT_DEVICE void close_groups(const Router &router, const Team &team, float *keys, int experts)
{
    const int groups = experts ? router.groups : 0, size = experts / router.groups;
    float *scores = keys + experts;
    barrier();
    for (int g = team.rank; g < groups; g += team.size)
        scores[g] = group_score(keys + g * size, size, g, router.top_k / router.top_groups);
    barrier();
    for (int g = 0; g < groups; g++) {
        int better = 0;
        for (int h = 0; h < groups; h++)
            better += scores[h] > scores[g] || (scores[h] == scores[g] && h < g);
        for (int i = team.rank; better >= router.top_groups && i < size; i += team.size)
            keys[g * size + i] = NAN;
    }
    barrier();
}

template <class T>
SIMT_KERNEL(choosing_threads)
void choose(Router router, Matrix<T> logits, Matrix<T> probs, Matrix<uint8_t> map, int team_size)
{
    const Team team(team_size);
    Token<T> token(team, logits, router.score);
    float *keys = static_cast<float *>(shared_memory()) + thread_idx() / team_size * (logits.cols + router.groups);
    if (router.score == Score::softmax_pre)
        token.normalise([](int) { return true; });
    EACH_EXPERT(token, e)
    keys[e] =
        router.score == Score::softmax ? widen(token.logits[e]) : token.weight(e) + (router.bias ? router.bias[e] : 0);
    if (router.top_groups < router.groups)
        close_groups(router, team, keys, token.experts);

    /* NOLINTNEXTLINE(misc-redundant-expression): a NaN differs from itself */
    const auto standing_of = [keys](int e) { return keys[e] == keys[e] ? standing(keys[e], e) : 0; };
    uint64_t bar = UINT64_MAX; /* the last that is chosen */
    for (int round = 0; round < router.top_k; round++) {
        uint64_t best = 0;
        EACH_EXPERT(token, e)
        best = standing_of(e) < bar ? higher(best, standing_of(e)) : best;
        bar = reduce_lanes(best, team_size, [](uint64_t a, uint64_t b) { return higher(a, b); });
    }
    const auto is_chosen = [&](int e) { return standing_of(e) >= higher(bar, 1); };
    if (router.score == Score::softmax || (router.score == Score::sigmoid && router.top_k > 1))
        token.normalise(is_chosen);
    EACH_EXPERT(token, e)
    {
        map[team.idx][e] = is_chosen(e);
        probs[team.idx][e] = narrow<T>(is_chosen(e) ? router.scale * token.weight(e) : 0);
    }
}

template <class T>
SIMT_KERNEL(choosing_threads)
void differentiate(Router router, Matrix<T> logits, Matrix<uint8_t> map, Matrix<T> d_probs, Matrix<T> d_logits,
                   int team_size)
{
    const Team team(team_size);
    Token<T> token(team, logits, router.score);
    const auto is_chosen = [&](int e) { return map[team.idx][e] != 0; };
    const auto counts = [&](int e) { return router.score == Score::softmax_pre || is_chosen(e); };
    float mean = 0;
    if (router.score != Score::sigmoid || router.top_k > 1) {
        token.normalise(counts);
        EACH_EXPERT(token, e)
        if (is_chosen(e))
            mean += token.weight(e) * widen(d_probs[team.idx][e]);
        mean = reduce_lanes(mean, team_size, Add{});
    }
    EACH_EXPERT(token, e)
    {
        float d = 0;
        if (counts(e)) {
            d = router.scale * token.weight(e) * ((is_chosen(e) ? widen(d_probs[team.idx][e]) : 0) - mean);
            d *= router.score == Score::sigmoid ? sigmoid(-widen(token.logits[e])) : 1;
        }
        d_logits[team.idx][e] = narrow<T>(d);
    }
}

} // namespace moe

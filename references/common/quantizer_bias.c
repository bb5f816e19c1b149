/* Stochastic rounding to e2m1 by a kernel's own generator. Each code must be a neighbour of its value, and the codes
 * must not lean either way. */
#include "common/quantizer.h"

#include <stdio.h>

enum { EIGHTHS = 8, LOWS = 7, SIGNS = 2, ANY = -1 };

/* With fewer draws than this, the test would let through a bias of over 1/32 of a step. */
#define ENOUGH_DRAWS 0x1p16

static const float magnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};

/* The kernel's code if it is admitted, and otherwise the nearest. */
uint8_t follow_draw(float v, uint8_t drawn, quantizer_sums *sums)
{
    const uint8_t below = narrow_cast_stochastic(v, 0);
    const int low = below % 8, up = drawn - below;
    if (low == LOWS || fabsf(v) == magnitudes[low])
        return below;
    if (up < 0 || up > 1)
        return narrow_cast(v, narrow_format_of(UG_E2M1));
    const float fraction = (fabsf(v) - magnitudes[low]) / (magnitudes[low + 1] - magnitudes[low]);
    struct draws *bin = &sums->draws[(below / 8 * LOWS + low) * EIGHTHS + (int)(fraction * EIGHTHS)];
    bin->count++;
    bin->excess += up - (double)fraction;
    return drawn;
}

/* Bins taken together, so that a small tensor still shows a bias that they share. */
typedef struct pool {
    int sign, low, eighth; /* or ANY */
    struct draws draws;
} pool;

static pool pool_of(const quantizer_sums *sums, int sign, int low, int eighth)
{
    pool p = {sign, low, eighth};
    for (int bin = 0; bin < NUM_DRAW_BINS; bin++) {
        if ((sign == ANY || sign == bin / EIGHTHS / LOWS) && (low == ANY || low == bin / EIGHTHS % LOWS) &&
            (eighth == ANY || eighth == bin % EIGHTHS)) {
            p.draws.count += sums->draws[bin].count;
            p.draws.excess += sums->draws[bin].excess;
        }
    }
    return p;
}

/* Eight random bits leave each draw short by up to 1/256. The rest is Hoeffding's bound for draws that depend on each
 * other in groups of at most 4: an honest sum passes 7 sqrt(N) with a chance under 2 exp(-2 * 49 / 4) = 4.6e-11. There
 * are 3 * 8 * 9 pools, so an honest output fails less than once in 10^8. */
static double allowed(struct draws draws)
{
    return draws.count / 256 + 7 * sqrt(draws.count);
}

static double used(struct draws draws)
{
    return draws.count > 0 ? fabs(draws.excess) / allowed(draws) : 0;
}

static pool worst_pool(const quantizer_sums *sums)
{
    pool worst = pool_of(sums, ANY, ANY, ANY);
    for (int sign = ANY; sign < SIGNS; sign++) {
        for (int low = ANY; low < LOWS; low++) {
            for (int eighth = ANY; eighth < EIGHTHS; eighth++) {
                const pool p = pool_of(sums, sign, low, eighth);
                if (used(p.draws) > used(worst.draws))
                    worst = p;
            }
        }
    }
    return worst;
}

void test_bias(ug_ref *r, int q, const quantizer_sums *sums)
{
    const struct draws all = pool_of(sums, ANY, ANY, ANY).draws;
    if (all.count == 0)
        return;
    const pool p = worst_pool(sums);
    const char *sign = p.sign == ANY ? "" : p.sign ? " negative" : " positive";
    char between[64] = "", part[64] = "";
    if (p.low != ANY)
        snprintf(between, sizeof between, " of size %g to %g", magnitudes[p.low], magnitudes[p.low + 1]);
    if (p.eighth != ANY)
        snprintf(part, sizeof part, ", %d/8 to %d/8 of the way up a step,", p.eighth, p.eighth + 1);
    ug_test_whole(r, q, used(p.draws),
                  "its rounding is biased: %.0f%s values%s%s move %s zero by %.3g of a step on average, and chance "
                  "explains %.3g",
                  p.draws.count, sign, between, part, p.draws.excess > 0 ? "away from" : "towards",
                  fabs(p.draws.excess) / p.draws.count, allowed(p.draws) / p.draws.count);
    ug_measure(r, q, "bias", "steps", all.excess / all.count);
    ug_measure(r, q, "bias_allowed", "steps", allowed(all) / all.count);
    if (all.count < ENOUGH_DRAWS)
        ug_warn(r, "%s has under 65536 draws, so a bias of a few percent of a step could pass",
                ug_case_in(r)->op->tensors[q].name);
}

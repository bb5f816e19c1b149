#include "explain/evidence.h"

#include "core/format.h"
#include "core/random.h"
#include "worker/bench.h"

#include <stdlib.h>

/* A value that the budget cannot tell from 0 fits any factor up to this. */
#define LARGEST_FACTOR 1024.0

#define NO_BUDGET 0x1p-100 /* all that a product with 0 has is what may be flushed */

const ug_dtype ug_narrow_dtypes[UG_NUM_NARROW] = {UG_BF16, UG_F16};

static const ug_range everything = {-INFINITY, INFINITY}, nothing = {INFINITY, -INFINITY};

typedef struct element {
    int64_t index;
    double stored, exact, budget;
    double ulp; /* at the stored value */
} element;

static ug_scaling scaling_of(int64_t line)
{
    return (ug_scaling){line, everything, everything};
}

void ug_evidence_begin(ug_evidence *e)
{
    e->ratios = nothing;
    e->least_stored = INFINITY;
    e->whole = scaling_of(0);
    for (int i = 0; i < UG_LINES; i++)
        e->rows[i] = e->cols[i] = scaling_of(-1);
}

static ug_variety variety_of(double x)
{
    return (ug_variety)1 << ug_random(0, ug_bits_of(fabs(x))) % 64;
}

static ug_range overlap(ug_range a, ug_range b)
{
    return (ug_range){UG_MAX(a.low, b.low), UG_MIN(a.high, b.high)};
}

static ug_range factors_of(element x)
{
    const double size = fabs(x.exact), stored = copysign(1, x.exact) * x.stored;
    if (size <= x.budget)
        return fabs(stored) <= LARGEST_FACTOR * (size + x.budget) ? everything : nothing;
    const double low = stored - x.ulp / 2, high = stored + x.ulp / 2;
    return (ug_range){low / (size + copysign(x.budget, low)), high / (size - copysign(x.budget, high))};
}

/* A slot keeps the lowest line that falls in it. */
static void narrow_down(ug_scaling *slot, const ug_scaling *one, int64_t line)
{
    if (slot->line < 0 || line < slot->line)
        *slot = scaling_of(line);
    if (line == slot->line)
        *slot = (ug_scaling){line, overlap(slot->of_wrong, one->of_wrong), overlap(slot->of_all, one->of_all),
                             slot->wrong | one->wrong, slot->telling | one->telling};
}

static void weigh_scaling(ug_evidence *e, element x, bool wrong)
{
    const ug_range f = factors_of(x);
    const bool telling = 4 * (f.high - f.low) < UG_MAX(f.low - 1, 1 - f.high);
    const ug_variety variety = wrong ? variety_of(x.stored) : 0;
    const ug_scaling one = {0, wrong ? f : everything, f, variety, telling ? variety : 0};
    const int64_t cols = ug_tensor_cols(&e->stored), row = x.index / cols, col = x.index % cols;
    narrow_down(&e->whole, &one, 0);
    narrow_down(&e->rows[row % UG_LINES], &one, row);
    narrow_down(&e->cols[col % UG_LINES], &one, col);
}

static bool holds_poison(const ug_evidence *e, int64_t index)
{
    const int64_t size = ug_dtype_bytes(e->stored.dtype);
    const unsigned char *bytes = (const unsigned char *)e->stored.data + index * size;
    bool all = e->poisoned;
    for (int64_t i = 0; i < size; i++)
        all &= bytes[i] == UG_POISON;
    return all;
}

static int oddity_of(const ug_evidence *e, element x)
{
    if (holds_poison(e, x.index))
        return UG_POISONED;
    if (!isfinite(x.stored))
        return isnan(x.stored) ? UG_IS_NAN : UG_IS_INFINITE;
    if (!isfinite(x.exact))
        return UG_IS_FINITE;
    return x.stored == 0 && x.exact == 0 ? UG_IS_OTHER_ZERO : -1;
}

static bool is_rounded_up(element x)
{
    return fabs(x.stored) > fabs(x.exact) + x.budget;
}

static void weigh_formats(ug_evidence *e, element x, double error)
{
    e->truncated += !is_rounded_up(x) && error < x.ulp + x.budget;
    e->fills_narrow |= x.stored != ug_round_to(x.stored, UG_E4M3);
    /* With no budget it is a sum of small integers, and those fit a narrow format whatever went wrong. */
    for (int i = 0; i < UG_NUM_NARROW && e->dtype == UG_F32 && x.budget > 0; i++)
        e->narrowed[i] += x.stored == ug_round_to(x.stored, ug_narrow_dtypes[i]) &&
                          error <= ug_ulp(x.stored, ug_narrow_dtypes[i]) + x.budget;
}

static void weigh_byte(ug_evidence *e, int stored, int expected)
{
    e->flipped_bits |= (unsigned)(stored ^ expected);
    e->adjacent +=
        abs(stored - expected) == 1 || (abs(stored / 16 - expected / 16) <= 1 && abs(stored % 16 - expected % 16) <= 1);
}

static void weigh_wrong(ug_evidence *e, element x)
{
    const int oddity = oddity_of(e, x);
    e->wrong++;
    e->unchanged += e->before.data && x.stored == ug_tensor_get(&e->before, x.index);
    if (e->dtype == UG_U8)
        weigh_byte(e, (int)x.stored, (int)x.exact);
    if (oddity >= 0) {
        e->odd[oddity]++;
        return;
    }
    const double error = fabs(x.stored - x.exact), ratio = x.stored / x.exact + 0.0;
    e->variety |= variety_of(x.stored == 0 ? x.exact : x.stored);
    e->nonzeros += x.exact == 0 && x.budget < NO_BUDGET;
    e->above += x.stored > x.exact;
    e->outward += fabs(x.stored) > fabs(x.exact);
    e->ratios = (ug_range){fmin(e->ratios.low, ratio), fmax(e->ratios.high, ratio)};
    e->largest_error = fmax(e->largest_error, error);
    if (error > e->noise_limit * fabs(x.exact) + x.budget + x.ulp)
        e->largest_gross_error = fmax(e->largest_gross_error, error);
    if (x.stored == 0) {
        e->zeros++;
        e->largest_zeroed = fmax(e->largest_zeroed, fabs(x.exact) - x.budget);
    }
    if (ug_dtype_is_float(e->dtype)) {
        weigh_formats(e, x, error);
        weigh_scaling(e, x, true);
    }
}

static void weigh_right(ug_evidence *e, element x, bool is_neighbour)
{
    e->rounded_up += is_rounded_up(x);
    if (is_neighbour) {
        e->neighbours++;
        e->neighbours_rounded_up += is_rounded_up(x);
        weigh_scaling(e, x, false);
    }
}

void ug_evidence_add(ug_evidence *e, const ug_sighting *s, const bool *wrong)
{
    const bool is_float = ug_dtype_is_float(e->dtype);
    const ug_grid grid = is_float ? ug_grid_of(e->dtype) : (ug_grid){0};
    int64_t first = s->count, last = -1;
    for (int64_t i = 0; i < s->count; i++) {
        first = wrong[i] ? UG_MIN(first, i) : first;
        last = wrong[i] ? i : last;
    }
    for (int64_t i = 0; i < s->count; i++) {
        const element x = {s->first + i, s->stored[i], s->exact[i], s->budget[i], ug_grid_ulp(grid, s->stored[i])};
        if (wrong[i])
            weigh_wrong(e, x);
        else if (is_float && isfinite(x.stored + x.exact + x.budget))
            weigh_right(e, x, i > first && i < last);
        if (x.stored != 0 && fabs(x.stored) < e->least_stored)
            e->least_stored = fabs(x.stored);
        if (isnormal(x.exact)) {
            e->exponents += ilogb(x.exact);
            e->num_exponents++;
        }
    }
}

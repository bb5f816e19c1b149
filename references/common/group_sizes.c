#include "common/group_sizes.h"

#include <math.h>
#include <stdlib.h>

static int64_t size_at(const ug_tensor *sizes, int64_t group)
{
    return (int64_t)ug_tensor_get(sizes, group);
}

bool check_group_sizes(const ug_tensor *sizes, int64_t rows, ug_error *error)
{
    int64_t sum = 0;
    for (int64_t g = 0; g < ug_tensor_count(sizes); g++) {
        if (size_at(sizes, g) < 0)
            return ug_fail(error, "group_sizes[%lld] is %lld, but a size must not be negative", (long long)g,
                           (long long)size_at(sizes, g));
        sum += size_at(sizes, g);
    }
    return sum == rows ||
           ug_fail(error, "group_sizes add up to %lld, but there are %lld rows", (long long)sum, (long long)rows);
}

int64_t *group_starts(const ug_tensor *sizes)
{
    int64_t *starts = calloc((size_t)ug_tensor_count(sizes) + 1, sizeof *starts);
    if (!starts)
        abort();
    for (int64_t g = 0; g < ug_tensor_count(sizes); g++)
        starts[g + 1] = starts[g] + size_at(sizes, g);
    return starts;
}

int64_t count_nonempty(const ug_tensor *sizes)
{
    int64_t count = 0;
    for (int64_t g = 0; g < ug_tensor_count(sizes); g++)
        count += size_at(sizes, g) > 0;
    return count;
}

static int64_t count_groups(grouped_rows of)
{
    return ug_tensor_count(ug_filling(of.in, of.sizes));
}

static void give(grouped_rows of, int64_t group, int64_t units)
{
    ug_put(of.in, of.sizes, 0, group, ug_get(of.in, of.sizes, 0, group) + (double)(units * of.unit));
}

static void shuffle(grouped_rows of)
{
    for (int64_t g = count_groups(of) - 1; g > 0; g--) {
        const int64_t other = ug_draw(of.in, g + 1);
        const double size = ug_get(of.in, of.sizes, 0, g);
        ug_put(of.in, of.sizes, 0, g, ug_get(of.in, of.sizes, 0, other));
        ug_put(of.in, of.sizes, 0, other, size);
    }
}

static void share_by_rank(grouped_rows of, int64_t units)
{
    double all = 0, so_far = 0;
    for (int64_t g = 0; g < count_groups(of); g++)
        all += 1 / (double)(g + 1);
    for (int64_t g = 0, given = 0; g < count_groups(of); g++) {
        so_far += 1 / (double)(g + 1);
        const int64_t end = (int64_t)ceil(so_far / all * (double)units);
        give(of, g, end - given);
        given = end;
    }
}

static void share_raggedly(grouped_rows of, int64_t units)
{
    static const int64_t wanted[] = {0, 1, 129, 0, 0, 63, 65, 127, 2, 128, 255, 257, 64, 17};
    const int64_t groups = count_groups(of), taker = groups > 2 ? groups - 2 : groups - 1;
    for (int64_t g = 0; g < taker; g++) {
        const int64_t whole = (wanted[g % UG_COUNT(wanted)] + of.unit - 1) / of.unit;
        const int64_t size = whole < units ? whole : units / 2;
        give(of, g, size);
        units -= size;
    }
    give(of, taker, units);
}

void share_rows(grouped_rows of, sharing how)
{
    const int64_t groups = count_groups(of), units = of.rows / of.unit;
    switch (how) {
    case RAGGED:
        share_raggedly(of, units);
        return;
    case BALANCED:
        for (int64_t g = 0; g < groups; g++)
            give(of, g, units / groups + (g < units % groups));
        return;
    case SKEWED:
        share_by_rank(of, units);
        break;
    case ONE_TAKES_ALL:
        give(of, 0, units);
        break;
    case NEAR_MEAN:
    case MOSTLY_EMPTY:
        for (int64_t i = 0; i < units; i++)
            give(of, ug_draw(of.in, how == NEAR_MEAN ? groups : (groups + 7) / 8), 1);
        break;
    }
    shuffle(of);
}

static void spoil(grouped_rows of, int tensor, uint64_t bits, bool is_weight)
{
    const int64_t count = ug_tensor_count(ug_filling(of.in, tensor));
    for (int64_t g = 0, first = 0, nonempty = 0; g < count_groups(of); g++) {
        const int64_t size = size_at(ug_filling(of.in, of.sizes), g);
        const int64_t end = first + (is_weight ? count / count_groups(of) : count / of.rows * size);
        nonempty += size > 0;
        for (int64_t i = first; (size == 0 || nonempty % 2 == 0) && i < end; i++)
            ug_put_bits(of.in, tensor, i, bits);
        first = end;
    }
}

void spoil_rows(grouped_rows of, int tensor, uint64_t bits)
{
    spoil(of, tensor, bits, false);
}

void spoil_weights(grouped_rows of, int tensor, uint64_t bits)
{
    spoil(of, tensor, bits, true);
}

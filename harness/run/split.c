/* Within a kind, each burden goes to the lightest bin, the largest first. The bins of kinds, and then of families, are
 * joined heaviest to lightest, which never widens the wider of two spreads. Sums are exact or rounded alike everywhere,
 * and every order is total, so each machine finds the same split. */
#include "run/split.h"

#include <stdlib.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

typedef struct item {
    ug_burden burden;
    int64_t index, bin;
} item;

typedef struct bin {
    double cost;
    int64_t number;
} bin;

static int by_kind_and_cost(const void *left, const void *right)
{
    const item *x = left, *y = right;
    const ug_burden *a = &x->burden, *b = &y->burden;
    const int orders[] = {ORDER(a->family, b->family), ORDER(a->kind, b->kind), ORDER(b->cost, a->cost),
                          ORDER(a->name, b->name)};
    for (int i = 0; i < UG_COUNT(orders); i++)
        if (orders[i])
            return orders[i];
    return ORDER(x->index, y->index);
}

static int lightest_first(const void *left, const void *right)
{
    const bin *a = left, *b = right;
    return a->cost != b->cost ? ORDER(a->cost, b->cost) : ORDER(a->number, b->number);
}

static bin *empty_bins(int64_t count)
{
    bin *bins = ug_alloc((size_t)count, sizeof *bins);
    for (int64_t i = 0; i < count; i++)
        bins[i].number = i;
    return bins;
}

static void sink_top(bin *heap, int64_t count)
{
    for (int64_t at = 0, child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && lightest_first(&heap[child + 1], &heap[child]) < 0;
        if (lightest_first(&heap[at], &heap[child]) < 0)
            return;
        const bin top = heap[at];
        heap[at] = heap[child];
        heap[child] = top;
    }
}

/* Adds the bins of some items to `into`, and gives the items their new bins. Frees `from`. */
static void join(bin *into, bin *from, int64_t num_bins, item *items, int64_t count)
{
    int64_t *moved = ug_alloc((size_t)num_bins, sizeof *moved);
    qsort(into, (size_t)num_bins, sizeof *into, lightest_first);
    qsort(from, (size_t)num_bins, sizeof *from, lightest_first);
    for (int64_t i = 0; i < num_bins; i++) {
        const bin *partner = &from[num_bins - 1 - i];
        into[i].cost += partner->cost;
        moved[partner->number] = into[i].number;
    }
    for (int64_t i = 0; i < count; i++)
        items[i].bin = moved[items[i].bin];
    free(moved);
    free(from);
}

static bin *split_kind(item *items, int64_t count, int64_t num_bins)
{
    bin *heap = empty_bins(num_bins);
    for (int64_t i = 0; i < count; i++) {
        items[i].bin = heap->number;
        heap->cost += items[i].burden.cost;
        sink_top(heap, num_bins);
    }
    return heap;
}

static bin *split_family(item *items, int64_t count, int64_t num_bins)
{
    bin *bins = empty_bins(num_bins);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && items[end].burden.kind == items[first].burden.kind)
            end++;
        join(bins, split_kind(items + first, end - first, num_bins), num_bins, items + first, end - first);
    }
    return bins;
}

int64_t *ug_split(const ug_burden *burdens, int64_t count, int64_t num_shards)
{
    int64_t *shards = ug_alloc((size_t)count, sizeof *shards);
    const int64_t num_bins = UG_MIN(num_shards, count);
    if (num_bins <= 1)
        return shards;
    item *items = ug_alloc((size_t)count, sizeof *items);
    for (int64_t i = 0; i < count; i++)
        items[i] = (item){burdens[i], i};
    qsort(items, (size_t)count, sizeof *items, by_kind_and_cost);
    bin *bins = empty_bins(num_bins);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && items[end].burden.family == items[first].burden.family)
            end++;
        join(bins, split_family(items + first, end - first, num_bins), num_bins, items + first, end - first);
    }
    for (int64_t i = 0; i < count; i++)
        shards[items[i].index] = items[i].bin;
    free(bins);
    free(items);
    return shards;
}

/* Stages of matrix products: how they are cut into calls, and which rows of a huge one are judged. */
#include "core/random.h"
#include "oracle/pass.h"

#include <ulpgate/gather.h>
#include <ulpgate/products.h>

#include <stdlib.h>

/* In multiply-adds. With the planes of the budgets, two or three seconds on 16 cores. */
#define MOST_WORK 0x1p36

/* What an element of the widest value costs in element-wise steps, likewise. */
#define ELEMENT_WORK 100.0

/* A call has enough rows to repay reading the second operand, unless its widest value would then be too large. An
 * estimate holds a quarter as much for each element. */
enum { CALL_ROWS = 64, CALL_ELEMENTS = 1 << 23, ESTIMATE_FACTOR = 4, LEAST_SAMPLE = 64 };

static int64_t count_tiles(ug_groups groups, int64_t tile)
{
    int64_t tiles = 0;
    for (int64_t g = 0; g < groups.count; g++)
        tiles += (groups.starts[g + 1] - groups.starts[g] + tile - 1) / tile;
    return tiles;
}

/* Up to half go to both ends of the smallest tiles that allows. The others are seeded, one in each equal part. */
static int64_t *pick_rows(ug_groups groups, int64_t count, uint64_t key)
{
    const int64_t rows = groups.starts[groups.count];
    bool *picked = ug_alloc((size_t)rows, sizeof *picked);
    int64_t tile = 4, seeded = count;
    while (4 * count_tiles(groups, tile) > count)
        tile *= 2;
    for (int64_t g = 0; g < groups.count; g++) {
        for (int64_t first = groups.starts[g]; first < groups.starts[g + 1]; first += tile) {
            const int64_t last = UG_MIN(first + tile, groups.starts[g + 1]) - 1;
            seeded -= 1 + (last > first);
            picked[first] = picked[last] = true;
        }
    }
    for (int64_t part = 0; part < seeded; part++) {
        int64_t row =
            (int64_t)(((double)part + ug_random_uniform(key, (uint64_t)part)) / (double)seeded * (double)rows);
        while (picked[row % rows])
            row++;
        picked[row % rows] = true;
    }
    int64_t *picks = ug_alloc((size_t)count, sizeof *picks);
    for (int64_t row = 0, next = 0; row < rows; row++)
        if (picked[row])
            picks[next++] = row;
    free(picked);
    return picks;
}

static void run_sampled(ug_staging *s, ug_groups groups, int64_t count)
{
    ug_pass *pass = s->pass;
    int64_t *picks = pick_rows(groups, count, ug_random(pass->trial->seed, (uint64_t)pass->num_calls));
    int64_t before[UG_MAX_TENSORS], *expected = pass->root.expected;
    memcpy(before, expected, sizeof before);
    s->picks = picks;
    s->num_picks = count;
    ug_staging_run(s);
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        const int64_t left_out = (expected[t] - before[t]) / count * (s->rows - count);
        pass->unsampled[t] += left_out;
        expected[t] += left_out;
    }
    free(picks);
}

static void run_stage(ug_ref *r, ug_workload load, ug_groups groups, void (*stage)(ug_ref *r, ug_span rows),
                      const void *context)
{
    const double most = r->trial->most_work > 0 ? r->trial->most_work : MOST_WORK;
    const bool whole = r->trial->engine == UG_WHOLE || r->engine->multiple_precision;
    ug_staging s = {r->pass, stage, context, load.rows, .row_work = load.work + ELEMENT_WORK * (double)load.width};
    const bool huge = !whole && (double)load.rows * s.row_work > most;
    s.may_estimate = huge && load.shortcut == UG_MAY_ESTIMATE;
    s.step = UG_MAX(UG_MIN(CALL_ROWS, CALL_ELEMENTS / UG_MAX(load.width, 1)), 1) *
             (s.may_estimate || r->rerun ? ESTIMATE_FACTOR : 1);
    if (!ug_staging_may_start(r, &s))
        return;
    const int64_t least = UG_MAX(LEAST_SAMPLE, 4 * count_tiles(groups, load.rows));
    const double count = fmax(floor(most / s.row_work / (double)s.step) * (double)s.step, (double)least);
    if (huge && load.shortcut == UG_MAY_SAMPLE && count < (double)load.rows)
        run_sampled(&s, groups, (int64_t)count);
    else
        ug_staging_run(&s);
}

void ug_product_stage(ug_ref *r, ug_workload load, void (*stage)(ug_ref *r, ug_span rows), const void *context)
{
    const int64_t starts[] = {0, load.rows};
    run_stage(r, load, (ug_groups){1, starts}, stage, context);
}

typedef struct grouping {
    ug_groups groups;
    void (*stage)(ug_ref *r, int64_t group, ug_span rows);
    const void *context;
} grouping;

static void call_by_groups(ug_ref *r, ug_span rows)
{
    const grouping *by = r->context;
    const int64_t *ends = by->groups.starts + 1;
    r->context = by->context;
    for (int64_t begin = rows.begin, end = begin, group = 0; begin < rows.end; begin = end) {
        while (ends[group] <= ug_stage_row(r, begin))
            group++;
        while (end < rows.end && ug_stage_row(r, end) < ends[group])
            end++;
        by->stage(r, group, (ug_span){begin, end});
    }
}

void ug_grouped_stage(ug_ref *r, ug_workload load, ug_groups groups,
                      void (*stage)(ug_ref *r, int64_t group, ug_span rows), const void *context)
{
    bool sound = groups.count > 0 && groups.starts[0] == 0 && groups.starts[groups.count] == load.rows;
    for (int64_t g = 0; sound && g < groups.count; g++)
        sound = groups.starts[g] <= groups.starts[g + 1];
    if (sound)
        run_stage(r, load, groups, call_by_groups, &(grouping){groups, stage, context});
    else
        ug_mistake(r, "the starts of a stage's groups must rise from 0 to its %lld rows", (long long)load.rows);
}

/* Stages of matrix products: how they are cut into calls, and which rows of a huge one are judged. */
#include "core/random.h"
#include "oracle/pass.h"

#include <stdlib.h>

/* In multiply-adds. With the planes of the budgets, two or three seconds on 16 cores. */
#define MOST_WORK 0x1p36

/* What an element of the widest value costs in element-wise steps, likewise. */
#define ELEMENT_WORK 100.0

/* A call has enough rows to repay reading the second operand, unless its widest value would then be too large. An
 * estimate holds a quarter as much for each element. */
enum { CALL_ROWS = 64, CALL_ELEMENTS = 1 << 23, ESTIMATE_FACTOR = 4, LEAST_SAMPLE = 64 };

/* Up to half go to the ends, and to both sides of the edges of the smallest tiles that allows. The others are seeded,
 * one in each equal part. */
static int64_t *pick_rows(int64_t rows, int64_t count, uint64_t key)
{
    bool *picked = ug_alloc((size_t)rows, sizeof *picked);
    int64_t tile = 4, seeded = count - 2;
    while (4 * ((rows - 1) / tile + 1) > count)
        tile *= 2;
    picked[0] = picked[rows - 1] = true;
    for (int64_t edge = tile; edge < rows; edge += tile) {
        seeded -= 1 + !picked[edge];
        picked[edge - 1] = picked[edge] = true;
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

static void run_sampled(ug_staging *s, int64_t count)
{
    ug_pass *pass = s->pass;
    int64_t *picks = pick_rows(s->rows, count, ug_random(pass->trial->seed, (uint64_t)pass->num_calls));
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

void ug_product_stage(ug_ref *r, ug_workload load, void (*stage)(ug_ref *r, ug_span rows), const void *context)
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
    const double count = fmax(floor(most / s.row_work / (double)s.step) * (double)s.step, LEAST_SAMPLE);
    if (huge && load.shortcut == UG_MAY_SAMPLE && count < (double)load.rows)
        run_sampled(&s, (int64_t)count);
    else
        ug_staging_run(&s);
}

/* Outputs that are judged bit for bit. A row that equals the expected one costs a memcmp; only the others are decoded.
 */
#include "oracle/pass.h"

#include "core/parallel.h"

#include <ulpgate/bits.h>

#include <stdio.h>
#include <stdlib.h>

/* Tiles are cut by the count alone, so that sums do not depend on the number of threads. They are few, since
 * each waits its turn to be merged, and on a busy machine that costs more than a small one's work. */
enum { MOST_TILES = 128 };

typedef struct plain_staging {
    ug_staging staging; /* first, for ug_merge_tile */
    ug_plain_work work;
} plain_staging;

static void run_tile(void *context, int thread, int64_t tile)
{
    const plain_staging *s = context;
    const int64_t step = s->staging.step;
    ug_ref *r = &s->staging.pass->lanes[thread].ref;
    r->context = s->work.context;
    r->picks = NULL;
    r->may_estimate = false;
    r->threads = 1;
    for (int64_t index = tile * step; index < UG_MIN((tile + 1) * step, s->work.count) && !r->failed; index++) {
        s->work.stage(r, index);
        ug_arena_empty(&r->arena);
    }
    mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
}

static bool merge_tile(void *context, int thread)
{
    const plain_staging *s = context;
    double *sums = s->staging.pass->lanes[thread].sums;
    for (int i = 0; i < s->work.num_sums; i++) {
        s->work.sums[i] += sums[i];
        sums[i] = 0;
    }
    return ug_merge_tile(context, thread);
}

bool ug_plain_stage(ug_ref *r, ug_plain_work work)
{
    ug_pass *pass = r->pass;
    plain_staging s = {{pass, .rows = work.count, .step = work.count / MOST_TILES + 1}, work};
    if (ug_staging_may_start(r, &s.staging)) {
        const int threads = pass->trial->threads;
        for (int thread = 0; thread < threads; thread++)
            pass->lanes[thread].sums = ug_alloc((size_t)work.num_sums + 1, sizeof(double));
        ug_parallel(threads, (ug_loop){(work.count - 1) / s.staging.step + 1, &s, run_tile, merge_tile});
        for (int thread = 0; thread < threads; thread++)
            free(pass->lanes[thread].sums);
    }
    return !r->failed && !pass->stopped;
}

double *ug_sums(ug_ref *r)
{
    return ((ug_lane *)r)->sums;
}

/* One row of a patch. */
typedef struct line {
    const ug_bits *patch;
    ug_dtype dtype;
    int64_t offset; /* in the patch's arrays */
    int64_t first;  /* in the output */
} line;

static uint64_t element(const line *l, const void *array, int64_t i)
{
    const int64_t bytes = ug_dtype_bytes(l->dtype);
    uint64_t code = 0;
    memcpy(&code, (const char *)array + (l->offset + i) * bytes, (size_t)bytes);
    return code;
}

static double expected_at(const line *l, int64_t i)
{
    return ug_decode(element(l, l->patch->bits, i), l->dtype);
}

static bool floats_match(double stored, double expected, ug_dtype dtype)
{
    stored = ug_round_to(stored, dtype);
    expected = ug_round_to(expected, dtype);
    return isnan(stored) ? isnan(expected) : ug_bits_of(stored) == ug_bits_of(expected);
}

static bool matches(const line *l, const ug_tensor *stored, int64_t i, const void *array)
{
    const uint64_t wanted = element(l, array, i), loose = l->patch->loose ? element(l, l->patch->loose, i) : 0;
    const double value = ug_tensor_get(stored, l->first + i);
    const uint64_t code = ug_encode(value, l->dtype) & UINT64_MAX >> (64 - 8 * ug_dtype_bytes(l->dtype));
    if (ug_dtype_is_float(l->dtype))
        return floats_match(value, ug_decode((wanted & ~loose) | (code & loose), l->dtype),
                            ug_stored_dtype(stored->dtype, l->dtype));
    if (ug_decode(code, l->dtype) != value) /* it was saved in a wider type, and does not fit */
        return false;
    const ug_dtype codes = l->patch->codes;
    return ((code ^ wanted) & ~loose) == 0 ||
           (codes && isnan(ug_decode(code, codes)) && isnan(ug_decode(wanted, codes)));
}

static bool admits(const line *l, const ug_tensor *stored, int64_t i)
{
    return matches(l, stored, i, l->patch->bits) || (l->patch->other && matches(l, stored, i, l->patch->other));
}

static bool is_identical(const line *l, const ug_tensor *stored, int64_t i, int64_t count)
{
    const int64_t bytes = ug_dtype_bytes(l->dtype);
    return stored->dtype == l->dtype &&
           memcmp((const char *)stored->data + (l->first + i) * bytes,
                  (const char *)l->patch->bits + (l->offset + i) * bytes, (size_t)(count * bytes)) == 0;
}

static void judge_line(const line *l, const ug_tensor *stored, ug_tally *tally)
{
    const int64_t count = l->patch->cols;
    const bool identical = is_identical(l, stored, 0, count);
    int64_t failed = 0;
    if (tally->judged == 0)
        tally->worst = (struct ug_worst){0, ug_tensor_get(stored, l->first), expected_at(l, 0), 0, l->first};
    for (int64_t i = 0; !identical && i < count; i++) {
        if (is_identical(l, stored, i, 1) || admits(l, stored, i))
            continue;
        if (failed++ == 0 && tally->failed == 0)
            tally->worst =
                (struct ug_worst){INFINITY, ug_tensor_get(stored, l->first + i), expected_at(l, i), 0, l->first + i};
    }
    tally->worst.call = UG_ROOT_CALL;
    tally->judged += count;
    tally->rounded += count - failed;
    tally->failed += failed;
    for (int bin = 0; failed > 0 && bin + 1 < UG_NUM_BINS; bin++)
        tally->past_bin[bin] += failed;
}

static void show_line(const line *l, const ug_tensor *stored, int tensor, const ug_watcher *watcher)
{
    static const double zeros[UG_STRIP];
    double values[UG_STRIP], exact[UG_STRIP], used[UG_STRIP];
    for (int64_t begin = 0; begin < l->patch->cols; begin += UG_STRIP) {
        const int64_t count = UG_MIN(UG_STRIP, l->patch->cols - begin);
        ug_tensor_read(stored, l->first + begin, count, values);
        for (int64_t i = 0; i < count; i++) {
            exact[i] = expected_at(l, begin + i);
            used[i] = admits(l, stored, begin + i) ? 0 : INFINITY;
        }
        watcher->see(watcher->context,
                     &(ug_sighting){tensor, l->first + begin, count, values, exact, zeros, used, zeros});
    }
}

static void write_line(const line *l, const ug_tensor *exact, const ug_tensor *budgets)
{
    for (int64_t i = 0; i < l->patch->cols; i++) {
        if (exact->data)
            ug_tensor_set(exact, l->first + i, expected_at(l, i));
        if (budgets->data)
            ug_tensor_set(budgets, l->first + i, 0);
    }
}

static void hand_in(ug_lane *lane, int tensor, const line *l)
{
    const ug_pass *pass = lane->ref.pass;
    if (pass->exact)
        write_line(l, &pass->exact[tensor], &pass->budgets[tensor]);
    for (int i = 0; i < pass->num_candidates; i++) {
        const ug_tensor *stored = &pass->candidates[i].outputs[tensor];
        if (stored->data && pass->watcher)
            show_line(l, stored, tensor, pass->watcher);
        else if (stored->data)
            judge_line(l, stored, &lane->tallies[i * UG_MAX_TENSORS + tensor]);
    }
}

void ug_expect_bits(ug_ref *r, int tensor, const ug_bits *patch)
{
    ug_lane *lane = (ug_lane *)r;
    ug_window whole;
    if (!ug_window_of(r, tensor, UG_ALL, false, &whole))
        return;
    if (patch->row < 0 || patch->col < 0 || patch->rows < 1 || patch->cols < 1 ||
        patch->row + patch->rows > whole.rows || patch->col + patch->cols > whole.cols) {
        ug_mistake(r, "%s has no %lld x %lld elements at [%lld, %lld]", ug_case_in(r)->op->tensors[tensor].name,
                   (long long)patch->rows, (long long)patch->cols, (long long)patch->row, (long long)patch->col);
        return;
    }
    lane->expected[tensor] += patch->rows * patch->cols;
    lane->by_bits[tensor] = true;
    const ug_dtype dtype = ug_input(r, tensor)->dtype;
    for (int64_t row = 0; row < patch->rows; row++)
        hand_in(lane, tensor, &(line){patch, dtype, row * patch->pitch, (patch->row + row) * whole.cols + patch->col});
}

static int candidates_to_tell(ug_ref *r)
{
    if (r != &r->pass->root.ref)
        ug_mistake(r, "a stage cannot describe, test or measure an output");
    return r->failed ? 0 : r->pass->num_candidates;
}

void ug_describe_mismatches(ug_ref *r, int tensor, void (*describe)(const void *context, const ug_mismatch *mismatch),
                            const void *context)
{
    const ug_pass *pass = r->pass;
    for (int i = 0; i < candidates_to_tell(r) && !pass->verdicts_only; i++) {
        ug_candidate *candidate = &pass->candidates[i];
        const ug_tally *tally = &pass->root.tallies[i * UG_MAX_TENSORS + tensor];
        char *text = candidate->findings.details[tensor];
        if (tally->failed > 0 && !*text)
            describe(context, &(ug_mismatch){candidate->outputs, tensor, tally->worst.index, text, UG_DETAIL_SIZE});
    }
}

void ug_test_whole(ug_ref *r, int tensor, double used, const char *format, ...)
{
    if (candidates_to_tell(r) != 1)
        return;
    ug_findings *findings = &r->pass->candidates->findings;
    findings->tested[tensor] = true;
    findings->test_used[tensor] = isnan(used) ? INFINITY : used;
    if (used <= 1 || findings->details[tensor][0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(findings->details[tensor], UG_DETAIL_SIZE, format, arguments);
    va_end(arguments);
}

void ug_warn(ug_ref *r, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *warning = ug_vformat(format, arguments);
    va_end(arguments);
    for (int i = 0; i < candidates_to_tell(r); i++) {
        char *text = r->pass->candidates[i].findings.warnings;
        snprintf(text + strlen(text), UG_DETAIL_SIZE - strlen(text), "%s%s", *text ? "\n" : "", warning);
    }
    free(warning);
}

void ug_measure(ug_ref *r, int tensor, const char *name, const char *unit, double value)
{
    for (int i = 0; i < candidates_to_tell(r); i++) {
        ug_findings *findings = &r->pass->candidates[i].findings;
        if (findings->num_measures == UG_MAX_MEASURES)
            ug_mistake(r, "it measures more than %d figures", UG_MAX_MEASURES);
        else
            findings->measures[findings->num_measures++] = (struct ug_measured_figure){tensor, name, unit, value};
    }
}

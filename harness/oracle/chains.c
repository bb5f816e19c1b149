/* The stage of a recurrence. Each chain's values and bounds are recorded first. If those are too wide, noisy reruns
 * give each element a second, statistical budget, and the smaller of the two judges it. */
#include "core/parallel.h"
#include "core/random.h"
#include "oracle/noise.h"
#include "oracle/pass.h"

#include <ulpgate/recurrence.h>

#include <stdlib.h>

enum { RERUNS = 32, LEAST_SAMPLE = 2 };

#define DEVIATIONS 8.0

/* Budgets wider than this share of their output's norm are worth reruns, if that leaves no chain out. */
#define SHARP 0x1p-6

/* A root mean square that only flushed subnormals can explain. */
#define NEGLIGIBLE 0x1p-100

/* In multiply-adds: what a stage may take, what MPFR repeats of a seeded chain, and of one that a kernel failed in. */
#define MOST_WORK 0x1p36
#define AUDITED_WORK 0x1p19
#define LARGEST_CONFIRMED 0x1p27

/* All reruns of a chain, in units of its first run. */
#define RERUNS_WORK (0.5 * RERUNS)

/* Neighbouring elements of an output. */
typedef struct piece {
    int tensor;
    int64_t first, count;
} piece;

/* The first positions of a chain, or all. */
typedef struct part {
    int64_t chain, length;
} part;

/* What one run of a chain expected, in order. */
typedef struct record {
    piece *pieces;
    int64_t num_pieces;
    double *values, *budgets;
    int64_t count, room;
    double *squares; /* of the reruns' deviations, added up */
} record;

typedef struct runner {
    ug_ref ref; /* first, so that a ref leads to its runner */
    record *record;
    record rerun;
    int64_t rerun_of;
} runner;

typedef struct hearing {
    ug_pass *pass;
    ug_chains chains;
    int64_t *picks;
    record *records; /* for each pick */
    int64_t sampled; /* the picks that are judged */
    runner *runners; /* for each thread */
} hearing;

bool ug_is_judged(const ug_ref *r, int tensor)
{
    return ug_pass_wants(r->pass, tensor);
}

static double *resized(double *values, int64_t count, int64_t room)
{
    double *larger = ug_alloc((size_t)room, sizeof *larger);
    if (count > 0)
        memcpy(larger, values, (size_t)count * sizeof *values);
    free(values);
    return larger;
}

static void add_strip(record *to, const ug_strip *x, int64_t count, bool with_budgets)
{
    if (to->count + count > to->room) {
        to->room = 2 * to->room + UG_STRIP;
        to->values = resized(to->values, to->count, to->room);
        to->budgets = with_budgets ? resized(to->budgets, to->count, to->room) : NULL;
    }
    memcpy(to->values + to->count, x->value, (size_t)count * sizeof(double));
    for (int64_t i = 0; with_budgets && i < count; i++)
        to->budgets[to->count + i] = x->drift[i] + x->noise[i];
    to->count += count;
}

void ug_expect_slice(ug_ref *r, int tensor, ug_slice s, ug_val x)
{
    ug_window w;
    if (!r->in_chain || s.rows != x->rows || s.cols != x->cols || s.pitch < s.cols)
        ug_mistake(r, "only a chain can expect a slice, and only of a value with its shape");
    if (r->failed || !ug_is_judged(r, tensor) ||
        !ug_flat_window_of(r, tensor, (ug_span){s.first, s.first + (s.rows - 1) * s.pitch + s.cols}, false, &w))
        return;
    record *to = ((runner *)r)->record;
    const int64_t run = s.pitch == s.cols ? s.rows : 1;
    for (int64_t row = 0; row < s.rows; row++) {
        if (!r->rerun && row % run == 0)
            *UG_PUSH(to->pieces, to->num_pieces) = (piece){tensor, s.first + row * s.pitch, run * s.cols};
        for (int64_t col = 0; col < s.cols; col += UG_STRIP) {
            const int64_t count = UG_MIN(UG_STRIP, s.cols - col);
            const ug_strip strip = ug_pull(r, x, (ug_place){row, col, count});
            add_strip(to, &strip, count, !r->rerun);
        }
    }
}

static void free_record(record *x)
{
    free(x->pieces);
    free(x->values);
    free(x->budgets);
    free(x->squares);
}

static void run_chain(const hearing *h, runner *on, const ug_engine *engine, record *to, part which)
{
    on->ref.engine = engine;
    on->record = to;
    if (!on->ref.failed)
        h->chains.run(&on->ref, which.chain, which.length);
    ug_arena_empty(&on->ref.arena);
    mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
}

static bool has_failed(const hearing *h)
{
    ug_ref *root = &h->pass->root.ref;
    for (const runner *on = h->runners; on < h->runners + root->trial->threads && !root->failed; on++) {
        root->failed = on->ref.failed;
        root->refused = on->ref.refused;
        root->error = on->ref.error;
    }
    return root->failed;
}

static void bound_chain(void *context, int thread, int64_t pick)
{
    const hearing *h = context;
    const part whole = {h->picks[pick], h->chains.length};
    run_chain(h, &h->runners[thread], h->pass->root.ref.engine, &h->records[pick], whole);
}

/* The noise is the same whatever the seed, so a verdict depends on the tensors alone. */
static void rerun_chain(void *context, int thread, int64_t index)
{
    const hearing *h = context;
    runner *on = &h->runners[thread];
    const ug_rerun how = {true, ug_random(0, (uint64_t)(index % RERUNS)), index % 2 == 1};
    on->rerun_of = index / RERUNS;
    on->rerun.count = 0;
    on->ref.rerun = &how;
    ug_seed_noise(&on->ref, 0, h->picks[on->rerun_of]);
    run_chain(h, on, &ug_fast_engine, &on->rerun, (part){h->picks[on->rerun_of], h->chains.length});
    on->ref.rerun = NULL;
}

static bool add_deviations(void *context, int thread)
{
    const hearing *h = context;
    runner *on = &h->runners[thread];
    record *exact = &h->records[on->rerun_of];
    if (on->rerun.count != exact->count)
        ug_mistake(&on->ref, "a chain must expect the same elements whenever it runs");
    for (int64_t i = 0; i < exact->count && !on->ref.failed; i++) {
        const double deviation = on->rerun.values[i] - exact->values[i];
        exact->squares[i] += deviation * deviation;
    }
    return !on->ref.failed;
}

/* Where a rerun overflowed, its deviation is NaN, and the bound stays. */
static void narrow_by_reruns(hearing *h)
{
    for (record *x = h->records; x < h->records + h->sampled; x++)
        x->squares = ug_alloc((size_t)x->count, sizeof *x->squares);
    ug_parallel(h->pass->trial->threads, (ug_loop){h->sampled * RERUNS, h, rerun_chain, add_deviations});
    for (record *x = h->records; x < h->records + h->sampled; x++)
        for (int64_t i = 0; i < x->count; i++)
            x->budgets[i] = fmin(x->budgets[i], DEVIATIONS * sqrt(x->squares[i] / RERUNS));
}

/* Sets each output's budgets as a share of its values, by norm, and returns the largest share. */
static double measure_widths(const hearing *h, bool skip_void)
{
    double values[UG_MAX_TENSORS] = {0}, budgets[UG_MAX_TENSORS] = {0}, widest = 0;
    for (const record *x = h->records; x < h->records + h->sampled; x++) {
        int64_t at = 0;
        for (const piece *p = x->pieces; p < x->pieces + x->num_pieces; p++) {
            for (const int64_t end = at + p->count; at < end; at++) {
                values[p->tensor] += x->values[at] * x->values[at];
                const double budget = skip_void && isinf(x->budgets[at]) ? 0 : x->budgets[at];
                budgets[p->tensor] += budget > NEGLIGIBLE ? budget * budget : 0;
            }
        }
    }
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        h->pass->radii.widths[t] = budgets[t] > 0 ? sqrt(budgets[t] / values[t]) : 0;
        widest = fmax(widest, h->pass->radii.widths[t]);
    }
    return widest;
}

static void hand_in(ug_pass *pass, const record *x, int64_t pick)
{
    static const double zeros[UG_STRIP];
    int64_t at = 0;
    for (const piece *p = x->pieces; p < x->pieces + x->num_pieces; at += p->count, p++) {
        pass->root.expected[p->tensor] += p->count;
        for (int64_t done = 0; done < p->count; done += UG_STRIP) {
            const ug_strip strip = {x->values + at + done, x->budgets + at + done, (double *)zeros, (double *)zeros,
                                    .inexact = true};
            ug_hand_in_strip(&pass->root, p->tensor, &strip, p->first + done, UG_MIN(UG_STRIP, p->count - done), pick);
        }
    }
}

static void compare_with_mpfr(const hearing *h, const record *fast, part which)
{
    record truth = {0};
    ug_ref *r = &h->runners->ref;
    run_chain(h, h->runners, &ug_mpfr_engine, &truth, which);
    if (truth.count != fast->count)
        ug_mistake(r, "a chain must expect the same elements whenever it runs");
    for (int64_t i = 0; i < truth.count && !r->failed; i++)
        if (fabs(fast->values[i] - truth.values[i]) > UG_OWN_ERROR * fast->budgets[i])
            ug_mistake(r, "the fast engine disagrees with MPFR in chain %lld: %.17g against %.17g; try --oracle mpfr",
                       (long long)which.chain, fast->values[i], truth.values[i]);
    free_record(&truth);
}

/* MPFR repeats the start of a seeded chain, and the whole of one in which each failed candidate is at its worst. */
static void audit(const hearing *h)
{
    const ug_pass *pass = h->pass;
    const int64_t length = UG_MIN((int64_t)(AUDITED_WORK / h->chains.work) + 2, h->chains.length);
    const part start = {(int64_t)(ug_random(pass->trial->seed, 1) % (uint64_t)h->chains.count), length};
    record fast = {0};
    run_chain(h, h->runners, &ug_fast_engine, &fast, start);
    compare_with_mpfr(h, &fast, start);
    free_record(&fast);
    if (h->chains.work * (double)h->chains.length > LARGEST_CONFIRMED)
        return;
    bool *repeated = ug_alloc((size_t)h->sampled, sizeof *repeated);
    for (int slot = 0; slot < pass->num_candidates * UG_MAX_TENSORS; slot++) {
        const ug_tally *tally = &pass->root.tallies[slot];
        const int64_t pick = tally->worst.call;
        if (tally->failed == 0 || pass->confirmed[slot / UG_MAX_TENSORS])
            continue;
        if (!repeated[pick])
            compare_with_mpfr(h, &h->records[pick], (part){h->picks[pick], h->chains.length});
        repeated[pick] = pass->confirmed[slot / UG_MAX_TENSORS] = true;
    }
    free(repeated);
}

/* The last and the first, then the others in a seeded order, so that any number of them is a fair sample. */
static int64_t *order_chains(int64_t count, uint64_t key)
{
    int64_t *picks = ug_alloc((size_t)count, sizeof *picks);
    for (int64_t i = 0; i < count; i++) {
        const int64_t other = i < 2 ? i : 2 + (int64_t)(ug_random(key, (uint64_t)i) % (uint64_t)(i - 1));
        picks[i] = picks[other];
        picks[other] = (i + count - 1) % count;
    }
    return picks;
}

/* How many chains the stage's work allows, if each runs so many times. */
static double affordable(const hearing *h, double runs)
{
    const double most = h->pass->trial->most_work > 0 ? h->pass->trial->most_work : MOST_WORK;
    return floor(most / (runs * h->chains.work * (double)h->chains.length));
}

static int64_t sample_size(const hearing *h, double runs)
{
    const ug_trial *trial = h->pass->trial;
    if (trial->engine == UG_WHOLE || ug_engine_of(trial)->multiple_precision)
        return h->chains.count;
    return (int64_t)fmin(fmax(affordable(h, runs), LEAST_SAMPLE), (double)h->chains.count);
}

static void find_budgets(hearing *h)
{
    const ug_trial *trial = h->pass->trial;
    ug_parallel(trial->threads, (ug_loop){.count = h->sampled, .context = h, .work = bound_chain});
    const double widest = measure_widths(h, false);
    const bool cheap = affordable(h, RERUNS_WORK) >= (double)h->chains.count;
    if (has_failed(h) || !ug_spread_counts(trial->c) || widest <= (cheap ? SHARP : UG_MOST_ALLOWED))
        return;
    for (const int64_t kept = sample_size(h, RERUNS_WORK); h->sampled > kept;)
        free_record(&h->records[--h->sampled]);
    narrow_by_reruns(h);
    measure_widths(h, true);
    h->pass->radii.reruns = true;
}

/* What is not judged counts as expected, and so does what lies outside a sample. */
static void count_the_rest(const hearing *h)
{
    ug_pass *pass = h->pass;
    const ug_case *c = pass->trial->c;
    for (int t = 0; c->op->tensors[t].name; t++) {
        if (ug_is_input(&c->op->tensors[t]))
            continue;
        const int64_t each = ug_tensor_count(&pass->trial->inputs[t]) / h->chains.count;
        pass->unsampled[t] = each * (h->chains.count - h->sampled);
        pass->root.expected[t] += ug_pass_wants(pass, t) ? pass->unsampled[t] : each * h->chains.count;
    }
}

void ug_chain_stage(ug_ref *r, ug_chains chains)
{
    ug_pass *pass = r->pass;
    if (r != &pass->root.ref || r->rerun || pass->radii.used || chains.count < 1 || !(chains.work > 0))
        ug_mistake(r, "a reference can have one stage of chains, which needs a count and its work, and is not by_norm");
    if (r->failed || pass->stopped)
        return;
    const int threads = r->trial->threads;
    hearing h = {pass, chains, order_chains(chains.count, ug_random(r->trial->seed, 0))};
    h.sampled = sample_size(&h, 1);
    h.records = ug_alloc((size_t)h.sampled, sizeof *h.records);
    h.runners = ug_alloc((size_t)threads, sizeof *h.runners);
    for (runner *on = h.runners; on < h.runners + threads; on++)
        on->ref = (ug_ref){.pass = pass, .trial = r->trial, .context = chains.context, .threads = 1, .in_chain = true};

    pass->radii.used = true;
    find_budgets(&h);
    for (int64_t pick = 0; pick < h.sampled && !has_failed(&h); pick++)
        hand_in(pass, &h.records[pick], pick);
    count_the_rest(&h);
    if (!has_failed(&h) && !r->engine->multiple_precision && !pass->verdicts_only)
        audit(&h);
    pass->stopped = has_failed(&h);

    for (runner *on = h.runners; on < h.runners + threads; on++) {
        ug_arena_free(&on->ref.arena);
        ug_arena_free(&on->ref.totals[0].arena);
        free_record(&on->rerun);
    }
    for (int64_t pick = 0; pick < h.sampled; pick++)
        free_record(&h.records[pick]);
    free(h.records);
    free(h.runners);
    free(h.picks);
}

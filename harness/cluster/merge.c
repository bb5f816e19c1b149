#include "cluster/merge.h"

#include "analysis/devices.h"
#include "analysis/figures.h"
#include "analysis/runs.h"
#include "analysis/sweeps.h"
#include "run/marks.h"

#include <stdlib.h>

enum { MOST_CONFLICTS = 5 }; /* that a message spells out */

typedef struct merger {
    ug_records *records;
    const ug_names *sources;
    ug_sweeps sweeps;
    ug_group kept;
    bool *shares; /* for each sweep: one of its results gave way to another sweep's */
    char *conflicts;
    int64_t num_conflicts;
} merger;

static int64_t sweep_of(const merger *m, const ug_result *result)
{
    return m->sweeps.of_run[result->run];
}

static char *result_key(const ug_result *result)
{
    return ug_format("%s\n%s\n%lld", ug_or_empty(result->id), ug_or_empty(result->device), (long long)result->seed);
}

/* A new string that says how two results of one key disagree, or NULL. Times may differ. */
static char *disagreement(const ug_result *a, const ug_result *b)
{
    if (a->verdict != b->verdict)
        return ug_format("%s against %s", ug_verdict_name(a->verdict), ug_verdict_name(b->verdict));
    if (!ug_same_text(a->contract, b->contract))
        return ug_format("the contract %s against %s", ug_or_empty(a->contract), ug_or_empty(b->contract));
    if (a->inputs_digest && b->inputs_digest && !ug_same_text(a->inputs_digest, b->inputs_digest))
        return ug_copy("the inputs differ");
    char *tensors = NULL, *text = NULL;
    for (const ug_output *x = a->outputs; x < a->outputs + a->num_outputs; x++) {
        const ug_output *y = ug_find_output(b, x->tensor);
        if (y && x->unrepeatable <= 0 && y->unrepeatable <= 0 && !ug_same_text(x->digest, y->digest))
            ug_append(&tensors, ", ", "%s", ug_or_empty(x->tensor));
    }
    if (tensors)
        text = ug_format("the bits of %s differ", tensors);
    free(tensors);
    return text;
}

static void note_conflict(merger *m, const ug_result *a, const ug_result *b, const char *how)
{
    if (m->num_conflicts++ >= MOST_CONFLICTS)
        return;
    char *name = ug_name_result(a, (ug_varying){.device = a->device != NULL, .seed = a->seed != 0});
    ug_append(&m->conflicts, "", "\n  %s, in '%s' and '%s': %s", name, m->sources->items[a->run],
              m->sources->items[b->run], how);
    free(name);
}

static bool was_run(const ug_result *result)
{
    return result->verdict != UG_SKIPPED;
}

/* A skip says nothing of a kernel, so it contradicts nothing. */
static void keep_one(merger *m, const ug_group *repeats)
{
    ug_group ran = ug_group_select(repeats, was_run);
    const ug_result *latest = ug_latest_of(m->records, ran.count > 0 ? &ran : repeats);
    char *how = NULL;
    for (int64_t i = 0; i < ran.count && !how; i++) {
        how = ran.results[i] == latest ? NULL : disagreement(ran.results[i], latest);
        if (how)
            note_conflict(m, ran.results[i], latest, how);
    }
    for (int64_t i = 0; i < repeats->count; i++)
        m->shares[sweep_of(m, repeats->results[i])] |= sweep_of(m, repeats->results[i]) != sweep_of(m, latest);
    ug_group_add(&m->kept, latest);
    ug_group_free(&ran);
    free(how);
}

static bool choose_results(merger *m, ug_error *error)
{
    ug_group all = ug_all_results(m->records);
    ug_groups keys = ug_group_split(&all, result_key);
    for (int64_t i = 0; i < keys.count; i++)
        keep_one(m, &keys.items[i]);
    ug_groups_free(&keys);
    ug_group_free(&all);
    return m->num_conflicts == 0 || ug_fail(error, "%lld result%s in conflict%s:%s", (long long)m->num_conflicts,
                                            m->num_conflicts == 1 ? " is" : "s are",
                                            m->num_conflicts > MOST_CONFLICTS ? ", such as" : "", m->conflicts);
}

static int in_suite_order(const void *left, const void *right, void *context)
{
    const ug_result *a = *(const ug_result *const *)left, *b = *(const ug_result *const *)right;
    const int64_t x = sweep_of(context, a), y = sweep_of(context, b);
    if (x != y)
        return x < y ? -1 : 1;
    return a->place != b->place ? (a->place < b->place ? -1 : 1) : (a > b) - (a < b);
}

static void drop_the_rest(merger *m)
{
    ug_records *records = m->records, kept = {0};
    if (m->kept.count > 0)
        qsort_r(m->kept.results, (size_t)m->kept.count, sizeof(const ug_result *), in_suite_order, m);
    for (int64_t i = 0; i < m->kept.count; i++) {
        ug_result *result = &records->results[m->kept.results[i] - records->results];
        *UG_PUSH(kept.results, kept.num_results) = *result;
        *result = (ug_result){0};
    }
    for (int64_t i = 0; i < records->num_results; i++)
        ug_result_free(&records->results[i]);
    free(records->results);
    records->results = kept.results;
    records->num_results = kept.num_results;
}

static int64_t fail_stale_marks(const ug_records *records, const ug_sweep *sweep, ug_result *results, int64_t count)
{
    ug_names seen = {0};
    int64_t failed = 0;
    for (int64_t r = 0; r < sweep->count; r++) {
        const ug_run *run = &records->runs[sweep->runs[r]];
        for (const ug_mark_record *mark = run->marks; mark < run->marks + run->num_marks; mark++) {
            if (mark->glob && mark->reason && mark->place && ug_names_find(&seen, mark->glob) < 0) {
                ug_names_add(&seen, mark->glob);
                failed += ug_fail_if_stale(mark, results, count);
            }
        }
    }
    ug_names_free(&seen);
    return failed;
}

/* A mark can be called stale only by a sweep that has all of its results, and lost none as a repeat of another's. */
static void settle_sweeps(const merger *m, ug_merge_notes *notes)
{
    ug_records *records = m->records;
    for (int64_t s = 0, first = 0, end = 0; s < m->sweeps.count; s++, first = end) {
        while (end < records->num_results && sweep_of(m, &records->results[end]) == s)
            end++;
        char *gaps = ug_sweep_gaps(records, &m->sweeps.items[s]);
        if (gaps)
            ug_append(&notes->gaps, "\n", "%s", gaps);
        else if (end > first && !m->shares[s])
            notes->stale += fail_stale_marks(records, &m->sweeps.items[s], records->results + first, end - first);
        free(gaps);
    }
}

bool ug_merge(ug_records *records, const ug_names *sources, ug_merge_notes *notes, ug_error *error)
{
    merger m = {records, sources, .shares = ug_alloc((size_t)records->num_runs, sizeof(bool))};
    *notes = (ug_merge_notes){0};
    m.sweeps = ug_sweeps_of(records);
    const bool ok = ug_sweeps_check(&m.sweeps, records, sources, error) && choose_results(&m, error);
    if (ok) {
        notes->repeats = records->num_results - m.kept.count;
        drop_the_rest(&m);
        settle_sweeps(&m, notes);
    }
    ug_sweeps_free(&m.sweeps);
    ug_group_free(&m.kept);
    free(m.conflicts);
    free(m.shares);
    return ok;
}

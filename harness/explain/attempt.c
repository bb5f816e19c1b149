#include "explain/attempt.h"

#include "explain/contracts.h"
#include "explain/stored.h"
#include "run/case_run.h"
#include "run/judge_saved.h"

#include <stdlib.h>
#include <string.h>

typedef struct inspection {
    ug_attempt *attempt;
    ug_history history;
    bool with_contracts, with_tensors;
} inspection;

static void keep_tensors(ug_attempt *a, const ug_trial *trial, const ug_candidate *candidate)
{
    const ug_tensor_spec *specs = a->c.op->tensors;
    for (int t = 0; specs[t].name; t++)
        a->bytes += ug_tensor_bytes(&trial->inputs[t]);
    a->kept = (double)a->bytes <= UG_LARGEST_REPRODUCER;
    for (int t = 0; a->kept && specs[t].name; t++) {
        const ug_tensor *tensor = ug_is_input(&specs[t]) ? &trial->inputs[t] : &candidate->outputs[t];
        const size_t bytes = (size_t)ug_tensor_bytes(tensor);
        a->tensors[t] = *tensor;
        a->tensors[t].data = tensor->data ? memcpy(ug_alloc(bytes + 1, 1), tensor->data, bytes) : NULL;
    }
}

static bool inspect(void *context, const ug_trial *trial, const ug_candidate *candidate, ug_error *error)
{
    const inspection *in = context;
    ug_attempt *a = in->attempt;
    if (!ug_survey_take(&a->survey, trial, candidate, in->history, error))
        return false;
    if (in->with_tensors && ug_attempt_culprit(a))
        keep_tensors(a, trial, candidate);
    a->contracts = in->with_contracts ? ug_contracts_met(trial, candidate, error) : NULL;
    return a->contracts || !in->with_contracts;
}

static bool run_kernel(ug_replay *r, inspection *in, ug_error *error)
{
    ug_suite_case asked = {in->attempt->c};
    ug_plan plan = ug_replay_plan(r, &asked);
    const ug_entry *entry = plan.cases[0].tasks[0].entry;
    const ug_case_settings settings = {.client = &r->catalog.client,
                                       .run = &r->run,
                                       .engine = r->engine,
                                       .timing = r->timing,
                                       .inspector = {in, inspect}};
    in->history = (ug_history){!(entry->info->flags & UG_OWN_MEMORY), entry->home};
    const bool ok = ug_run_case(&plan.cases[0], &settings, &in->attempt->result, error);
    ug_plan_free(&plan);
    return ok;
}

static bool judge_file(const ug_replay *r, inspection *in, ug_error *error)
{
    const ug_saved_judging judging = {r->stored->contract, r->engine, (int)r->run.threads, {in, inspect}};
    ug_names settings = ug_case_pairs(&r->c), map = ug_stored_values(&r->words, "--map");
    ug_saved saved;
    const ug_saved_reading reading = {&settings, &map, UG_SAVED_OUTPUTS};
    const bool ok = ug_saved_open_mapped(&saved, r->c.op, r->file, reading, error) &&
                    ug_judge_saved(&saved, judging, &r->run, &in->attempt->result, error);
    ug_saved_close(&saved);
    ug_names_free(&settings);
    ug_names_free(&map);
    return ok;
}

ug_attempt *ug_attempt_make(ug_replay *replay, const ug_case *c, bool with_contracts, ug_error *error)
{
    ug_attempt *a = ug_alloc(1, sizeof *a);
    inspection in = {a, .with_contracts = with_contracts, .with_tensors = replay->has_kernel && replay->options->save};
    a->c = *c;
    if (replay->has_kernel ? run_kernel(replay, &in, error) : judge_file(replay, &in, error))
        return a;
    ug_attempt_free(a);
    return NULL;
}

void ug_attempt_free(ug_attempt *a)
{
    if (!a)
        return;
    ug_result_free(&a->result);
    ug_survey_free(&a->survey);
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        free(a->tensors[t].data);
    free(a->contracts);
    free(a);
}

const ug_finding *ug_attempt_culprit(const ug_attempt *a)
{
    const ug_finding *chief = &a->survey.findings[a->survey.chief];
    const bool decides = chief->trouble == UG_OUTSIDE_BUDGET ||
                         (chief->trouble == UG_TOO_WIDE && (chief->score.by_bits || ug_spread_counts(&a->c))) ||
                         (chief->trouble == UG_VOID_ELEMENTS && a->result.verdict == UG_UNDECIDED);
    return decides ? chief : NULL;
}

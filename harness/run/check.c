#include "op/saved.h"
#include "run/provenance.h"
#include "run/run.h"
#include "run/verdict.h"
#include "store/store.h"

static bool judge_saved(const ug_check_options *options, const ug_saved *saved, ug_records *records, ug_error *error)
{
    const ug_case *c = &saved->c;
    ug_trial trial = {.c = c, .engine = options->judging.engine, .threads = options->judging.threads};
    if (!ug_terms_parse(c->op, options->contract, &trial.terms, error))
        return false;
    if (ug_terms_unfit(trial.terms, c))
        return ug_fail(error, "%s", ug_terms_unfit(trial.terms, c));

    ug_tensor inputs[UG_MAX_TENSORS];
    ug_candidate candidate = {0};
    ug_case_tensors(c, inputs);
    trial.inputs = inputs;
    for (int t = 0; c->op->tensors[t].name; t++)
        (ug_is_input(&c->op->tensors[t]) ? inputs : candidate.outputs)[t] = saved->tensors[t];

    ug_result *result = UG_PUSH(records->results, records->num_results);
    *result = ug_result_for(c, "saved", trial.terms, &records->runs[0]);
    result->verdict = UG_PASS;
    result->replay = ug_copy(options->judging.command);
    return ug_judge_results(&trial, &candidate, &result, 1, error);
}

bool ug_check_file(const ug_check_options *options, ug_records *records, ug_error *error)
{
    const ug_judging_options *judging = &options->judging;
    ug_catalog catalog;
    ug_saved saved = {0};
    ug_journal *journal = NULL;
    *records = (ug_records){0};
    ug_run *run = UG_PUSH(records->runs, records->num_runs);
    *run = ug_run_blank();
    run->command = ug_copy(judging->command);
    run->seed = 0;
    run->threads = judging->threads;

    bool ok = ug_catalog_open(&catalog, &judging->catalog, error) && ug_run_describe(run, &catalog, false, error);
    const ug_op *op = ok ? ug_find_op(&catalog.ops, options->op, error) : NULL;
    ok = op && ug_saved_open(&saved, op, options->path, options->settings, UG_SAVED_OUTPUTS, error);
    if (ok && judging->output) {
        journal = ug_journal_open(judging->output, NULL, error);
        ok = journal != NULL;
    }
    ok = ok && judge_saved(options, &saved, records, error) && (!journal || ug_journal_commit(journal, records, error));
    ug_journal_close(journal);
    ug_saved_close(&saved);
    ug_catalog_close(&catalog);
    return ok;
}

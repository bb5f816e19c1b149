#include "run/judge_saved.h"
#include "run/provenance.h"
#include "run/run.h"
#include "store/store.h"

static bool judge_saved(const ug_check_options *options, const ug_saved *saved, ug_records *records, ug_error *error)
{
    const ug_saved_judging judging = {options->contract, options->judging.engine, options->judging.threads};
    ug_result *result = UG_PUSH(records->results, records->num_results);
    const bool ok = ug_judge_saved(saved, judging, &records->runs[0], result, error);
    result->replay = ug_copy(options->judging.command);
    return ok;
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
    const ug_saved_reading reading = {options->settings, options->map, UG_SAVED_OUTPUTS};
    ok = op && ug_saved_open_mapped(&saved, op, options->path, reading, error);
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

#include "run/judge_saved.h"

#include "run/verdict.h"

bool ug_judge_saved(const ug_saved *saved, ug_saved_judging judging, const ug_run *run, ug_result *result,
                    ug_error *error)
{
    const ug_case *c = &saved->c;
    ug_trial trial = {.c = c, .engine = judging.engine, .threads = judging.threads};
    *result = ug_result_blank();
    if (!ug_terms_parse(c->op, judging.contract, &trial.terms, error))
        return false;
    if (ug_terms_unfit(trial.terms, c))
        return ug_fail(error, "%s", ug_terms_unfit(trial.terms, c));

    ug_tensor inputs[UG_MAX_TENSORS];
    ug_candidate candidate = {0};
    ug_case_tensors(c, inputs);
    trial.inputs = inputs;
    for (int t = 0; c->op->tensors[t].name; t++)
        (ug_is_input(&c->op->tensors[t]) ? inputs : candidate.outputs)[t] = saved->tensors[t];

    int64_t written = 0;
    for (int t = 0; c->op->tensors[t].name; t++)
        written += candidate.outputs[t].data ? ug_case_written(c, inputs, t) : 0;
    if (written == 0)
        return ug_fail(error, "with these inputs %s leaves its outputs untouched, so there is nothing to judge",
                       c->op->name);

    *result = ug_result_for(c, "saved", trial.terms, run);
    result->verdict = UG_PASS;
    return ug_judge_results(&trial, &candidate, &result, 1, error) &&
           (!judging.inspector.inspect ||
            judging.inspector.inspect(judging.inspector.context, &trial, &candidate, error));
}

#include "run/marks.h"

#include "run/verdict.h"

#include <stdlib.h>
#include <string.h>

static const ug_result *judged_sibling(const char *kernel, const ug_result *const *siblings, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (strcmp(siblings[i]->kernel, kernel) == 0 && siblings[i]->num_outputs > 0)
            return siblings[i];
    return NULL;
}

static void compare_bits(const ug_same_bits *rule, ug_result *result, const ug_result *model)
{
    ug_append(&result->checks, " ", "same_bits");
    for (int64_t i = 0; i < UG_MIN(result->num_outputs, model->num_outputs); i++) {
        const ug_output *output = &result->outputs[i];
        const bool covered = rule->outputs.count == 0 || ug_names_find(&rule->outputs, output->tensor) >= 0;
        if (!covered || strcmp(output->digest, model->outputs[i].digest) == 0)
            continue;
        ug_result_blame(result, UG_FAIL, "%s: its bits differ from %s's, and the suite asks for same_bits",
                        output->tensor, model->kernel);
        ug_result_note_failed(result, "same_bits");
    }
}

bool ug_check_same_bits(const ug_suite *suite, ug_result *result, const ug_result *const *siblings, int64_t count)
{
    bool compared = false;
    for (int64_t i = 0; i < suite->num_same_bits && result->num_outputs > 0; i++) {
        const ug_same_bits *rule = &suite->same_bits[i];
        const int64_t place =
            strcmp(rule->op->name, result->op) == 0 ? ug_names_find(&rule->kernels, result->kernel) : 0;
        const ug_result *model = NULL;
        for (int64_t k = 0; k < place && !model; k++)
            model = judged_sibling(rule->kernels.items[k], siblings, count);
        if (model)
            compare_bits(rule, result, model);
        compared |= model != NULL;
    }
    return compared;
}

void ug_mark_known(const ug_suite *suite, ug_result *result)
{
    for (const ug_known *known = suite->known; known != suite->known + suite->num_known; known++) {
        if (known->twin && !result->twin && ug_glob(known->glob, result->id))
            result->twin = ug_copy(known->twin);
        const bool caught = !known->twin || result->verdict != UG_UNDECIDED;
        if (ug_verdict_is_bad(result->verdict) && caught && ug_glob(known->glob, result->id)) {
            char *causes = result->reason;
            result->reason = ug_format("%s (%s)\n%s", known->reason, known->place, causes);
            result->verdict = UG_KNOWN;
            free(causes);
        }
    }
}

/* A defect may lie in the cases that were skipped. A planted fault must be caught in those that ran. */
static bool upholds_mark(const ug_result *result)
{
    return result->twin ? result->verdict == UG_KNOWN : result->verdict != UG_PASS;
}

int64_t ug_fail_if_stale(const ug_mark_record *mark, ug_result *results, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (upholds_mark(&results[i]) && results[i].id && ug_glob(mark->glob, results[i].id))
            return 0;
    int64_t failed = 0;
    for (int64_t i = 0; i < count; i++) {
        if (results[i].verdict == UG_SKIPPED || !results[i].id || !ug_glob(mark->glob, results[i].id))
            continue;
        if (results[i].twin)
            ug_result_blame(&results[i], UG_FAIL, "no case rejects the fault that %s plants", mark->place);
        else
            ug_result_blame(&results[i], UG_FAIL,
                            "it passes, as does all that %s marks as a known defect (%s): remove the mark", mark->place,
                            mark->reason);
        failed++;
    }
    return failed;
}

void ug_fail_stale_marks(const ug_suite *suite, const ug_plan *plan, ug_records *records)
{
    for (int64_t k = 0; k < suite->num_known; k++) {
        const ug_known *known = &suite->known[k];
        if (!plan->known_filtered[k] && !plan->known_elsewhere[k])
            ug_fail_if_stale(&(ug_mark_record){known->glob, known->reason, known->place}, records->results,
                             records->num_results);
    }
}

void ug_record_open_marks(const ug_suite *suite, const ug_plan *plan, ug_run *run)
{
    for (int64_t k = 0; k < suite->num_known; k++) {
        const ug_known *known = &suite->known[k];
        if (!plan->known_filtered[k] && plan->known_elsewhere[k])
            *UG_PUSH(run->marks, run->num_marks) =
                (ug_mark_record){ug_copy(known->glob), ug_copy(known->reason), ug_copy(known->place)};
    }
}

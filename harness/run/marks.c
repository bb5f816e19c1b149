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
        if (covered && strcmp(output->digest, model->outputs[i].digest) != 0)
            ug_result_blame(result, UG_FAIL, "%s: its bits differ from %s's, and the suite asks for same_bits",
                            output->tensor, model->kernel);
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
    for (int64_t i = 0; i < suite->num_known && ug_verdict_is_bad(result->verdict); i++) {
        const ug_known *known = &suite->known[i];
        if (ug_glob(known->glob, result->id)) {
            char *causes = result->reason;
            result->reason = ug_format("%s (%s)\n%s", known->reason, known->place, causes);
            result->verdict = UG_KNOWN;
            free(causes);
        }
    }
}

static bool is_stale(const ug_known *known, const ug_records *records)
{
    for (int64_t i = 0; i < records->num_results; i++)
        if (records->results[i].verdict != UG_PASS && ug_glob(known->glob, records->results[i].id))
            return false;
    return true;
}

void ug_fail_stale_marks(const ug_suite *suite, const ug_plan *plan, ug_records *records)
{
    for (int64_t k = 0; k < suite->num_known; k++) {
        const ug_known *known = &suite->known[k];
        if (plan->known_in_part[k] || !is_stale(known, records))
            continue;
        for (int64_t i = 0; i < records->num_results; i++)
            if (ug_glob(known->glob, records->results[i].id))
                ug_result_blame(&records->results[i], UG_FAIL,
                                "it passes, as does all that %s marks as a known defect (%s): remove the mark",
                                known->place, known->reason);
    }
}

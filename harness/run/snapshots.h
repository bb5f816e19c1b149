/* Judges each of a model's kernels on the inputs that it really received. */
#ifndef UG_RUN_SNAPSHOTS_H
#define UG_RUN_SNAPSHOTS_H

#include "run/case_run.h"
#include "run/schedule.h"

/* Variants that share kernels often give the very same bits, which are judged once. All zeros is empty. */
typedef struct ug_judgements {
    struct ug_judgement {
        uint64_t key;
        ug_result result;
    } * items;
    int64_t count;
} ug_judgements;

void ug_judgements_free(ug_judgements *known);

/* Adds outputs and causes to `result`, for the audits among the steps that the log has. */
bool ug_judge_snapshots(const ug_schedule *schedule, const ug_model *model, const ug_logbook *log,
                        const ug_case_settings *settings, ug_judgements *known, ug_result *result, ug_error *error);

/* A new string: "step 1, block1.norm (rms_norm/portable)". */
char *ug_show_post(const ug_post *post, int64_t step);

#endif

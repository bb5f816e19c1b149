/* From what a worker saw and what the oracle found, to a result. */
#ifndef UG_RUN_VERDICT_H
#define UG_RUN_VERDICT_H

#include "oracle/oracle.h"
#include "store/records.h"
#include "worker/protocol.h"

/* A result that names its case and is, so far, skipped. */
ug_result ug_result_for(const ug_case *c, const char *kernel, ug_terms terms, const ug_run *run);

/* Adds a cause. A verdict only ever gets worse: pass, undecided, fail. */
void ug_result_blame(ug_result *result, ug_verdict verdict, const char *format, ...) UG_PRINTF(3);

void ug_result_note_failed(ug_result *result, const char *check);

ug_verdict ug_verdict_of(ug_ending ending); /* if it came with a fault */

/* The result passes if the kernel ran and the guards found nothing; the oracle has yet to speak. */
void ug_result_take_outcome(ug_result *result, const ug_outcome *outcome);
void ug_result_take_timings(ug_result *result, const ug_timings *timings, const char *method, bool cold);
void ug_result_take_floor(ug_result *result, ug_work work, const ug_run *run);

/* Judges the candidates in one pass, into results[i]. */
bool ug_judge_results(const ug_trial *trial, ug_candidate *candidates, ug_result *const *results, int count,
                      ug_error *error);

/* Is shown a kernel's inputs and outputs once they are judged, and before they are freed. */
typedef struct ug_inspector {
    void *context;
    bool (*inspect)(void *context, const ug_trial *trial, const ug_candidate *candidate, ug_error *error);
} ug_inspector;

#endif

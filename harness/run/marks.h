/* A suite's `same_bits`, `known` and `planted`, applied to results. */
#ifndef UG_RUN_MARKS_H
#define UG_RUN_MARKS_H

#include "run/plan.h"
#include "store/records.h"

/* Fails `result` if its bits differ from those of a kernel before it in a `same_bits`. `siblings` are all the results
 * of its case. Returns whether it was compared with one. */
bool ug_check_same_bits(const ug_suite *suite, ug_result *result, const ug_result *const *siblings, int64_t count);

/* Turns a bad verdict that the suite expects into `known`, and gives a planted fault its twin. */
void ug_mark_known(const ug_suite *suite, ug_result *result);

/* Once a run is complete: if every result that a `known` covers was run and none was bad, the defect is gone and the
 * mark is stale, so those results fail. So do those of a planted fault that nothing rejected. */
void ug_fail_stale_marks(const ug_suite *suite, const ug_plan *plan, ug_records *records);

/* Notes in `run` the marks that other shards' results must decide. */
void ug_record_open_marks(const ug_suite *suite, const ug_plan *plan, ug_run *run);

/* `results` are all those of one device and seed. Gives how many it failed. */
int64_t ug_fail_if_stale(const ug_mark_record *mark, ug_result *results, int64_t count);

#endif

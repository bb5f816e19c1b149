/* One train of a suite, from its model to its variants' results. */
#ifndef UG_RUN_TRAINING_RUN_H
#define UG_RUN_TRAINING_RUN_H

#include "run/case_run.h"

/* As ug_run_case, for a planned case that is a train. */
bool ug_run_training(const ug_planned_case *planned, const ug_catalog *catalog, const ug_case_settings *settings,
                     ug_result *results, ug_error *error);

#endif

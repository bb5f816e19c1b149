/* Paired rounds for a variant of a train. A turn is the first few steps of its training. */
#ifndef UG_RUN_PAIRED_TRAINING_H
#define UG_RUN_PAIRED_TRAINING_H

#include "run/case_run.h"
#include "run/schedule.h"

/* As ug_pairing_time. It leaves alone a variant none of whose kernels has an old build. */
bool ug_pair_training(const ug_catalog *catalog, const ug_case_settings *settings, const ug_schedule *trained,
                      ug_schedule_options options, ug_result *result, ug_error *error);

#endif

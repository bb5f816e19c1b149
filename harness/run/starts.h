/* What a training run starts from: its weights and its data. */
#ifndef UG_RUN_STARTS_H
#define UG_RUN_STARTS_H

#include "run/schedule.h"
#include "store/records.h"
#include "worker/memory_file.h"

/* Makes a program's files, which the caller closes. The weights depend on the seed and their names alone, and are the
 * same numbers in every dtype. A `jitter` other than 0 rounds them afresh, in a way of its own; it leaves their masters
 * alone. */
bool ug_make_program_files(ug_memory_file *files, const ug_schedule *s, const ug_model *model, const ug_run *run,
                           int jitter, ug_error *error);

/* Kernels trust their indices, so this shows each op the batches that hold the least and the greatest. */
bool ug_check_data(const ug_model *model, ug_error *error);

#endif

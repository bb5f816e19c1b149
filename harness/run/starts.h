/* What a training run starts from: its weights and its data. */
#ifndef UG_RUN_STARTS_H
#define UG_RUN_STARTS_H

#include "run/schedule.h"

/* Fills a program's input file. The weights depend on the seed and their names alone, and are the same numbers in
 * every dtype. A `jitter` other than 0 rounds them afresh, in a way of its own; it leaves their masters alone. */
void ug_write_starts(char *file, const ug_schedule *schedule, const ug_model *model, uint64_t seed, int jitter,
                     int threads);

/* Kernels trust their indices, so this shows each op the batches that hold the least and the greatest. */
bool ug_check_data(const ug_model *model, ug_error *error);

#endif

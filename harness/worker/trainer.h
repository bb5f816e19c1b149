/* Runs a program's steps, with every tensor staying on the device. */
#ifndef UG_WORKER_TRAINER_H
#define UG_WORKER_TRAINER_H

#include "worker/memory_file.h"
#include "worker/program.h"

/* Of the outcome it sets the ending, the faults, the warnings, `trespassed` and `exhausted`. The rest is in the
 * output file. */
void ug_train(const ug_device *device, const ug_kernel *kernels, const ug_memory_file files[UG_NUM_FILES],
              ug_outcome *outcome);

#endif

/* Takes one kernel through one case: five launches under the guards, then the timer. */
#ifndef UG_WORKER_JOB_H
#define UG_WORKER_JOB_H

#include "worker/memory_file.h"
#include "worker/protocol.h"

#include <ulpgate/kernel.h>

void ug_job_run(const ug_device *device, const ug_kernel *kernel, const ug_job *job,
                const ug_memory_file files[UG_NUM_FILES], ug_outcome *outcome);

/* For paired rounds: one job at a time is set up, timed a few samples at a time with no checks, and let go. */
void ug_job_hold(const ug_device *device, const ug_kernel *kernel, const ug_job *job,
                 const ug_memory_file files[UG_NUM_FILES], ug_outcome *outcome);
void ug_job_round(int samples, ug_outcome *outcome);
void ug_job_release(ug_outcome *outcome);

#endif

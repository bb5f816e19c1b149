/* Takes samples of a launch until the stopping rule is met; and so measures what the device can do at best. */
#ifndef UG_WORKER_TIMER_H
#define UG_WORKER_TIMER_H

#include "worker/protocol.h"

/* `reset` runs before each sample, outside it, with the launch's context. The launch must have run before. */
bool ug_time(const ug_device *device, ug_launch launch, void (*reset)(void *context), ug_method method,
             ug_timings *timings, ug_error *error);

/* That many samples, after one that is thrown away: another process may just have had the device. */
bool ug_time_round(const ug_device *device, ug_launch launch, void (*reset)(void *context), ug_method method,
                   int samples, ug_timings *timings, ug_error *error);

/* Of one field of the samples: UG_QUANTILE(timings, time_ns, 0.5). */
double ug_timings_quantile(const ug_timings *timings, size_t field, double share);
#define UG_QUANTILE(timings, field, share) ug_timings_quantile((timings), offsetof(ug_timing, field), (share))

bool ug_measure_ceilings(const ug_device *device, ug_ceilings *ceilings, ug_error *error);

#endif

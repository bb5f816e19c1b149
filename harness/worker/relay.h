/* Passes what a worker prints on to stderr, up to a limit for each job, so that a flood cannot fill a log's disk. */
#ifndef UG_WORKER_RELAY_H
#define UG_WORKER_RELAY_H

#include <stdint.h>

typedef struct ug_relay {
    int pipe;      /* the reading end, which does not block; -1 once it has no writer */
    int64_t bytes; /* printed during this job */
} ug_relay;

/* Passes on as much as the pipe can hold. */
void ug_relay_pass(ug_relay *relay);

void ug_relay_end_job(ug_relay *relay);
void ug_relay_close(ug_relay *relay);

#endif

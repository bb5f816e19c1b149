/* A worker runs under a keeper, which outlasts it and the harness just long enough to end all that kernels started. */
#ifndef UG_WORKER_KEEPER_H
#define UG_WORKER_KEEPER_H

#include "core/base.h"

/* Forks, and returns in the child. The keeper ends as the child does, by the same status or signal; or on SIGTERM,
 * which it also gets when the harness dies. */
bool ug_fork_under_keeper(ug_error *error);

#endif

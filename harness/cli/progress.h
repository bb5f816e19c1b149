/* Progress on stderr: a bar with the time left on a terminal, and a plain line now and then elsewhere. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "run/run.h"

typedef struct cli_progress {
    bool terminal;
    double started, last_shown;
    int64_t bad;
} cli_progress;

ug_observer cli_progress_observer(cli_progress *progress);
void cli_progress_clear(const cli_progress *progress);

#endif

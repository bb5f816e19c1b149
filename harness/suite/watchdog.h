/* Lua's limits are checked between instructions, and one library call, such as a pattern match, can take for ever.
 * Such a call cannot be unwound, so the watchdog ends the process, with a message and status 2. It takes SIGALRM. */
#ifndef UG_SUITE_WATCHDOG_H
#define UG_SUITE_WATCHDOG_H

#include <stdbool.h>

/* It waits a little longer than the limit, so that the check which knows the line comes first. */
void ug_watchdog_start(const char *name, double limit_seconds);
void ug_watchdog_pause(bool paused);
void ug_watchdog_stop(void);

#endif

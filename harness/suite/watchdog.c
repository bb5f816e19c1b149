#include "suite/watchdog.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { TICKS_PER_SECOND = 10, SPARE_TICKS = 5 };

static volatile sig_atomic_t ticks_left, is_paused;
static char last_words[512];
static struct sigaction action_before;

static void tick(int number)
{
    (void)number;
    if (is_paused || --ticks_left > 0)
        return;
    const ssize_t written = write(STDERR_FILENO, last_words, strlen(last_words));
    (void)written;
    _exit(2);
}

void ug_watchdog_start(const char *name, double limit_seconds)
{
    const struct timeval period = {.tv_usec = 1000000 / TICKS_PER_SECOND};
    snprintf(last_words, sizeof last_words, "ulpgate: %.256s: still in one library call at the limit of %g s\n", name,
             limit_seconds);
    ticks_left = (int)(limit_seconds * TICKS_PER_SECOND) + SPARE_TICKS;
    is_paused = false;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, &action_before);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

void ug_watchdog_pause(bool paused)
{
    is_paused = paused;
}

void ug_watchdog_stop(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigaction(SIGALRM, &action_before, NULL);
}

#include "worker/keeper.h"

#include "core/descendants.h"
#include "worker/protocol.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0); /* the core that matters is the worker's */
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(1);
}

static _Noreturn void keep(pid_t worker)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    int status = 0;
    bool ended = false;
    while (!ended && sigwaitinfo(&awaited, NULL) != SIGTERM)
        for (pid_t child = 1; !ended && child > 0; ended = child == worker)
            child = waitpid(-1, &status, WNOHANG);
    if (!ended) {
        kill(worker, SIGKILL);
        waitpid(worker, NULL, 0);
    }
    ug_end_descendants();
    if (!ended || WIFSIGNALED(status))
        die_of(ended ? WTERMSIG(status) : SIGTERM);
    _exit(WEXITSTATUS(status));
}

/* Of the processes in memory, Linux is to end this one first: that costs one result, and not the run. */
static void volunteer_for_oom(void)
{
    FILE *file = fopen("/proc/self/oom_score_adj", "we");
    if (file) {
        fputs("1000", file);
        fclose(file);
    }
}

bool ug_fork_under_keeper(ug_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (poll(&(struct pollfd){UG_WORKER_SOCKET}, 1, 0) > 0) /* the harness hung up before that took effect */
        _exit(0);

    const pid_t keeper = getpid(), worker = fork();
    if (worker < 0)
        return ug_fail(error, "cannot start a process: %s", strerror(errno));
    if (worker > 0) {
        close(UG_WORKER_SOCKET);
        keep(worker);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        _exit(0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    volunteer_for_oom();
    return true;
}

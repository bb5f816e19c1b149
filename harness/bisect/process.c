#include "bisect/process.h"

#include "core/descendants.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_SECONDS 2.0
enum { CANNOT_RUN = 127, SIGNALLED = 128, MOST_COMPLAINT_BYTES = 2000 };

/* These stay blocked and are waited for, so none can slip in between a check and a wait. */
static sigset_t awaited, mask_before;
static bool interrupted;

static void block_signals(void)
{
    static const int always[] = {SIGCHLD, SIGINT, SIGTERM, SIGPIPE};
    struct sigaction on_hangup;
    sigemptyset(&awaited);
    for (int i = 0; i < UG_COUNT(always); i++)
        sigaddset(&awaited, always[i]);
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN) /* not under nohup */
        sigaddset(&awaited, SIGHUP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &mask_before);
}

static bool take_signal(time_t patience_seconds)
{
    const int number = sigtimedwait(&awaited, NULL, &(struct timespec){patience_seconds});
    interrupted |= number > 0 && number != SIGCHLD;
    return number > 0;
}

bool ug_interrupted(void)
{
    while (take_signal(0))
        continue;
    return interrupted;
}

/* An interruption is passed on to the child's group, which then has `grace_seconds` to end. */
static int wait_for(pid_t child, double grace_seconds)
{
    int status = 0;
    bool told = false;
    for (double deadline = 0; waitpid(child, &status, WNOHANG) == 0; take_signal(1)) {
        if (interrupted && !told) {
            told = kill(-child, SIGTERM) == 0;
            deadline = ug_seconds() + grace_seconds;
        }
        if (told && ug_seconds() > deadline)
            kill(child, SIGKILL);
    }
    return WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

bool ug_become_keeper(ug_error *error)
{
    const pid_t parent = getpid();
    block_signals();
    const pid_t child = fork();
    if (child < 0)
        return ug_fail(error, "cannot start a process: %s", strerror(errno));
    if (child > 0)
        _exit(wait_for(child, 1e9));
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    interrupted = getppid() != parent;
    return true;
}

static _Noreturn void become(const char *folder, const char *const *words, int out, int err)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
    const bool ready = dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0 &&
                       freopen("/dev/null", "r", stdin) && chdir(folder) == 0;
    if (ready)
        execvp(words[0], (char *const *)words);
    dprintf(err, "cannot run %s in %s: %s\n", words[0], folder, strerror(errno));
    _exit(CANNOT_RUN);
}

int ug_execute(const char *folder, const char *const *words, int out, int err)
{
    const pid_t child = ug_interrupted() ? -1 : fork();
    if (child == 0)
        become(folder, words, out, err);
    const int status = child < 0 ? CANNOT_RUN : wait_for(child, GRACE_SECONDS);
    ug_end_descendants();
    return status;
}

char *ug_read_tail(int file, int64_t start, int64_t most_bytes)
{
    const int64_t end = lseek(file, 0, SEEK_END), size = UG_MAX(UG_MIN(end - start, most_bytes), 0);
    char *buffer = ug_alloc((size_t)size + 1, 1);
    for (ssize_t length = pread(file, buffer, (size_t)size, end - size); length > 0 && buffer[length - 1] == '\n';)
        buffer[--length] = '\0';
    const char *cut = size < end - start ? strchr(buffer, '\n') : NULL;
    char *text = ug_copy(cut ? cut + 1 : buffer);
    free(buffer);
    return text;
}

char *ug_output_of(const char *folder, const char *const *words, ug_error *error)
{
    const int out = memfd_create("stdout", MFD_CLOEXEC), err = memfd_create("stderr", MFD_CLOEXEC);
    const int status = ug_execute(folder, words, out, err);
    char *text = status == 0 ? ug_read_tail(out, 0, INT64_MAX) : NULL;
    char *complaint = ug_read_tail(err, 0, MOST_COMPLAINT_BYTES);
    if (!text && *complaint)
        ug_fail(error, "%s", complaint);
    else if (!text)
        ug_fail(error, "%s exited with status %d", words[0], status);
    free(complaint);
    close(out);
    close(err);
    return text;
}

bool ug_succeeds(const char *folder, const char *const *words, ug_error *error)
{
    char *text = ug_output_of(folder, words, error);
    const bool succeeded = text != NULL;
    free(text);
    return succeeded;
}

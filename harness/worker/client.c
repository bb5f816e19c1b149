#include "worker/client.h"

#include "core/paths.h"
#include "worker/plugin.h"
#include "worker/turns.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Opening a GPU, importing a library or moving a case can take this long, whatever a launch is allowed. */
#define LEAST_CHORE_SECONDS 300.0
enum { POLL_MS = 100, GRACE_MS = 2000 };

/* The worker gets a process group of its own, so that Ctrl-C reaches only the parent. */
static int spawn(pid_t *process, char *const *arguments, int socket, int printed)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, printed, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, printed, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, socket, UG_WORKER_SOCKET);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int failure = posix_spawnp(process, arguments[0], &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

/* With a Python plugin, the worker is the interpreter, on this installation's own copy of the package. */
static ug_names worker_program(const ug_client *client)
{
    static const char start[] =
        "import sys; sys.path.insert(0, sys.argv.pop(1)); import ulpgate._worker as w; w.main()";
    ug_names line = {0};
    bool python = false;
    for (int64_t i = 0; i < client->plugin_paths->count; i++)
        python |= ug_is_python(client->plugin_paths->items[i]);
    if (python) {
        ug_names_add(&line, client->python);
        ug_names_add(&line, "-c");
        ug_names_add(&line, start);
    }
    *UG_PUSH(line.items, line.count) = ug_library_path(python ? "python" : "worker");
    return line;
}

static bool launch_worker(ug_client *client, ug_error *error)
{
    int ends[2], printed[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return ug_fail(error, "cannot make a socket for the worker: %s", strerror(errno));
    if (pipe2(printed, O_CLOEXEC) != 0) {
        close(ends[0]);
        close(ends[1]);
        return ug_fail(error, "cannot make a pipe for the worker: %s", strerror(errno));
    }
    fcntl(printed[0], F_SETFL, O_NONBLOCK);
    ug_names line = worker_program(client);
    ug_names_add(&line, client->backend);
    ug_names_add(&line, ug_show_number(client->warp_size).text);
    for (int64_t i = 0; i < client->plugin_paths->count; i++)
        ug_names_add(&line, client->plugin_paths->items[i]);
    ug_names_add(&line, NULL);

    const int failure = spawn(&client->process, line.items, ends[1], printed[1]);
    close(ends[1]);
    close(printed[1]);
    client->socket = ends[0];
    client->printed = (ug_relay){printed[0]};
    if (failure) {
        close(printed[0]);
        close(ends[0]);
        client->process = 0;
        ug_fail(error, "cannot start %s: %s", line.items[0], strerror(failure));
    }
    ug_names_free(&line);
    return !failure;
}

static bool has_ended(const ug_client *client)
{
    siginfo_t ended = {0};
    return waitid(P_PID, (id_t)client->process, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0;
}

/* Gives the worker a moment to leave by itself, so that its exit status is its own. */
static int stop_worker(ug_client *client, int grace_ms)
{
    int status = 0;
    if (!client->process)
        return status;
    close(client->socket);
    for (int waited = 0; !has_ended(client); waited++) {
        if (waited >= grace_ms) {
            kill(client->process, SIGTERM);
            kill(client->process, SIGCONT);
        }
        ug_relay_pass(&client->printed);
        usleep(1000);
    }
    kill(-client->process, SIGKILL); /* in case the keeper was killed before it could do its work */
    while (waitpid(client->process, &status, 0) < 0 && errno == EINTR)
        continue;
    ug_relay_close(&client->printed);
    client->process = 0;
    return status;
}

static ug_ending lose_worker(ug_client *client, const char *step, ug_error *error)
{
    const int status = stop_worker(client, GRACE_MS);
    if (WIFSIGNALED(status))
        ug_fail(error, "the worker died of signal %d (%s) during %s%s", WTERMSIG(status), strsignal(WTERMSIG(status)),
                step, WTERMSIG(status) == SIGKILL ? ", as it does when the host runs out of memory" : "");
    else
        ug_fail(error, "the worker exited with status %d during %s", WEXITSTATUS(status), step);
    return UG_CRASHED;
}

/* Waits for a reply that is more than a step. Unless it gives UG_RAN, the worker is gone and `error` says how. */
static ug_ending hear(ug_client *client, double step_seconds, ug_reply *reply, ug_error *error)
{
    const double chore_seconds = UG_MAX(client->timeout_seconds, LEAST_CHORE_SECONDS);
    char step[UG_LIST_SIZE] = "its start";
    double seconds = chore_seconds, deadline = ug_seconds() + seconds;
    while (!(client->stop && *client->stop)) {
        struct pollfd news[] = {{client->socket, POLLIN}, {client->printed.pipe, POLLIN}};
        if (poll(news, UG_COUNT(news), POLL_MS) < 0)
            continue;
        if (news[1].revents)
            ug_relay_pass(&client->printed);
        if (news[0].revents) {
            if (!ug_receive(client->socket, reply, sizeof *reply, NULL))
                return lose_worker(client, step, error);
            if (reply->kind != UG_SAY_STEP && reply->kind != UG_SAY_CHORE) {
                ug_relay_end_job(&client->printed);
                return UG_RAN;
            }
            memcpy(step, reply->step, sizeof step - 1);
            seconds = reply->kind == UG_SAY_STEP ? step_seconds : chore_seconds;
            deadline = ug_seconds() + seconds;
        } else if (has_ended(client)) { /* a child of its own may be holding the socket open */
            return lose_worker(client, step, error);
        } else if (ug_seconds() > deadline) {
            stop_worker(client, 0);
            ug_fail(error, "%s took more than %g s", step, seconds);
            return UG_TIMED_OUT;
        }
    }
    stop_worker(client, 0);
    ug_fail(error, "interrupted");
    return UG_INTERRUPTED;
}

static bool refuse(ug_client *client, const ug_reply *reply, ug_error *error)
{
    stop_worker(client, GRACE_MS);
    return ug_fail(error, "%s",
                   reply->kind == UG_SAY_REFUSAL ? reply->refusal.message : "the worker spoke out of turn");
}

/* A worker that replaces another must offer the same kernels, since jobs name them by their place. */
static bool hear_kernel(ug_client *client, bool first_worker, int64_t index, const ug_kernel_info *kernel)
{
    if (first_worker)
        *UG_PUSH(client->kernels, client->num_kernels) = *kernel;
    return index < client->num_kernels && memcmp(&client->kernels[index], kernel, sizeof *kernel) == 0;
}

static bool start(ug_client *client, ug_error *error)
{
    static ug_reply reply;
    const bool first_worker = client->device.name[0] == '\0';
    if (!launch_worker(client, error))
        return false;
    for (int64_t kernels = 0;;) {
        if (hear(client, LEAST_CHORE_SECONDS, &reply, error) != UG_RAN)
            return false;
        if (reply.kind == UG_SAY_DEVICE) {
            client->device = reply.device;
            return true;
        }
        if (reply.kind != UG_SAY_PLUGIN && reply.kind != UG_SAY_KERNEL)
            return refuse(client, &reply, error);
        if (reply.kind == UG_SAY_PLUGIN && first_worker)
            *UG_PUSH(client->plugins, client->num_plugins) = reply.plugin;
        if (reply.kind == UG_SAY_KERNEL && !hear_kernel(client, first_worker, kernels++, &reply.kernel)) {
            stop_worker(client, 0);
            return ug_fail(error, "a plugin changed while the run was going on");
        }
    }
}

bool ug_client_start(ug_client *client, ug_error *error)
{
    ug_turn_share(client->stop);
    const bool ok = start(client, error);
    ug_turn_end();
    return ok;
}

void ug_client_close(ug_client *client)
{
    if (client->process) {
        ug_turn_begin(client->stop);
        stop_worker(client, GRACE_MS);
        ug_turn_end();
    }
    free(client->plugins);
    free(client->kernels);
    *client = (ug_client){0};
}

/* If the worker died while idle, the send fails; that is no fault of the next kernel, so another worker gets it. */
static bool ask(ug_client *client, const ug_request *request, const int *files, ug_error *error)
{
    if (client->process && ug_send(client->socket, request, sizeof *request, files))
        return true;
    stop_worker(client, 0);
    return start(client, error) && (ug_send(client->socket, request, sizeof *request, files) ||
                                    ug_fail(error, "cannot reach the worker: %s", strerror(errno)));
}

static bool get_outcome(ug_client *client, const ug_request *request, const int *files, ug_outcome *outcome,
                        ug_error *error)
{
    static ug_reply reply;
    if (!ask(client, request, files, error))
        return false;
    const ug_ending ending = hear(client, client->timeout_seconds, &reply, error);
    if (ending != UG_RAN) {
        *outcome = (ug_outcome){.ending = ending, .peak_bytes = -1};
        UG_ADD_LINE(outcome->faults, "%s", error->message);
        return true;
    }
    if (reply.kind != UG_SAY_OUTCOME)
        return refuse(client, &reply, error);
    *outcome = reply.outcome;
    /* A kernel that wrote out of bounds may have damaged more than its guards, and one that ran out of memory
     * may still hold it, so the next one starts afresh. */
    if (outcome->ending == UG_CRASHED || outcome->trespassed || outcome->exhausted)
        stop_worker(client, 0);
    return true;
}

bool ug_client_ask(ug_client *client, const ug_request *request, const int *files, ug_outcome *outcome, ug_error *error)
{
    ug_turns_give_way();
    ug_turn_begin(client->stop);
    const double start = ug_seconds();
    const bool ok = get_outcome(client, request, files, outcome, error);
    outcome->worker_seconds = ug_seconds() - start;
    ug_turn_end();
    return ok;
}

bool ug_client_run(ug_client *client, const ug_job *job, const int files[UG_NUM_FILES], ug_outcome *outcome,
                   ug_error *error)
{
    return ug_client_ask(client, &(ug_request){UG_ASK_JOB, *job}, files, outcome, error);
}

bool ug_client_train(ug_client *client, const int files[UG_NUM_FILES], ug_outcome *outcome, ug_error *error)
{
    return ug_client_ask(client, &(ug_request){UG_ASK_TRAINING}, files, outcome, error);
}

static bool measure_ceilings(ug_client *client, ug_ceilings *ceilings, ug_error *error)
{
    static ug_reply reply;
    if (!ask(client, &(ug_request){UG_ASK_CEILINGS}, NULL, error) ||
        hear(client, LEAST_CHORE_SECONDS, &reply, error) != UG_RAN)
        return false;
    if (reply.kind != UG_SAY_CEILINGS)
        return refuse(client, &reply, error);
    *ceilings = reply.ceilings;
    ug_turn_write_note(ceilings, sizeof *ceilings);
    return true;
}

/* Processes that share a GPU share one measurement, so that their floors are alike. */
bool ug_client_ceilings(ug_client *client, ug_ceilings *ceilings, ug_error *error)
{
    ug_turns_give_way();
    ug_turn_begin(client->stop);
    const bool ok = ug_turn_read_note(ceilings, sizeof *ceilings) || measure_ceilings(client, ceilings, error);
    ug_turn_end();
    return ok;
}

#include "worker/serve.h"

#include "worker/job.h"
#include "worker/keeper.h"
#include "worker/plugin.h"
#include "worker/timer.h"
#include "worker/trainer.h"

#include <fcntl.h>
#include <stdlib.h>

typedef struct server {
    const ug_device *device;
    ug_plugin_opener *open_python;
    ug_kernel *kernels;
    int64_t num_kernels;
} server;

static bool load(server *s, int index, const char *path, ug_error *error)
{
    char *chore = ug_format("the loading of %s", path);
    ug_say_chore(chore);
    free(chore);
    const ug_plugin *plugin = ug_is_python(path) ? s->open_python(path, s->device, error) : ug_plugin_open(path, error);
    if (!plugin)
        return false;
    const ug_plugin_info about = ug_plugin_describe(plugin);
    ug_say(UG_SAY_PLUGIN, &about, sizeof about);
    for (const ug_kernel *const *declared = plugin->kernels; declared && *declared; declared++) {
        ug_kernel_info info;
        if (!ug_kernel_read(*declared, UG_PUSH(s->kernels, s->num_kernels), &info, error))
            return false;
        info.plugin = index;
        ug_say(UG_SAY_KERNEL, &info, sizeof info);
    }
    return true;
}

static bool start(server *s, int count, char **arguments, ug_error *error)
{
    ug_say_chore("the opening of the device");
    s->device = ug_device_open(arguments[0], (int)strtol(arguments[1], NULL, 10), error);
    if (!s->device)
        return ug_fail(error, "the %s backend cannot be used: %s", arguments[0], error->message);
    for (int i = 2; i < count; i++)
        if (!load(s, i - 2, arguments[i], error))
            return ug_fail(error, "cannot load the plugin %s: %s", arguments[i], error->message);
    ug_device_info info = s->device->info;
    info.can_trace = s->device->can_trace && s->device->can_trace();
    ug_say(UG_SAY_DEVICE, &info, sizeof info);
    return true;
}

static void carry_out(const server *s, const ug_request *request, const ug_memory_file *files, ug_outcome *outcome)
{
    const ug_job *job = &request->job;
    if (request->kind == UG_ASK_TRAINING)
        ug_train(s->device, s->kernels, files, outcome);
    else if (request->kind == UG_ASK_HOLD)
        ug_job_hold(s->device, &s->kernels[job->kernel], job, files, outcome);
    else if (request->kind == UG_ASK_ROUND)
        ug_job_round(request->samples, outcome);
    else if (request->kind == UG_ASK_RELEASE)
        ug_job_release(outcome);
    else
        ug_job_run(s->device, &s->kernels[job->kernel], job, files, outcome);
}

static bool answer_job(const server *s, const ug_request *request, const int *descriptors, ug_error *error)
{
    static ug_outcome outcome;
    ug_memory_file files[UG_NUM_FILES] = {0};
    bool ok = true;
    for (int i = 0; i < UG_NUM_FILES && request->kind != UG_ASK_ROUND && request->kind != UG_ASK_RELEASE; i++)
        ok = ug_memory_file_map(&files[i], descriptors[i], i == UG_OUTPUT_FILE, error) && ok;
    if (ok)
        carry_out(s, request, files, &outcome);
    for (int i = 0; i < UG_NUM_FILES; i++)
        ug_memory_file_close(&files[i]);
    fflush(stdout);
    if (ok)
        ug_say(UG_SAY_OUTCOME, &outcome, sizeof outcome);
    return ok;
}

static bool answer_ceilings(const server *s, ug_error *error)
{
    ug_ceilings ceilings;
    if (!ug_measure_ceilings(s->device, &ceilings, error))
        return false;
    ug_say(UG_SAY_CEILINGS, &ceilings, sizeof ceilings);
    return true;
}

int ug_serve(int count, char **arguments, ug_plugin_opener *open_python)
{
    static ug_request request;
    static server s;
    if (count < 2 || fcntl(UG_WORKER_SOCKET, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("This is ulpgate's worker, which only ulpgate starts.\n", stderr);
        return 2;
    }
    s.open_python = open_python;
    setvbuf(stdout, NULL, _IOLBF, 0); /* a crash must not take the lines before it along */
    ug_error error;
    int files[UG_NUM_FILES] = {-1, -1, -1};
    bool ok = ug_fork_under_keeper(&error) && start(&s, count, arguments, &error);
    while (ok && ug_receive(UG_WORKER_SOCKET, &request, sizeof request, files))
        ok = request.kind == UG_ASK_CEILINGS ? answer_ceilings(&s, &error) : answer_job(&s, &request, files, &error);
    if (!ok)
        ug_say(UG_SAY_REFUSAL, &error, sizeof error);
    return ok ? 0 : 2;
}

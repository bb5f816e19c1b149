#include "cluster/slurm.h"

#include "bisect/process.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_COMPLAINT_BYTES = 2000 };

/* Variables such as SQUEUE_PARTITION would hide our jobs, and SBATCH_WAIT would hold up the other arrays. */
static ug_names environment(void)
{
    static const char *const unwanted[] = {"SQUEUE_*", "SCANCEL_*", "SBATCH_WAIT=*"};
    ug_names kept = {0};
    for (char **variable = environ; *variable; variable++) {
        bool wanted = true;
        for (int i = 0; i < UG_COUNT(unwanted); i++)
            wanted &= !ug_glob(unwanted[i], *variable);
        if (wanted)
            ug_names_add(&kept, *variable);
    }
    ug_names_add(&kept, NULL);
    return kept;
}

static int spawn(pid_t *process, const char *const *words, int out, int err)
{
    ug_names variables = environment();
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
    const int failure = posix_spawnp(process, words[0], &files, NULL, (char *const *)words, variables.items);
    posix_spawn_file_actions_destroy(&files);
    ug_names_free(&variables);
    return failure;
}

/* What the command printed, as a new string; or NULL, with what it complained of. */
static char *ask(const char *const *words, ug_error *error)
{
    const int out = memfd_create("stdout", MFD_CLOEXEC), err = memfd_create("stderr", MFD_CLOEXEC);
    pid_t process = 0;
    int status = -1;
    const int failure = out < 0 || err < 0 ? EMFILE : spawn(&process, words, out, err);
    while (!failure && waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    char *complaint = ug_read_tail(err, 0, MOST_COMPLAINT_BYTES);
    char *text = status == 0 ? ug_read_tail(out, 0, INT64_MAX) : NULL;
    if (failure)
        ug_fail(error, "cannot run Slurm's %s: %s", words[0], strerror(failure));
    else if (!text)
        ug_fail(error, "%s failed%s%s", words[0], *complaint ? ": " : "", complaint);
    free(complaint);
    if (out >= 0)
        close(out);
    if (err >= 0)
        close(err);
    return text;
}

char *ug_slurm_submit(const ug_names *arguments, ug_error *error)
{
    ug_names words = ug_names_split("sbatch --parsable");
    for (int64_t i = 0; i < arguments->count; i++)
        ug_names_add(&words, arguments->items[i]);
    ug_names_add(&words, NULL);
    char *job = ask((const char *const *)words.items, error);
    if (job)
        job[strcspn(job, ";")] = '\0'; /* the cluster's name may follow */
    ug_names_free(&words);
    return job;
}

/* A state that is not listed, as a newer Slurm may have, is waited for. */
static bool is_over(const char *state)
{
    static const char *const endings[] = {"BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE", "FAILED",
                                          "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
    for (int i = 0; i < UG_COUNT(endings); i++)
        if (strcmp(state, endings[i]) == 0)
            return true;
    return false;
}

static bool parse_task(const char *line, ug_slurm_task *task)
{
    char index[24], *end = NULL;
    *task = (ug_slurm_task){0};
    if (sscanf(line, "%63s %23s %31s %95[^\n]", task->name, index, task->state, task->reason) < 3)
        return false;
    task->index = strtoll(index, &end, 10);
    task->over = is_over(task->state);
    return end != index && !*end;
}

bool ug_slurm_list(const char *names, ug_slurm_task **tasks, int64_t *count, ug_error *error)
{
    const ug_label user = ug_show_number(getuid());
    char *text = ask(UG_WORDS("squeue", "--noheader", "--all", "--array", "--states=all", "--user", user.text, "--name",
                              names, "--format=%j %K %T %r"),
                     error);
    char *rest = NULL;
    ug_slurm_task task;
    *tasks = NULL;
    *count = 0;
    if (!text)
        return false;
    for (const char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (parse_task(line, &task))
            *UG_PUSH(*tasks, *count) = task;
    free(text);
    return true;
}

bool ug_slurm_cancel(const char *name, ug_error *error)
{
    char *text = ask(UG_WORDS("scancel", "--user", ug_show_number(getuid()).text, "--name", name), error);
    const bool ok = text != NULL;
    free(text);
    return ok;
}

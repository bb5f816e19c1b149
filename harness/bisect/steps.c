#include "bisect/steps.h"

#include "analysis/figures.h"
#include "bisect/git.h"
#include "bisect/process.h"
#include "core/paths.h"
#include "run/catalog.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOG_TAIL_BYTES = 2000, LONGEST_SAVED_NAME = 60, WORST_STATUS_WITH_RESULTS = 1 };

static bool is_path(const char *name)
{
    return strpbrk(name, "/.") != NULL;
}

/* By its whole path, so that no file of a step's tree can stand in for it. */
static char *find_suite(const ug_steps *steps, const char *name, ug_error *error)
{
    struct stat status;
    if (stat(name, &status) == 0 && S_ISREG(status.st_mode))
        return ug_absolute_path(&steps->scratch, name);
    ug_names shipped = ug_shipped_suites();
    char *file = ug_format("%s.lua", name), *path = ug_names_find(&shipped, name) >= 0 ? ug_suite_path(file) : NULL;
    if (!path && is_path(name))
        ug_fail(error, "cannot read the suite %s: there is no such file", name);
    else if (!path)
        ug_fail_unknown(error, "suite", name, &shipped);
    ug_names_free(&shipped);
    free(file);
    return path;
}

bool ug_steps_open(ug_steps *steps, const ug_bisect_options *options, const char *checkout, ug_error *error)
{
    *steps = (ug_steps){options};
    if (!ug_scratch_folder_open(&steps->scratch, checkout, options->kept, error))
        return false;
    steps->suite = find_suite(steps, options->suite, error);
    return steps->suite && (!options->save || ug_succeeds(".", UG_WORDS("mkdir", "-p", "--", options->save), error));
}

void ug_steps_close(ug_steps *steps)
{
    for (int64_t i = 0; i < steps->count; i++) {
        ug_step *step = steps->items[i];
        free(step->name);
        free(step->brief);
        free(step->folder);
        free(step->failure);
        free(step->log_tail);
        ug_names_free(&step->plugins);
        ug_reading_free(&step->reading);
        free(step);
    }
    free(steps->items);
    free(steps->suite);
    ug_scratch_folder_close(&steps->scratch);
}

ug_step *ug_steps_find(const ug_steps *steps, const char *name)
{
    for (int64_t i = 0; i < steps->count; i++)
        if (strcmp(steps->items[i]->name, name) == 0)
            return steps->items[i];
    return NULL;
}

/* A new string: where the step's log or run goes. */
static char *record_path(const ug_steps *steps, const ug_step *step, const char *extension)
{
    if (!steps->options->save)
        return ug_format("%s/step.%s", step->folder, extension);
    char *name = ug_format("%.*s", LONGEST_SAVED_NAME, step->brief), *path;
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) || strchr(".+-", *c) ? *c : '_';
    char *folder = ug_absolute_path(&steps->scratch, steps->options->save);
    path = ug_format("%s/%02d-%s.%s", folder, step->number, name, extension);
    free(folder);
    free(name);
    return path;
}

/* An earlier bisect may have saved a step of the same number and name. */
static void forget_record(const ug_steps *steps, const ug_step *step, const char *extension)
{
    char *path = record_path(steps, step, extension);
    unlink(path);
    free(path);
}

/* Runs a command in the step's environment. A status above `worst_status` is the step's failure. */
static bool execute(const ug_steps *steps, ug_step *step, const char *what, const char *const *words, int worst_status,
                    ug_error *error)
{
    char *path = record_path(steps, step, "log");
    const int log = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    bool ok = log >= 0 || ug_fail(error, "cannot write %s: %s", path, strerror(errno));
    if (ok) {
        const off_t start = lseek(log, 0, SEEK_END);
        const int status = ug_execute(step->folder, words, log, log);
        if (status > worst_status) {
            step->failure = ug_format("%s exited with status %d", what, status);
            step->log_tail = ug_read_tail(log, start, LOG_TAIL_BYTES);
        }
        close(log);
    }
    free(path);
    return ok && (!ug_interrupted() || ug_fail(error, "interrupted"));
}

/* A new string. No shell sees it, and what is put in is not looked at again. */
static char *fill_in(const char *pattern, const ug_step *step)
{
    char *text = ug_copy("");
    while (*pattern) {
        const bool value = strncmp(pattern, "{value}", strlen("{value}")) == 0;
        const bool folder = strncmp(pattern, "{step}", strlen("{step}")) == 0;
        if (value || folder)
            ug_append(&text, "", "%s", value ? step->name : step->folder);
        else
            ug_append(&text, "", "%c", *pattern);
        pattern = value || folder ? strchr(pattern, '}') + 1 : pattern + 1;
    }
    return text;
}

static void place_plugin(const ug_steps *steps, ug_step *step, const char *pattern)
{
    char *name = fill_in(pattern, step);
    char *path = is_path(name) ? ug_path_at_step(&steps->scratch, step->folder, name) : ug_copy(name);
    if (is_path(name) && access(path, F_OK) != 0 && !step->failure)
        step->failure = ug_format(
            "there is no %s%s", name,
            access(name, F_OK) == 0 ? " in its tree; --setup must build it, or else --keep carries yours over" : "");
    *UG_PUSH(step->plugins.items, step->plugins.count) = path;
    free(name);
}

/* An interpreter in the checkout is the step's own if --setup made it, and otherwise the user's. */
static bool place_python(const ug_steps *steps, const ug_step *step, ug_error *error)
{
    const char *given = steps->options->python ? steps->options->python : getenv("ULPGATE_PYTHON");
    char *name = fill_in(given ? given : "python3", step);
    char *moved = ug_path_at_step(&steps->scratch, step->folder, name), *own = ug_absolute_path(&steps->scratch, name);
    const bool ok = ug_step_set_python(step->folder,
                                       !strchr(name, '/')         ? name
                                       : access(moved, X_OK) == 0 ? moved
                                                                  : own,
                                       error);
    free(name);
    free(moved);
    free(own);
    return ok;
}

ug_step *ug_step_build(ug_steps *steps, const char *name, ug_error *error)
{
    const ug_bisect_options *options = steps->options;
    const char *checkout = steps->scratch.checkout;
    ug_step *step = ug_alloc(1, sizeof *step);
    *UG_PUSH(steps->items, steps->count) = step;
    step->number = (int)steps->count;
    step->name = ug_copy(name);
    step->brief = checkout ? ug_git_show(checkout, name, "%h") : ug_copy(name);
    step->folder = ug_format("%s/%d", steps->scratch.root, step->number);
    forget_record(steps, step, "log");
    forget_record(steps, step, "h5.journal");
    if (!ug_step_make(&steps->scratch, step->folder, name, error) ||
        (options->setup &&
         !execute(steps, step, "--setup", UG_WORDS("./enter", "sh", "-c", "--", options->setup), 0, error)))
        return NULL;
    for (int64_t i = 0; i < options->plugins->count; i++)
        place_plugin(steps, step, options->plugins->items[i]);
    return place_python(steps, step, error) ? step : NULL;
}

static void add_build(ug_names *line, const ug_step *step, const char *prefix)
{
    for (int64_t i = 0; i < step->plugins.count; i++)
        *UG_PUSH(line->items, line->count) = ug_format("--%splugin=%s", prefix, step->plugins.items[i]);
    *UG_PUSH(line->items, line->count) = ug_format("--%spython=%s/python", prefix, step->folder);
}

static ug_names run_command(const ug_steps *steps, const ug_step *step, const char *output)
{
    const ug_bisect_options *options = steps->options;
    ug_names line = {0};
    ug_names_add(&line, "./enter");
    *UG_PUSH(line.items, line.count) = ug_library_path("../../bin/ulpgate");
    ug_names_add(&line, "run");
    ug_names_add(&line, steps->suite);
    *UG_PUSH(line.items, line.count) = ug_format("--output=%s", output);
    add_build(&line, step, "");
    if (options->metric->paired)
        add_build(&line, steps->items[0], "old-");
    else
        ug_names_add(&line, "--no-timing");
    for (int64_t i = 0; i < options->run_options.count; i++)
        ug_names_add(&line, options->run_options.items[i]);
    ug_names_add(&line, NULL);
    return line;
}

static bool same(const char *a, const char *b)
{
    return strcmp(ug_or_empty(a), ug_or_empty(b)) == 0;
}

static bool stayed_fixed(const ug_steps *steps, const ug_run *run, ug_error *error)
{
    const ug_run *first = steps->items[0]->reading.records.runs;
    if (!same(run->suite_text, first->suite_text) || !same(run->files_digest, first->files_digest))
        return ug_fail(error, "%s, or a file of inputs that it names, changed during the bisect",
                       steps->options->suite);
    return same(run->device, first->device) ||
           ug_fail(error, "the device changed during the bisect, from %s to %s", first->device, run->device);
}

bool ug_step_measure(const ug_steps *steps, ug_step *step, ug_reading *reading, ug_error *error)
{
    if (step->failure)
        return true;
    char *output = record_path(steps, step, "h5");
    ug_names line = run_command(steps, step, output);
    ug_reading_free(reading);
    const bool ok =
        execute(steps, step, "ulpgate run", (const char *const *)line.items, WORST_STATUS_WITH_RESULTS, error) &&
        (step->failure ||
         (ug_reading_load(reading, output, error) && stayed_fixed(steps, reading->records.runs, error)));
    ug_names_free(&line);
    free(output);
    return ok;
}

void ug_step_finish(const ug_steps *steps, const ug_step *step)
{
    if (!steps->options->metric->paired || step != steps->items[0])
        ug_remove_folder(step->folder);
}

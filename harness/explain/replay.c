#include "explain/replay.h"

#include "analysis/figures.h"
#include "explain/stored.h"
#include "run/provenance.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A plugin that has moved may be found by the path that the user gave for it. */
static void recall_plugin(ug_replay *r, const char *path)
{
    static const char shipped[] = "lib/ulpgate/";
    const bool is_shipped = strncmp(path, shipped, strlen(shipped)) == 0;
    const char *stem = is_shipped ? path + strlen(shipped) : NULL;
    char *name = stem ? ug_format("%.*s", (int)strcspn(stem, "_./"), stem)
                      : ug_copy(access(path, F_OK) == 0 ? path : ug_stored_namesake(&r->words, path));
    if (!name)
        ug_append(&r->missing, ", ", "%s", path);
    else if (strcmp(name, "references") != 0 && strcmp(name, "kernels") != 0 && ug_names_find(&r->plugins, name) < 0)
        ug_names_add(&r->plugins, name);
    free(name);
}

static bool load(ug_replay *r, ug_error *error)
{
    const ug_catalog_options *given = &r->options->judging.catalog;
    for (int64_t i = 0; i < given->plugins->count; i++)
        ug_names_add(&r->plugins, given->plugins->items[i]);
    for (int64_t i = 0; given->plugins->count == 0 && i < r->stored_run->num_plugins; i++)
        recall_plugin(r, ug_or_empty(r->stored_run->plugins[i].path));

    const char *backend = r->has_kernel ? ug_or_empty(r->stored_run->backend) : "host";
    r->loading = *given;
    r->loading.plugins = &r->plugins;
    r->loading.backend = given->backend ? given->backend : backend;
    r->loading.python = given->python ? given->python : ug_stored_option(&r->words, "--python");
    r->loading.warp_size = ug_glob("host*warp64", ug_or_empty(r->stored->device)) ? 64 : 32;
    if (ug_catalog_open(&r->catalog, &r->loading, error))
        return true;
    if (given->backend || strcmp(backend, "host") == 0 || r->catalog.client.num_plugins > 0)
        return false;
    return ug_fail(error, "it ran on %s, and %s; --backend host tries the kernel's host build",
                   ug_or_empty(r->stored->device), error->message);
}

/* A suite's paths are relative to the suite, so only loading it tells where they lead. */
static char *file_in_suite(const ug_replay *r)
{
    ug_suite suite = {0};
    ug_error ignored;
    char *wanted = ug_case_id(&r->c), *file = NULL;
    const char *name = ug_or_empty(r->stored_run->suite);
    const bool loaded = !ug_glob("/dev/*", name) && ug_catalog_load_suite(&r->catalog, name, &suite, &ignored);
    for (int64_t i = 0; loaded && !file && i < suite.num_cases; i++) {
        char *id = ug_case_id(&suite.cases[i].c);
        file = strcmp(id, wanted) == 0 ? ug_copy(suite.cases[i].c.file) : NULL;
        free(id);
    }
    free(wanted);
    ug_suite_free(&suite);
    return file;
}

static bool find_file(ug_replay *r, ug_error *error)
{
    const char *name = r->c.file, *given = r->options->file;
    if (!name)
        return !given || ug_fail(error, "--file is for a result of saved tensors, and its inputs are generated");
    r->file = given ? ug_copy(given) : r->has_kernel ? file_in_suite(r) : ug_copy(ug_stored_namesake(&r->words, name));
    if (!r->file && access(name, F_OK) == 0)
        r->file = ug_copy(name);
    r->c.file = r->file;
    return r->file ||
           ug_fail(error, "its tensors were in %s, which is not where it was; give its path with --file", name);
}

ug_plan ug_replay_plan(const ug_replay *r, ug_suite_case *asked)
{
    static const ug_names no_filters;
    asked->kernels = (ug_names){(char **)&r->stored->kernel, r->stored->kernel != NULL};
    asked->timed = true;
    return ug_plan_make(&r->catalog, &(ug_suite){.cases = asked, .num_cases = asked->kernels.count},
                        (ug_selection){&no_filters, 0, 1});
}

static bool find_kernel(const ug_replay *r, ug_error *error)
{
    ug_suite_case asked = {r->c};
    ug_plan plan = ug_replay_plan(r, &asked);
    const bool found = plan.num_tasks > 0;
    ug_plan_free(&plan);
    return found || ug_fail(error, "no plugin that is loaded has the kernel '%s' of %s", ug_or_empty(r->stored->kernel),
                            r->c.op->name);
}

bool ug_replay_open(ug_replay *r, ug_error *error)
{
    if (strcmp(ug_or_empty(r->stored->op), "train") == 0)
        return ug_fail(
            error,
            "it is a training run, and explain takes one op; to explain the op that it names, run that in a sweep");
    r->has_kernel = strcmp(ug_or_empty(r->stored_run->backend), "none") != 0;
    r->words = ug_stored_words(r->stored->replay);
    r->run = ug_run_blank();
    r->run.seed = r->stored->seed;
    r->run.threads = r->options->judging.threads;
    r->engine = r->options->judging.engine;
    const char *engine = r->engine == UG_AUTO_ENGINE ? ug_stored_option(&r->words, "--oracle") : NULL;
    if ((engine && !ug_engine_parse(engine, &r->engine, error)) || !load(r, error) ||
        !ug_run_describe(&r->run, &r->catalog, r->has_kernel, error))
        return false;
    if (ug_stored_case(r->stored, &r->catalog.ops, &r->c, error) && (!r->has_kernel || find_kernel(r, error)))
        return find_file(r, error) && (r->has_kernel || r->file || ug_fail(error, "it names no kernel and no file"));
    return r->missing && ug_fail(error, "%s; the run loaded %s, which is gone: give its path with --plugin",
                                 error->message, r->missing);
}

void ug_replay_close(ug_replay *r)
{
    ug_catalog_close(&r->catalog);
    ug_run_free(&r->run);
    ug_names_free(&r->words);
    ug_names_free(&r->plugins);
    free(r->missing);
    free(r->file);
}

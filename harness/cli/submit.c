#include "cluster/submit.h"

#include "analysis/report.h"
#include "cli/run.h"
#include "run/provenance.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SHARDS = 8, MOST_SHARDS = 10000, DEFAULT_RETRIES = 2, MOST_RETRIES = 1000 };

static const cli_option options[] = {
    {"output", "RUN.h5", "store the results here; the shards work in the folder RUN.h5.shards", 'o'},
    {"partition", "NAMES", "run the whole suite on each of these, as a100,h100; may be repeated"},
    {"shards", "N", "tasks in each partition's job array (default 8)"},
    {"sbatch", "OPTION", "give this to sbatch, as --sbatch=--time=30; may be repeated"},
    {"retries", "N", "how often to resubmit a shard that gains no result (default 2)"},
    {"resume", NULL, "go on with an earlier submission, and its jobs if they are still in the queue"},
    {"no-check", NULL, "do not load the suite and the plugins on this machine first"},
    {"require", "GLOB", "exit 2 if no result matches, or one that does is skipped; may be repeated"},
    {"format", "NAME", "of what is printed: md (default), html, junit, csv or json"},
    {"filter", "GLOB", "run only results whose id matches; * crosses /; may be repeated"},
    {"backend", "NAME", "gpu (default: any GPU), host, cuda or hip"},
    {"warp", "N", "the warp width that the host emulates: 32 (default) or 64"},
    PLUGIN_OPTIONS,
    ORACLE_OPTION,
    {"seed", "N", "the seed of the inputs (default 0)"},
    {"seeds", "N", "run the suite for this many seeds, counting up from --seed (default 1)"},
    {"threads", "N", "cores for each shard, and threads for its oracle (default: what Slurm gives)"},
    {"timeout", "S", "seconds that one launch may take (default 120)"},
    {"no-timing", NULL, "judge only"},
    {0},
};

/* From --filter on, the options are those of `run`. A new string, or NULL. */
static char *shard_command(const cli_args *args, bool any_gpu, ug_error *error)
{
    char *program = realpath("/proc/self/exe", NULL), *command = NULL;
    if (!program) {
        ug_fail(error, "cannot find this program's file: %s", strerror(errno));
        return NULL;
    }
    ug_append_argument(&command, program);
    ug_append_argument(&command, "run");
    ug_append_argument(&command, args->words.items[0]);
    bool passed_on = false;
    for (const cli_option *option = options; option->name; option++) {
        const ug_names *values = cli_all(args, option->name);
        passed_on |= strcmp(option->name, "filter") == 0;
        for (int64_t i = 0; passed_on && i < values->count; i++) {
            ug_append(&command, " ", "--%s", option->name);
            if (option->value)
                ug_append_argument(&command, values->items[i]);
        }
    }
    if (any_gpu)
        ug_append(&command, " ", "--backend gpu");
    free(program);
    return command;
}

/* Commas divide names, unless options for sbatch follow the name. */
static ug_names read_partitions(const ug_names *values)
{
    ug_names partitions = {0};
    for (int64_t i = 0; i < values->count; i++) {
        const char *ends = strchr(values->items[i], ' ') ? "" : ",";
        for (const char *name = values->items[i];; name += strcspn(name, ends) + 1) {
            char *one = ug_format("%.*s", (int)strcspn(name, ends), name);
            if (ug_names_find(&partitions, one) < 0)
                ug_names_add(&partitions, one);
            free(one);
            if (!strpbrk(name, ends))
                break;
        }
    }
    return partitions;
}

/* A mistake is found here, and not after a wait in the queue. */
static bool check_suite(const cli_args *args, const char *backend, ug_error *error)
{
    ug_catalog_options on_host = cli_catalog_options(args);
    on_host.suite = args->words.items[0];
    ug_catalog catalog = {0};
    ug_suite suite = {0};
    const bool ok =
        ug_choose("backend", backend, "auto gpu host cuda hip", error) >= 0 &&
        (cli_text(args, "no-check", NULL) || (ug_catalog_open(&catalog, &on_host, error) &&
                                              ug_catalog_load_suite(&catalog, args->words.items[0], &suite, error)));
    ug_suite_free(&suite);
    ug_catalog_close(&catalog);
    return ok;
}

static int run(const cli_args *args, ug_error *error)
{
    double shards = DEFAULT_SHARDS, retries = DEFAULT_RETRIES;
    ug_run_options o;
    if (!cli_run_options(args, &o, error) || !cli_number(args, "shards", 1, MOST_SHARDS, true, &shards, error) ||
        !cli_number(args, "retries", 0, MOST_RETRIES, true, &retries, error) ||
        !ug_report_check_format(cli_text(args, "format", "md"), error))
        return EXIT_USAGE;
    if (!o.judging.output || cli_all(args, "partition")->count == 0) {
        ug_fail(error, "submit needs %s", o.judging.output ? "--partition NAMES" : "-o RUN.h5");
        return EXIT_USAGE;
    }
    const char *backend = o.judging.catalog.backend;
    const bool any_gpu = strcmp(backend, "auto") == 0;
    char *command = check_suite(args, backend, error) ? shard_command(args, any_gpu, error) : NULL;
    if (!command)
        return EXIT_USAGE;

    ug_names partitions = read_partitions(cli_all(args, "partition"));
    const ug_submission submission = {.output = o.judging.output,
                                      .command = command,
                                      .partitions = &partitions,
                                      .sbatch = cli_all(args, "sbatch"),
                                      .num_shards = (int64_t)shards,
                                      .retries = (int64_t)retries,
                                      .cpus = cli_text(args, "threads", NULL) ? o.judging.threads : 0,
                                      .needs_gpu = strcmp(backend, "host") != 0,
                                      .resume = o.resume,
                                      .stop = o.judging.catalog.stop,
                                      .news = stderr};
    ug_records records;
    cli_catch_interruptions();
    const bool ok = ug_submit(&submission, &records, error) && ug_check_outcome(&records, o.required, error);
    ug_names_free(&partitions);
    free(command);
    return cli_conclude(args, &records, ok, error);
}

const cli_command cli_submit = {
    "submit",
    "Run a suite on the partitions of a Slurm cluster, and merge the results",
    "SUITE",
    1,
    1,
    options,
    "It waits for the jobs, and resubmits a shard that was lost, pre-empted or out of time from its journal.\n"
    "Options for one partition follow its name: --partition 'gpu --constraint=a100'.\n"
    "The nodes must see this ulpgate, the current folder and RUN.h5.shards at the same paths.",
    run,
};

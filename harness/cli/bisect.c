#include "bisect/bisect.h"
#include "bisect/process.h"
#include "cli/command.h"
#include "run/rounds.h"

#include <stdlib.h>
#include <string.h>

static const cli_option options[] = {
    {"good", "COMMIT", "a commit from before the change"},
    {"bad", "COMMIT", "one from after it (default: HEAD)"},
    {"values", "A,B,...", "in place of commits: values in order, from the good one to the bad one"},
    {"metric", "NAME", "what moved: verdict (default), error, bits, time or memory"},
    {"setup", "COMMAND", "builds a step, by sh; a step at which it fails is skipped"},
    {"filter", "GLOB", "follow only results whose id matches; may be repeated"},
    PLUGIN_OPTIONS,
    {"keep", "PATH", "give every commit this file or folder as the checkout has it now; may be repeated"},
    {"save", "FOLDER", "store each step's run and log there"},
    {"rounds", "N", "paired rounds for --metric time (default 20)"},
    {"backend", "NAME", "as for run, like those below"},
    {"warp", "N", "the warp width that the host emulates"},
    ORACLE_OPTION,
    {"seed", "N", "the seed of the inputs (default 0)"},
    THREADS_OPTION,
    {"timeout", "S", "seconds that one launch may take (default 120)"},
    {0},
};

/* At commas, unless a backslash comes first. */
static void split_values(const char *text, ug_names *values)
{
    ug_names_add(values, "");
    for (; *text; text++) {
        if (*text == ',') {
            ug_names_add(values, "");
            continue;
        }
        text += text[0] == '\\' && text[1] == ',';
        ug_append(&values->items[values->count - 1], "", "%c", *text);
    }
}

/* `run` would refuse a mistake too, but only after a build. */
static bool hand_on(const cli_args *args, ug_names *words, ug_error *error)
{
    static const char *const names[] = {"filter", "rounds", "backend", "warp", "oracle", "seed", "threads", "timeout"};
    for (int n = 0; n < UG_COUNT(names); n++)
        for (int64_t i = 0; i < cli_all(args, names[n])->count; i++)
            *UG_PUSH(words->items, words->count) = ug_format("--%s=%s", names[n], cli_all(args, names[n])->items[i]);
    return cli_judging_options(args, &(ug_judging_options){0}, error) &&
           cli_number(args, "seed", 0, 0x1p53 - 1, true, &(double){0}, error) &&
           cli_number(args, "rounds", UG_LEAST_ROUNDS, UG_MOST_ROUNDS, true, &(double){0}, error) &&
           cli_number(args, "timeout", 0.001, 1e6, false, &(double){0}, error) &&
           ug_choose("backend", cli_text(args, "backend", "auto"), "auto host cuda hip", error) >= 0;
}

static bool has_placeholder(const char *command, const char *placeholder)
{
    const char *at = command ? strstr(command, placeholder) : NULL;
    return at && (at == command || at[-1] != '$');
}

static bool read_options(const cli_args *args, ug_bisect_options *o, ug_error *error)
{
    *o = (ug_bisect_options){.good = cli_text(args, "good", NULL),
                             .bad = cli_text(args, "bad", "HEAD"),
                             .metric = ug_find_metric(cli_text(args, "metric", "verdict"), error),
                             .setup = cli_text(args, "setup", NULL),
                             .suite = args->words.items[0],
                             .plugins = cli_all(args, "plugin"),
                             .python = cli_text(args, "python", NULL),
                             .kept = cli_all(args, "keep"),
                             .save = cli_text(args, "save", NULL),
                             .progress = stderr};
    for (int64_t i = 0; i < cli_all(args, "values")->count; i++)
        split_values(cli_all(args, "values")->items[i], &o->values);
    if (!o->metric || !hand_on(args, &o->run_options, error))
        return false;
    if (o->values.count > 0 && (o->good || cli_text(args, "bad", NULL) || o->kept->count > 0))
        return ug_fail(error, "--values goes without --good, --bad and --keep, which are for commits");
    if (!o->good && o->values.count == 0)
        return ug_fail(error, "bisect needs --good COMMIT or --values A,B,...");
    if (o->plugins->count == 0)
        return ug_fail(error, "bisect needs --plugin, since ulpgate's own kernels stay fixed");
    if (has_placeholder(o->setup, "{value}") || has_placeholder(o->setup, "{step}"))
        return ug_fail(error, "in --setup, write \"$ULPGATE_VALUE\" and \"$ULPGATE_STEP\"; {value} and {step} are for "
                              "--plugin and --python");
    return o->metric->paired || !cli_text(args, "rounds", NULL) || ug_fail(error, "--rounds is for --metric time");
}

static int run(const cli_args *args, ug_error *error)
{
    ug_bisect_options o;
    const bool ok = read_options(args, &o, error) && ug_become_keeper(error);
    const ug_finding finding = ok ? ug_bisect(&o, stdout, error) : UG_NO_FINDING;
    ug_names_free(&o.values);
    ug_names_free(&o.run_options);
    if (finding == UG_NO_FINDING)
        return ok && ug_interrupted() ? EXIT_INTERRUPTED : EXIT_USAGE;
    return finding == UG_FOUND_EXACTLY ? EXIT_PASSED : EXIT_FAILED;
}

const cli_command cli_bisect = {
    "bisect",
    "Find the commit or version at which results moved",
    "SUITE",
    1,
    1,
    options,
    "Each commit is built in a scratch copy, which --plugin's paths then refer to. The suite stays as it is now.\n"
    "--setup gets $ULPGATE_VALUE, the commit or value, and $ULPGATE_STEP, a folder of its own. In --plugin and\n"
    "--python they are {value} and {step}.\n"
    "  ulpgate bisect edges --good v1.2 --setup make --plugin build/mine.so --filter '*/mine' --metric error\n"
    "Exit status: 0 found; 1 narrowed to a range; 2 bad usage, or ends that do not differ or do not repeat.",
    run,
};

#include "explain/explain.h"
#include "cli/command.h"

enum { DEFAULT_TRIES = 64, MOST_TRIES = 10000 };

static const cli_option options[] = {
    {"device", "GLOB", "choose among results of one id by their device"},
    {"seed", "N", "or by their seed"},
    {"backend", "NAME", "replay on host, cuda or hip (default: as the run did)"},
    {"plugin", "FILE", "load this in place of the run's plugins; may be repeated"},
    {"python", "PATH", "the interpreter for Python plugins (default: as the run did)"},
    {"file", "FILE", "where the saved tensors of the result are now"},
    {"oracle", "ENGINE", "mpfr, fast or whole (default: as the run did)"},
    THREADS_OPTION,
    {"timeout", "S", "seconds that one launch may take (default 120)"},
    {"tries", "N", "the most smaller cases to try (default 64); 0 keeps the shape"},
    {"output", "FILE", "save the reproducer here (default: OP-KERNEL.safetensors, or a name that is free)", 'o'},
    {"force", NULL, "overwrite the reproducer's file if it exists"},
    {"no-save", NULL, "write no file"},
    {0},
};

static int run(const cli_args *args, ug_error *error)
{
    double seed = -1, tries = DEFAULT_TRIES;
    ug_explain_options o = {.path = args->words.items[0],
                            .id = args->words.items[1],
                            .device = cli_text(args, "device", NULL),
                            .file = cli_text(args, "file", NULL),
                            .save = !cli_text(args, "no-save", NULL),
                            .overwrite = cli_text(args, "force", NULL) != NULL};
    if (!cli_judging_options(args, &o.judging, error) || !cli_number(args, "seed", 0, 0x1p53 - 1, true, &seed, error) ||
        !cli_number(args, "tries", 0, MOST_TRIES, true, &tries, error) ||
        !cli_number(args, "timeout", 0.001, 1e6, false, &o.judging.catalog.timeout_seconds, error))
        return EXIT_USAGE;
    if (!o.save && o.judging.output) {
        ug_fail(error, "--no-save and --output contradict each other");
        return EXIT_USAGE;
    }
    o.seed = (int64_t)seed;
    o.tries = (int)tries;
    o.judging.catalog.backend = cli_text(args, "backend", NULL);
    return ug_explain(stdout, &o, error) ? EXIT_PASSED : EXIT_USAGE;
}

const cli_command cli_explain = {
    "explain",
    "Replay a result, show where and how it is wrong, and shrink it",
    "RUN.h5 ID",
    2,
    2,
    options,
    "ID may be a glob that matches one result. Unless --plugin is given, it runs the plugins that RUN.h5 names.\n"
    "It is no gate: it exits 0 whatever the verdict is.",
    run,
};

#include "analysis/report.h"
#include "cli/command.h"

static const cli_option options[] = {
    OUTPUT_OPTION,
    {"set", "NAME=VALUE", "a param, such as eps=1e-5; may be repeated"},
    {"map", "NAME=KEY", "the file has this tensor or param under another key, as in x=hidden_states; may be repeated"},
    {"contract", "NAME", "where the kernel may round (default: the op's first); NAME+serial allows one long sum"},
    PLUGIN_OPTIONS,
    ORACLE_OPTION,
    THREADS_OPTION,
    {"format", "NAME", "of what is printed: md, html, junit, csv or json (default: plain text)"},
    {0},
};

static int run(const cli_args *args, ug_error *error)
{
    const ug_report_options report = {cli_text(args, "format", NULL), NULL};
    ug_check_options o = {.op = args->words.items[0],
                          .path = args->words.items[1],
                          .settings = cli_all(args, "set"),
                          .map = cli_all(args, "map"),
                          .contract = cli_text(args, "contract", NULL)};
    if (!cli_judging_options(args, &o.judging, error) ||
        (report.format && !ug_report_check_format(report.format, error)))
        return EXIT_USAGE;

    ug_records records;
    const bool ok =
        ug_check_file(&o, &records, error) && (!report.format || ug_report(stdout, &records, &report, error));
    if (ok && !report.format)
        ug_report_result(stdout, &records.results[0]);
    const int status = ok ? cli_status_of(&records) : EXIT_USAGE;
    ug_records_free(&records);
    return status;
}

const cli_command cli_check = {
    "check",
    "Judge tensors that were saved anywhere; needs no GPU",
    "OP FILE",
    2,
    2,
    options,
    "FILE is safetensors or .npz.\n"
    "Keys are the tensor names that `ulpgate describe OP` gives. Outputs that are left out are not judged.\n"
    "Dims come from the shapes; other params from --set, then the file's metadata or scalars, then their defaults.",
    run,
};

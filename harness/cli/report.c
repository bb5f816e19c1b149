#include "analysis/report.h"
#include "cli/command.h"
#include "store/store.h"

static const cli_option options[] = {
    {"format", "NAME", "md (default), csv or json"},
    {"baseline", "KERNEL", "also give each kernel's speed-up over this one"},
    {0},
};

static int run(const cli_args *args, ug_error *error)
{
    const ug_report_options report = {cli_text(args, "format", "md"), cli_text(args, "baseline", NULL)};
    ug_records records = {0};
    const bool ok = ug_report_check_format(report.format, error) &&
                    ug_store_read(args->words.items[0], &records, error) && ug_report(stdout, &records, &report, error);
    ug_records_free(&records);
    return ok ? EXIT_PASSED : EXIT_USAGE;
}

const cli_command cli_report = {
    "report", "Print a stored run", "RUN.h5", 1, 1, options, "It is no gate: it exits 0 whatever the verdicts are.",
    run,
};

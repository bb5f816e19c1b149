#include "analysis/report.h"
#include "analysis/runs.h"
#include "cli/command.h"
#include "store/store.h"

#include <limits.h>

static const cli_option options[] = {
    {"format", "NAME", "md (default), html, junit, csv or json"},
    {"baseline", "KERNEL", "also give each kernel's speed-up over this one"},
    {"filter", "GLOB", "show only results whose id matches; * crosses /; may be repeated"},
    {"plots", "DIR", "also write the plots into this folder, as SVG files; needs gnuplot"},
    {0},
};

static int run(const cli_args *args, ug_error *error)
{
    const ug_report_options report = {cli_text(args, "format", "md"), cli_text(args, "baseline", NULL),
                                      cli_text(args, "plots", NULL)};
    ug_records all = {0};
    bool ok = ug_report_check_format(report.format, error);
    for (int64_t i = 0; ok && i < args->words.count; i++) {
        ug_records records;
        ok = ug_store_read(args->words.items[i], &records, error);
        ug_records_join(&all, &records);
    }
    ok = ok && ug_records_filter(&all, cli_all(args, "filter"), error) && ug_report(stdout, &all, &report, error);
    ug_records_free(&all);
    return ok ? EXIT_PASSED : EXIT_USAGE;
}

const cli_command cli_report = {
    "report",
    "Print stored runs as Markdown, an HTML page, JUnit, CSV or JSON",
    "RUN.h5...",
    1,
    INT_MAX,
    options,
    "Several devices stand side by side. Of several runs on one device, tables show the latest and plots the history.\n"
    "It is no gate: it exits 0 whatever the verdicts are.",
    run,
};

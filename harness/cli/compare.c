#include "analysis/compare.h"
#include "cli/command.h"
#include "store/store.h"

static const cli_option options[] = {
    {"gate", "LIST", "also fail on these, with commas between: error, bits, time"},
    {"filter", "GLOB", "compare only results whose id matches; * crosses /; may be repeated"},
    {"format", "NAME", "md (default), json, csv, junit or html"},
    {0},
};

static int run(const cli_args *args, ug_error *error)
{
    ug_records base = {0}, next = {0};
    ug_gate gate;
    int status = EXIT_USAGE;
    if (ug_gate_parse(cli_all(args, "gate"), &gate, error) && ug_store_read(args->words.items[0], &base, error) &&
        ug_store_read(args->words.items[1], &next, error)) {
        ug_comparison comparison = ug_compare(&base, &next, gate, cli_all(args, "filter"));
        if (ug_comparison_print(stdout, &comparison, cli_text(args, "format", "md"), error) &&
            ug_comparison_is_telling(&comparison, error))
            status = comparison.num_blocking > 0 ? EXIT_FAILED : EXIT_PASSED;
        ug_comparison_free(&comparison);
    }
    ug_records_free(&base);
    ug_records_free(&next);
    return status;
}

const cli_command cli_compare = {
    "compare",
    "Gate a run on an earlier one",
    "BASE.h5 NEW.h5",
    2,
    2,
    options,
    "It exits 1 on a worse verdict, a result that has gone, a looser contract or more peak memory. --gate adds:\n"
    "  error   an error or a bias that grew, although the result still passes\n"
    "  bits    any changed bit in an output that repeats\n"
    "  time    a slowdown: over 1% on a GPU if NEW was run with --old-plugin, and otherwise over 10%",
    run,
};

/* A command is a table of its options, from which both its parser and its help are made, and a function. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "run/run.h"

enum { EXIT_PASSED = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };
enum { MOST_OPTIONS = 32 };

typedef struct cli_option {
    const char *name;
    const char *value; /* its name in the help; NULL for a flag */
    const char *help;
    char letter;
} cli_option;

typedef struct cli_args {
    const struct cli_command *command;
    char *line; /* as a shell would take it */
    ug_names words;
    ug_names values[MOST_OPTIONS];
} cli_args;

typedef struct cli_command {
    const char *name;
    const char *summary;
    const char *words; /* "OP FILE" */
    int least_words, most_words;
    const cli_option *options; /* ends with a NULL name */
    const char *notes;
    int (*run)(const cli_args *args, ug_error *error); /* with EXIT_USAGE or EXIT_INTERRUPTED, it sets the error */
} cli_command;

extern const cli_command cli_run, cli_check, cli_report, cli_compare, cli_explain, cli_bisect, cli_list, cli_describe,
    cli_doctor, cli_merge, cli_submit;

/* argv[0] is the command's name. */
int cli_execute(const cli_command *command, int argc, char **argv, ug_error *error);

/* Options by name. One that the command lacks counts as not given; of one given twice, the last counts. */
const ug_names *cli_all(const cli_args *args, const char *name);
const char *cli_text(const cli_args *args, const char *name, const char *fallback);
bool cli_number(const cli_args *args, const char *name, double least, double most, bool whole, double *value,
                ug_error *error); /* leaves `value` if it is not given */

/* The options that several commands share. */
// clang-format off
#define OUTPUT_OPTION {"output", "RUN.h5", "store the results in this HDF5 file", 'o'}
#define PLUGIN_OPTIONS {"plugin", "FILE", "also load a .so or .py plugin, or upstream or faulty; may be repeated"}, \
                       {"python", "PATH", "the interpreter for Python plugins (default: $ULPGATE_PYTHON, or python3)"}
#define ORACLE_OPTION {"oracle", "ENGINE", "auto (default: mpfr for small cases), mpfr, fast, or whole (fast, and never sampled)"}
#define THREADS_OPTION {"threads", "N", "threads for the oracle (default: all cores); never changes a result"}
// clang-format on

/* Loads the plugins without touching a GPU. */
ug_catalog_options cli_catalog_options(const cli_args *args);
bool cli_judging_options(const cli_args *args, ug_judging_options *options, ug_error *error);
int cli_status_of(const ug_records *records);

#endif

/* What `run` shares with `submit`. */
#ifndef CLI_RUN_H
#define CLI_RUN_H

#include "cli/command.h"

bool cli_run_options(const cli_args *args, ug_run_options *options, ug_error *error);

/* From here on, SIGINT and SIGTERM set the options' `stop`. */
void cli_catch_interruptions(void);

/* Prints the report, frees the records, and gives the exit status. */
int cli_conclude(const cli_args *args, ug_records *records, bool ok, ug_error *error);

#endif

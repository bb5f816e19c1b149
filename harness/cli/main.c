#include "cli/command.h"
#include "run/provenance.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

static const cli_command *const commands[] = {&cli_run,    &cli_check,    &cli_submit,  &cli_merge,
                                              &cli_report, &cli_compare,  &cli_explain, &cli_bisect,
                                              &cli_list,   &cli_describe, &cli_doctor,  NULL};

static void print_usage(FILE *out)
{
    fputs("Usage: ulpgate COMMAND [ARGUMENT]...\n"
          "Times GPU training kernels, and judges them against exact references with no tolerance to pick.\n\n"
          "Commands:\n",
          out);
    for (int i = 0; commands[i]; i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nStart with `ulpgate run smoke`. Each command has --help.\n"
          "Exit status: 0 all passed; 1 a verdict failed; 2 bad usage or input, or nothing judged.\n",
          out);
}

static int dispatch(int argc, char **argv, ug_error *error)
{
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 || strcmp(argv[0], "help") == 0) {
        print_usage(stdout);
        return EXIT_PASSED;
    }
    if (strcmp(argv[0], "--version") == 0) {
        printf("ulpgate %s\n", ug_version());
        return EXIT_PASSED;
    }
    for (int i = 0; commands[i]; i++)
        if (strcmp(argv[0], commands[i]->name) == 0)
            return cli_execute(commands[i], argc, argv, error);
    ug_names names = {0};
    for (int i = 0; commands[i]; i++)
        ug_names_add(&names, commands[i]->name);
    ug_fail_unknown(error, "command", argv[0], &names);
    ug_names_free(&names);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); /* past `ulimit -f` a write fails, as on a full disk */
    ug_error error = {""};
    int status = dispatch(argc - 1, argv + 1, &error);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        ug_fail(&error, "cannot write to standard output: %s", strerror(errno));
        status = EXIT_USAGE;
    }
    if (status >= EXIT_USAGE)
        fprintf(stderr, "ulpgate: %s\n", error.message);
    return status;
}

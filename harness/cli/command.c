#include "cli/command.h"

#include "core/parallel.h"
#include "run/provenance.h"

#include <assert.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HELP = 'h', FIRST_OPTION = 256, MOST_THREADS = 1024, DEFAULT_TIMEOUT_SECONDS = 120 };

static void print_help(const cli_command *command)
{
    printf("Usage: ulpgate %s%s%s [OPTION]...\n%s.\n\nOptions:\n", command->name, *command->words ? " " : "",
           command->words, command->summary);
    for (const cli_option *option = command->options; option->name; option++) {
        char *form =
            option->letter ? ug_format("-%c, --%s", option->letter, option->name) : ug_format("    --%s", option->name);
        if (option->value)
            ug_append(&form, " ", "%s", option->value);
        printf("  %-22s %s\n", form, option->help);
        free(form);
    }
    printf("  %-22s %s\n", "-h, --help", "show this");
    if (command->notes)
        printf("\n%s\n", command->notes);
}

static bool refuse_option(const cli_command *command, const char *word, ug_error *error)
{
    ug_names known = {0};
    for (const cli_option *option = command->options; option->name; option++)
        *UG_PUSH(known.items, known.count) = ug_format("--%s", option->name);
    char *name = ug_format("%.*s", (int)strcspn(word, "="), word);
    if (ug_names_find(&known, name) >= 0)
        ug_fail(error, "%s takes no value", name);
    else
        ug_fail_unknown(error, "option", name, &known);
    free(name);
    ug_names_free(&known);
    return false;
}

static bool parse(cli_args *args, int argc, char **argv, bool *help, ug_error *error)
{
    const cli_command *command = args->command;
    struct option table[MOST_OPTIONS + 2] = {{"help", no_argument, NULL, HELP}};
    char letters[2 * MOST_OPTIONS + 4] = "-:h";
    for (int i = 0; command->options[i].name; i++) {
        assert(i < MOST_OPTIONS);
        const cli_option *option = &command->options[i];
        table[i + 1] = (struct option){option->name, option->value != NULL, NULL,
                                       option->letter ? option->letter : FIRST_OPTION + i};
        if (option->letter)
            snprintf(letters + strlen(letters), 3, "%c%s", option->letter, option->value ? ":" : "");
    }
    for (int at = 1, found = 0; (found = getopt_long(argc, argv, letters, table, NULL)) != -1; at = optind) {
        if (found == '?')
            return refuse_option(command, argv[at], error);
        if (found == ':')
            return ug_fail(error, "%s needs a value", argv[at]);
        if (found == 1)
            ug_names_add(&args->words, optarg);
        *help |= found == HELP;
        for (int i = 0; command->options[i].name; i++)
            if (table[i + 1].val == found)
                ug_names_add(&args->values[i], optarg ? optarg : "");
    }
    for (; optind < argc; optind++)
        ug_names_add(&args->words, argv[optind]);
    if (!*help && args->words.items && args->words.count > command->most_words)
        return ug_fail(error, "'%s' is one argument too many for `ulpgate %s %s`",
                       args->words.items[command->most_words], command->name, command->words);
    return *help || args->words.count >= command->least_words ||
           ug_fail(error, "%s needs %s; see `ulpgate %s --help`", command->name, command->words, command->name);
}

int cli_execute(const cli_command *command, int argc, char **argv, ug_error *error)
{
    cli_args args = {command, ug_copy("ulpgate")};
    for (int i = 0; i < argc; i++)
        ug_append_argument(&args.line, argv[i]);
    bool help = false;
    int status = parse(&args, argc, argv, &help, error) ? EXIT_PASSED : EXIT_USAGE;
    if (status == EXIT_PASSED && help)
        print_help(command);
    else if (status == EXIT_PASSED)
        status = command->run(&args, error);
    free(args.line);
    ug_names_free(&args.words);
    for (int i = 0; i < MOST_OPTIONS; i++)
        ug_names_free(&args.values[i]);
    return status;
}

const ug_names *cli_all(const cli_args *args, const char *name)
{
    static const ug_names none;
    for (int i = 0; args->command->options[i].name; i++)
        if (strcmp(args->command->options[i].name, name) == 0)
            return &args->values[i];
    return &none;
}

const char *cli_text(const cli_args *args, const char *name, const char *fallback)
{
    const ug_names *values = cli_all(args, name);
    return values->count > 0 ? values->items[values->count - 1] : fallback;
}

bool cli_number(const cli_args *args, const char *name, double least, double most, bool whole, double *value,
                ug_error *error)
{
    const char *text = cli_text(args, name, NULL);
    if (!text)
        return true;
    char *end = NULL;
    *value = strtod(text, &end);
    if (end != text && !*end && *value >= least && *value <= most && (!whole || *value == floor(*value)))
        return true;
    return ug_fail(error, "--%s takes %s from %s to %.0f, not '%s'", name, whole ? "a whole number" : "a number",
                   ug_show_number(least).text, most, text);
}

ug_catalog_options cli_catalog_options(const cli_args *args)
{
    return (ug_catalog_options){
        "host", 32, cli_all(args, "plugin"), DEFAULT_TIMEOUT_SECONDS, NULL, cli_text(args, "python", NULL)};
}

bool cli_judging_options(const cli_args *args, ug_judging_options *options, ug_error *error)
{
    double threads = ug_num_cores();
    *options = (ug_judging_options){args->line, cli_text(args, "output", NULL), cli_catalog_options(args)};
    if (!cli_number(args, "threads", 1, MOST_THREADS, true, &threads, error))
        return false;
    options->threads = (int)threads;
    return ug_engine_parse(cli_text(args, "oracle", "auto"), &options->engine, error);
}

int cli_status_of(const ug_records *records)
{
    for (int64_t i = 0; i < records->num_results; i++)
        if (ug_verdict_is_bad(records->results[i].verdict))
            return EXIT_FAILED;
    return EXIT_PASSED;
}

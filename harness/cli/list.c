#include "cli/command.h"

static const cli_option options[] = {
    {"filter", "GLOB", "for cases: only results whose id matches; may be repeated"},
    {"backend", "NAME", "for cases: auto (default), host, cuda or hip"},
    PLUGIN_OPTIONS,
    {0},
};

static void list_ops(const ug_catalog *catalog)
{
    for (int64_t i = 0; i < catalog->ops.count; i++)
        printf("%-16s %s\n", catalog->ops.items[i]->name, catalog->ops.items[i]->doc ? catalog->ops.items[i]->doc : "");
}

static void list_kernels(const ug_catalog *catalog)
{
    static const char row[] = "%-16s %-26s %-8s %-9s %s\n";
    printf(row, "op", "kernel", "backend", "contract", "archs");
    for (int64_t i = 0; i < catalog->ops.count; i++)
        for (const ug_entry *e = catalog->entries; e < catalog->entries + catalog->num_entries; e++)
            if (e->op == catalog->ops.items[i])
                printf(row, e->op->name, e->info->name, e->info->backend, ug_show_terms(e->terms).text,
                       e->info->archs[0] ? e->info->archs : "any");
}

static void list_suites(void)
{
    ug_names suites = ug_shipped_suites();
    for (int64_t i = 0; i < suites.count; i++)
        puts(suites.items[i]);
    ug_names_free(&suites);
}

static bool list_cases(const cli_args *args, const ug_catalog *catalog, ug_error *error)
{
    ug_suite suite;
    const bool ok = ug_catalog_load_suite(catalog, args->words.items[1], &suite, error);
    ug_plan plan = ok ? ug_plan_make(catalog, &suite, (ug_selection){cli_all(args, "filter"), 0, 1}) : (ug_plan){0};
    for (int64_t i = 0; i < plan.num_cases; i++)
        for (int64_t t = 0; t < plan.cases[i].num_tasks; t++)
            puts(plan.cases[i].tasks[t].id);
    ug_plan_free(&plan);
    ug_suite_free(&suite);
    return ok;
}

static void list_all(const ug_catalog *catalog)
{
    puts("Ops:");
    list_ops(catalog);
    puts("\nKernels:");
    list_kernels(catalog);
    puts("\nSuites:");
    list_suites();
}

enum { OPS, KERNELS, SUITES, CASES, ALL };

static int read_subject(const ug_names *words, ug_error *error)
{
    const int subject = words->count ? ug_choose("list", words->items[0], "ops kernels suites cases", error) : ALL;
    if (subject < 0 || (subject == CASES) == (words->count == 2))
        return subject;
    ug_fail(error, "`list cases` takes a SUITE, and the other lists take nothing");
    return -1;
}

static int run(const cli_args *args, ug_error *error)
{
    const int subject = read_subject(&args->words, error);
    if (subject < 0)
        return EXIT_USAGE;
    ug_catalog catalog;
    ug_catalog_options o = cli_catalog_options(args);
    if (subject == CASES) {
        o.backend = cli_text(args, "backend", "auto");
        o.suite = args->words.items[1];
    }
    const bool ok = ug_catalog_open(&catalog, &o, error) && (subject != CASES || list_cases(args, &catalog, error));
    if (ok && subject == OPS)
        list_ops(&catalog);
    if (ok && subject == KERNELS)
        list_kernels(&catalog);
    if (ok && subject == SUITES)
        list_suites();
    if (ok && subject == ALL)
        list_all(&catalog);
    ug_catalog_close(&catalog);
    return ok ? EXIT_PASSED : EXIT_USAGE;
}

const cli_command cli_list = {
    "list",
    "List the ops, kernels and suites, or a suite's result ids",
    "[ops | kernels | suites | cases SUITE]",
    0,
    2,
    options,
    NULL,
    run,
};

#include "cli/command.h"

#include "op/links.h"

#include <stdlib.h>

static const cli_option options[] = {PLUGIN_OPTIONS, {0}};

static void print_row(const char *name, const char *detail, const char *doc)
{
    if (doc)
        printf("  %-16s %-26s %s\n", name, detail, doc);
    else
        printf("  %-16s %s\n", name, detail);
}

static void describe_params(const ug_op *op)
{
    puts("\nParams, with their defaults:");
    for (const ug_param *p = op->params; p->name; p++) {
        char *detail = ug_copy(p->kind == UG_DIM ? "a dim: at least 1" : ug_show_param(p, p->fallback).text);
        for (int i = 0; p->kind == UG_CHOICE && p->choices[i]; i++)
            if (i != p->fallback)
                ug_append(&detail, ", ", "or %s", p->choices[i]);
        print_row(p->name, detail, p->doc);
        free(detail);
    }
}

static void describe_tensors(const ug_op *op)
{
    static const char *const roles[] = {[UG_INPUT] = "input",
                                        [UG_UPSTREAM] = "input of the backward",
                                        [UG_OUTPUT] = "output",
                                        [UG_GRADIENT] = "output of the backward"};
    puts("\nTensors (T is the case's dtype: bf16, f16 or f32):");
    for (const ug_tensor_spec *t = op->tensors; t->name; t++) {
        ug_names axes = ug_names_split(t->shape);
        const int presence = ug_linked_param(op, (int)(t - op->tensors), UG_SETS_PRESENCE);
        const int chooser = ug_linked_param(op, (int)(t - op->tensors), UG_SETS_DTYPE);
        char *detail = ug_format("%s [", chooser < 0 ? ug_dtype_name(t->dtype) : op->params[chooser].name);
        char *role = ug_format("%s%s", roles[t->role],
                               t->ones_if_absent   ? "; 1 if a file lacks it"
                               : t->zero_if_absent ? "; 0 if a file lacks it"
                                                   : "");
        if (presence >= 0)
            ug_append(&role, "; ", "only with %s", op->params[presence].name);
        for (int64_t i = 0; i < axes.count; i++)
            ug_append(&detail, i ? ", " : "", "%s", axes.items[i]);
        ug_append(&detail, "", "]");
        print_row(t->name, detail, role);
        ug_names_free(&axes);
        free(detail);
        free(role);
    }
    if (UG_OP_HAS(op, shapes))
        printf("\n%s", op->shapes);
}

static void describe_contracts(const ug_op *op)
{
    puts("\nContracts (the first is the default):");
    for (const ug_contract *contract = op->contracts; contract->name; contract++) {
        print_row(contract->name, contract->doc ? contract->doc : "", NULL);
        char *points = NULL;
        for (int i = 0; op->points && op->points[i].name; i++)
            if (contract->points[i] != UG_NO_DTYPE)
                ug_append(&points, ", ", "%s to %s", op->points[i].name, ug_dtype_name(contract->points[i]));
        if (points)
            printf("  %-16s may round %s\n", "", points);
        free(points);
    }
    if (op->points && op->points[0].name)
        puts("\nRounding points:");
    for (const ug_point *point = op->points; point && point->name; point++)
        print_row(point->name, point->doc ? point->doc : "", NULL);
}

static void describe(const ug_op *op)
{
    printf("%s: %s\n", op->name, op->doc ? op->doc : "");
    describe_params(op);
    describe_tensors(op);
    describe_contracts(op);
    puts("\nInput patterns (\"edges\" is all but the random ones):");
    for (const ug_pattern *p = op->patterns; p->name; p++)
        printf("  %-16s %s%s\n", p->name, p->random ? "random: " : "", p->doc ? p->doc : "");
}

static int run(const cli_args *args, ug_error *error)
{
    ug_catalog catalog;
    const ug_catalog_options o = cli_catalog_options(args);
    const ug_op *op =
        ug_catalog_open(&catalog, &o, error) ? ug_find_op(&catalog.ops, args->words.items[0], error) : NULL;
    if (op)
        describe(op);
    ug_catalog_close(&catalog);
    return op ? EXIT_PASSED : EXIT_USAGE;
}

const cli_command cli_describe = {
    "describe", "Show an op's params, tensors, contracts and input patterns", "OP", 1, 1, options, NULL, run,
};

/* What differs between the machines, programs and suites of two runs. */
#include "analysis/compare.h"
#include "analysis/figures.h"
#include "core/digest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COPY_RATE_NOISE 0.05

/* A file may hold several runs, so each fact has a set of values. */
typedef struct facts {
    ug_names names;
    ug_names (*values)[2];
    int64_t count;
} facts;

static void add_fact(facts *f, int side, const char *name, const char *value)
{
    int64_t at = ug_names_find(&f->names, name);
    if (at < 0) {
        at = f->count;
        ug_names_add(&f->names, name);
        (void)UG_PUSH(f->values, f->count);
    }
    if (value && *value && ug_names_find(&f->values[at][side], value) < 0)
        ug_names_add(&f->values[at][side], value);
}

static void add_plugin(facts *f, int side, const ug_plugin_record *plugin)
{
    char *name = ug_format("plugin %s", ug_or_empty(plugin->name)), *tools = ug_format("%s, built with", name);
    char *build = ug_format("file %.8s", ug_or_empty(plugin->digest));
    if (plugin->commit && *plugin->commit)
        ug_append(&build, ", ", "commit %s", plugin->commit);
    add_fact(f, side, name, build);
    add_fact(f, side, tools, plugin->compiler);
    free(name);
    free(tools);
    free(build);
}

static void add_run(facts *f, int side, const ug_run *run)
{
    char *program = ug_format("%s %s", ug_or_empty(run->version), ug_or_empty(run->commit));
    add_fact(f, side, "device", run->device);
    add_fact(f, side, "driver", run->driver);
    add_fact(f, side, "processor", run->cpu);
    add_fact(f, side, "suite", run->suite);
    add_fact(f, side, "suite's text", ug_show_digest(ug_digest_text(ug_or_empty(run->suite_text), 0)).text);
    add_fact(f, side, "files of inputs", run->files_digest);
    add_fact(f, side, "seed", ug_show_number((double)run->seed).text);
    add_fact(f, side, "shard", run->shard);
    add_fact(f, side, "ulpgate", program);
    add_fact(f, side, "ulpgate, built with", run->compiler);
    add_fact(f, side, "libraries", run->libraries);
    for (int64_t i = 0; i < run->num_plugins; i++)
        add_plugin(f, side, &run->plugins[i]);
    free(program);
}

static bool same_set(const ug_names *a, const ug_names *b)
{
    for (int64_t i = 0; i < a->count; i++)
        if (ug_names_find(b, a->items[i]) < 0)
            return false;
    return a->count == b->count;
}

static char *joined(const ug_names *values)
{
    char *text = NULL;
    for (int64_t i = 0; i < values->count; i++)
        ug_append(&text, "; ", "%s", values->items[i]);
    return text ? text : ug_copy("none");
}

/* One GPU that copies at another rate is throttled or shared. A host's rate is too noisy to say anything. */
static void compare_copy_rates(ug_comparison *c, const ug_run *base, const ug_run *next)
{
    const double from = base->copy_bytes_per_s, to = next->copy_bytes_per_s;
    if (!ug_same_text(next->arch, "host") && fabs(to / from - 1) > COPY_RATE_NOISE)
        *UG_PUSH(c->differences, c->num_differences) =
            (ug_difference){ug_copy("copy rate"), ug_format("%.0f GB/s", from / 1e9), ug_format("%.0f GB/s", to / 1e9)};
}

void ug_compare_environments(ug_comparison *c, const ug_records *base, const ug_records *next)
{
    const ug_records *const sides[] = {base, next};
    facts f = {0};
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < sides[side]->num_runs; i++)
            add_run(&f, side, &sides[side]->runs[i]);
    for (int64_t i = 0; i < f.count; i++) {
        ug_names *values = f.values[i];
        const bool differs = !same_set(&values[0], &values[1]);
        const bool of_one_side = strstr(f.names.items[i], ", built with") && (!values[0].count || !values[1].count);
        if (differs && !of_one_side)
            *UG_PUSH(c->differences, c->num_differences) =
                (ug_difference){ug_copy(f.names.items[i]), joined(&values[0]), joined(&values[1])};
        if (differs && strcmp(f.names.items[i], "suite's text") == 0)
            ug_names_add(&c->notes, "The suites differ, so results are compared where both have the same id. "
                                    "`--filter` leaves out those that were removed on purpose.");
        ug_names_free(&values[0]);
        ug_names_free(&values[1]);
    }
    if (base->num_runs == 1 && next->num_runs == 1)
        compare_copy_rates(c, base->runs, next->runs);
    ug_names_free(&f.names);
    free(f.values);
}

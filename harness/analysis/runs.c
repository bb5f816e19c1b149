#include "analysis/runs.h"

#include "analysis/figures.h"

#include <stdlib.h>
#include <string.h>

void ug_records_join(ug_records *to, ug_records *from)
{
    for (int64_t i = 0; i < from->num_results; i++) {
        from->results[i].run += to->num_runs;
        *UG_PUSH(to->results, to->num_results) = from->results[i];
    }
    for (int64_t i = 0; i < from->num_runs; i++)
        *UG_PUSH(to->runs, to->num_runs) = from->runs[i];
    free(from->results);
    free(from->runs);
    *from = (ug_records){0};
}

bool ug_records_filter(ug_records *records, const ug_names *globs, ug_error *error)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < records->num_results; i++) {
        bool wanted = globs->count == 0;
        for (int64_t g = 0; g < globs->count; g++)
            wanted |= ug_glob(globs->items[g], ug_or_empty(records->results[i].id));
        if (wanted)
            records->results[kept++] = records->results[i];
        else
            ug_result_free(&records->results[i]);
    }
    records->num_results = kept;
    return kept > 0 || globs->count == 0 || ug_fail(error, "no result's id matches --filter");
}

int ug_compare_runs(const ug_records *records, int64_t a, int64_t b)
{
    const int order = strcmp(ug_or_empty(records->runs[a].started), ug_or_empty(records->runs[b].started));
    return order ? order : (a > b) - (a < b);
}

static char *result_key(const ug_result *result)
{
    return ug_format("%s\n%s\n%lld", ug_or_empty(result->id), ug_or_empty(result->device), (long long)result->seed);
}

ug_group ug_latest_results(const ug_records *records)
{
    ug_group all = ug_all_results(records), latest = {0};
    if (records->num_runs < 2)
        return all;
    ug_groups repeats = ug_group_split(&all, result_key);
    for (int64_t i = 0; i < repeats.count; i++)
        ug_group_add(&latest, ug_latest_of(records, &repeats.items[i]));
    ug_groups_free(&repeats);
    ug_group_free(&all);
    return latest;
}

const ug_result *ug_latest_of(const ug_records *records, const ug_group *group)
{
    const ug_result *latest = group->results[0];
    for (int64_t i = 1; i < group->count; i++)
        if (ug_compare_runs(records, group->results[i]->run, latest->run) > 0)
            latest = group->results[i];
    return latest;
}

static void add_text(char **line, const char *label, const char *text)
{
    if (text && *text)
        ug_append(line, ", ", "%s%s", label, text);
}

static void add_methods(char **line, const ug_group *results)
{
    enum { MOST_METHODS = 8 }; /* there are four, each cold or warm */
    ug_names methods = {0};
    for (int64_t i = 0; i < results->count && methods.count < MOST_METHODS; i++) {
        const ug_result *r = results->results[i];
        char *method = r->method && r->cache ? ug_format("%s (%s cache)", r->method, r->cache) : ug_copy(r->method);
        if (method && ug_names_find(&methods, method) < 0) {
            ug_append(line, methods.count ? " and " : ", ", "%s%s", methods.count ? "" : "timing ", method);
            ug_names_add(&methods, method);
        }
        free(method);
    }
    ug_names_free(&methods);
}

char *ug_describe_run(const ug_run *run, const ug_group *results)
{
    char *line = NULL;
    add_text(&line, "", run->device);
    add_text(&line, "driver ", run->driver);
    add_text(&line, "copy ", ug_show_byte_rate(run->copy_bytes_per_s).text);
    add_text(&line, "GEMM ", ug_show_flop_rate(run->gemm_flops_per_s).text);
    add_methods(&line, results);
    add_text(&line, "suite ", run->suite);
    add_text(&line, "shard ", run->shard);
    add_text(&line, "part ", run->part);
    ug_append(&line, ", ", "seed %lld", (long long)run->seed);
    add_text(&line, "ulpgate ", run->version);
    add_text(&line, "commit ", run->commit);
    for (const ug_plugin_record *plugin = run->plugins; plugin < run->plugins + run->num_plugins; plugin++)
        if (*ug_or_empty(plugin->commit) && !ug_same_text(plugin->commit, run->commit))
            ug_append(&line, ", ", "%s at %s", ug_or_empty(plugin->name), plugin->commit);
    return line;
}

/* The foot of the Markdown report: a line for each run, with what a reader needs to weigh or repeat its figures. */
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/markdown.h"

#include <stdlib.h>

static void add_text(char **line, const char *label, const char *text)
{
    if (text && *text)
        ug_append(line, ", ", "%s%s", label, text);
}

static void add_rate(char **line, const char *label, double per_second, const char *unit)
{
    /* From here on three digits would round to 1000 G. */
    const bool tera = per_second >= 999.5e9;
    const double scaled = per_second / (tera ? 1e12 : 1e9);
    if (per_second > 0)
        ug_append(line, ", ", "%s %.*g %s%s/s", label, scaled < 999.5 ? 3 : 5, scaled, tera ? "T" : "G", unit);
}

static void add_method(ug_names *methods, const ug_result *result)
{
    if (!result->method)
        return;
    char *method = result->cache ? ug_format("%s (%s cache)", result->method, result->cache) : ug_copy(result->method);
    if (ug_names_find(methods, method) < 0)
        ug_names_add(methods, method);
    free(method);
}

static void print_run(FILE *out, const ug_run *run, const ug_names *methods)
{
    char *line = NULL;
    add_text(&line, "", run->device);
    add_text(&line, "driver ", run->driver);
    add_rate(&line, "copy", run->copy_bytes_per_s, "B");
    add_rate(&line, "GEMM", run->gemm_flops_per_s, "FLOP");
    for (int64_t i = 0; i < methods->count; i++)
        ug_append(&line, i ? " and " : ", ", "%s%s", i ? "" : "timing ", methods->items[i]);
    add_text(&line, "suite ", run->suite);
    add_text(&line, "shard ", run->shard);
    ug_append(&line, ", ", "seed %lld", (long long)run->seed);
    add_text(&line, "ulpgate ", run->version);
    add_text(&line, "commit ", run->commit);
    fputs("\nSet-up: ", out);
    ug_markdown_text(out, line);
    fputc('\n', out);
    free(line);
}

void ug_md_setup(FILE *out, const ug_records *records)
{
    ug_names *methods = ug_alloc((size_t)records->num_runs, sizeof *methods);
    for (int64_t i = 0; i < records->num_results; i++) {
        const ug_result *result = &records->results[i];
        if (result->run >= 0 && result->run < records->num_runs)
            add_method(&methods[result->run], result);
    }
    for (int64_t i = 0; i < records->num_runs; i++) {
        print_run(out, &records->runs[i], &methods[i]);
        ug_names_free(&methods[i]);
    }
    free(methods);
}

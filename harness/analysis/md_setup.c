/* The foot of the Markdown report: a line for each run, with what a reader needs to weigh or repeat its figures. */
#include "analysis/formats.h"
#include "analysis/groups.h"
#include "analysis/markdown.h"

#include <stdlib.h>

enum { MOST_METHODS = 8 }; /* there are four, each cold or warm */

static void add_text(char **line, const char *label, const char *text)
{
    if (text && *text)
        ug_append(line, ", ", "%s%s", label, text);
}

static void add_rate(char **line, const char *label, double per_second, const char *unit)
{
    const double four_digits = 999.5; /* from here on, three digits would print with an exponent */
    const bool tera = per_second >= four_digits * 1e9;
    const double scaled = per_second / (tera ? 1e12 : 1e9);
    if (per_second > 0)
        ug_append(line, ", ", "%s %.*g %s%s/s", label, scaled < four_digits ? 3 : 4, scaled, tera ? "T" : "G", unit);
}

static void add_method(ug_groups *methods, const ug_result *result)
{
    if (!result->method)
        return;
    char *method = result->cache ? ug_format("%s (%s cache)", result->method, result->cache) : ug_copy(result->method);
    ug_groups_add(methods, method, result);
    free(method);
}

static void print_run(FILE *out, const ug_run *run, const ug_groups *methods)
{
    char *line = NULL;
    add_text(&line, "", run->device);
    add_text(&line, "driver ", run->driver);
    add_rate(&line, "copy", run->copy_bytes_per_s, "B");
    add_rate(&line, "GEMM", run->gemm_flops_per_s, "FLOP");
    for (int64_t i = 0; i < UG_MIN(methods->count, MOST_METHODS); i++)
        ug_append(&line, i ? " and " : ", ", "%s%s", i ? "" : "timing ", methods->items[i].key);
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
    ug_groups *methods = ug_alloc((size_t)records->num_runs, sizeof *methods);
    for (int64_t i = 0; i < records->num_results; i++) {
        const ug_result *result = &records->results[i];
        if (result->run >= 0 && result->run < records->num_runs)
            add_method(&methods[result->run], result);
    }
    for (int64_t i = 0; i < records->num_runs; i++) {
        print_run(out, &records->runs[i], &methods[i]);
        ug_groups_free(&methods[i]);
    }
    free(methods);
}

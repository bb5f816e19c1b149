/* The tables of the Markdown report: a row for each timed result, and a summary of the others. */
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/groups.h"
#include "analysis/markdown.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static ug_group select_results(const ug_records *records, bool timed)
{
    ug_group group = {0};
    for (int64_t i = 0; i < records->num_results; i++)
        if (ug_result_is_timed(&records->results[i]) == timed)
            ug_group_add(&group, &records->results[i]);
    return group;
}

/* Device and seed get a column only where they tell results apart. */
typedef struct varying {
    bool device, seed;
} varying;

static varying what_varies(const ug_records *records)
{
    varying varies = {0};
    for (int64_t i = 1; i < records->num_results; i++) {
        const ug_result *first = &records->results[0], *result = &records->results[i];
        varies.device |= strcmp(ug_or_empty(result->device), ug_or_empty(first->device)) != 0;
        varies.seed |= result->seed != first->seed;
    }
    return varies;
}

static void add_count(ug_sheet *sheet, const char *title, int64_t count, bool shown)
{
    ug_label label = {""};
    if (shown)
        snprintf(label.text, sizeof label.text, "%lld", (long long)count);
    ug_sheet_add(sheet, title, UG_RIGHT, label.text);
}

/* The heading has the op. */
static void add_case(ug_sheet *sheet, const ug_result *result)
{
    char *id = ug_result_case(result);
    const char *op = ug_or_empty(result->op);
    const bool has_op = strncmp(id, op, strlen(op)) == 0 && id[strlen(op)] == '/';
    ug_sheet_add(sheet, "case", UG_LEFT, has_op ? id + strlen(op) + 1 : id);
    free(id);
}

static void add_times(ug_sheet *sheet, const ug_result *result)
{
    char *time =
        ug_format("%s%s", ug_show_time(result->time_ns).text, ug_result_is_emulated(result) ? " emulated" : "");
    ug_sheet_add(sheet, "time", UG_RIGHT, time);
    free(time);
    ug_sheet_add(sheet, "forward", UG_RIGHT, ug_show_measured_time(result->forward_ns).text);
    ug_sheet_add(sheet, "backward", UG_RIGHT, ug_show_measured_time(result->backward_ns).text);
    ug_sheet_add(sheet, "time/floor", UG_RIGHT, ug_show_ratio(ug_time_over_floor(result)).text);
}

static void add_timed_row(ug_sheet *sheet, const ug_result *result, const ug_report_data *data, varying varies)
{
    add_case(sheet, result);
    ug_sheet_add(sheet, "device", UG_LEFT, varies.device ? result->device : "");
    add_count(sheet, "seed", result->seed, varies.seed);
    ug_sheet_add(sheet, "kernel", UG_LEFT, result->kernel);
    ug_sheet_add(sheet, "verdict", UG_LEFT, ug_verdict_name(result->verdict));
    ug_sheet_add(sheet, "budget used", UG_RIGHT, ug_show_used(result->budget_used).text);
    add_times(sheet, result);
    ug_sheet_add(sheet, "peak memory", UG_RIGHT,
                 result->peak_bytes < 0 ? "" : ug_show_bytes((double)result->peak_bytes).text);
    add_count(sheet, "launches", result->launches, result->launches >= 0);
    if (data->baseline) {
        char *title = ug_format("speed-up over %s", data->baseline);
        ug_sheet_add(sheet, title, UG_RIGHT, ug_show_ratio(data->speedups[result - data->records->results]).text);
        free(title);
    }
}

static void print_op(FILE *out, const ug_group *op, const ug_report_data *data, varying varies)
{
    fputs("\n### ", out);
    ug_markdown_text(out, op->key);
    fputs("\n\n", out);
    ug_sheet sheet = {0};
    ug_groups cases = ug_group_split(op, ug_result_case_key);
    for (int64_t c = 0; c < cases.count; c++)
        for (int64_t i = 0; i < cases.items[c].count; i++)
            add_timed_row(&sheet, cases.items[c].results[i], data, varies);
    ug_groups_free(&cases);
    ug_sheet_finish(&sheet, out);
}

static char *op_key(const ug_result *result)
{
    return ug_copy(ug_or_empty(result->op));
}

void ug_md_timed(FILE *out, const ug_report_data *data)
{
    const varying varies = what_varies(data->records);
    ug_group timed = select_results(data->records, true);
    ug_groups ops = ug_group_split(&timed, op_key);
    for (int64_t i = 0; i < ops.count; i++)
        print_op(out, &ops.items[i], data, varies);
    bool any_emulated = false;
    for (int64_t i = 0; i < timed.count; i++)
        any_emulated |= ug_result_is_emulated(timed.results[i]);
    if (any_emulated)
        fputs("\nEmulated times are of GPU code run on the host, and say nothing of its speed on a GPU.\n", out);
    ug_groups_free(&ops);
    ug_group_free(&timed);
}

static void add_summary_row(ug_sheet *sheet, const ug_group *group, varying varies)
{
    int64_t counts[UG_NUM_VERDICTS] = {0};
    double worst_used = NAN, least_coverage = NAN; /* fmax and fmin pass over NaN */
    for (int64_t i = 0; i < group->count; i++) {
        const ug_result *result = group->results[i];
        counts[result->verdict]++;
        worst_used = fmax(worst_used, result->budget_used);
        least_coverage = fmin(least_coverage, result->coverage);
    }
    const ug_result *first = group->results[0];
    ug_sheet_add(sheet, "op", UG_LEFT, first->op);
    ug_sheet_add(sheet, "kernel", UG_LEFT, first->kernel);
    ug_sheet_add(sheet, "device", UG_LEFT, varies.device ? first->device : "");
    for (ug_verdict verdict = UG_PASS; verdict < UG_NUM_VERDICTS; verdict++)
        add_count(sheet, ug_verdict_name(verdict), counts[verdict], counts[verdict] > 0);
    ug_sheet_add(sheet, "worst budget used", UG_RIGHT, ug_show_used(worst_used).text);
    ug_sheet_add(sheet, "least coverage", UG_RIGHT, ug_show_share(least_coverage).text);
}

static char *kernel_key(const ug_result *result)
{
    return ug_format("%s\n%s", ug_or_empty(result->kernel), ug_or_empty(result->device));
}

void ug_md_untimed(FILE *out, const ug_records *records)
{
    const varying varies = what_varies(records);
    ug_group untimed = select_results(records, false);
    if (untimed.count > 0)
        fprintf(out, "\n### %s\n\n", untimed.count < records->num_results ? "Not timed" : "Verdicts");
    ug_sheet sheet = {0};
    ug_groups ops = ug_group_split(&untimed, op_key);
    for (int64_t i = 0; i < ops.count; i++) {
        ug_groups kernels = ug_group_split(&ops.items[i], kernel_key);
        for (int64_t k = 0; k < kernels.count; k++)
            add_summary_row(&sheet, &kernels.items[k], varies);
        ug_groups_free(&kernels);
    }
    ug_sheet_finish(&sheet, out);
    ug_groups_free(&ops);
    ug_group_free(&untimed);
}

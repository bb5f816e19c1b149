/* The report as one page: every result, the plots, and the set-up. */
#include "analysis/ablation.h"
#include "analysis/charts.h"
#include "analysis/devices.h"
#include "analysis/evidence.h"
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/html.h"
#include "analysis/measures.h"
#include "analysis/paired.h"
#include "analysis/runs.h"
#include "analysis/sweeps.h"
#include "analysis/xml.h"

#include <stdlib.h>

enum { MOST_IN_FULL = 5000, MOST_PLOTS = 200 }; /* more would make the page slow to open */

static char *title_of(const ug_report_data *data)
{
    char *title = ug_copy("ulpgate");
    const ug_records *records = data->records;
    bool one_suite = records->num_runs > 0 && records->runs[0].suite;
    for (int64_t i = 1; i < records->num_runs; i++)
        one_suite &= ug_same_text(records->runs[i].suite, records->runs[0].suite);
    if (one_suite)
        ug_append(&title, ": ", "%s", records->runs[0].suite);
    ug_groups devices = ug_group_split(&data->latest, ug_device_key);
    if (devices.count > 1)
        ug_append(&title, " ", "on %lld devices", (long long)devices.count);
    else if (devices.count == 1 && *devices.items[0].key)
        ug_append(&title, " ", "on %s", devices.items[0].key);
    ug_groups_free(&devices);
    return title;
}

static void print_counts(FILE *out, const ug_report_data *data)
{
    const long long total = data->latest.count, earlier = data->records->num_results - total;
    long long counts[UG_NUM_VERDICTS];
    ug_count_verdicts(&data->latest, counts);
    fprintf(out, "<div class=\"tiles\"><div><b>%lld</b>result%s</div>", total, ug_plural(total));
    for (ug_verdict verdict = UG_PASS; verdict < UG_NUM_VERDICTS; verdict++)
        if (counts[verdict] > 0)
            fprintf(out, "<div><b class=\"%s\">%lld</b>%s</div>", ug_tone_class(ug_verdict_tone(verdict)),
                    counts[verdict], ug_verdict_name(verdict));
    fputs("</div>\n", out);
    if (earlier > 0)
        fprintf(out, "<p>Each is from the latest run that has it; %lld of earlier runs are only in the history.</p>\n",
                earlier);
}

static void print_gaps(FILE *out, const ug_report_data *data)
{
    char *gaps = ug_gaps_behind(data->records, &data->latest), *rest = NULL;
    for (char *line = gaps ? strtok_r(gaps, "\n", &rest) : NULL; line; line = strtok_r(NULL, "\n", &rest)) {
        char *text = ug_format("Results are missing. %s", line);
        ug_html_paragraph(out, text);
        free(text);
    }
    free(gaps);
}

static void add_case(ug_sheet *sheet, const ug_result *result, ug_varying varies)
{
    char *shape = ug_name_shape(result, (ug_varying){.seed = varies.seed});
    ug_sheet_add(sheet, "op", UG_LEFT, result->op);
    ug_sheet_add(sheet, "dtype", UG_LEFT, result->dtype);
    ug_sheet_add(sheet, "shape", UG_LEFT, shape);
    ug_sheet_add(sheet, "inputs", UG_LEFT, result->inputs);
    ug_sheet_add(sheet, "kernel", UG_LEFT, result->kernel);
    free(shape);
}

static void add_result(ug_sheet *sheet, const ug_report_data *data, const ug_result *result, ug_varying varies)
{
    ug_sheet_add(sheet, "verdict", UG_LEFT, ug_verdict_name(result->verdict))->tone = ug_verdict_tone(result->verdict);
    add_case(sheet, result, varies);
    ug_sheet_add(sheet, "device", UG_LEFT, varies.device ? ug_short_device(result) : "");
    ug_sheet_add(sheet, "time", UG_RIGHT, ug_show_result_time(result).text)->value = result->time_ns;
    ug_sheet_figure(sheet, "speed-up", ug_speedup_of(data, result), ug_show_ratio);
    ug_sheet_figure(sheet, "share of floor", 1 / ug_time_over_floor(result), ug_show_floor_share);
    ug_sheet_figure(sheet, "forward", result->forward_ns, ug_show_time);
    ug_sheet_figure(sheet, "backward", result->backward_ns, ug_show_time);
    ug_sheet_figure(sheet, "peak memory", ug_measured(result->peak_bytes), ug_show_bytes);
    ug_sheet_figure(sheet, "launches", ug_measured(result->launches), ug_show_count);
    ug_sheet_figure(sheet, "budget used", result->budget_used, ug_show_used)->tone =
        result->budget_used > 1 ? UG_BAD : UG_PLAIN;
    *UG_PUSH(sheet->details.items, sheet->details.count) =
        ug_sheet_rows(sheet) <= MOST_IN_FULL ? ug_describe_result(result) : ug_copy(ug_or_empty(result->reason));
}

/* What failed comes first, and what was skipped last. */
static int urgency(const ug_result *result)
{
    return ug_verdict_is_bad(result->verdict) ? 2 : result->verdict != UG_SKIPPED;
}

static void print_results(FILE *out, const ug_report_data *data, ug_varying varies)
{
    ug_sheet sheet = {0};
    for (int wanted = 2; wanted >= 0; wanted--)
        for (int64_t i = 0; i < data->latest.count; i++)
            if (urgency(data->latest.results[i]) == wanted)
                add_result(&sheet, data, data->latest.results[i], varies);
    ug_html_heading(out, "Results");
    fputs("<p class=\"faint\">Click a column to sort by it, or a row for its errors and checks.", out);
    if (data->latest.count > MOST_IN_FULL)
        fprintf(out, " Past the first %d, a row has only the reason for its verdict.", MOST_IN_FULL);
    if (data->baseline)
        ug_xml_print(out, " Speed-ups are over %s.", data->baseline);
    fputs("</p>\n", out);
    ug_html_table(out, &sheet);
}

static void add_device_cell(ug_sheet_column *column, const ug_group *row, const char *device)
{
    for (int64_t i = 0; i < row->count; i++) {
        const ug_result *result = row->results[i];
        if (!ug_same_text(result->device, device))
            continue;
        const bool timed = ug_result_is_timed(result), passed = result->verdict == UG_PASS;
        char *text = ug_format("%s%s%s", timed && passed ? "" : ug_verdict_name(result->verdict),
                               timed && !passed ? ": " : "", ug_show_result_time(result).text);
        ug_sheet_cell *cell = ug_column_add(column, text);
        cell->value = result->time_ns;
        cell->tone = timed && passed ? UG_PLAIN : ug_verdict_tone(result->verdict);
        free(text);
        return;
    }
    ug_column_add(column, "");
}

static char *id_and_seed(const ug_result *result)
{
    return ug_format("%s\n%lld", ug_or_empty(result->id), (long long)result->seed);
}

static void print_devices(FILE *out, const ug_group *results, ug_varying varies)
{
    ug_groups rows = ug_group_split(results, id_and_seed), devices = ug_group_split(results, ug_device_key);
    ug_sheet sheet = {0};
    for (int64_t i = 0; i < rows.count; i++)
        add_case(&sheet, rows.items[i].results[0], varies);
    for (const ug_group *device = devices.items; device < devices.items + devices.count; device++) {
        ug_sheet_add_column(&sheet, ug_short_device(device->results[0]), UG_RIGHT);
        for (int64_t i = 0; i < rows.count; i++)
            add_device_cell(&sheet.columns[sheet.num_columns - 1], &rows.items[i], device->key);
    }
    ug_html_heading(out, "Devices");
    ug_html_table(out, &sheet);
    ug_groups_free(&rows);
    ug_groups_free(&devices);
}

static void print_plots(FILE *out, const ug_report_data *data)
{
    ug_charts charts = ug_charts_of(data);
    if (charts.count > 0) {
        ug_html_heading(out, "Plots");
        if (ug_html_plots(out, charts.plots, UG_MIN(charts.count, MOST_PLOTS)) && charts.count > MOST_PLOTS)
            fprintf(out, "<p>Left out: %lld more plots, which --plots writes.</p>\n",
                    (long long)(charts.count - MOST_PLOTS));
    }
    ug_charts_free(&charts);
}

static char *provenance_of(const ug_run *run)
{
    char *text =
        ug_format("%s\nulpgate %s, built by %s with %s\nhost: %s", ug_or_empty(run->command), ug_or_empty(run->version),
                  ug_or_empty(run->compiler), ug_or_empty(run->libraries), ug_or_empty(run->cpu));
    for (const ug_plugin_record *plugin = run->plugins; plugin < run->plugins + run->num_plugins; plugin++)
        ug_append(&text, "\n", "plugin: %s %s", ug_or_empty(plugin->path), ug_or_empty(plugin->commit));
    ug_append(&text, "\n\n", "%s", ug_or_empty(run->suite_text));
    return text;
}

static void print_runs(FILE *out, const ug_records *records)
{
    ug_sheet sheet = {0};
    for (const ug_run *run = records->runs; run < records->runs + records->num_runs; run++) {
        ug_sheet_add(&sheet, "started", UG_LEFT, run->started);
        ug_sheet_add(&sheet, "device", UG_LEFT, run->device);
        ug_sheet_add(&sheet, "driver", UG_LEFT, run->driver);
        ug_sheet_add(&sheet, "suite", UG_LEFT, run->suite);
        ug_sheet_add(&sheet, "shard", UG_LEFT, run->shard);
        ug_sheet_add(&sheet, "part", UG_LEFT, run->part);
        ug_sheet_add(&sheet, "commit", UG_LEFT, run->commit);
        ug_sheet_figure(&sheet, "seed", (double)run->seed, ug_show_count);
        ug_sheet_figure(&sheet, "copy", run->copy_bytes_per_s, ug_show_byte_rate);
        ug_sheet_figure(&sheet, "GEMM", run->gemm_flops_per_s, ug_show_flop_rate);
        *UG_PUSH(sheet.details.items, sheet.details.count) = provenance_of(run);
    }
    ug_html_heading(out, "Set-up");
    ug_html_table(out, &sheet);
}

void ug_report_html(FILE *out, const ug_report_data *data)
{
    const ug_varying varies = ug_what_varies(&data->latest);
    char *title = title_of(data);
    ug_html_begin(out, title);
    free(title);
    print_counts(out, data);
    print_gaps(out, data);
    ug_html_evidence(out, &data->latest);
    ug_html_ablations(out, data);
    print_results(out, data, varies);
    if (varies.device)
        print_devices(out, &data->latest, varies);
    ug_html_devices(out, &data->latest);
    ug_html_measures(out, data);
    ug_html_paired(out, &data->latest);
    print_plots(out, data);
    ug_sheet verdicts = ug_verdict_sheet(&data->latest);
    ug_html_heading(out, "Kernels");
    ug_html_table(out, &verdicts);
    print_runs(out, data->records);
    ug_html_end(out);
}

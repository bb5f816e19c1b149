/* An op's time and error from run to run on one device, at the largest case that was run more than once. */
#include "analysis/charts.h"
#include "analysis/figures.h"
#include "analysis/runs.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TICKS = 6 };

typedef struct timeline {
    const ug_records *records;
    int64_t *runs; /* rows, in the order in which they started */
    int64_t count;
} timeline;

static int64_t place_of(const timeline *t, int64_t run)
{
    int64_t place = 0;
    while (place < t->count && ug_compare_runs(t->records, t->runs[place], run) < 0)
        place++;
    return place;
}

static timeline timeline_of(const ug_records *records, const ug_group *results)
{
    timeline t = {records, ug_alloc((size_t)results->count, sizeof *t.runs)};
    for (int64_t i = 0; i < results->count; i++) {
        const int64_t run = results->results[i]->run, place = place_of(&t, run);
        if (place < t.count && t.runs[place] == run)
            continue;
        memmove(&t.runs[place + 1], &t.runs[place], (size_t)(t.count++ - place) * sizeof *t.runs);
        t.runs[place] = run;
    }
    return t;
}

/* The user's plugins are loaded last. */
static const char *commit_of(const ug_run *run)
{
    for (int64_t i = run->num_plugins - 1; i >= 0; i--)
        if (run->plugins[i].commit)
            return run->plugins[i].commit;
    return ug_or_empty(run->commit);
}

/* A run goes by its commit, or by its day and time if the first and the last have the same. */
static ug_plot_axis axis_of(const timeline *t)
{
    const ug_run *runs = t->records->runs;
    const bool by_commit = strcmp(commit_of(&runs[t->runs[0]]), commit_of(&runs[t->runs[t->count - 1]])) != 0;
    ug_plot_axis axis = {by_commit ? "commit, in the order of the runs" : "start of the run, in UTC"};
    for (int64_t i = t->count - 1; i >= 0; i -= (t->count + MOST_TICKS - 1) / MOST_TICKS) {
        const ug_run *run = &runs[t->runs[i]];
        const char *started = ug_or_empty(run->started); /* 2026-12-25T06:56:19Z */
        char *text = by_commit || strlen(started) < 16 ? ug_clip(commit_of(run), 12)
                                                       : ug_format("%.5s %.5s", started + 5, started + 11);
        if (strspn(text, "0123456789abcdef") > 7)
            text[7] = '\0';
        ug_axis_tick(&axis, (double)i, text);
        free(text);
    }
    return axis;
}

static ug_plot_point time_of(const ug_result *result)
{
    return (ug_plot_point){
        .y = ug_is_charted(result) ? result->time_ns : NAN, .low = result->time_q1_ns, .high = result->time_q3_ns};
}

static ug_plot_point error_of(const ug_result *result)
{
    return (ug_plot_point){.y = 1 - ug_share_rounded(result), .low = NAN, .high = NAN};
}

static void add_kernel(ug_plot *plot, const timeline *t, const ug_group *kernel, int colour,
                       ug_plot_point (*point_of)(const ug_result *))
{
    static const ug_mark marks[] = {UG_BAND, UG_DOTTED_LINE};
    for (int m = 0; m < UG_COUNT(marks); m++) {
        ug_series *series = ug_plot_series(plot, m ? kernel->results[0]->kernel : NULL, marks[m], colour);
        for (int64_t i = 0; i < kernel->count; i++) {
            ug_plot_point point = point_of(kernel->results[i]);
            point.x = (double)place_of(t, kernel->results[i]->run);
            ug_series_add(series, point);
        }
        ug_chart_thin(plot, series);
    }
}

/* The results of those cases that some kernel has in more than one run. */
static ug_groups repeated_cases(const ug_group *results, ug_plot_point (*point_of)(const ug_result *))
{
    ug_groups ids = {0}, cases = {0};
    for (int64_t i = 0; i < results->count; i++)
        if (!isnan(point_of(results->results[i]).y))
            ug_groups_add(&ids, ug_or_empty(results->results[i]->id), results->results[i]);
    for (const ug_group *id = ids.items; id < ids.items + ids.count; id++) {
        char *key = ug_result_case(id->results[0]);
        for (int64_t i = 0; id->count > 1 && i < id->count; i++)
            ug_groups_add(&cases, key, id->results[i]);
        free(key);
    }
    ug_groups_free(&ids);
    return cases;
}

static void add_history(ug_charts *charts, const ug_group *results, ug_plot_axis y,
                        ug_plot_point (*point_of)(const ug_result *))
{
    ug_groups cases = repeated_cases(results, point_of);
    const ug_group *largest = ug_largest_case(&cases);
    if (!largest)
        return;
    const ug_result *first = largest->results[0];
    ug_plot *plot = point_of == time_of ? ug_chart_new(charts, first->op, "history", "history of time")
                                        : ug_chart_new(charts, first->op, "error history", "history of error");
    timeline t = timeline_of(charts->data->records, largest);
    plot->x = axis_of(&t);
    plot->y = y;
    plot->subtitle = ug_copy(ug_short_device(first));
    ug_chart_name_case(plot, first);
    if (point_of == time_of)
        ug_chart_note_emulation(plot, largest);
    ug_groups kernels = ug_split_by_kernel(largest);
    for (int64_t k = 0, count = ug_chart_fit_series(plot, kernels.count); k < count; k++)
        add_kernel(plot, &t, &kernels.items[k], ug_chart_colour(charts, plot, kernels.items[k].results[0]), point_of);
    ug_groups_free(&kernels);
    ug_groups_free(&cases);
    free(t.runs);
}

static ug_label show_percent(double share)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%g%%", 100 * share);
    return label;
}

void ug_chart_history(ug_charts *charts, const ug_group *of_op_and_device)
{
    add_history(charts, of_op_and_device, (ug_plot_axis){"median time, with quartiles", UG_FROM_ZERO, ug_show_time},
                time_of);
    add_history(charts, of_op_and_device, (ug_plot_axis){"elements not correctly rounded", UG_FROM_ZERO, show_percent},
                error_of);
}

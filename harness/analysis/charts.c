#include "analysis/charts.h"

#include "analysis/ablation.h"
#include "analysis/figures.h"

#include <stdlib.h>

enum { MOST_POINTS = 100 };

ug_plot *ug_chart_new(ug_charts *charts, const char *topic, const char *kind, const char *title)
{
    ug_plot *plot = UG_PUSH(charts->plots, charts->count);
    plot->topic = ug_copy(topic);
    plot->kind = ug_copy(kind);
    plot->title = topic ? ug_format("%s: %s", topic, title) : ug_copy(title);
    return plot;
}

int ug_chart_colour(const ug_charts *charts, const ug_plot *plot, const ug_result *result)
{
    bool taken[UG_MOST_SERIES] = {0};
    for (int64_t s = 0; s < plot->num_series; s++)
        if (plot->series[s].colour >= 0)
            taken[plot->series[s].colour] = true;
    char *key = ug_kernel_key(result);
    const ug_group *kernel = ug_groups_find(&charts->kernels, key);
    free(key);
    int colour = kernel ? (int)((kernel - charts->kernels.items) % UG_MOST_SERIES) : 0;
    for (int tries = 0; tries < UG_MOST_SERIES && taken[colour]; tries++)
        colour = (colour + 1) % UG_MOST_SERIES;
    return colour;
}

int64_t ug_chart_fit_series(ug_plot *plot, int64_t count)
{
    if (count > UG_MOST_SERIES)
        ug_append(&plot->subtitle, "; ", "the first %d of %lld series", UG_MOST_SERIES, (long long)count);
    return UG_MIN(count, UG_MOST_SERIES);
}

bool ug_chart_note_emulation(ug_plot *plot, const ug_group *results)
{
    ug_group emulated = ug_group_select(results, ug_result_is_emulated);
    if (emulated.count > 0)
        ug_append(&plot->subtitle, "; ", "emulated times say nothing of a GPU");
    const bool all = emulated.count == results->count;
    ug_group_free(&emulated);
    return all;
}

void ug_chart_name_case(ug_plot *plot, const ug_result *result)
{
    char *shape = ug_name_shape(result, (ug_varying){.dtype = true, .inputs = true});
    ug_append(&plot->subtitle, "; ", "%s", shape);
    free(shape);
}

const ug_group *ug_largest_case(const ug_groups *cases)
{
    const ug_group *largest = NULL;
    for (int64_t i = 0; i < cases->count; i++)
        if (!largest || cases->items[i].results[0]->input_bytes > largest->results[0]->input_bytes)
            largest = &cases->items[i];
    return largest;
}

static int by_x_then_y(const void *left, const void *right)
{
    const ug_plot_point *a = left, *b = right;
    return a->x != b->x ? (a->x > b->x) - (a->x < b->x) : (a->y > b->y) - (a->y < b->y);
}

void ug_chart_thin(ug_plot *plot, ug_series *series)
{
    static const char note[] = "a sample of the points";
    const int64_t count = series->num_points;
    if (count > 0)
        qsort(series->points, (size_t)count, sizeof *series->points, by_x_then_y);
    if (count <= MOST_POINTS)
        return;
    for (int64_t i = 0; i < MOST_POINTS; i++)
        series->points[i] = series->points[i * (count - 1) / (MOST_POINTS - 1)];
    series->num_points = MOST_POINTS;
    if (!strstr(ug_or_empty(plot->subtitle), note))
        ug_append(&plot->subtitle, "; ", "%s", note);
}

static char *op_and_device(const ug_result *result)
{
    return ug_format("%s\n%s", ug_or_empty(result->op), ug_or_empty(result->device));
}

static void chart_each(ug_charts *charts, const ug_group *results, char *(*key_of)(const ug_result *),
                       void (*chart)(ug_charts *, const ug_group *))
{
    ug_groups groups = ug_group_split(results, key_of);
    for (int64_t i = 0; i < groups.count; i++)
        chart(charts, &groups.items[i]);
    ug_groups_free(&groups);
}

static void chart_device(ug_charts *charts, const ug_group *results)
{
    ug_chart_floor(charts, results);
    ug_chart_roofline(charts, results);
}

static void chart_op(ug_charts *charts, const ug_group *results)
{
    if (ug_is_variant(results->results[0]))
        return;
    ug_chart_sizes(charts, results);
    ug_chart_errors(charts, results);
}

ug_charts ug_charts_of(const ug_report_data *data)
{
    ug_charts charts = {.data = data, .varies = ug_what_varies(&data->latest)};
    charts.kernels = ug_group_split(&data->latest, ug_kernel_key);
    ug_group all = ug_all_results(data->records);
    ug_chart_training(&charts, &data->latest);
    chart_each(&charts, &data->latest, ug_device_key, chart_device);
    chart_each(&charts, &data->latest, ug_op_key, chart_op);
    if (data->records->num_runs > 1)
        chart_each(&charts, &all, op_and_device, ug_chart_history);
    ug_group_free(&all);
    return charts;
}

void ug_charts_free(ug_charts *charts)
{
    for (int64_t i = 0; i < charts->count; i++)
        ug_plot_free(&charts->plots[i]);
    free(charts->plots);
    ug_groups_free(&charts->kernels);
    *charts = (ug_charts){0};
}

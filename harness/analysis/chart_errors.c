/* The histogram of each kernel's errors, at an op's largest case and at its first that fails. */
#include "analysis/charts.h"
#include "analysis/figures.h"

#include <stdlib.h>

enum { NUM_PLACES = 16, LEAST_PLACES = 5 };

/* Half an ulp is at 0, and each next place takes twice as much. The last takes all the rest. */
static int place_of(const ug_bin *bin)
{
    return (int)fmax(fmin(ceil(log2(bin->top_ulps)) + 1, NUM_PLACES - 1), 0);
}

static ug_label show_place(int place)
{
    const double ulps = ldexp(0.5, place);
    ug_label label = {"more"};
    if (place + 1 < NUM_PLACES)
        snprintf(label.text, sizeof label.text, ulps < 1024 ? "%g" : "%gk", ulps < 1024 ? ulps : ulps / 1024);
    return label;
}

/* From 1 down to below the shortest column. */
static void add_decades(ug_plot *plot)
{
    double least = 0.01;
    for (const ug_series *series = plot->series; series < plot->series + plot->num_series; series++)
        for (int64_t i = 0; i < series->num_points; i++)
            least = fmin(least, series->points[i].y);
    const int decades = (int)fmin(ceil(-log10(least / 2)), 20), step = decades > 8 ? 2 : 1;
    for (int decade = 0; decade <= decades; decade += step) {
        char *text = decade < 4 ? ug_format("%g%%", pow(10, 2 - decade)) : ug_format("1e-%d", decade);
        ug_axis_tick(&plot->y, pow(10, -decade), text);
        free(text);
    }
}

/* Gives the number of places that it needs. */
static int add_columns(ug_series *series, const ug_result *result, double offset)
{
    double elements[NUM_PLACES] = {0}, total = 0;
    for (const ug_output *output = result->outputs; output < result->outputs + result->num_outputs; output++) {
        for (int64_t i = 0; i < output->num_bins; i++) {
            elements[place_of(&output->bins[i])] += (double)output->bins[i].elements;
            total += (double)output->bins[i].elements;
        }
    }
    int places = 0;
    for (int place = 0; place < NUM_PLACES; place++) {
        if (elements[place] > 0) {
            ug_series_add(series, (ug_plot_point){place + offset, elements[place] / total});
            places = place + 1;
        }
    }
    return places;
}

static void add_histogram(ug_charts *charts, const ug_group *of_case)
{
    ug_plot *plot = ug_chart_new(charts, of_case->results[0]->op, "errors", "errors of all outputs");
    plot->x = (ug_plot_axis){"error in ulps, up to"};
    plot->y = (ug_plot_axis){"share of elements", UG_LOG10, .grid = true};
    ug_chart_name_case(plot, of_case->results[0]);
    const int64_t count = ug_chart_fit_series(plot, of_case->count);
    int places = LEAST_PLACES;
    for (int64_t k = 0; k < count; k++) {
        const ug_result *result = of_case->results[k];
        ug_series *series = ug_plot_series(plot, NULL, UG_COLUMNS, ug_chart_colour(charts, plot, result));
        series->name = ug_name_kernel(result, charts->varies);
        if (result->verdict != UG_PASS)
            ug_append(&series->name, " ", "(%s)", ug_verdict_name(result->verdict));
        series->thickness /= (double)count;
        const int needed = add_columns(series, result, ((double)k - (double)(count - 1) / 2) * series->thickness);
        places = UG_MAX(places, needed);
    }
    for (int place = 0; place < places; place++)
        ug_axis_tick(&plot->x, place, show_place(place).text);
    add_decades(plot);
}

static bool has_bins(const ug_result *result)
{
    for (int64_t i = 0; i < result->num_outputs && !ug_result_is_by_bits(result); i++)
        if (result->outputs[i].num_bins > 0)
            return true;
    return false;
}

static char *dtype_key(const ug_result *result)
{
    return ug_copy(ug_or_empty(result->dtype));
}

static bool any_beyond_budget(const ug_group *results)
{
    for (int64_t i = 0; i < results->count; i++)
        if (results->results[i]->budget_used > 1 || results->results[i]->spread_used > 1)
            return true;
    return false;
}

/* The largest case is of the first dtype, since the widest would always win. */
void ug_chart_errors(ug_charts *charts, const ug_group *of_op)
{
    ug_group judged = ug_group_select(of_op, has_bins);
    if (judged.count == 0)
        return;
    ug_groups dtypes = ug_group_split(&judged, dtype_key), of_first = ug_group_split(&dtypes.items[0], ug_row_key);
    ug_groups cases = ug_group_split(&judged, ug_row_key);
    const ug_group *largest = ug_largest_case(&of_first), *failing = NULL;
    add_histogram(charts, largest);
    for (int64_t i = 0; !failing && i < cases.count; i++)
        failing = any_beyond_budget(&cases.items[i]) ? &cases.items[i] : NULL;
    if (failing && !any_beyond_budget(largest))
        add_histogram(charts, failing);
    ug_groups_free(&cases);
    ug_groups_free(&of_first);
    ug_groups_free(&dtypes);
    ug_group_free(&judged);
}

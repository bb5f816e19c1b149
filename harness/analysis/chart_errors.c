/* The histogram of each kernel's errors, at an op's largest case. */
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

static ug_label show_fraction(double share)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, share >= 1e-4 ? "%g" : "%.0e", share);
    return label;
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
            ug_series_add(series, (ug_point){place + offset, elements[place] / total});
            places = place + 1;
        }
    }
    return places;
}

static void add_histogram(ug_charts *charts, const ug_group *of_case)
{
    ug_plot *plot = ug_chart_new(charts, of_case->results[0]->op, "errors", "errors of all outputs");
    plot->x = (ug_axis){"error in ulps, up to"};
    plot->y = (ug_axis){"share of elements", UG_LOG10, show_fraction};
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
}

static bool has_bins(const ug_result *result)
{
    for (int64_t i = 0; i < result->num_outputs; i++)
        if (result->outputs[i].num_bins > 0)
            return true;
    return false;
}

void ug_chart_errors(ug_charts *charts, const ug_group *of_op)
{
    ug_group judged = ug_group_select(of_op, has_bins);
    ug_groups cases = ug_group_split(&judged, ug_row_key);
    if (cases.count > 0)
        add_histogram(charts, ug_largest_case(&cases));
    ug_groups_free(&cases);
    ug_group_free(&judged);
}

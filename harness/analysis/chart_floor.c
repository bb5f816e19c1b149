/* How near a device's kernels come to its limits: as bars, and on a roofline. */
#include "analysis/charts.h"
#include "analysis/figures.h"

#include <stdlib.h>

enum { MOST_BARS = 40, BAR_PIXELS = 18, FRAME_PIXELS = 130 };
#define GAP 0.7 /* between ops, in bars */

static ug_plot *new_floor_plot(ug_charts *charts, const ug_result *result)
{
    ug_plot *plot = ug_chart_new(charts, NULL, "floor", "Speed as a share of the floor");
    plot->subtitle = ug_format("%s; each op's largest case", ug_or_empty(result->device));
    if (charts->data->baseline)
        ug_append(&plot->subtitle, "; ", "speed-ups are over %s", charts->data->baseline);
    plot->x = (ug_plot_axis){"the floor's time over the kernel's, forward plus backward", UG_FROM_ZERO, .grid = true};
    for (int quarter = 0; quarter <= 4; quarter++)
        ug_axis_tick(&plot->x, quarter / 4.0, ug_show_floor_share(quarter / 4.0).text);
    return plot;
}

static int by_time(const void *left, const void *right)
{
    const ug_result *a = *(const ug_result *const *)left, *b = *(const ug_result *const *)right;
    return a->time_ns != b->time_ns ? (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns) : (a > b) - (a < b);
}

/* torch_eager and torch_compile are of one family. */
static char *family_key(const ug_result *result)
{
    const char *kernel = ug_or_empty(result->kernel);
    return ug_format("%.*s", (int)strcspn(kernel, "_"), kernel);
}

/* Bars are labelled, so their colour is free to show that. */
static int family_colour(ug_groups *families, const ug_result *result)
{
    char *family = family_key(result);
    ug_groups_add(families, family, result);
    const int64_t place = ug_groups_find(families, family) - families->items;
    free(family);
    return (int)(place % UG_MOST_SERIES);
}

/* The fastest first, from `top` down. Gives the top of the next op. */
static double add_bars(const ug_charts *charts, ug_plot *plot, const ug_group *of_case, ug_groups *families, double top)
{
    const int64_t count = UG_MIN(of_case->count, MOST_BARS);
    qsort(of_case->results, (size_t)of_case->count, sizeof(const ug_result *), by_time);
    ug_axis_tick(&plot->y, top - (double)(count - 1) / 2, of_case->results[0]->op);
    for (int64_t i = 0; i < count; i++) {
        const ug_result *result = of_case->results[i];
        const ug_label speedup = ug_show_ratio(ug_speedup_of(charts->data, result));
        char *note = ug_format("%s: %s%s%s", ug_or_empty(result->kernel), ug_show_time(result->time_ns).text,
                               *speedup.text ? ", " : "", speedup.text);
        ug_series *bar = ug_plot_series(plot, NULL, UG_BARS, family_colour(families, result));
        ug_series_add(bar, (ug_plot_point){1 / ug_time_over_floor(result), top - (double)i, .note = note});
    }
    plot->height = FRAME_PIXELS + (int)(BAR_PIXELS * ((double)count - top));
    return top - (double)count - GAP;
}

static bool has_floor(const ug_result *result)
{
    return ug_is_charted(result) && ug_time_over_floor(result) > 0;
}

void ug_chart_floor(ug_charts *charts, const ug_group *of_device)
{
    ug_group results = ug_group_select(of_device, has_floor);
    ug_groups ops = ug_group_split(&results, ug_op_key), families = {0};
    ug_plot *plot = NULL;
    double top = 0;
    for (int64_t i = 0; i < ops.count; i++) {
        ug_groups cases = ug_group_split(&ops.items[i], ug_result_case_key);
        const ug_group *largest = ug_largest_case(&cases);
        if (!plot || plot->num_series + largest->count > MOST_BARS) {
            plot = new_floor_plot(charts, largest->results[0]);
            top = 0;
        }
        top = add_bars(charts, plot, largest, &families, top);
        ug_groups_free(&cases);
    }
    ug_groups_free(&families);
    ug_groups_free(&ops);
    ug_group_free(&results);
}

/* Bandwidth bounds the left part, and the GEMM rate, if it is known, the right. */
static void add_roof(ug_plot *plot, const ug_run *run, double least, double most)
{
    const double ridge = run->gemm_flops_per_s / run->copy_bytes_per_s;
    const double corners[] = {fmin(least, ridge) / 2, ridge, fmax(most, ridge) * 4};
    char *name = ug_format("roof: %s", ug_show_byte_rate(run->copy_bytes_per_s).text);
    if (ridge > 0)
        ug_append(&name, ", ", "%s", ug_show_flop_rate(run->gemm_flops_per_s).text);
    ug_series *roof = ug_plot_series(plot, name, UG_GUIDE, UG_GREY);
    for (int i = 0; i < UG_COUNT(corners); i++)
        ug_series_add(roof,
                      (ug_plot_point){corners[i], fmin(corners[i] * run->copy_bytes_per_s, run->gemm_flops_per_s)});
    free(name);
}

static bool has_intensity(const ug_result *result)
{
    return ug_is_charted(result) && result->time_ns > 0 && result->floor_bytes > 0 && result->floor_flops > 0;
}

void ug_chart_roofline(ug_charts *charts, const ug_group *of_device)
{
    ug_group results = ug_group_select(of_device, has_intensity);
    if (results.count == 0)
        return;
    const ug_result *first = results.results[0];
    ug_plot *plot = ug_chart_new(charts, NULL, "roofline", "Roofline");
    plot->subtitle = ug_copy(first->device);
    plot->x = (ug_plot_axis){"least FLOPs for each byte", UG_LOG10};
    plot->y = (ug_plot_axis){"least FLOPs over time", UG_LOG10, ug_show_flop_rate};
    double least = NAN, most = NAN;
    ug_groups kernels = ug_split_by_kernel(&results);
    const bool by_family = kernels.count > UG_MOST_SERIES;
    if (by_family) {
        ug_groups_free(&kernels);
        kernels = ug_group_split(&results, family_key);
        ug_append(&plot->subtitle, "; ", "kernels by family");
    }
    for (int64_t k = 0, count = ug_chart_fit_series(plot, kernels.count); k < count; k++) {
        const ug_group *kernel = &kernels.items[k];
        const int colour = by_family ? (int)k : ug_chart_colour(charts, plot, kernel->results[0]);
        ug_series *series = ug_plot_series(plot, by_family ? kernel->key : kernel->results[0]->kernel, UG_DOTS, colour);
        for (int64_t i = 0; i < kernel->count; i++) {
            const ug_result *result = kernel->results[i];
            const double intensity = result->floor_flops / result->floor_bytes;
            ug_series_add(series, (ug_plot_point){intensity, 1e9 * result->floor_flops / result->time_ns});
            least = fmin(least, intensity);
            most = fmax(most, intensity);
        }
        ug_chart_thin(plot, series);
    }
    add_roof(plot, &charts->data->records->runs[first->run], least, most);
    ug_chart_note_emulation(plot, &results);
    ug_groups_free(&kernels);
    ug_group_free(&results);
}

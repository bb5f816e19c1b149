/* An op's time, bandwidth and memory against its size, which is the least bytes that it must move. */
#include "analysis/charts.h"
#include "analysis/figures.h"

#include <stdlib.h>

enum { LEAST_MEMORY = 1024 }; /* a logarithmic axis has no place for none */

static double time_of(const ug_result *result)
{
    return result->time_ns;
}

static double bandwidth_of(const ug_result *result)
{
    return 1e9 * result->floor_bytes / result->time_ns;
}

static double memory_of(const ug_result *result)
{
    return (double)UG_MAX(result->peak_bytes, LEAST_MEMORY);
}

static ug_label show_memory(double bytes)
{
    return bytes < LEAST_MEMORY    ? (ug_label){""}
           : bytes == LEAST_MEMORY ? (ug_label){"\u2264 1 KiB"}
                                   : ug_show_bytes(bytes);
}

static char *series_key(const ug_result *result)
{
    char *key = ug_kernel_key(result);
    ug_append(&key, "\n", "%s", ug_or_empty(result->dtype));
    return key;
}

static int count_params(const ug_result *result)
{
    int count = 0;
    for (const char *c = ug_or_empty(result->params); *c; c++)
        count += *c == '=';
    return count;
}

static bool has_size_near(const ug_series *line, double bytes)
{
    for (int64_t i = line->num_points - 1; i >= 0; i--)
        if (fabs(line->points[i].x - bytes) < 0.05 * bytes)
            return true;
    return false;
}

/* A line joins the first case of each size, of those with the fewest params. Others, such as one with a softcap, are
 * not on that curve and would make it zigzag. They are lone dots, and then it gives true. */
static bool add_kernel(ug_plot *plot, const ug_group *results, const char *name, int colour,
                       double (*y_of)(const ug_result *))
{
    int fewest = count_params(results->results[0]);
    for (int64_t i = 1; i < results->count; i++)
        fewest = UG_MIN(fewest, count_params(results->results[i]));
    ug_plot_series(plot, name, UG_DOTTED_LINE, colour);
    ug_series *others = ug_plot_series(plot, NULL, UG_DOTS, colour), *line = others - 1;
    for (int64_t i = 0; i < results->count; i++) {
        const ug_result *result = results->results[i];
        const bool joined = count_params(result) == fewest && !has_size_near(line, result->floor_bytes);
        ug_series_add(joined ? line : others, (ug_plot_point){result->floor_bytes, y_of(result)});
    }
    ug_chart_thin(plot, line);
    ug_chart_thin(plot, others);
    return others->num_points > 0;
}

static void add_series(ug_charts *charts, ug_plot *plot, const ug_group *results, double (*y_of)(const ug_result *))
{
    const bool several_dtypes = ug_what_varies(results).dtype;
    if (!several_dtypes)
        ug_append(&plot->subtitle, "; ", "%s", ug_or_empty(results->results[0]->dtype));
    bool any_apart = false;
    ug_groups lines = ug_group_split(results, series_key);
    for (int64_t s = 0, count = ug_chart_fit_series(plot, lines.count); s < count; s++) {
        const ug_result *first = lines.items[s].results[0];
        char *name = ug_name_kernel(first, charts->varies);
        if (several_dtypes)
            ug_append(&name, ", ", "%s", ug_or_empty(first->dtype));
        any_apart |= add_kernel(plot, &lines.items[s], name, ug_chart_colour(charts, plot, first), y_of);
        free(name);
    }
    if (any_apart)
        ug_append(&plot->subtitle, "; ", "lone dots are other cases");
    ug_groups_free(&lines);
}

/* The copy rate of each device, as a time or as a rate. */
static void add_limits(const ug_charts *charts, ug_plot *plot, const ug_group *results,
                       double (*y_of)(const ug_result *))
{
    double least = NAN, most = NAN;
    for (int64_t i = 0; i < results->count; i++) {
        least = fmin(least, results->results[i]->floor_bytes);
        most = fmax(most, results->results[i]->floor_bytes);
    }
    const double margin = fmax(sqrt(3 * least / most), 1), ends[] = {least / margin, most * margin};
    ug_groups devices = ug_group_split(results, ug_device_key);
    for (int64_t d = 0; d < UG_MIN(devices.count, UG_MOST_SERIES); d++) {
        const double rate = charts->data->records->runs[devices.items[d].results[0]->run].copy_bytes_per_s;
        ug_series *limit = ug_plot_series(plot, d == 0 ? "copy rate" : NULL, UG_GUIDE, UG_GREY);
        for (int i = 0; i < UG_COUNT(ends); i++)
            ug_series_add(limit, (ug_plot_point){ends[i], y_of(&(ug_result){.floor_bytes = ends[i],
                                                                            .time_ns = 1e9 * ends[i] / rate})});
    }
    ug_groups_free(&devices);
}

static void chart(ug_charts *charts, const ug_group *results, const char *kind, ug_plot_axis y,
                  double (*y_of)(const ug_result *))
{
    char *title = ug_format("%s against size", kind);
    ug_plot *plot = ug_chart_new(charts, results->results[0]->op, kind, title);
    free(title);
    plot->x = (ug_plot_axis){"least bytes to read and write", UG_LOG2, ug_show_bytes};
    plot->y = y;
    if (!charts->varies.device)
        plot->subtitle = ug_copy(results->results[0]->device);
    add_series(charts, plot, results, y_of);
    if (y_of != memory_of && !ug_chart_note_emulation(plot, results))
        add_limits(charts, plot, results, y_of);
}

static bool has_time(const ug_result *result)
{
    return ug_is_charted(result) && result->time_ns > 0 && result->floor_bytes > 0;
}

static bool has_memory(const ug_result *result)
{
    return ug_is_charted(result) && result->peak_bytes >= 0 && result->floor_bytes > 0;
}

void ug_chart_sizes(ug_charts *charts, const ug_group *of_op)
{
    ug_group timed = ug_group_select(of_op, has_time), weighed = ug_group_select(of_op, has_memory);
    if (timed.count > 0) {
        chart(charts, &timed, "time", (ug_plot_axis){"forward plus backward", UG_LOG10, ug_show_time}, time_of);
        chart(charts, &timed, "bandwidth", (ug_plot_axis){"least bytes over time", UG_FROM_ZERO, ug_show_byte_rate},
              bandwidth_of);
    }
    if (weighed.count > 0)
        chart(charts, &weighed, "memory", (ug_plot_axis){"peak above the inputs", UG_LOG2, show_memory}, memory_of);
    ug_group_free(&timed);
    ug_group_free(&weighed);
}

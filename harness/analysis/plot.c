#include "analysis/plot.h"

#include "analysis/gnuplot.h"
#include "store/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

ug_series *ug_plot_series(ug_plot *plot, const char *name, ug_mark mark, int colour)
{
    ug_series *series = UG_PUSH(plot->series, plot->num_series);
    *series = (ug_series){ug_copy(name), mark, colour, 0.8};
    return series;
}

void ug_series_add(ug_series *series, ug_plot_point point)
{
    *UG_PUSH(series->points, series->num_points) = point;
}

void ug_axis_tick(ug_plot_axis *axis, double at, const char *text)
{
    *UG_PUSH(axis->ticks, axis->num_ticks) = (ug_tick){at, ug_copy(text)};
}

static void free_axis(ug_plot_axis *axis)
{
    for (int64_t i = 0; i < axis->num_ticks; i++)
        free(axis->ticks[i].text);
    free(axis->ticks);
}

void ug_plot_free(ug_plot *plot)
{
    for (int64_t s = 0; s < plot->num_series; s++) {
        for (int64_t i = 0; i < plot->series[s].num_points; i++)
            free(plot->series[s].points[i].note);
        free(plot->series[s].points);
        free(plot->series[s].name);
    }
    free_axis(&plot->x);
    free_axis(&plot->y);
    free(plot->series);
    free(plot->title);
    free(plot->subtitle);
    free(plot->topic);
    free(plot->kind);
    *plot = (ug_plot){0};
}

/* One gnuplot draws them all, since starting it takes longer than a plot does. */
bool ug_plots_draw(const ug_plot *plots, int64_t count, ug_names *drawn, ug_error *error)
{
    if (count == 0)
        return true;
    ug_script script;
    ug_script_open(&script);
    for (int64_t i = 0; i < count; i++)
        ug_script_plot(&script, &plots[i], i);
    return ug_script_run(&script, count, drawn, error);
}

/* Whatever the plot is called, its file is a new one, and in the folder. */
static char *file_name(const ug_plot *plot, const ug_names *taken)
{
    char *stem = plot->topic ? ug_format("%.100s", plot->topic) : NULL;
    ug_append(&stem, "-", "%.100s", plot->kind ? plot->kind : "plot");
    for (char *c = stem; *c; c++)
        *c = isalnum((unsigned char)*c) || (*c == '-' && c > stem) ? (char)tolower(*c) : '_';
    char *name = ug_format("%s.svg", stem);
    for (int again = 2; ug_names_find(taken, name) >= 0; again++) {
        free(name);
        name = ug_format("%s-%d.svg", stem, again);
    }
    free(stem);
    return name;
}

bool ug_plots_save(const ug_plot *plots, int64_t count, const char *folder, ug_error *error)
{
    ug_names drawn = {0}, names = {0};
    bool ok = ug_plots_draw(plots, count, &drawn, error) &&
              (mkdir(folder, 0777) == 0 || errno == EEXIST || ug_fail_errno(error, "make the folder", folder));
    for (int64_t i = 0; ok && i < count; i++) {
        char *name = file_name(&plots[i], &names), *path = ug_format("%s/%s", folder, name);
        *UG_PUSH(names.items, names.count) = name;
        ok = ug_file_replace(path, drawn.items[i], strlen(drawn.items[i]), error);
        free(path);
    }
    ug_names_free(&drawn);
    ug_names_free(&names);
    return ok;
}

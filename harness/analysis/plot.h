/* A plot as data, and gnuplot's SVG of it. Its colours read on a light page and on a dark one. */
#ifndef UG_ANALYSIS_PLOT_H
#define UG_ANALYSIS_PLOT_H

#include "core/base.h"

typedef enum ug_mark {
    UG_LINE,
    UG_DOTTED_LINE, /* a line with a dot at each point */
    UG_DOTS,
    UG_GUIDE,   /* a dashed line, for a limit */
    UG_BAND,    /* filled from `low` to `high` */
    UG_COLUMNS, /* a bar from the foot of the plot up to y */
    UG_BARS     /* a bar from its left edge to x */
} ug_mark;

enum { UG_GREY = -1 }; /* other colours count from 0 */

/* One that is not finite, or not positive on a logarithmic axis, is passed over. */
typedef struct ug_plot_point {
    double x, y;
    double low, high;
    char *note; /* owned; written to its right, or NULL */
} ug_plot_point;

typedef struct ug_series {
    char *name; /* NULL keeps it out of the legend */
    ug_mark mark;
    int colour;
    double thickness; /* of bars and columns, in their axis' units */
    ug_plot_point *points;
    int64_t num_points;
} ug_series;

typedef struct ug_tick {
    double at;
    char *text;
} ug_tick;

typedef enum ug_scale { UG_LINEAR, UG_FROM_ZERO, UG_LOG10, UG_LOG2 } ug_scale;

typedef struct ug_plot_axis {
    const char *title; /* not copied; may be NULL */
    ug_scale scale;
    ug_label (*show)(double); /* of a tick; NULL for a plain number */
    ug_tick *ticks;           /* if there are none, round numbers are chosen */
    int64_t num_ticks;
    bool grid; /* lines at those ticks; chosen ones always have them */
} ug_plot_axis;

/* Text is raw and owned. Only the title is needed. */
typedef struct ug_plot {
    char *title, *subtitle;
    ug_plot_axis x, y;
    char *topic, *kind; /* "rms_norm", "time": these name its file, and a page filters by them */
    int height;         /* in pixels; 0 for the usual */
    ug_series *series;
    int64_t num_series;
} ug_plot;

/* The series is good until the next is added. Later ones are drawn on top. */
ug_series *ug_plot_series(ug_plot *plot, const char *name, ug_mark mark, int colour);
void ug_series_add(ug_series *series, ug_plot_point point);
void ug_axis_tick(ug_plot_axis *axis, double at, const char *text);
void ug_plot_free(ug_plot *plot);

/* Adds an <svg> element for each plot, which is also a whole file. Fails, adding none, if gnuplot is missing. */
bool ug_plots_draw(const ug_plot *plots, int64_t count, ug_names *drawn, ug_error *error);

/* Writes FOLDER/TOPIC-KIND.svg for each, and makes the folder if need be. */
bool ug_plots_save(const ug_plot *plots, int64_t count, const char *folder, ug_error *error);

#endif

/* The plots of a report. */
#ifndef UG_ANALYSIS_CHARTS_H
#define UG_ANALYSIS_CHARTS_H

#include "analysis/formats.h"
#include "analysis/plot.h"

enum { UG_MOST_SERIES = 10 }; /* as many as there are colours */

typedef struct ug_charts {
    ug_plot *plots;
    int64_t count;
    const ug_report_data *data;
    ug_varying varies;
    ug_groups kernels; /* a kernel's place here is its colour in every plot, if that is free */
} ug_charts;

ug_charts ug_charts_of(const ug_report_data *data);
void ug_charts_free(ug_charts *charts);

/* Each adds the plots that its results have figures for. */
void ug_chart_floor(ug_charts *charts, const ug_group *of_device);
void ug_chart_roofline(ug_charts *charts, const ug_group *of_device);
void ug_chart_sizes(ug_charts *charts, const ug_group *of_op);
void ug_chart_errors(ug_charts *charts, const ug_group *of_op);
void ug_chart_training(ug_charts *charts, const ug_group *results);
void ug_chart_history(ug_charts *charts, const ug_group *of_op_and_device); /* of all runs */

/* A wrong kernel's speed and memory are no achievement, and a plot cannot say that it is wrong. */
static inline bool ug_is_charted(const ug_result *result)
{
    return result->verdict == UG_PASS;
}

/* For those. The plot is good until the next is added. */
ug_plot *ug_chart_new(ug_charts *charts, const char *topic, const char *kind, const char *title);
int ug_chart_colour(const ug_charts *charts, const ug_plot *plot, const ug_result *result);
int64_t ug_chart_fit_series(ug_plot *plot, int64_t count); /* how many to draw; the subtitle says if not all */
bool ug_chart_note_emulation(ug_plot *plot, const ug_group *results); /* true if all are emulated */
void ug_chart_name_case(ug_plot *plot, const ug_result *result);
const ug_group *ug_largest_case(const ug_groups *cases); /* by its inputs; NULL if there is none */

/* Sorts by x, and keeps an even sample if there are too many to see. */
void ug_chart_thin(ug_plot *plot, ug_series *series);

#endif

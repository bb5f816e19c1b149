/* A train's curves. At the scale of the loss they all lie on one line, so the second plot shows their gaps. */
#include "analysis/ablation.h"
#include "analysis/charts.h"
#include "analysis/figures.h"

#include <stdlib.h>

enum { MOST_POINTS = 500 };

typedef struct curve {
    const char *kind, *title, *axis;
    ug_scale scale;
    double (*value)(const ug_step_record *step);
    bool enveloped, centred;
} curve;

static double loss_of(const ug_step_record *step)
{
    return step->loss;
}

static double norm_of(const ug_step_record *step)
{
    return step->gradient_norm;
}

static const curve curves[] = {
    {"loss", "loss, inside its limits", "loss", UG_FROM_ZERO, loss_of, true},
    {"gap", "the loss's gap to a run in f32", "gap", UG_LINEAR, loss_of, true, true},
    {"gradients", "gradient norm", "norm", UG_LOG10, norm_of},
};

static int64_t stride_of(const ug_result *result)
{
    return result->num_steps / MOST_POINTS + 1;
}

static void add_envelope(ug_plot *plot, const ug_result *result, bool centred)
{
    ug_series *band = ug_plot_series(plot, centred ? "correct runs" : "limits", UG_BAND, UG_GREY);
    for (int64_t i = 0; i < result->num_steps; i += stride_of(result)) {
        const ug_step_record *step = &result->steps[i];
        const double low = centred ? step->envelope_low - step->f32_loss : step->f32_loss - result->gap_limit;
        const double high = centred ? step->envelope_high - step->f32_loss : step->f32_loss + result->gap_limit;
        ug_series_add(band, (ug_plot_point){.x = (double)step->number, .low = low, .high = high});
    }
    for (int side = -1; centred && side <= 1; side += 2) {
        ug_series *limit = ug_plot_series(plot, side < 0 ? "limits" : NULL, UG_GUIDE, UG_GREY);
        ug_series_add(limit, (ug_plot_point){1, side * result->gap_limit});
        ug_series_add(limit, (ug_plot_point){(double)result->num_steps, side * result->gap_limit});
    }
}

static void add_variant(const ug_charts *charts, ug_plot *plot, const ug_result *result, const curve *what)
{
    const bool passed = result->verdict == UG_PASS;
    char *name = ug_format("%s%s%s", ug_or_empty(result->kernel), passed ? "" : ": ",
                           passed ? "" : ug_verdict_name(result->verdict));
    ug_series *line = ug_plot_series(plot, name, UG_LINE, ug_chart_colour(charts, plot, result));
    for (int64_t i = 0; i < result->num_steps; i += stride_of(result)) {
        const ug_step_record *step = &result->steps[i];
        ug_series_add(line,
                      (ug_plot_point){(double)step->number, what->value(step) - (what->centred ? step->f32_loss : 0)});
    }
    free(name);
}

static void chart_curve(ug_charts *charts, const ug_group *train, const curve *what)
{
    const ug_result *judged = NULL;
    ug_group shown = {0};
    for (int64_t i = 0; i < train->count; i++) {
        judged = isnan(train->results[i]->gap_limit) ? judged : train->results[i];
        if (train->results[i]->num_steps > 0)
            ug_group_add(&shown, train->results[i]);
    }
    if (shown.count > 0 && (judged || !what->centred)) {
        const ug_result *first = shown.results[0];
        ug_plot *plot = ug_chart_new(charts, first->inputs, what->kind, what->title);
        plot->x.title = "step";
        plot->y = (ug_plot_axis){what->axis, what->scale};
        plot->subtitle = ug_name_shape(first, (ug_varying){.dtype = true, .seed = charts->varies.seed});
        if (charts->varies.device)
            ug_append(&plot->subtitle, ", ", "on %s", ug_short_device(first));
        if (judged && what->enveloped)
            add_envelope(plot, judged, what->centred);
        for (int64_t i = 0, count = ug_chart_fit_series(plot, shown.count); i < count; i++)
            add_variant(charts, plot, shown.results[i], what);
    }
    ug_group_free(&shown);
}

void ug_chart_training(ug_charts *charts, const ug_group *results)
{
    ug_groups trains = ug_split_by_train(results);
    for (int64_t i = 0; i < trains.count; i++)
        for (int c = 0; c < UG_COUNT(curves); c++)
            chart_curve(charts, &trains.items[i], &curves[c]);
    ug_groups_free(&trains);
}

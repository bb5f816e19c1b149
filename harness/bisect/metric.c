#include "bisect/metric.h"

#include "analysis/drift.h"
#include "analysis/figures.h"
#include "run/rounds.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ug_label label_of(char *text) /* frees it */
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%s", text);
    free(text);
    return label;
}

#define LABEL(...) label_of(ug_format(__VA_ARGS__))

/* A result that has gone is a change of verdict too. */
static bool has_verdict(ug_figure f)
{
    (void)f;
    return true;
}

static ug_label show_verdict(ug_figure f)
{
    return LABEL("%s", f.result ? ug_verdict_name(f.result->verdict) : "absent");
}

static bool verdicts_differ(ug_figure a, ug_figure b)
{
    return strcmp(show_verdict(a).text, show_verdict(b).text) != 0;
}

static double verdict_distance(ug_figure a, ug_figure b)
{
    return verdicts_differ(a, b);
}

static bool has_error(ug_figure f)
{
    return f.output && f.output->judged > 0;
}

static bool errors_differ(ug_figure a, ug_figure b)
{
    return ug_error_growth(a.output, b.output).figure || ug_error_growth(b.output, a.output).figure;
}

static double doublings(double ulps)
{
    return log2(fmax(fmin(ulps, DBL_MAX), 0.5) / 0.5);
}

/* How often, on average, half an ulp must be doubled to cover an element's error. Unlike a mean square, it is not ruled
 * by a few elements that cancel to nearly 0. The worst element counts again, since the last bin is open. */
static double level_of(const ug_output *output)
{
    double sum = doublings(output->max_ulps);
    for (const ug_bin *bin = output->bins; bin < output->bins + output->num_bins; bin++)
        sum += (double)bin->elements * doublings(fmin(bin->top_ulps, output->max_ulps));
    return sum / (double)output->judged;
}

static double lean_of(const ug_output *output)
{
    const double lean = output->bias_ulps / fmax(output->rms_ulps, 1);
    return isfinite(lean) ? lean : 0;
}

static double error_distance(ug_figure a, ug_figure b)
{
    return fabs(level_of(a.output) - level_of(b.output)) + fabs(lean_of(a.output) - lean_of(b.output));
}

static ug_label show_error(ug_figure f)
{
    return LABEL("%s correctly rounded; rms %.3g, bias %+.2g ulp; %s", ug_show_share(f.output->share_rounded).text,
                 f.output->rms_ulps, f.output->bias_ulps, ug_verdict_name(f.result->verdict));
}

static bool has_bits(ug_figure f)
{
    return f.output && f.output->digest && f.output->unrepeatable <= 0;
}

static bool bits_differ(ug_figure a, ug_figure b)
{
    return strcmp(a.output->digest, b.output->digest) != 0;
}

static double bits_distance(ug_figure a, ug_figure b)
{
    return bits_differ(a, b);
}

static ug_label show_bits(ug_figure f)
{
    return LABEL("%s; rms %.3g ulp; %s", f.output->digest, f.output->rms_ulps, ug_verdict_name(f.result->verdict));
}

static bool has_memory(ug_figure f)
{
    return f.result && f.result->peak_bytes >= 0 && f.result->num_outputs > 0;
}

static double memory_distance(ug_figure a, ug_figure b)
{
    return (double)llabs(a.result->peak_bytes - b.result->peak_bytes);
}

static bool memories_differ(ug_figure a, ug_figure b)
{
    return memory_distance(a, b) > 0;
}

static ug_label show_memory(ug_figure f)
{
    return LABEL("%s (%lld)", ug_show_bytes((double)f.result->peak_bytes).text, (long long)f.result->peak_bytes);
}

static bool has_time(ug_figure f)
{
    return f.result && f.result->time_ratio > 0;
}

static bool times_differ(ug_figure a, ug_figure b)
{
    return (ug_time_moved(a.result) || ug_time_moved(b.result)) &&
           (a.result->time_ratio_low > b.result->time_ratio_high ||
            b.result->time_ratio_low > a.result->time_ratio_high);
}

static double time_distance(ug_figure a, ug_figure b)
{
    return fabs(log(a.result->time_ratio / b.result->time_ratio));
}

static bool time_undecided(ug_figure f, ug_figure a, ug_figure b)
{
    const double half_way = sqrt(a.result->time_ratio * b.result->time_ratio);
    return f.result->time_ratio_low < half_way && half_way < f.result->time_ratio_high;
}

static ug_label show_time(ug_figure f)
{
    return LABEL("%s; %.3fx the good end's (%.3f to %.3f)", ug_show_measured_time(f.result->time_ns).text,
                 f.result->time_ratio, f.result->time_ratio_low, f.result->time_ratio_high);
}

static const ug_metric metrics[] = {
    {"verdict", false, false, has_verdict, verdicts_differ, verdict_distance, show_verdict},
    {"error", true, false, has_error, errors_differ, error_distance, show_error},
    {"bits", true, false, has_bits, bits_differ, bits_distance, show_bits},
    {"time", false, true, has_time, times_differ, time_distance, show_time, time_undecided},
    {"memory", false, false, has_memory, memories_differ, memory_distance, show_memory},
};

const ug_metric *ug_find_metric(const char *name, ug_error *error)
{
    ug_names names = {0};
    for (int i = 0; i < UG_COUNT(metrics); i++)
        ug_names_add(&names, metrics[i].name);
    const int64_t place = ug_names_find(&names, name);
    if (place < 0)
        ug_fail_unknown(error, "metric", name, &names);
    ug_names_free(&names);
    return place < 0 ? NULL : &metrics[place];
}

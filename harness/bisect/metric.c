#include "bisect/metric.h"

#include "analysis/figures.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ug_label UG_PRINTF(1) label_of(const char *format, ...)
{
    ug_label label;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label.text, sizeof label.text, format, arguments);
    va_end(arguments);
    return label;
}

/* A result that has gone is a change of verdict too. */
static bool has_verdict(ug_figure f)
{
    (void)f;
    return true;
}

static ug_label show_verdict(ug_figure f)
{
    return label_of("%s", f.result ? ug_verdict_name(f.result->verdict) : "absent");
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
    return a.output->rms_ulps > 1.05 * b.output->rms_ulps || b.output->rms_ulps > 1.05 * a.output->rms_ulps;
}

/* An error that is not finite is as far as can be from one that is. */
static double error_distance(ug_figure a, ug_figure b)
{
    const double apart =
        fabs(a.output->rms_ulps - b.output->rms_ulps) + fabs(a.output->bias_ulps - b.output->bias_ulps);
    return isfinite(apart) ? apart : isfinite(a.output->rms_ulps) != isfinite(b.output->rms_ulps) ? DBL_MAX : 0;
}

static ug_label show_error(ug_figure f)
{
    return label_of("rms %.3g, max %.3g, bias %+.2g ulp; %s", f.output->rms_ulps, f.output->max_ulps,
                    f.output->bias_ulps, ug_verdict_name(f.result->verdict));
}

static bool has_bits(ug_figure f)
{
    return f.output && f.output->digest;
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
    return label_of("%s; rms %.3g ulp; %s", f.output->digest, f.output->rms_ulps, ug_verdict_name(f.result->verdict));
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
    return label_of("%s (%lld)", ug_show_bytes((double)f.result->peak_bytes).text, (long long)f.result->peak_bytes);
}

static const ug_metric metrics[] = {
    {"verdict", false, false, has_verdict, verdicts_differ, verdict_distance, show_verdict},
    {"error", true, false, has_error, errors_differ, error_distance, show_error},
    {"bits", true, false, has_bits, bits_differ, bits_distance, show_bits},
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

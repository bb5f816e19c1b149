#include "analysis/drift.h"

#include <math.h>
#include <string.h>

#define DEVIATIONS 5.0
#define LEAST_GROWTH 1.25
#define LEAST_BIAS_ULPS 0.02

/* A loss or a short vector has too few elements to count, so its worst one must grow by this much, from 1 ulp. */
#define SHORT_GROWTH 16.0
enum { SHORT_OUTPUT = 64 };

/* The counts of rare events vary by about their roots. */
static void weigh_counts(ug_drift *worst, double ulps, const double counts[2], const double judged[2])
{
    const double before = counts[0] * judged[1] / judged[0], after = counts[1];
    const double size = (after - before) / (DEVIATIONS * sqrt(after + before));
    if (after > LEAST_GROWTH * before && size > fmax(worst->size, 1))
        *worst = (ug_drift){"share_beyond", counts[0] / judged[0], counts[1] / judged[1], ulps, size};
}

static double count_beyond(const ug_output *output, double ulps)
{
    double count = 0;
    for (int64_t i = 0; i < output->num_bins; i++)
        count += output->bins[i].top_ulps > ulps ? (double)output->bins[i].elements : 0;
    return count;
}

/* Counts, since a few elements that cancel to nearly 0 can hold most of a mean square in ulps. */
static ug_drift growth_of_tail(const ug_output *before, const ug_output *after)
{
    const double judged[2] = {(double)before->judged, (double)after->judged};
    const double misrounded[2] = {judged[0] * (1 - before->share_rounded), judged[1] * (1 - after->share_rounded)};
    ug_drift worst = {0};
    weigh_counts(&worst, 0.5, misrounded, judged);
    for (int64_t i = 0; before->num_bins > 0 && i < after->num_bins; i++) {
        const double ulps = after->bins[i].top_ulps / 2;
        const double counts[2] = {count_beyond(before, ulps), count_beyond(after, ulps)};
        if (ulps > 0.5)
            weigh_counts(&worst, ulps, counts, judged);
    }
    return worst;
}

static ug_drift growth_of_bias(const ug_output *before, const ug_output *after)
{
    const double from = fabs(before->bias_ulps), to = fabs(after->bias_ulps);
    const double deviation = hypot(before->rms_ulps, after->rms_ulps) / sqrt((double)after->judged);
    const double size = (to - from) / fmax(DEVIATIONS * deviation, LEAST_BIAS_ULPS);
    return size > 1 && to > LEAST_GROWTH * from ? (ug_drift){"bias_ulps", before->bias_ulps, after->bias_ulps, 0, size}
                                                : (ug_drift){0};
}

ug_drift ug_error_growth(const ug_output *before, const ug_output *after)
{
    if (before->judged <= 0 || after->judged <= 0)
        return (ug_drift){0};
    const ug_drift bias = growth_of_bias(before, after), tail = growth_of_tail(before, after);
    if (bias.figure || tail.figure)
        return bias.size > tail.size ? bias : tail;
    const double size = after->max_ulps / (SHORT_GROWTH * fmax(before->max_ulps, 1));
    return after->judged < SHORT_OUTPUT && size > 1 ? (ug_drift){"max_ulps", before->max_ulps, after->max_ulps, 0, size}
                                                    : (ug_drift){0};
}

char *ug_describe_drift(ug_drift drift, bool shrank)
{
    const double from = shrank ? drift.after : drift.before, to = shrank ? drift.before : drift.after;
    if (strcmp(drift.figure, "bias_ulps") == 0)
        return ug_format("the mean error went from %+.2g to %+.2g ulp, where - is toward zero", from, to);
    if (strcmp(drift.figure, "max_ulps") == 0)
        return ug_format("the largest error went from %.3g to %.3g ulp", from, to);
    if (drift.beyond_ulps == 0.5)
        return ug_format("elements not correctly rounded went from %.3g%% to %.3g%%", 100 * from, 100 * to);
    return ug_format("elements over %g ulp off went from %.3g%% to %.3g%%", drift.beyond_ulps, 100 * from, 100 * to);
}

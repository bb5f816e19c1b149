#include "worker/stopping.h"

#include "core/base.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define STEADY_DEVIATION 0.005
#define CALM_DEVIATION 0.02 /* above this, a few brief samples may all lie within one disturbance */
#define SETTLED_CHANGE 0.05 /* of the deviation, over the last third of the samples */

static double total(const double *values, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

static double relative_deviation(const double *values, int count)
{
    const double mean = total(values, count) / count;
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return sqrt(squares / (count - 1)) / mean;
}

const char *ug_stop_rule(const double *ns, int count, double seconds, ug_patience patience)
{
    const double sum = total(ns, count);
    const double deviation = count > 1 ? relative_deviation(ns, count) : INFINITY;
    const bool few_will_do = sum < count * patience.brief_ns && deviation < CALM_DEVIATION;
    const int enough = few_will_do ? patience.enough_if_brief : patience.enough_samples;
    if (count >= patience.least_samples && (count >= enough || sum >= patience.enough_ns)) {
        if (deviation < STEADY_DEVIATION)
            return "steady";
        if (fabs(deviation - relative_deviation(ns, count - count / 3)) < SETTLED_CHANGE * deviation)
            return "settled";
    }
    if (count >= patience.most_samples)
        return "samples";
    return count > 0 && seconds >= patience.most_seconds ? "time" : NULL;
}

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double ug_quantile(const double *values, int count, double share)
{
    if (count == 0 || isnan(total(values, count)))
        return NAN;
    double *sorted = memcpy(ug_alloc((size_t)count, sizeof *sorted), values, (size_t)count * sizeof *sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    const double place = share * (count - 1);
    const int below = (int)place, above = UG_MIN(below + 1, count - 1);
    const double quantile = sorted[below] + (place - below) * (sorted[above] - sorted[below]);
    free(sorted);
    return quantile;
}

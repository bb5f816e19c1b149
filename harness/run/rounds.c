#include "run/rounds.h"

#include "worker/stopping.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MISS_RATE 0.003

/* Less than this is what two processes differ by with the same code, from where their buffers and code happen to lie.
 */
#define GPU_THRESHOLD 0.01
#define HOST_THRESHOLD 0.05
#define LEAST_CHANGE_NS 1000.0 /* on an H100 that is about the same for kernels of 10 and of 100 us */

/* The number of ratios below their true median is binomial, whatever their distribution. */
int ug_interval_rank(int rounds)
{
    double exactly = ldexp(1, -rounds), at_most = exactly;
    int rank = 0;
    while (2 * at_most <= MISS_RATE) {
        rank++;
        exactly *= (double)(rounds - rank + 1) / rank;
        at_most += exactly;
    }
    return rank;
}

static const char *name_change(double low, double high, double threshold)
{
    const double most = 1 + threshold, least = 1 / most;
    return low > most ? "slower" : high < least ? "faster" : low >= least && high <= most ? "same" : "undecided";
}

void ug_weigh_rounds(ug_result *result, int per_set, bool gpu)
{
    const int count = (int)result->num_rounds;
    double *ratios = ug_alloc((size_t)count, sizeof(double)), *old_ns = ug_alloc((size_t)count, sizeof(double));
    for (int i = 0; i < count; i++) {
        const ug_round_record *round = &result->rounds[i];
        old_ns[i] = round->old_ns;
        ratios[i] = UG_MAX(round->new_ns, 1) / UG_MAX(round->old_ns, 1); /* a launch that queues nothing takes 0 */
    }
    const double tail = (double)(ug_interval_rank(per_set) - 1) / (per_set - 1);
    result->old_time_ns = ug_quantile(old_ns, count, 0.5);
    result->time_ratio = result->time_ratio_low = result->time_ratio_high = ug_quantile(ratios, count, 0.5);
    for (const double *set = ratios; set < ratios + count; set += per_set) {
        result->time_ratio_low = fmin(result->time_ratio_low, ug_quantile(set, per_set, tail));
        result->time_ratio_high = fmax(result->time_ratio_high, ug_quantile(set, per_set, 1 - tail));
    }
    result->time_threshold = fmax(gpu ? GPU_THRESHOLD : HOST_THRESHOLD, LEAST_CHANGE_NS / fmax(result->old_time_ns, 1));
    free(result->time_change);
    result->time_change = ug_copy(name_change(result->time_ratio_low, result->time_ratio_high, result->time_threshold));
    free(ratios);
    free(old_ns);
}

bool ug_time_moved(const ug_result *result)
{
    const char *change = result->time_change;
    return change && (strcmp(change, "slower") == 0 || strcmp(change, "faster") == 0);
}

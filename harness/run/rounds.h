/* What paired rounds say of a change in time. It sees only numbers. */
#ifndef UG_RUN_ROUNDS_H
#define UG_RUN_ROUNDS_H

#include "store/records.h"

/* With fewer, even the least and the greatest ratio are no 99.7% interval. */
enum { UG_LEAST_ROUNDS = 10, UG_DEFAULT_ROUNDS = 20, UG_MOST_ROUNDS = 1000 };

/* The interval runs from the k-th least of that many ratios to the k-th greatest. This gives k. */
int ug_interval_rank(int rounds);

/* Sets the result's ratio, interval and `time_change` from its rounds, which come in sets of `per_set`, each from its
 * own pair of processes. The interval spans those of all sets, so a change counts only if every set shows it. */
void ug_weigh_rounds(ug_result *result, int per_set, bool gpu);

bool ug_time_moved(const ug_result *result); /* slower or faster */

#endif

/* The two tests of a loss curve. They see only numbers. */
#ifndef UG_RUN_PARITY_H
#define UG_RUN_PARITY_H

#include "store/records.h"

enum { UG_ENVELOPE_RUNS = 8 };

/* Correct runs: one in f32, and some in the model's dtype that differ only in rounding. */
typedef struct ug_envelope {
    ug_result centre, runs[UG_ENVELOPE_RUNS];
} ug_envelope;

/* All must have the same steps. `loss` names it: "head.loss (linear_cross_entropy)". */
void ug_judge_curve(ug_result *result, const ug_envelope *envelope, const char *loss);

#endif

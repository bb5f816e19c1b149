/* A case with its inputs, room for a kernel's outputs, and room for the oracle's values. */
#ifndef TESTS_ORACLE_SAMPLE_H
#define TESTS_ORACLE_SAMPLE_H

#include "oracle/oracle.h"
#include "testing.h"

typedef struct sample {
    ug_case c;
    ug_trial trial;
    ug_tensor inputs[UG_MAX_TENSORS], exact[UG_MAX_TENSORS], budgets[UG_MAX_TENSORS];
    ug_candidate candidate;
} sample;

const ug_op *const *shipped_ops(void); /* ends with NULL */

/* "rms_norm bf16 normal rows=3 hidden=5": an op, a dtype, a pattern and params. */
ug_case case_from(const char *format, ...) UG_PRINTF(1);

sample *sample_new(ug_case c, const char *contract, uint64_t seed);
void sample_free(sample *s);

/* By name: an input, or the kernel's output. */
const ug_tensor *tensor_of(const sample *s, const char *name);
void set_values(const sample *s, const char *name, const double *values);

void evaluate(sample *s, ug_engine_choice engine);
double exact_of(const sample *s, const char *name, int64_t index);
double budget_of(const sample *s, const char *name, int64_t index);

/* Sets the kernel's outputs to the exact values, correctly rounded. */
void store_exact(sample *s);

/* Whether the kernel's outputs pass with nothing void. */
bool passes(sample *s);
const ug_score *score_of(const sample *s, const char *name);

#endif

/* For a reference that is plain C and ends in expected bits, as a quantizer's does. No engine takes part, so nothing
 * audits its arithmetic: it must be the op's definition. An output is expected either here or by ug_expect. */
#ifndef ULPGATE_BITS_H
#define ULPGATE_BITS_H

#include <ulpgate/reference.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ug_plain_work {
    int64_t count;
    void (*stage)(ug_ref *r, int64_t index);
    const void *context; /* for ug_context */
    double *sums;        /* optional: what the stages add to ug_sums is added here, in a fixed order */
    int num_sums;
} ug_plain_work;

/* Calls the stage once for each index, in parallel, so it may write to a part of its context that is its own. False if
 * the judging has ended early: the reference should then return. */
bool ug_plain_stage(ug_ref *r, ug_plain_work work);
double *ug_sums(ug_ref *r);

/* A patch of an output, which is taken as a matrix; a vector is one row. Any NaN equals any NaN. */
typedef struct ug_bits {
    int64_t row, col, rows, cols;
    int64_t pitch;     /* of the arrays below, whose elements have the output's dtype */
    const void *bits;  /* what is expected */
    const void *other; /* optional: what is admitted too */
    const void *loose; /* optional: masks of the bits that may be anything */
    ug_dtype codes;    /* optional: the format that an output of bytes holds, which says what is NaN */
} ug_bits;

void ug_expect_bits(ug_ref *r, int tensor, const ug_bits *patch);

/* The rest are for the reference itself, not for a stage. */

/* Puts in words how a kernel's output is wrong at a flat index. Of `outputs`, some may have no data. */
typedef struct ug_mismatch {
    const ug_tensor *outputs;
    int tensor;
    int64_t index;
    char *text; /* empty, with `room` bytes */
    size_t room;
} ug_mismatch;

/* Has the first mismatch of each kernel in this output described, if one was found since the last call. */
void ug_describe_mismatches(ug_ref *r, int tensor, void (*describe)(const void *context, const ug_mismatch *mismatch),
                            const void *context);

/* A statistical test of the output that ug_stored gave. Above 1 it fails, and the words say why. */
void ug_test_whole(ug_ref *r, int tensor, double used, const char *format, ...) UG_PRINTF(4);
void ug_warn(ug_ref *r, const char *format, ...) UG_PRINTF(2);

/* A figure of the expected output, such as a quantizer's signal to noise. It is stored with each result that has the
 * expected bits. The strings must be static. */
void ug_measure(ug_ref *r, int tensor, const char *name, const char *unit, double value);

#ifdef __cplusplus
}
#endif
#endif

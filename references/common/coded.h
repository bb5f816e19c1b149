/* An operand of a grouped product as the tensor cores get it: a tensor's own values, or narrow codes times scales.
 * The tensor is taken as a matrix, and no block spans two groups. */
#ifndef REFERENCES_CODED_H
#define REFERENCES_CODED_H

#include "common/narrow.h"

#include <ulpgate/products.h>

/* Each is as in that quantizer's own op. */
typedef enum scale_rule { UNSCALED, FP8_POW2, FP8_F32, MXFP8, NVFP4 } scale_rule;

/* What NVFP4's f32 scale covers, within a group. */
typedef enum amax_scope { OF_GROUP, OF_ROW, OF_COLUMN } amax_scope;

typedef struct coding {
    scale_rule rule;
    int block_rows, block_cols;
    amax_scope scope;
} coding;

typedef struct coded {
    const ug_tensor *tensor;
    coding how;
    const narrow_format *format;
    narrow_values values;

    /* For each block: what turns a value into a code, and a code back. */
    float *multipliers;
    double *scales;
    const ug_tensor *given_scales; /* in place of both, if the tensor holds codes */
} coded;

/* Finds the scales. False if the judging has ended, as it does at a value that is not finite. Either way, free it. */
bool quantize_operand(ug_ref *r, int tensor, coding how, ug_groups groups, coded *out);
void coded_free(coded *x);

/* E4M3 codes, with an f32 scale for each block. */
coded given_codes(const ug_tensor *codes, const ug_tensor *scales, int block_rows, int block_cols);

/* A group's rows; the rows of a stage's span; and some columns of a group's rows, each as a row. Those columns are the
 * rows of the stage's span, less `offset`. */
ug_factor coded_rows(ug_ref *r, const coded *x, ug_span rows);
ug_factor coded_span(ug_ref *r, const coded *x, ug_span span);
ug_factor coded_columns(ug_ref *r, const coded *x, ug_span rows, ug_span span, int64_t offset);
ug_factor factor_transposed(ug_ref *r, ug_factor x);

/* FP8 tensor cores keep 13 bits. These are Ada's steps of 16, which also cover Hopper's of 32. A piece is multiplied by
 * the product of two scales. */
static inline ug_accumulator fp8_accumulator(bool promoted)
{
    return (ug_accumulator){16, 13, 13, promoted ? 128 : 0, 2};
}

#endif

/* The steps that every quantizer takes, on tiles of one direction's view: find each block's amax, scale, cast, and
 * expect the codes and scales. An op supplies the rule that turns an amax into a scale. */
#ifndef REFERENCES_QUANTIZER_H
#define REFERENCES_QUANTIZER_H

#include "common/blocking.h"

#include <ulpgate/bits.h>

/* A tile holds whole blocks, and whole swizzled tiles. Its rows are padded, so that a column does not share cache sets.
 */
enum { TILE = 128, PITCH = TILE + 16, MOST_BLOCKS = TILE / 16 };

typedef struct block_peak {
    float amax; /* skips NaN */
    bool has_nan;
} block_peak;

typedef struct block_scale {
    uint32_t bits;    /* as stored */
    float multiplier; /* of x */
    float factor;     /* of a code's value, to decode it; NaN if the codes are not judged */
} block_scale;

typedef struct tile {
    place at;
    int rows, cols;
    float x[TILE][PITCH];
    uint8_t codes[TILE][PITCH];
    block_peak peaks[TILE][MOST_BLOCKS];
    block_scale scales[TILE][MOST_BLOCKS];
} tile;

typedef struct quantizer quantizer;

struct quantizer {
    const ug_case *c;
    blocking b;
    int q, scale; /* the outputs */
    narrow_values values;

    const ug_tensor *x;
    const char *input_name;                           /* of what is quantized, in a mismatch's description */
    const char *(*load)(const quantizer *z, tile *t); /* fills t->x; gives the reason to refuse it, or NULL */
    block_scale (*scale_of)(const quantizer *z, int64_t row, block_peak peak);
    const void *context; /* for those two */

    const float *amaxes;    /* of the whole view, or under row_scaled of each row; NULL if the scheme has none */
    bool either_zero;       /* an input of -0 may give +0 */
    const ug_tensor *rbits; /* for stochastic rounding */
    const ug_tensor *drawn; /* or the codes of a kernel that has its own generator */
};

quantizer quantizer_of(ug_ref *r, bool by_col); /* for the op to finish */
const char *load_x(const quantizer *z, tile *t);

int64_t count_tiles(const blocking *b);
void place_tile(const blocking *b, int64_t index, tile *t);

/* The amax of each row of the view; unless it is row_scaled, [0] is the whole view's. The caller frees it. NULL if the
 * judging has ended. */
float *find_amaxes(ug_ref *r, const quantizer *z, bool *has_nan);

static inline float amax_for(const quantizer *z, int64_t row)
{
    return z->amaxes[z->b.row_scaled ? row : 0];
}

/* Draws of a stochastic rounder are binned by sign, lower neighbour, and eighth of the way to the upper one. */
enum { NUM_DRAW_BINS = 2 * 7 * 8 };

/* Sums over the elements whose input and decoded value are finite. All its members are doubles. */
typedef struct quantizer_sums {
    double elements, signal, noise, saturated, flushed;
    struct draws {
        double count, excess; /* the number rounded up, less the number that should be */
    } draws[NUM_DRAW_BINS];
} quantizer_sums;

/* Expects q and scale, and adds to the sums. False if the judging has ended. */
bool quantize(ug_ref *r, const quantizer *z, quantizer_sums *sums);
void report_error(ug_ref *r, int q, const quantizer_sums *sums);

/* Both, for a view that is the whole of its outputs; and the test of bias, if the kernel drew its own bits. */
void quantize_and_report(ug_ref *r, const quantizer *z);

/* An f32 output of the quantizer's direction, if the case has it. */
void expect_floats(ug_ref *r, const char *name, bool by_col, const float *values);

/* Expects a tile's values, rounded to the output's dtype. */
void expect_rounded(ug_ref *r, int tensor, const tile *t);

/* From the files beside quantizer.c. */
void quantize_tile(const quantizer *z, tile *t, quantizer_sums *sums); /* once it is loaded */
void expect_swizzled(ug_ref *r, int tensor, const blocking *b, const tile *t);
void describe_mismatch(const void *quantizer_context, const ug_mismatch *mismatch);
uint8_t follow_draw(float v, uint8_t drawn, quantizer_sums *sums);
void test_bias(ug_ref *r, int q, const quantizer_sums *sums);

/* A block of the tile's rows; where the tensor has one scale, the whole row. */
static inline int span_of(const blocking *b)
{
    return b->width ? b->width : TILE;
}

#endif

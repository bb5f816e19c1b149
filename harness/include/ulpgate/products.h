/* More for references that multiply matrices: rows that come in groups, operands that plain C works out, and
 * accumulators other than the default. */
#ifndef ULPGATE_PRODUCTS_H
#define ULPGATE_PRODUCTS_H

#include <ulpgate/reference.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Group g has the rows from starts[g] up to starts[g + 1]. The first start is 0, and the last is the count of rows. */
typedef struct ug_groups {
    int64_t count;
    const int64_t *starts;
} ug_groups;

/* A ug_product_stage whose spans each lie in one group. A sample has the first and last row of every group, and its
 * tiles restart at each. */
void ug_grouped_stage(ug_ref *r, ug_workload load, ug_groups groups,
                      void (*stage)(ug_ref *r, int64_t group, ug_span rows), const void *context);

/* An exact matrix that is never held whole. `read` gives a run of one row; it is called from any thread. */
typedef struct ug_source {
    int64_t rows, cols;
    void (*read)(const void *context, int64_t row, int64_t col, int64_t count, double *values);
    const void *context;
    size_t context_bytes; /* which are copied */
} ug_source;

ug_val ug_computed(ug_ref *r, ug_source source);

/* A tensor core. A step aligns `block` products and the accumulator to the largest, truncates them to `aligned_bits` of
 * fraction, adds them, and truncates the sum to `kept_bits`. With a block of 0 it is the one of ug_matmul. */
typedef struct ug_accumulator {
    int block, aligned_bits, kept_bits;
    int promoted_every; /* each piece of this many terms starts from 0, and is added to an f32 sum; 0: never */
    int scalings;       /* the f32 roundings that a term's scales may take */
} ug_accumulator;

/* An operand's exact values. One that is scaled codes also has `sizes`, made in the same way: each |value|, raised to
 * that of the least normal code if its own is subnormal, since a tensor core aligns it so. */
typedef struct ug_factor {
    ug_val values, sizes;
} ug_factor;

ug_val ug_matmul_on(ug_ref *r, ug_accumulator unit, ug_factor a, ug_factor b);

#ifdef __cplusplus
}
#endif
#endif

/* The inner loops of a matrix product, one set for each vector width. They are ours, not a BLAS's: they need no
 * library, start no threads, and add in one order, so that every processor with fused multiply-adds gets the same bits.
 *
 * The first operand, which is the small one, is packed. The second is used as it lies, either way round. */
#ifndef UG_ORACLE_GEMM_H
#define UG_ORACLE_GEMM_H

#include <stdbool.h>
#include <stdint.h>

/* The most terms and columns in a block. The pitches keep its lines from sharing cache sets. */
enum { UG_BLOCK_TERMS = 256, UG_BLOCK_COLS = 96, UG_COL_GROUP = 12 };
enum { UG_COLUMN_PITCH = UG_BLOCK_TERMS + 16, UG_TERM_PITCH = UG_BLOCK_COLS + 8 };

typedef struct ug_block {
    double *sums;  /* [cols][rows]; the block's products are added to them */
    const void *a; /* [rows / panel][terms][panel] */
    const void *b; /* [cols][UG_COLUMN_PITCH] if by_columns, else [terms][UG_TERM_PITCH] */
    int64_t rows;  /* a multiple of the panel */
    int64_t cols;  /* a multiple of UG_COL_GROUP */
    int64_t terms;
    bool by_columns;
} ug_block;

typedef struct ug_gemm {
    void (*multiply)(const ug_block *block);
    int64_t panel;
} ug_gemm;

/* For operands in f64, or in f32 if `single`. The widest that the processor has, up to `vector_bytes`. */
enum { UG_WIDEST_VECTOR = 64 };
ug_gemm ug_gemm_for(bool single, int vector_bytes);

#endif

/* Matrices of doubles, and their products as a tensor core forms them, bit by bit: the honest kernel of the tests. */
#ifndef TESTS_ORACLE_TENSOR_CORE_H
#define TESTS_ORACLE_TENSOR_CORE_H

#include <ulpgate/types.h>

/* A view. It lasts until `forget_matrices`. */
typedef struct matrix {
    double *data;
    int64_t rows, cols, row_pitch, col_pitch;
} matrix;

matrix new_matrix(int64_t rows, int64_t cols); /* of zeros */
matrix matrix_of(const ug_tensor *tensor);
void store_matrix(const ug_tensor *tensor, matrix x);
void forget_matrices(void);

static inline double *at(matrix x, int64_t row, int64_t col)
{
    return x.data + row * x.row_pitch + col * x.col_pitch;
}

matrix turned(matrix x);
matrix rows_of(matrix x, int64_t first, int64_t count); /* as many of them as there are */
matrix rounded(matrix x, ug_dtype dtype);
matrix added(matrix a, matrix b); /* in f32 */

#define UG_EACH_ENTRY(x, i, j)                                                                                         \
    for (int64_t i = 0; (i) < (x).rows; (i)++)                                                                         \
        for (int64_t j = 0; (j) < (x).cols; (j)++)

/* A step aligns `block` products and the accumulator to the largest, and truncates them to `aligned_bits` below it. */
typedef struct tensor_core {
    int block, aligned_bits;
    int pieces;    /* of the sum, which are then added in f32; 0 is 1 */
    bool downward; /* it truncates towards -inf, and rounds each step's sum to nearest */
    bool tf32;     /* it truncates the operands */
    int kept_bits; /* of each step's sum; 0 is f32's */

    /* Faults. */
    ug_dtype kept_in; /* the accumulator is rounded to this after each step */
    bool drops_last;
} tensor_core;

#define V100 ((tensor_core){4, 23})
#define A100 ((tensor_core){8, 24})
#define H100 ((tensor_core){16, 25})
#define MI300 ((tensor_core){8, 24, .downward = true})
#define H100_FP8 ((tensor_core){32, 13, .kept_bits = 13})
#define ADA_FP8 ((tensor_core){16, 13, .kept_bits = 13})

/* The operands are values of `dtype`. */
matrix multiply(tensor_core core, ug_dtype dtype, matrix a, matrix b);

#endif

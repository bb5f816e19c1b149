/* Built with contraction into fused multiply-adds turned on. */
#include "oracle/gemm.h"

#define UNROLLED _Pragma("GCC unroll 12")

/* A tile is two vectors of rows by COLS columns, and stays in registers. The strides must be constants in it. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_GEMM(name, target, real, BYTES, COLS)                                                                   \
    target __attribute__((always_inline)) static inline void name##_tile(const ug_block *x, int64_t row, int64_t col,  \
                                                                         int64_t col_stride, int64_t term_stride)      \
    {                                                                                                                  \
        enum { LANES = BYTES / sizeof(real) };                                                                         \
        typedef real vector __attribute__((vector_size(BYTES), aligned(sizeof(real))));                                \
        const vector *a = (const vector *)((const real *)x->a + row * x->terms);                                       \
        const real *b = (const real *)x->b + col * col_stride;                                                         \
        vector upper[COLS] = {0}, lower[COLS] = {0};                                                                   \
        for (int64_t term = 0; term < x->terms; term++, a += 2, b += term_stride) {                                    \
            UNROLLED for (int i = 0; i < COLS; i++)                                                                    \
            {                                                                                                          \
                upper[i] += a[0] * b[i * col_stride];                                                                  \
                lower[i] += a[1] * b[i * col_stride];                                                                  \
            }                                                                                                          \
        }                                                                                                              \
        UNROLLED for (int i = 0; i < COLS; i++)                                                                        \
        {                                                                                                              \
            const union {                                                                                              \
                vector halves[2];                                                                                      \
                real rows[2 * LANES];                                                                                  \
            } column = {{upper[i], lower[i]}};                                                                         \
            double *sums = x->sums + (col + i) * x->rows + row;                                                        \
            _Pragma("omp simd") for (int lane = 0; lane < 2 * LANES; lane++) sums[lane] += column.rows[lane];          \
        }                                                                                                              \
    }                                                                                                                  \
    target static void name##_block(const ug_block *block)                                                             \
    {                                                                                                                  \
        const ug_block x = *block;                                                                                     \
        for (int64_t col = 0; col < x.cols; col += COLS)                                                               \
            for (int64_t row = 0; row < x.rows; row += 2 * (BYTES / (int64_t)sizeof(real)))                            \
                x.by_columns ? name##_tile(&x, row, col, UG_COLUMN_PITCH, 1)                                           \
                             : name##_tile(&x, row, col, 1, UG_TERM_PITCH);                                            \
    }                                                                                                                  \
    static const ug_gemm name = {name##_block, 2 * (BYTES / sizeof(real))};
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_GEMM(plain_f64, , double, 16, 6)
DEFINE_GEMM(plain_f32, , float, 16, 6)

#ifdef __x86_64__
DEFINE_GEMM(avx2_f64, __attribute__((target("avx2,fma"))), double, 32, 6)
DEFINE_GEMM(avx2_f32, __attribute__((target("avx2,fma"))), float, 32, 6)
DEFINE_GEMM(avx512_f64, __attribute__((target("avx512f"))), double, 64, 12)
DEFINE_GEMM(avx512_f32, __attribute__((target("avx512f"))), float, 64, 12)
#endif

ug_gemm ug_gemm_for(bool single, int vector_bytes)
{
    (void)vector_bytes;
#ifdef __x86_64__
    if (vector_bytes >= 64 && __builtin_cpu_supports("avx512f"))
        return single ? avx512_f32 : avx512_f64;
    if (vector_bytes >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return single ? avx2_f32 : avx2_f64;
#endif
    return single ? plain_f32 : plain_f64;
}

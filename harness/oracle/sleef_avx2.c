/* Built with AVX2 and FMA turned on, which SLEEF's header needs before it declares these functions. */
#include "oracle/engine.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <sleef.h>

static inline void map(__m256d (*f)(__m256d), double *out, const double *x, int64_t n)
{
    int64_t i = 0;
    for (; i + 4 <= n; i += 4)
        _mm256_storeu_pd(out + i, f(_mm256_loadu_pd(x + i)));
    for (; i < n; i++)
        out[i] = _mm256_cvtsd_f64(f(_mm256_set1_pd(x[i])));
}

static __m256d exp4(__m256d x)
{
    return Sleef_expd4_u10avx2(x);
}

static __m256d tanh4(__m256d x)
{
    return Sleef_tanhd4_u10avx2(x);
}

void ug_exp_avx2(double *out, const double *x, int64_t n)
{
    map(exp4, out, x, n);
}

void ug_tanh_avx2(double *out, const double *x, int64_t n)
{
    map(tanh4, out, x, n);
}
#endif

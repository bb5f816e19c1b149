/* Probes whose assembly for AMD's GPUs tests/cli/test_architectures.py reads. */
#include "simt/numbers.h"

using namespace simt;

extern "C" __global__ void fusable(float *x)
{
    x[0] = x[1] * x[2] + x[3];
}

extern "C" __global__ void rounded(float *x)
{
    x[0] = rounded_product(x[1], x[2]) + x[3];
}

/* One instruction can multiply and narrow, without rounding to f32 between. */
extern "C" __global__ void narrowed_product(f16 *y, const float *x)
{
    y[0] = narrow<f16>(rounded_product(x[0], x[1]));
}

extern "C" __global__ void quotient(float *x)
{
    x[0] = x[1] / x[2];
}

/* The primitives on CUDA. target_host.h has the same names and says what they mean. */
#pragma once

#include "simt/base.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <ulpgate/kernel.h>

#define SIMT_KERNEL(...) __global__ __launch_bounds__(__VA_ARGS__)
#define SIMT_COLD __device__ __noinline__
#define SIMT_LAMBDA __device__
#define SIMT_RUNTIME(name) cuda##name

#ifdef SIMT_UNOPTIMISED
#define SIMT_DEVICE __device__ inline
#define SIMT_UNROLL
#else
#define SIMT_DEVICE __device__ __forceinline__
#define SIMT_UNROLL _Pragma("unroll")
#endif

namespace simt
{

constexpr const char *backend = "cuda";
constexpr uint32_t backend_flags = 0;
constexpr int64_t max_grid_threads = max_blocks * max_threads;

SIMT_DEVICE int thread_idx()
{
    return threadIdx.x;
}

SIMT_DEVICE int num_threads()
{
    return blockDim.x;
}

SIMT_DEVICE int64_t block_idx()
{
    return blockIdx.x;
}

SIMT_DEVICE int64_t num_blocks()
{
    return gridDim.x;
}

SIMT_DEVICE int warp_size()
{
    return 32;
}

SIMT_DEVICE void *shared_memory()
{
    extern __shared__ Words dynamic_shared[];
    return dynamic_shared;
}

SIMT_DEVICE void barrier()
{
    __syncthreads();
}

template <class V>
SIMT_DEVICE V shuffle_xor(V value, int lane_mask)
{
    return __shfl_xor_sync(~0u, value, lane_mask);
}

SIMT_DEVICE Words load_words(const void *from)
{
    const uint4 v = *static_cast<const uint4 *>(from);
    return {{v.x, v.y, v.z, v.w}};
}

SIMT_DEVICE void store_words(void *to, Words words)
{
    *static_cast<uint4 *>(to) = make_uint4(words.at[0], words.at[1], words.at[2], words.at[3]);
}

template <class To, class From>
SIMT_DEVICE To bit_cast(From from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

SIMT_DEVICE float widen(bf16 x)
{
    return bit_cast<float>(uint32_t(x.bits) << 16);
}

SIMT_DEVICE float widen(f16 x)
{
    return __half2float(__ushort_as_half(x.bits));
}

SIMT_DEVICE uint32_t narrow_pair(bf16, float low, float high)
{
    return bit_cast<uint32_t>(__floats2bfloat162_rn(low, high));
}

SIMT_DEVICE uint32_t narrow_pair(f16, float low, float high)
{
    return bit_cast<uint32_t>(__floats2half2_rn(low, high));
}

SIMT_DEVICE uint32_t add_pairs(bf16, uint32_t a, uint32_t b)
{
    return bit_cast<uint32_t>(__hadd2_rn(bit_cast<__nv_bfloat162>(a), bit_cast<__nv_bfloat162>(b)));
}

SIMT_DEVICE uint32_t add_pairs(f16, uint32_t a, uint32_t b)
{
    return bit_cast<uint32_t>(__hadd2_rn(bit_cast<__half2>(a), bit_cast<__half2>(b)));
}

SIMT_DEVICE float exp2(float x)
{
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

SIMT_DEVICE float reciprocal(float x)
{
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

SIMT_DEVICE float rsqrt(float x)
{
    return rsqrtf(x);
}

SIMT_DEVICE float rounded_product(float a, float b)
{
    return __fmul_rn(a, b);
}

} // namespace simt

#include "simt/launch_gpu.h"

/* The primitives on HIP. target_host.h has the same names and says what they mean. */
#pragma once

#include "simt/base.h"

#include <hip/hip_runtime.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <ulpgate/kernel.h>

#define SIMT_KERNEL(...) __global__ __launch_bounds__(simt::thread_bound(__VA_ARGS__))
#define SIMT_COLD __device__ __attribute__((noinline))
#define SIMT_LAMBDA __device__
#define SIMT_CONSTANT const
#define SIMT_ROLLED _Pragma("unroll 1")
#define SIMT_RUNTIME(name) hip##name

#ifdef SIMT_UNOPTIMISED
#define SIMT_DEVICE __device__ inline
#define SIMT_UNROLL
#else
#define SIMT_DEVICE __device__ __forceinline__
#define SIMT_UNROLL _Pragma("unroll")
#endif

namespace simt
{

constexpr const char *backend = "hip";
constexpr uint32_t backend_flags = 0;
constexpr int64_t max_grid_threads = UINT32_MAX;

/* A second bound counts blocks on CUDA, but waves here, and ours were tuned for NVIDIA's registers. */
constexpr int thread_bound(int threads, int = 0)
{
    return threads;
}

#ifdef __HIP_PLATFORM_NVIDIA__
using Half = __half;
#else
using Half = _Float16;
#endif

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
    return warpSize;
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
    return __shfl_xor(value, lane_mask);
}

/* Only the host checks it. */
template <size_t, class Void>
SIMT_DEVICE Void *checked_address(Void *address)
{
    return address;
}

SIMT_DEVICE Words load_words(const void *from)
{
    return *static_cast<const Words *>(from);
}

SIMT_DEVICE void store_words(void *to, Words words)
{
    *static_cast<Words *>(to) = words;
}

/* gfx90a to gfx950 have no such instruction. */
SIMT_DEVICE void prefetch(const void *)
{
}

template <class To, class From>
SIMT_DEVICE To bit_cast(From from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

SIMT_DEVICE float widen(bf16 x)
{
    return bit_cast<float>(uint32_t(x.bits) << 16);
}

SIMT_DEVICE float widen(f16 x)
{
    return float(bit_cast<Half>(x.bits));
}

/* In integers, as only gfx950 can round to bf16. */
SIMT_DEVICE uint32_t nearest_bits(bf16, float x)
{
    const uint32_t bits = bit_cast<uint32_t>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* AMD's cast keeps the sign of a NaN. And clang merges it with a product before it, even one that may not be fused. */
SIMT_DEVICE uint32_t nearest_bits(f16, float x)
{
#ifdef __AMDGCN__
    asm("" : "+v"(x));
#endif
    return x != x ? 0x7fff : bit_cast<uint16_t>(Half(x));
}

template <class T>
SIMT_DEVICE uint32_t narrow_pair(T format, float low, float high)
{
    return nearest_bits(format, low) | nearest_bits(format, high) << 16;
}

template <class T>
SIMT_DEVICE uint32_t add_pairs(T format, uint32_t a, uint32_t b)
{
    return narrow_pair(format, widen(T{uint16_t(a)}) + widen(T{uint16_t(b)}),
                       widen(T{uint16_t(a >> 16)}) + widen(T{uint16_t(b >> 16)}));
}

SIMT_DEVICE float exp2(float x)
{
    return __builtin_amdgcn_exp2f(x);
}

SIMT_DEVICE float reciprocal(float x)
{
    return __builtin_amdgcn_rcpf(x);
}

SIMT_DEVICE float rsqrt(float x)
{
    return rsqrtf(x);
}

/* AMD's __fmul_rn is a plain product, which the compiler does fuse. */
SIMT_DEVICE float rounded_product(float a, float b)
{
#ifdef __HIP_PLATFORM_NVIDIA__
    return __fmul_rn(a, b);
#else
#pragma clang fp contract(off)
    return a * b;
#endif
}

} // namespace simt

#include "simt/launch_gpu.h"

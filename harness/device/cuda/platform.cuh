/* CUDA's spelling of what the shared files use. hip/platform.cuh has the same names. */
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define GPU(name) cuda##name

namespace backend
{

using Properties = cudaDeviceProp;
using Half = __half;

constexpr const char *tracer_name = "CUPTI";
constexpr cudaError_t out_of_memory = cudaErrorMemoryAllocation;
constexpr unsigned timing_event = cudaEventDefault;
constexpr bool stages_pitched_uploads = true; /* so that their source may be reused at once */

/* A running kernel and the host see each other's writes to `shared` memory. */
inline cudaError_t allocate_pinned(void **memory, size_t bytes, bool shared)
{
    return cudaHostAlloc(memory, bytes, shared ? cudaHostAllocMapped : cudaHostAllocDefault);
}

__device__ inline unsigned long long shuffle_xor(unsigned long long value, int lane_mask)
{
    return __shfl_xor_sync(~0U, value, lane_mask);
}

/* A clock whose rate does not follow the cores'. */
__device__ inline unsigned long long steady_ticks()
{
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

__device__ inline unsigned multiprocessor_id()
{
    unsigned id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    return id;
}

} // namespace backend

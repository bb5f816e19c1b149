/* HIP's spelling of what the shared files use. cuda/platform.cuh has the same names, and says what they mean. */
#pragma once

#include <hip/hip_runtime.h>

#define GPU(name) hip##name

namespace backend
{

using Properties = hipDeviceProp_t;
#ifdef __HIP_PLATFORM_NVIDIA__
using Half = __half;
#else
using Half = _Float16;
#endif

constexpr const char *tracer_name = "roctracer";
constexpr hipError_t out_of_memory = hipErrorOutOfMemory;

/* A default event writes the caches back for the host to see, which would be timed with the kernel. */
constexpr unsigned timing_event = hipEventDisableSystemFence;

/* hipMemcpy2DAsync may return before it has read pageable memory. */
constexpr bool stages_pitched_uploads = false;

/* Memory that is not coherent is cached on the device until the kernel ends. */
inline hipError_t allocate_pinned(void **memory, size_t bytes, bool shared)
{
    return hipHostMalloc(memory, bytes, shared ? hipHostMallocMapped | hipHostMallocCoherent : hipHostMallocDefault);
}

__device__ inline unsigned long long shuffle_xor(unsigned long long value, int lane_mask)
{
    return __shfl_xor(value, lane_mask);
}

__device__ inline unsigned long long steady_ticks()
{
    return wall_clock64();
}

__device__ inline unsigned multiprocessor_id()
{
    return __smid();
}

} // namespace backend

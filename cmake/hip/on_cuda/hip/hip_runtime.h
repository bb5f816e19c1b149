/* As much of HIP as ulpgate uses, renamed to CUDA, so that the HIP backend's own source can run on an NVIDIA GPU. It
 * tests our side of each call, and nothing of AMD's runtime, compiler or 64-lane waves. */
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdio>

#define __HIP_PLATFORM_NVIDIA__
#define HIP_VERSION_MAJOR 7
#define HIP_VERSION (HIP_VERSION_MAJOR * 10'000'000)

#define hipError_t cudaError_t
#define hipStream_t cudaStream_t
#define hipEvent_t cudaEvent_t
#define hipGraph_t cudaGraph_t
#define hipGraphExec_t cudaGraphExec_t
#define hipFuncAttributes cudaFuncAttributes
#define hipSuccess cudaSuccess
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipGetDeviceCount cudaGetDeviceCount
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipMalloc cudaMalloc
#define hipFree cudaFree
#define hipMemGetInfo cudaMemGetInfo
#define hipPointerGetAttributes cudaPointerGetAttributes
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpy2DAsync cudaMemcpy2DAsync
#define hipMemcpyDefault cudaMemcpyDefault
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemsetAsync cudaMemsetAsync
#define hipMemset2DAsync cudaMemset2DAsync
#define hipLaunchKernel cudaLaunchKernel
#define hipFuncGetAttributes cudaFuncGetAttributes
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#define hipStreamDestroy cudaStreamDestroy
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamSynchronize cudaStreamSynchronize
#define hipStreamWaitEvent cudaStreamWaitEvent
#define hipEventCreateWithFlags cudaEventCreateWithFlags
#define hipEventDestroy cudaEventDestroy
#define hipEventDisableTiming cudaEventDisableTiming
#define hipEventElapsedTime cudaEventElapsedTime
#define hipEventRecord cudaEventRecord
#define hipStreamBeginCapture cudaStreamBeginCapture
#define hipStreamCaptureModeRelaxed cudaStreamCaptureModeRelaxed
#define hipStreamEndCapture cudaStreamEndCapture
#define hipGraphDestroy cudaGraphDestroy
#define hipGraphExecDestroy cudaGraphExecDestroy
#define hipGraphInstantiateWithFlags cudaGraphInstantiateWithFlags
#define hipGraphLaunch cudaGraphLaunch

#define hipErrorOutOfMemory cudaErrorMemoryAllocation
#define hipPointerAttribute_t cudaPointerAttributes
#define hipHostMalloc cudaHostAlloc
#define hipHostMallocDefault cudaHostAllocDefault
#define hipHostMallocMapped cudaHostAllocMapped
#define hipHostMallocCoherent 0
#define hipEventDisableSystemFence cudaEventDefault

struct hipDeviceProp_t : cudaDeviceProp {
    char gcnArchName[32];
};

/* With a feature after the architecture, as AMD's have. */
inline hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device)
{
    const hipError_t status = cudaGetDeviceProperties(properties, device);
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "sm_%d:xnack-",
             10 * properties->major + properties->minor);
    return status;
}

inline hipError_t hipRuntimeGetVersion(int *version)
{
    *version = HIP_VERSION;
    return hipSuccess;
}

enum hipDeviceAttribute_t { hipDeviceAttributeClockRate, hipDeviceAttributeWallClockRate };

/* The wall clock has AMD's 100 MHz, so that the timer has a rate to convert. */
inline hipError_t hipDeviceGetAttribute(int *khz, hipDeviceAttribute_t attribute, int device)
{
    *khz = 100'000;
    return attribute == hipDeviceAttributeClockRate ? cudaDeviceGetAttribute(khz, cudaDevAttrClockRate, device)
                                                    : hipSuccess;
}

__device__ inline long long wall_clock64()
{
    long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns / 10;
}

__device__ inline unsigned hip_on_cuda_smid()
{
    unsigned id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    return id;
}

__device__ inline float hip_on_cuda_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline float hip_on_cuda_rcp(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#define __smid hip_on_cuda_smid
#define __builtin_amdgcn_exp2f hip_on_cuda_exp2
#define __builtin_amdgcn_rcpf hip_on_cuda_rcp
#define __shfl_xor(value, lane_mask) __shfl_xor_sync(~0U, value, lane_mask)

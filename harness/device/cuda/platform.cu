/* What is NVIDIA's own in opening a device. */
#include "device/gpu/gpu.cuh"

#include <dlpack/dlpack.h>

#include <cstdio>
#include <cstdlib>

namespace backend
{
namespace
{

/* It is built for the same architectures as the portable kernels, so it loads wherever they do. */
__global__ void canary()
{
}

/* NVML is part of the driver, and alone knows its release number. */
std::string driver_release()
{
    char release[96] = "";
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    int (*start)();
    int (*version)(char *, unsigned);
    if (find(nvml, "nvmlInit_v2", start) && find(nvml, "nvmlSystemGetDriverVersion", version) && start() == 0)
        version(release, sizeof release);
    return release;
}

ug_release release_of(int version)
{
    return {version / 1000, version % 1000 / 10};
}

ug_loading load_canary()
{
    const cudaError_t status = preload(canary);
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction)
        return UG_NO_CODE;
    if (status == cudaErrorUnsupportedPtxVersion)
        return UG_CODE_TOO_NEW;
    check(status, "the loading of a kernel");
    return UG_LOADS;
}

} // namespace

bool open_platform(Properties &properties, ug_device_info &info, ug_error *error)
{
    int version = 0;
    cudaDriverGetVersion(&version);
    const ug_release driver = release_of(version), toolkit = release_of(CUDART_VERSION);
    if (!ug_cuda_driver_fits(driver, toolkit, error))
        return false;
    if (const cudaError_t status = cudaGetDeviceProperties(&properties, 0))
        return ug_fail(error, "%s", cudaGetErrorString(status));

    info.dlpack_type = kDLCUDA;
    snprintf(info.backend, sizeof info.backend, "cuda");
    snprintf(info.arch, sizeof info.arch, "sm_%d", 10 * properties.major + properties.minor);
    snprintf(info.driver, sizeof info.driver, "%s for CUDA %d.%d, runtime %d.%d", driver_release().c_str(),
             driver.major, driver.minor, toolkit.major, toolkit.minor);
    int clock_khz = 0;
    CHECK(cudaDeviceGetAttribute(&clock_khz, cudaDevAttrClockRate, 0));
    info.clock_mhz = clock_khz / 1e3;
    return ug_cuda_build_fits({info.arch, BUILT_FOR, toolkit, driver}, load_canary(), &info.advice, error);
}

bool is_pageable(const void *memory)
{
    cudaPointerAttributes attributes;
    return CHECK(cudaPointerGetAttributes(&attributes, memory)) && attributes.type == cudaMemoryTypeUnregistered;
}

size_t cache_bytes(const Properties &properties)
{
    return size_t(properties.l2CacheSize);
}

void release_cache()
{
    if (cudaCtxResetPersistingL2Cache() != cudaSuccess)
        cudaGetLastError(); /* a device without such lines has nothing to reset */
}

double ticks_per_ns()
{
    return 1;
}

void *open_toolkit_library(const std::string &file)
{
    const char *home = getenv("CUDA_HOME");
    for (const std::string root : {"", home ? home : "", "/usr/local/cuda"})
        for (const char *folder : {"/lib64/", "/extras/CUPTI/lib64/"})
            if (void *library = dlopen((root.empty() ? file : root + folder + file).c_str(), RTLD_LAZY))
                return library;
    return nullptr;
}

} // namespace backend

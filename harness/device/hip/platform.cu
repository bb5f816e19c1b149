/* What is AMD's own in opening a device. */
#include "device/gpu/gpu.cuh"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace backend
{
namespace
{

#ifdef __HIP_PLATFORM_NVIDIA__
constexpr int dlpack_type = kDLCUDA;
constexpr const char *platform_note = " through HIP";
#else
constexpr int dlpack_type = kDLROCM;
constexpr const char *platform_note = "";
#endif

ug_release release_of(int version)
{
    return {version / 10'000'000, version / 100'000 % 100};
}

/* Without its features: gfx942 of gfx942:sramecc+:xnack-. */
std::string arch_of(const Properties &properties)
{
    return {properties.gcnArchName, strcspn(properties.gcnArchName, ":")};
}

} // namespace

bool open_platform(Properties &properties, ug_device_info &info, ug_error *error)
{
    int version = HIP_VERSION, count = 0;
    (void)hipRuntimeGetVersion(&version);
    const ug_release runtime = release_of(version), toolkit = release_of(HIP_VERSION);
    if (hipGetDeviceCount(&count) != hipSuccess || count == 0)
        return ug_hip_lacks_device("/dev/kfd", runtime, error);
    if (const hipError_t status = hipGetDeviceProperties(&properties, 0))
        return ug_fail(error, "%s", hipGetErrorString(status));

    /* Results are keyed by the device's name, and must not pass for the CUDA backend's. */
    snprintf(properties.name, sizeof properties.name, "%.100s%s", std::string(properties.name).c_str(), platform_note);
    info.dlpack_type = dlpack_type;
    snprintf(info.backend, sizeof info.backend, "hip");
    snprintf(info.arch, sizeof info.arch, "%s", arch_of(properties).c_str());
    snprintf(info.driver, sizeof info.driver, "HIP %d.%d, built with %d.%d", runtime.major, runtime.minor,
             toolkit.major, toolkit.minor);
    int clock_khz = 0;
    CHECK(hipDeviceGetAttribute(&clock_khz, hipDeviceAttributeClockRate, 0));
    info.clock_mhz = clock_khz / 1e3;
    return ug_hip_build_fits({info.arch, BUILT_FOR, toolkit, runtime}, error);
}

/* HIP 5 fails on memory that it does not know, and later releases give it no address on the device. */
bool is_pageable(const void *memory)
{
    hipPointerAttribute_t attributes;
    if (hipPointerGetAttributes(&attributes, memory) == hipSuccess)
        return attributes.devicePointer == nullptr;
    (void)hipGetLastError();
    return true;
}

/* l2CacheSize is of one die's L2. From MI300 on, up to 256 MiB that the properties do not show stands behind it. */
size_t cache_bytes(const Properties &properties)
{
    const bool ends_at_l2 = arch_of(properties).starts_with("gfx90");
    return std::max(size_t(properties.l2CacheSize), ends_at_l2 ? size_t(0) : size_t(256) << 20);
}

void release_cache()
{
}

double ticks_per_ns()
{
    int khz = 0;
    if (hipDeviceGetAttribute(&khz, hipDeviceAttributeWallClockRate, 0) != hipSuccess)
        (void)hipGetLastError();
    return khz > 0 ? khz / 1e6 : NAN;
}

void *open_toolkit_library(const std::string &file)
{
    const char *home = getenv("ROCM_PATH");
    for (const std::string root : {"", home ? home : "", "/opt/rocm"})
        if (void *library = dlopen((root.empty() ? file : root + "/lib/" + file).c_str(), RTLD_LAZY))
            return library;
    return nullptr;
}

} // namespace backend

/* The CUDA device: memory, copies, fingerprints and graphs. */
#include "cuda.cuh"

#include "core/random.h"

#include <dlfcn.h>
#include <dlpack/dlpack.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace backend
{

cudaStream_t stream;

namespace
{

ug_device device;
std::string first_failure;
constexpr int64_t MOST_PROBES = 256;
unsigned long long *findings;
cudaGraphExec_t graph;

void *allocate(int64_t bytes)
{
    void *memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation)
        cudaGetLastError();
    else
        check(status, "cudaMalloc");
    return memory;
}

void release(void *memory)
{
    CHECK(cudaFree(memory));
}

/* With pageable memory on the host's side, these calls return only once that side is done with. */
void copy(ug_region to, ug_region from)
{
    if (!ug_region_is_flat(to) || !ug_region_is_flat(from))
        CHECK(cudaMemcpy2DAsync(to.data, to.pitch, from.data, from.pitch, to.row_bytes, to.rows, cudaMemcpyDefault,
                                stream));
    else if (!transfer(to.data, from.data, to.rows * to.row_bytes))
        CHECK(cudaMemcpyAsync(to.data, from.data, to.rows * to.row_bytes, cudaMemcpyDefault, stream));
}

void fill(ug_region to, int byte)
{
    if (ug_region_is_flat(to))
        CHECK(cudaMemsetAsync(to.data, byte, to.rows * to.row_bytes, stream));
    else
        CHECK(cudaMemset2DAsync(to.data, to.pitch, byte, to.row_bytes, to.rows, stream));
}

/* A sum of hashes of each word and its place, so the order of the additions does not matter. */
template <typename Word>
__global__ void hash_words(ug_region region, unsigned long long *sum)
{
    const int64_t per_row = region.row_bytes / sizeof(Word), step = int64_t(gridDim.x) * blockDim.x;
    unsigned long long mine = 0;
    for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < region.rows * per_row; i += step) {
        const int64_t row = region.rows == 1 ? 0 : i / per_row;
        const Word word = reinterpret_cast<const Word *>(region.data + row * region.pitch)[i - row * per_row];
        mine += ug_random(ug_random(0, i), word);
    }
    for (int distance = warpSize / 2; distance > 0; distance /= 2)
        mine += __shfl_xor_sync(~0U, mine, distance);
    if (threadIdx.x % warpSize == 0)
        atomicAdd(sum, mine);
}

__global__ void find_strays(ug_region region, unsigned char byte, unsigned long long *found)
{
    const int64_t step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < region.rows * region.row_bytes; i += step) {
        const int64_t row = region.rows == 1 ? 0 : i / region.row_bytes;
        if ((unsigned char)region.data[row * region.pitch + i - row * region.row_bytes] != byte)
            *found = 1;
    }
}

void queue_probe(const ug_probe &p, unsigned long long *found)
{
    constexpr int THREADS = 256;
    const int64_t bytes = p.region.rows * p.region.row_bytes;
    const ug_region region = ug_region_is_flat(p.region) ? ug_flat_region(p.region.data, bytes) : p.region;
    const bool aligned = (reinterpret_cast<uintptr_t>(region.data) | region.row_bytes | region.pitch) % 8 == 0;
    const unsigned blocks = unsigned(std::min<int64_t>(bytes / THREADS + 1, 8 * device.info.multiprocessors));
    if (p.byte != UG_FINGERPRINT)
        find_strays<<<blocks, THREADS, 0, stream>>>(region, (unsigned char)p.byte, found);
    else
        (aligned ? hash_words<uint64_t> : hash_words<uint8_t>)<<<blocks, THREADS, 0, stream>>>(region, found);
}

void probe(ug_probe *probes, int64_t count)
{
    for (int64_t first = 0; first < count; first += MOST_PROBES) {
        const int64_t batch = std::min(MOST_PROBES, count - first);
        unsigned long long found[MOST_PROBES] = {};
        fill(ug_flat_region(findings, batch * sizeof *found), 0);
        for (int64_t i = 0; i < batch; i++)
            queue_probe(probes[first + i], findings + i);
        copy(ug_flat_region(found, batch * sizeof *found), ug_flat_region(findings, batch * sizeof *found));
        CHECK(cudaStreamSynchronize(stream));
        for (int64_t i = 0; i < batch; i++)
            probes[first + i].found = found[i];
    }
}

uint64_t fingerprint(ug_region region)
{
    ug_probe one = {region, UG_FINGERPRINT, 0};
    probe(&one, 1);
    return one.found;
}

/* Relaxed, so that the allocator may call cudaMalloc. Waiting for this stream still breaks the capture. */
bool capture(ug_launch launch, ug_error *error)
{
    if (graph)
        CHECK(cudaGraphExecDestroy(graph));
    graph = nullptr;
    cudaGraph_t captured = nullptr;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    launch.first(launch.context);
    if (launch.second)
        launch.second(launch.context);
    cudaError_t status = cudaStreamEndCapture(stream, &captured);
    if (status == cudaSuccess) {
        status = cudaGraphInstantiate(&graph, captured);
        CHECK(cudaGraphDestroy(captured));
    }
    cudaGetLastError();
    return status == cudaSuccess || ug_fail(error, "%s", cudaGetErrorString(status));
}

void replay()
{
    CHECK(cudaGraphLaunch(graph, stream));
}

bool time_launch(ug_launch launch, ug_method method, ug_timing *timing, ug_error *error)
{
    return method == UG_TRACE ? time_trace(launch, timing, error) : time_span(launch, timing, error);
}

/* NVML is part of the driver, and alone knows its release number. */
std::string driver_release()
{
    char release[96] = "";
    if (void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY)) {
        const auto start = reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"));
        const auto version = reinterpret_cast<int (*)(char *, unsigned)>(dlsym(nvml, "nvmlSystemGetDriverVersion"));
        if (start && version && start() == 0)
            version(release, sizeof release);
    }
    return release;
}

std::string show_version(int version)
{
    return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

void describe(const cudaDeviceProp &properties, int driver, ug_device_info &info)
{
    int clock_khz = 0;
    size_t free_bytes = 0, total_bytes = 0;
    CHECK(cudaDeviceGetAttribute(&clock_khz, cudaDevAttrClockRate, 0));
    CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
    snprintf(info.backend, sizeof info.backend, "cuda");
    snprintf(info.name, sizeof info.name, "%.127s", properties.name);
    snprintf(info.arch, sizeof info.arch, "sm_%d", 10 * properties.major + properties.minor);
    snprintf(info.driver, sizeof info.driver, "%s for CUDA %s, runtime %s", driver_release().c_str(),
             show_version(driver).c_str(), show_version(CUDART_VERSION).c_str());
    info.gpu = true;
    info.dlpack_type = kDLCUDA;
    info.warp_size = properties.warpSize;
    info.multiprocessors = properties.multiProcessorCount;
    info.free_bytes = int64_t(free_bytes);
    info.clock_mhz = clock_khz / 1e3;
}

} // namespace

bool check(cudaError_t status, const char *call)
{
    if (status != cudaSuccess && first_failure.empty())
        first_failure = std::string(cudaGetErrorString(status)) + ", reported by " + call;
    return status == cudaSuccess;
}

bool wait(ug_error *error)
{
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaGetLastError());
    return first_failure.empty() || ug_fail(error, "%s", first_failure.c_str());
}

void *open_toolkit_library(const char *name)
{
    const char *home = getenv("CUDA_HOME");
    const std::string file = std::string("lib") + name + ".so." + std::to_string(CUDART_VERSION / 1000);
    for (const std::string root : {"", home ? home : "", "/usr/local/cuda"})
        for (const char *folder : {"/lib64/", "/extras/CUPTI/lib64/"})
            if (void *library = dlopen((root.empty() ? file : root + folder + file).c_str(), RTLD_LAZY))
                return library;
    return nullptr;
}

} // namespace backend

const ug_device *ug_device_entry(ug_error *error)
{
    using namespace backend;
    int driver = 0;
    cudaDeviceProp properties;
    cudaDriverGetVersion(&driver);
    if (driver / 1000 < CUDART_VERSION / 1000) {
        ug_fail(error,
                driver ? "the NVIDIA driver is for CUDA %s, but ulpgate was built with CUDA %s" : "no NVIDIA driver",
                show_version(driver).c_str(), show_version(CUDART_VERSION).c_str());
        return nullptr;
    }
    if (const cudaError_t status = cudaGetDeviceProperties(&properties, 0)) {
        ug_fail(error, "%s", cudaGetErrorString(status));
        return nullptr;
    }
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&findings, MOST_PROBES * sizeof *findings));
    open_timer(properties);
    device = {.stream = stream,
              .allocate = allocate,
              .release = release,
              .copy = copy,
              .fill = fill,
              .fingerprint = fingerprint,
              .sum_squares = sum_squares,
              .wait = wait,
              .probe = probe,
              .capture = capture,
              .replay = replay,
              .can_trace = can_trace,
              .time = time_launch,
              .count_time = count_time,
              .do_nothing = do_nothing,
              .gemm = gemm,
              .gemm_dtype = UG_BF16};
    describe(properties, driver, device.info);
    return wait(error) ? &device : nullptr;
}

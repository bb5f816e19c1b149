/* A GPU: memory, copies, fingerprints and graphs. */
#include "device/gpu/gpu.cuh"

#include "core/random.h"

#include <algorithm>
#include <cstdio>

namespace backend
{

GPU(Stream_t) stream;

namespace
{

ug_device device;
std::string first_failure;
constexpr int64_t MOST_PROBES = 256;
unsigned long long *findings;
GPU(GraphExec_t) graph;

void *allocate(int64_t bytes)
{
    void *memory = nullptr;
    const Status status = GPU(Malloc)(&memory, bytes);
    if (status == out_of_memory)
        (void)GPU(GetLastError)();
    else
        check(status, "an allocation");
    return memory;
}

void release(void *memory)
{
    CHECK(GPU(Free)(memory));
}

/* With pageable memory on the host's side, this returns only once that side is done with. */
void copy(ug_region to, ug_region from)
{
    if (!ug_region_is_flat(to) || !ug_region_is_flat(from)) {
        CHECK(GPU(Memcpy2DAsync)(to.data, to.pitch, from.data, from.pitch, to.row_bytes, to.rows, GPU(MemcpyDefault),
                                 stream));
        if (!stages_pitched_uploads && is_pageable(from.data))
            CHECK(GPU(StreamSynchronize)(stream));
    } else if (!transfer(to.data, from.data, to.rows * to.row_bytes)) {
        CHECK(GPU(MemcpyAsync)(to.data, from.data, to.rows * to.row_bytes, GPU(MemcpyDefault), stream));
    }
}

void fill(ug_region to, int byte)
{
    if (ug_region_is_flat(to))
        CHECK(GPU(MemsetAsync)(to.data, byte, to.rows * to.row_bytes, stream));
    else
        CHECK(GPU(Memset2DAsync)(to.data, to.pitch, byte, to.row_bytes, to.rows, stream));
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
        mine += shuffle_xor(mine, distance);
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
        queue(find_strays, blocks, THREADS, region, (unsigned char)p.byte, found);
    else
        queue(aligned ? hash_words<uint64_t> : hash_words<uint8_t>, blocks, THREADS, region, found);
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
        CHECK(GPU(StreamSynchronize)(stream));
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

/* Relaxed, so that the allocator may take more memory. Waiting for this stream still breaks the capture. */
bool capture(ug_launch launch, ug_error *error)
{
    if (graph)
        CHECK(GPU(GraphExecDestroy)(graph));
    graph = nullptr;
    GPU(Graph_t) captured = nullptr;
    CHECK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
    launch.first(launch.context);
    if (launch.second)
        launch.second(launch.context);
    Status status = GPU(StreamEndCapture)(stream, &captured);
    if (status == GPU(Success)) {
        status = GPU(GraphInstantiateWithFlags)(&graph, captured, 0);
        CHECK(GPU(GraphDestroy)(captured));
    }
    (void)GPU(GetLastError)();
    return status == GPU(Success) || ug_fail(error, "%s", GPU(GetErrorString)(status));
}

void replay()
{
    CHECK(GPU(GraphLaunch)(graph, stream));
}

bool time_launch(ug_launch launch, ug_method method, ug_timing *timing, ug_error *error)
{
    return method == UG_TRACE ? time_trace(launch, timing, error) : time_span(launch, timing, error);
}

void describe(const Properties &properties, ug_device_info &info)
{
    size_t free_bytes = 0, total_bytes = 0;
    CHECK(GPU(MemGetInfo)(&free_bytes, &total_bytes));
    snprintf(info.name, sizeof info.name, "%.127s", properties.name);
    snprintf(info.built_for, sizeof info.built_for, "%s", BUILT_FOR);
    info.gpu = true;
    info.warp_size = properties.warpSize;
    info.multiprocessors = properties.multiProcessorCount;
    info.free_bytes = int64_t(free_bytes);
}

} // namespace

bool check(Status status, const char *call)
{
    if (status != GPU(Success) && first_failure.empty())
        first_failure = std::string(GPU(GetErrorString)(status)) + ", reported by " + call;
    return status == GPU(Success);
}

bool wait(ug_error *error)
{
    CHECK(GPU(GetLastError)()); /* first, since HIP before 7.0 keeps only the latest call's status */
    CHECK(GPU(DeviceSynchronize)());
    return first_failure.empty() || ug_fail(error, "%s", first_failure.c_str());
}

} // namespace backend

const ug_device *ug_device_entry(ug_error *error)
{
    using namespace backend;
    Properties properties;
    ug_device_info info = {};
    if (!open_platform(properties, info, error))
        return nullptr;
    CHECK(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
    CHECK(GPU(Malloc)(&findings, MOST_PROBES * sizeof *findings));
    open_timer(properties);
    describe(properties, info);
    device = {.info = info,
              .stream = stream,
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
    return wait(error) ? &device : nullptr;
}

/* Events behind a blocked stream. A kernel spins on a flag while the host queues the launch, so that the host's delays
 * stay out of the sample. */
#include "cuda.cuh"

#include <cmath>

namespace backend
{
namespace
{

constexpr unsigned long long SPIN_LIMIT_NS = 2'000'000'000;

struct Reading {
    unsigned long long ns;
    long long cycles;
    unsigned multiprocessor;
};

/* In host memory that the device can reach. */
struct Gate {
    int open, timed_out;
    Reading before, after;
};

volatile Gate *gate;
cudaEvent_t start, middle, stop;
void *eviction;
size_t eviction_bytes;
int num_multiprocessors;

__device__ unsigned long long now_ns()
{
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

__device__ void read_clocks(volatile Reading &reading)
{
    unsigned multiprocessor;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    const unsigned long long ns = now_ns();
    reading.cycles = clock64();
    reading.ns = ns;
    reading.multiprocessor = multiprocessor;
}

__global__ void block(volatile Gate *g)
{
    const unsigned long long deadline = now_ns() + SPIN_LIMIT_NS;
    while (!g->open && now_ns() < deadline) {
    }
    g->timed_out = !g->open;
    read_clocks(g->before);
}

/* Each multiprocessor counts its own cycles, so only a block on the one that read `before` reads `after`. */
__global__ void read_after(volatile Gate *g)
{
    Reading mine;
    read_clocks(mine);
    if (mine.multiprocessor == g->before.multiprocessor) {
        g->after.ns = mine.ns;
        g->after.cycles = mine.cycles;
    }
}

__global__ void nothing()
{
}

double ns_between(cudaEvent_t from, cudaEvent_t to)
{
    float ms = 0;
    CHECK(cudaEventElapsedTime(&ms, from, to));
    return std::round(1e6 * ms);
}

} // namespace

void open_timer(const cudaDeviceProp &properties)
{
    CHECK(cudaHostAlloc((void **)&gate, sizeof *gate, cudaHostAllocMapped));
    for (cudaEvent_t *event : {&start, &middle, &stop})
        CHECK(cudaEventCreate(event));
    eviction_bytes = 2 * size_t(properties.l2CacheSize);
    CHECK(cudaMalloc(&eviction, eviction_bytes));
    num_multiprocessors = properties.multiProcessorCount;

    /* Loading a kernel may wait for the device, which must not happen behind the block. */
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, read_after));
    CHECK(cudaFuncGetAttributes(&attributes, nothing));
}

void evict_cache()
{
    if (cudaCtxResetPersistingL2Cache() != cudaSuccess)
        cudaGetLastError(); /* a device without such lines has nothing to reset */
    CHECK(cudaMemsetAsync(eviction, 0, eviction_bytes, stream));
}

void do_nothing()
{
    nothing<<<1, 1, 0, stream>>>();
}

bool time_span(ug_launch launch, ug_timing *timing, ug_error *error)
{
    gate->open = 0;
    gate->after.ns = 0;
    evict_cache();
    block<<<1, 1, 0, stream>>>(gate);
    CHECK(cudaEventRecord(start, stream));
    launch.first(launch.context);
    if (launch.second) {
        CHECK(cudaEventRecord(middle, stream));
        launch.second(launch.context);
    }
    CHECK(cudaEventRecord(stop, stream));
    read_after<<<num_multiprocessors, 1, 0, stream>>>(gate);
    gate->open = 1;
    if (!wait(error))
        return false;
    if (gate->timed_out)
        return ug_fail(error, "it waits for the device, or queues too much, so it must declare UG_SYNCHRONISES");

    const double ns = ns_between(start, stop), first_ns = launch.second ? ns_between(start, middle) : NAN;
    const double cycles = double(gate->after.cycles - gate->before.cycles);
    const double clock_mhz =
        gate->after.ns > gate->before.ns ? 1e3 * cycles / double(gate->after.ns - gate->before.ns) : NAN;
    *timing = {ns, first_ns, ns - first_ns, ns, std::round(clock_mhz), -1};
    return true;
}

} // namespace backend

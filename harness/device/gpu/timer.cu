/* Events behind a blocked stream. A kernel spins on a flag while the host queues the launch, so that the host's delays
 * stay out of the sample. */
#include "device/gpu/gpu.cuh"

#include <cmath>

namespace backend
{
namespace
{

constexpr double SPIN_LIMIT_NS = 2e9;
constexpr double USUAL_TICKS_PER_NS = 0.1; /* for the spin alone, under a runtime that does not say */

struct Reading {
    unsigned long long ticks;
    long long cycles;
    unsigned multiprocessor;
};

/* In host memory that the device can reach. */
struct Gate {
    int open, timed_out;
    Reading before, after;
};

volatile Gate *gate;
GPU(Event_t) start, middle, stop;
void *eviction;
size_t eviction_bytes;
int num_multiprocessors;
double tick_rate;

__device__ void read_clocks(volatile Reading &reading)
{
    const unsigned multiprocessor = multiprocessor_id();
    const unsigned long long ticks = steady_ticks();
    reading.cycles = clock64();
    reading.ticks = ticks;
    reading.multiprocessor = multiprocessor;
}

__global__ void block(volatile Gate *g, unsigned long long most_ticks)
{
    const unsigned long long deadline = steady_ticks() + most_ticks;
    while (!g->open && steady_ticks() < deadline) {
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
        g->after.ticks = mine.ticks;
        g->after.cycles = mine.cycles;
    }
}

__global__ void nothing()
{
}

double ns_between(GPU(Event_t) from, GPU(Event_t) to)
{
    float ms = 0;
    CHECK(GPU(EventElapsedTime)(&ms, from, to));
    return std::round(1e6 * ms);
}

} // namespace

void open_timer(const Properties &properties)
{
    CHECK(allocate_pinned((void **)&gate, sizeof *gate, true));
    for (GPU(Event_t) * event : {&start, &middle, &stop})
        CHECK(GPU(EventCreateWithFlags)(event, timing_event));
    eviction_bytes = 2 * cache_bytes(properties);
    CHECK(GPU(Malloc)(&eviction, eviction_bytes));
    num_multiprocessors = properties.multiProcessorCount;
    tick_rate = ticks_per_ns();

    /* Loading a kernel may wait for the device, which must not happen behind the block. */
    CHECK(preload(read_after));
    CHECK(preload(nothing));
}

void evict_cache()
{
    release_cache();
    CHECK(GPU(MemsetAsync)(eviction, 0, eviction_bytes, stream));
}

void do_nothing()
{
    queue(nothing, 1, 1);
}

bool time_span(ug_launch launch, ug_timing *timing, ug_error *error)
{
    gate->open = 0;
    gate->after.ticks = 0;
    evict_cache();
    queue(block, 1, 1, gate, uint64_t(SPIN_LIMIT_NS * (std::isnan(tick_rate) ? USUAL_TICKS_PER_NS : tick_rate)));
    CHECK(GPU(EventRecord)(start, stream));
    launch.first(launch.context);
    if (launch.second) {
        CHECK(GPU(EventRecord)(middle, stream));
        launch.second(launch.context);
    }
    CHECK(GPU(EventRecord)(stop, stream));
    queue(read_after, num_multiprocessors, 1, gate);
    gate->open = 1;
    if (!wait(error))
        return false;
    if (gate->timed_out)
        return ug_fail(error, "it waits for the device, or queues too much, so it must declare UG_SYNCHRONISES");

    const double ns = ns_between(start, stop), first_ns = launch.second ? ns_between(start, middle) : NAN;
    const double cycles = double(gate->after.cycles - gate->before.cycles);
    const double clock_mhz = gate->after.ticks > gate->before.ticks
                                 ? 1e3 * tick_rate * cycles / double(gate->after.ticks - gate->before.ticks)
                                 : NAN;
    *timing = {ns, first_ns, ns - first_ns, ns, std::round(clock_mhz), -1};
    return true;
}

} // namespace backend

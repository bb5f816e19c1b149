/* Runs a grid of GPU threads on one host thread, as fibers. Kernels reach it through target_host.h. */
#pragma once

#include "simt/base.h"

namespace simt::emulator
{

/* Where the running fiber is in its grid. */
struct Place {
    Grid grid;
    int warp_size;
    int64_t block_idx;
    int thread_idx;
    void *shared;
};
extern Place place;

/* A barrier or a shuffle in the source. */
struct Site {
    const char *file;
    int line;
};

constexpr size_t usual_shared_bytes = 48 << 10; /* what every GPU gives without being asked */

/* Calls body(closure) once for each thread, in an order that the seed decides. Returns why it gave up, or null; the
 * text lasts until the next run. Runs from several host threads take turns. */
const char *run(Grid grid, int warp_size, uint64_t seed, void (*body)(void *), void *closure, size_t max_shared_bytes);

/* Fails the launch once its block ends, and gives aligned bytes to use in the meantime. */
void *misaligned();

void start_copy(void *to, Words words);
void close_copies();
void wait_for_copies(int pending);

void barrier(Site site);
uint64_t shuffle_xor(uint64_t bits, int lane_mask, Site site);

} // namespace simt::emulator

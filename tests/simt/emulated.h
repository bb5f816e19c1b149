/* Runs a lambda as a kernel. Assertions belong outside it: cmocka leaves a failed test by longjmp. */
#pragma once

#include "simt/simt.h"

#include <numeric>
#include <set>
#include <string>
#include <vector>

extern "C" {
#include "testing.h"
}

/* Returns why the launch failed, or "". */
template <class Body>
std::string emulate(simt::Grid grid, int warp_size, uint64_t seed, Body body)
{
    ug_call call = {.size = sizeof call, .warp_size = warp_size, .schedule_seed = seed};
    const char *why = simt::start_grid(
        &call, +[](Body kernel) { kernel(); }, grid, body);
    return why ? why : "";
}

/* The same, for a launch that must succeed. */
template <class Body>
void run(simt::Grid grid, int warp_size, uint64_t seed, Body body)
{
    const std::string why = emulate(grid, warp_size, seed, body);
    assert_string_equal(why.c_str(), "");
}

inline int64_t global_idx()
{
    return simt::block_idx() * simt::num_threads() + simt::thread_idx();
}

constexpr int warp_sizes[] = {32, 64};

/* What every target is written against: the storage formats and the shape of a launch. */
#pragma once

#include <cstddef>
#include <cstdint>

namespace simt
{

/* Bits only. Arithmetic is f32, so each conversion is visible where it happens. */
struct bf16 {
    uint16_t bits;
};
struct f16 {
    uint16_t bits;
};

/* The widest access that a thread can make. */
struct alignas(16) Words {
    uint32_t at[4];
};

/* Any number of words, in registers. */
template <int count>
struct Chunk {
    uint32_t at[count];
};

/* Grids and blocks have one dimension. */
struct Grid {
    int64_t num_blocks;
    int num_threads; /* a multiple of the warp size */
    size_t shared_bytes = 0;
};

constexpr int max_threads = 1024;
constexpr int64_t max_blocks = INT32_MAX;

constexpr int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

} // namespace simt

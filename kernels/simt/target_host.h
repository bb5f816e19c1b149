/* The primitives on the host, where the emulator runs GPU threads as fibers. A new target gives these same names. */
#pragma once

#include "simt/base.h"
#include "simt/emulator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <ulpgate/kernel.h>

#define SIMT_KERNEL(...)                    /* an entry point; takes the most threads that a block will have */
#define SIMT_DEVICE inline                  /* a function that kernels call */
#define SIMT_COLD __attribute__((noinline)) /* one that they seldom call */
#define SIMT_LAMBDA                         /* after the captures of a lambda that is handed to a kernel */
#define SIMT_CONSTANT const /* before a kernel's parameter that is indexed at run time, lest each thread copy it */
#define SIMT_ROLLED         /* before a loop whose body is to be compiled once */
#define SIMT_UNROLL         /* before a loop that indexes registers */

namespace simt
{

constexpr const char *backend = "host";
constexpr uint32_t backend_flags = UG_EMULATED;

inline int thread_idx()
{
    return emulator::place.thread_idx;
}

inline int num_threads()
{
    return emulator::place.grid.num_threads;
}

inline int64_t block_idx()
{
    return emulator::place.block_idx;
}

inline int64_t num_blocks()
{
    return emulator::place.grid.num_blocks;
}

inline int warp_size()
{
    return emulator::place.warp_size;
}

/* The block's Grid::shared_bytes, aligned to 16. */
inline void *shared_memory()
{
    return emulator::place.shared;
}

/* Every thread of the block must reach the same barrier. */
inline void barrier(emulator::Site site = {__builtin_FILE(), __builtin_LINE()})
{
    emulator::barrier(site);
}

/* The value of lane `lane ^ lane_mask`. Every lane of the warp must reach the same shuffle. */
template <class V>
V shuffle_xor(V value, int lane_mask, emulator::Site site = {__builtin_FILE(), __builtin_LINE()})
{
    static_assert(sizeof(V) <= sizeof(uint64_t), "a shuffle moves one scalar");
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    bits = emulator::shuffle_xor(bits, lane_mask, site);
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

/* The address of an access of so many bytes. */
template <size_t bytes, class Void>
Void *checked_address(Void *address)
{
    return reinterpret_cast<uintptr_t>(address) % bytes == 0 ? address : emulator::misaligned();
}

struct __attribute__((may_alias)) AnyWords {
    Words words;
};

inline Words load_words(const void *from)
{
    return static_cast<const AnyWords *>(checked_address<sizeof(Words)>(from))->words;
}

inline void store_words(void *to, Words words)
{
    *static_cast<AnyWords *>(checked_address<sizeof(Words)>(to)) = {words};
}

/* Starts to bring a line into the cache that all blocks share. Here it is a read, so that ASan checks the address. */
inline void prefetch(const void *address)
{
    (void)*static_cast<const volatile char *>(address);
}

using std::bit_cast;

inline float widen(bf16 x)
{
    return bit_cast<float>(uint32_t(x.bits) << 16);
}

inline float widen(f16 x)
{
    const uint32_t sign = uint32_t(x.bits & 0x8000) << 16, size = x.bits & 0x7fff;
    if (size < 0x0400) /* zero or subnormal: a count of 2^-24 */
        return bit_cast<float>(sign | bit_cast<uint32_t>(float(size) * 0x1p-24f));
    const uint32_t bias = size < 0x7c00 ? 127 - 15 : 255 - 31;
    return bit_cast<float>(sign | ((size << 13) + (bias << 23)));
}

/* Drops the low `count` bits, to nearest even. */
inline uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline uint32_t nearest_bits(bf16, float x)
{
    return std::isnan(x) ? 0x7fff : round_off(bit_cast<uint32_t>(x), 16);
}

inline uint32_t nearest_bits(f16, float x)
{
    if (std::isnan(x))
        return 0x7fff;
    const uint32_t sign = bit_cast<uint32_t>(x) >> 16 & 0x8000;
    const float size = std::fabs(x);
    if (size < 0x1p-14f) /* above 1/2, f32 has the spacing of f16's subnormals, so the addition rounds */
        return sign | (bit_cast<uint32_t>(size + 0.5f) - bit_cast<uint32_t>(0.5f));
    return sign | std::min(round_off(bit_cast<uint32_t>(size) - ((127u - 15) << 23), 13), 0x7c00u);
}

/* Two roundings to nearest even, in one word. */
template <class T>
uint32_t narrow_pair(T format, float low, float high)
{
    return nearest_bits(format, low) | nearest_bits(format, high) << 16;
}

/* Two correctly rounded sums. f32 has more than twice the precision of T, so rounding to it first changes nothing. */
template <class T>
uint32_t add_pairs(T format, uint32_t a, uint32_t b)
{
    const auto sum = [&](int shift) { return widen(T{uint16_t(a >> shift)}) + widen(T{uint16_t(b >> shift)}); };
    return narrow_pair(format, sum(0), sum(16));
}

/* The next three are within 2 ulp. exp2 and reciprocal may flush subnormals. */
inline float exp2(float x)
{
    return x < -126 ? 0 : std::exp2(x);
}

inline float reciprocal(float x)
{
    return 1 / x;
}

inline float rsqrt(float x)
{
    return 1 / std::sqrt(x);
}

/* A product that is never fused into an addition, and so has the same bits wherever it is computed. */
inline float rounded_product(float a, float b)
{
    return a * b;
}

/* Queues a kernel. Returns why it failed, or null. */
template <size_t max_shared_bytes = emulator::usual_shared_bytes, class... Params>
const char *start_grid(ug_call *call, void (*kernel)(Params...), Grid grid, Params... params)
{
    auto thread = [&] { kernel(params...); };
    const auto body = [](void *closure) { (*static_cast<decltype(thread) *>(closure))(); };
    return emulator::run(grid, call->warp_size, call->schedule_seed, body, &thread, max_shared_bytes);
}

/* Waits for the launches so far and copies device memory to the host, for a kernel that declares UG_SYNCHRONISES. */
inline const char *read_back(ug_call *, void *to, const void *from, size_t bytes)
{
    std::memcpy(to, from, bytes);
    return nullptr;
}

} // namespace simt

/* The primitives of squares.h on Hopper. squares_host.h has the same names and says what they mean. */
#pragma once

#include "simt/sm90_wgmma.h"

namespace simt::squares
{

using sm90::archs;

/* The shuffle tells the compiler that a warp agrees on it. */
SIMT_DEVICE int group_idx()
{
    return __shfl_sync(~0u, thread_idx() / group_size, 0);
}

template <class Layout>
SIMT_DEVICE Layout &shared_as()
{
    extern __shared__ __align__(1024) Words aligned_shared[];
    return *reinterpret_cast<Layout *>(aligned_shared);
}

SIMT_DEVICE void publish(bool has_written = true)
{
    if (has_written)
        sm90::show_to_copy_engine();
    barrier();
}

/* Each 8 lanes give the rows of the box that take one 8 x 8 part. */
template <class T>
SIMT_DEVICE void store_turned(Box<T> &box, const Pairs<T> &pairs)
{
    const int lane = group_rank() % 32, row = lane / 16 * 8 + lane % 8, col = group_rank() / 32 * 16 + lane / 8 % 2 * 8;
    SIMT_UNROLL
    for (int p = 0; p < own_pairs; p += 4)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         sm90::shared_address(box.at(4 * p + row, col))),
                     "r"(pairs.at[p]), "r"(pairs.at[p + 1]), "r"(pairs.at[p + 2]), "r"(pairs.at[p + 3])
                     : "memory");
}

// clang-format off
#define STEP_IN(type, factors, ...)                                                                                    \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %32, 0;\n"                                                      \
                 "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                                           \
                 " {" SM90_TEN() SM90_TEN(1) SM90_TEN(2) "%30,%31}, " factors "; }"                                    \
                 : SM90_SUMS_16(0), SM90_SUMS_16(16) : "r"(int(adds)), "l"(b), "n"(int(b_down)), __VA_ARGS__)
#define STEP(...) if constexpr (is_same_v<T, bf16>) STEP_IN("bf16", __VA_ARGS__); else STEP_IN("f16", __VA_ARGS__)

template <bool b_down, class T, bool is_turned>
SIMT_DEVICE void multiply_step(Square &sums, Factor<T, is_turned> a, uint64_t b, int step, bool adds)
{
    const uint64_t part = sm90::operand_at<is_turned>(sm90::shared_address(&a.box), step);
    STEP("%35, %33, adds, 1, 1, %36, %34", "l"(part), "n"(int(is_turned)));
}

template <bool b_down, class T>
SIMT_DEVICE void multiply_step(Square &sums, const Pairs<T> &a, uint64_t b, int step, bool adds)
{
    const uint32_t *part = a.at + 4 * step;
    STEP("{%35, %36, %37, %38}, %33, adds, 1, 1, %34", "r"(part[0]), "r"(part[1]), "r"(part[2]), "r"(part[3]));
}
// clang-format on

#undef STEP_IN
#undef STEP

SIMT_DEVICE void pin(Square &square)
{
    sm90::pin(square.at);
}

/* `a` is a copy, which is pinned so that it is worked out ahead of the fence. */
template <class A, class T, bool is_turned>
SIMT_DEVICE void multiply(Square &sums, A a, Factor<T, is_turned> b, bool adds = false)
{
    if constexpr (is_same_v<A, Pairs<T>>) {
        EACH_HELD_PAIR (p)
            asm volatile("" : "+r"(a.at[p]));
    }
    if (adds)
        pin(sums);
    sm90::begin_products();
    SIMT_UNROLL
    for (int step = 0; step < sm90::steps_per_box; step++)
        multiply_step<!is_turned>(sums, a, sm90::operand_at<!is_turned>(sm90::shared_address(&b.box), step), step,
                                  adds || step > 0);
    sm90::commit_products();
}

template <int pending = 0, class... Squares>
SIMT_DEVICE void finish(Squares &...sums)
{
    sm90::wait_for_products<pending>();
    (pin(sums), ...);
}

template <class... Params>
void launch(Call &call, void (*kernel)(Params...), Grid grid, std::type_identity_t<Params>... params)
{
    sm90::Launcher(call, kernel, grid.num_threads, grid.shared_bytes).launch(grid.num_blocks, params...);
}

} // namespace simt::squares

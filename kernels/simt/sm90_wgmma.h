/* Hopper's tensor cores. A warpgroup of 128 threads multiplies 64 rows of A by B, both in boxes of shared memory as the
 * copy engine leaves them, and sums in its registers.
 *
 * Sum i of a thread is in row 16 warp + lane / 4 + 8 (i / 2 % 2), and column 8 (i / 4) + 2 (lane % 4) + i % 2. */
#pragma once

#include "simt/sm90_tma.h"

namespace simt::sm90
{

constexpr int warpgroup_size = 128;
constexpr int box_side = 64, box_bytes = box_side * box_row_bytes;
constexpr int steps_per_box = 4; /* along the sum: of 16 terms in 16 bits, or 32 in 8 */

/* A step's part of boxes that follow each other. The sum runs along their rows or, if `down`, down their columns. */
template <bool down>
SIMT_DEVICE uint64_t operand_at(uint32_t boxes, int step)
{
    constexpr uint64_t swizzled = 1, to_next_8_rows = 8 * box_row_bytes / 16, to_next_box = down ? box_bytes / 16 : 1;
    constexpr int step_bytes = (down ? box_bytes : box_row_bytes) / steps_per_box;
    return swizzled << 62 | to_next_8_rows << 32 |
           uint32_t((to_next_box << 16 | (boxes & 0x3ffff) / 16) + step * step_bytes / 16);
}

/* Products are asynchronous: they go between these two, and their sums may be read after wait_for_products(). */
SIMT_DEVICE void begin_products()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

SIMT_DEVICE void commit_products()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending>
SIMT_DEVICE void wait_for_products()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/* Keeps the compiler from moving a use of the sums across the calls above. */
template <int count>
SIMT_DEVICE void pin(float (&sums)[count])
{
    SIMT_UNROLL
    for (float &sum : sums)
        asm volatile("" : "+f"(sum)::"memory");
}

/* The operands `sums` of an asm statement from i on, and the ten places in its text that begin with the digits t. */
// clang-format off
#define SM90_SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define SM90_SUMS_16(i) SM90_SUMS_4(i), SM90_SUMS_4((i) + 4), SM90_SUMS_4((i) + 8), SM90_SUMS_4((i) + 12)
#define SM90_SUMS_64(i) SM90_SUMS_16(i), SM90_SUMS_16((i) + 16), SM90_SUMS_16((i) + 32), SM90_SUMS_16((i) + 48)
#define SM90_TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define SIXTY SM90_TEN() SM90_TEN(1) SM90_TEN(2) SM90_TEN(3) SM90_TEN(4) SM90_TEN(5)
#define MULTIPLY_16_BITS(type)                                                                                         \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %132, 0;\n"                                                     \
                 "wgmma.mma_async.sync.aligned.m64n256k16.f32." type "." type                                          \
                 " {" SIXTY SM90_TEN(6) SM90_TEN(7) SM90_TEN(8) SM90_TEN(9) SM90_TEN(10) SM90_TEN(11)                  \
                 "%120,%121,%122,%123,%124,%125,%126,%127},"                                                           \
                 " %128, %129, adds, 1, 1, %130, %131; }"                                                              \
                 : SM90_SUMS_64(0), SM90_SUMS_64(64)                                                                   \
                 : "l"(a), "l"(b), "n"(int(a_down)), "n"(int(b_down)), "r"(int(adds)))

/* One step, for 256 columns. Unless it `adds`, it overwrites the sums. */
template <class T, bool a_down, bool b_down>
SIMT_DEVICE void multiply(float (&sums)[128], uint64_t a, uint64_t b, bool adds)
{
    if constexpr (is_same_v<T, bf16>)
        MULTIPLY_16_BITS("bf16");
    else
        MULTIPLY_16_BITS("f16");
}

/* The same for 128 columns of e4m3. */
SIMT_DEVICE void multiply_e4m3(float (&sums)[64], uint64_t a, uint64_t b, bool adds)
{
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %66, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n128k32.f32.e4m3.e4m3 {" SIXTY "%60,%61,%62,%63}, %64, %65, adds, 1, 1; }"
                 : SM90_SUMS_64(0) : "l"(a), "l"(b), "r"(int(adds)));
}
// clang-format on

#undef SIXTY
#undef MULTIPLY_16_BITS

/* A warp stores 16 rows of 16 columns, which it holds as 8 sums narrowed in pairs. Lane i gives the address of row
 * i % 16, from column 8 (i / 16). */
SIMT_DEVICE void store_square(uint32_t to, Words pairs)
{
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(pairs.at[0]),
                 "r"(pairs.at[1]), "r"(pairs.at[2]), "r"(pairs.at[3])
                 : "memory");
}

/* A warpgroup's registers for each thread. It can take only what others of its block have given up. */
template <int count>
SIMT_DEVICE void shrink_registers()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count>
SIMT_DEVICE void grow_registers()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

} // namespace simt::sm90

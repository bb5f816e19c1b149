/* Hopper's copy engine, which moves boxes of a tensor to and from shared memory, and the barriers that it signals.
 * Shared memory is named by its 32-bit addresses. */
#pragma once

#include "simt/sm90_cluster.h"

#include <cuda.h>

namespace simt::sm90
{

constexpr int box_row_bytes = 128; /* rows of a box are swizzled in groups of 8, so it must be aligned to 1024 */

/* A box's corner, the contiguous axis first. What lies outside the tensor reads as zero, and is not written; such a
 * read faults all the same unless the tensor's first byte is mapped. */
struct Corner {
    int at[3];
};

/* Axes as in Corner. Pitches are in elements, and must be multiples of 16 bytes. */
template <class T>
CUtensorMap map_tensor(Call &call, const T *data, const int64_t (&sizes)[3], const int64_t (&pitches)[2], int box_rows)
{
    static_assert(sizeof(T) <= 2);
    static const auto encode = [] {
        void *function = nullptr;
#if CUDART_VERSION >= 12050
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
        cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
        return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
    }();
    const cuuint64_t extents[] = {cuuint64_t(sizes[0]), cuuint64_t(sizes[1]), cuuint64_t(sizes[2])};
    const cuuint64_t strides[] = {pitches[0] * sizeof(T), pitches[1] * sizeof(T)};
    const cuuint32_t box[] = {box_row_bytes / sizeof(T), cuuint32_t(box_rows), 1}, steps[] = {1, 1, 1};
    CUtensorMap map = {};
    if (!encode || encode(&map, sizeof(T) == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3,
                          const_cast<T *>(data), extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                          CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
        call.fail("the driver would not describe a tensor to the copy engine");
    return map;
}

/* An mbarrier. A phase ends once its arrivals, and the bytes that they announced, are all in. */
struct Signal {
    uint32_t address;

    SIMT_DEVICE void open(int arrivals) const
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;\n"
                     "fence.mbarrier_init.release.cluster;" ::"r"(address),
                     "r"(arrivals)
                     : "memory");
    }

    SIMT_DEVICE void arrive_expecting(int bytes) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
    }

    /* At the same signal of any block of the cluster. */
    SIMT_DEVICE void arrive_in(int rank) const
    {
        asm volatile("{ .reg .b32 there;\n"
                     "mapa.shared::cluster.u32 there, %0, %1;\n"
                     "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(address),
                     "r"(rank)
                     : "memory");
    }

    /* For the end of the phase with this parity. A new signal counts as past an odd one. */
    SIMT_DEVICE void wait(int parity) const
    {
        asm volatile("{ .reg .pred done;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                     "@!done bra again; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

/* True for one lane of a whole warp. The compiler then knows that the copies below are asked for once. */
SIMT_DEVICE bool is_elected()
{
    uint32_t elected;
    asm volatile("{ .reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

SIMT_DEVICE void meet_cluster()
{
    asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

SIMT_DEVICE void load_box(uint32_t to, const CUtensorMap &map, Corner c, Signal signal)
{
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(&map), "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(signal.address)
                 : "memory");
}

/* To the same place, and the same signal, in each block of the mask. */
SIMT_DEVICE void load_box_for(uint16_t blocks, uint32_t to, const CUtensorMap &map, Corner c, Signal signal)
{
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                 "l"(&map), "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(signal.address), "h"(blocks)
                 : "memory");
}

/* Each thread that wrote a box calls this, before it meets the thread that stores it. */
SIMT_DEVICE void show_to_copy_engine()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

SIMT_DEVICE void store_box(const CUtensorMap &map, Corner c, uint32_t from)
{
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
                 "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(from)
                 : "memory");
}

/* Closes a group of this thread's stores. It may be empty. */
SIMT_DEVICE void commit_stores()
{
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Until all of this thread's groups but the newest `pending` have read their boxes. */
template <int pending>
SIMT_DEVICE void wait_for_stores()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

} // namespace simt::sm90

/* A reduction across the blocks of a Hopper cluster.
 *
 * Each block sends its value straight into every block's shared memory with st.async, and waits on an mbarrier that
 * counts the bytes. That needs no fence, and no block reads another's memory. */
#pragma once

#include "simt/sm90.h"

namespace simt::sm90
{

constexpr int max_cluster_size = 16;

SIMT_DEVICE int cluster_size()
{
    return __clusterSizeInBlocks();
}

SIMT_DEVICE int cluster_rank()
{
    return __clusterRelativeBlockRank();
}

SIMT_DEVICE int64_t cluster_idx()
{
    return __clusterIdx().x;
}

/* Lives in shared memory, and serves one reduction. Every thread of the cluster calls open(), and later reduce(). */
template <class V>
class Mailbox
{
    static_assert(sizeof(V) % sizeof(uint32_t) == 0, "values travel as words");
    static constexpr int num_words = sizeof(V) / sizeof(uint32_t);

  public:
    SIMT_DEVICE void open()
    {
        if (cluster_size() == 1)
            return;
        if (thread_idx() == 0)
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                         "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(&arrived_))
                         : "memory");
        asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    }

    /* Takes the block's value from each of its threads, and gives them the cluster's. No block returns before all
     * that was sent to it has arrived, so it may then exit. */
    SIMT_DEVICE V reduce(V value)
    {
        if (cluster_size() == 1)
            return value;
        const uint32_t arrived = shared_address(&arrived_);
        asm volatile("barrier.cluster.wait;" ::: "memory"); /* every mailbox is open */
        if (thread_idx() == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrived),
                         "r"(cluster_size() * int(sizeof(V)))
                         : "memory");
        if (thread_idx() < cluster_size())
            send(value, in_block(thread_idx(), shared_address(&values_[cluster_rank()])),
                 in_block(thread_idx(), arrived));
        while (!has_completed(arrived)) {
        }
        return merge_values(values_, cluster_size());
    }

  private:
    struct AsWords {
        uint32_t at[num_words];
    };

    /* The same place in another block's shared memory. */
    static SIMT_DEVICE uint32_t in_block(int rank, uint32_t address)
    {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
        return address;
    }

    static SIMT_DEVICE void send(V value, uint32_t to, uint32_t arrived)
    {
        const auto words = bit_cast<AsWords>(value);
        SIMT_UNROLL
        for (int i = 0; i < num_words; i++)
            asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to + 4 * i),
                         "r"(words.at[i]), "r"(arrived)
                         : "memory");
    }

    static SIMT_DEVICE bool has_completed(uint32_t arrived)
    {
        uint32_t done;
        asm volatile("{ .reg .pred p;\n"
                     "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;\n"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(arrived)
                     : "memory");
        return done;
    }

    uint64_t arrived_;
    V values_[max_cluster_size];
};

} // namespace simt::sm90

/* A reduction across the blocks of a Hopper cluster.
 *
 * Each block sends its value straight into every block's shared memory with st.async, and waits on an mbarrier that
 * counts the bytes. Unlike a cluster barrier, that does not wait for the thread's earlier stores to global memory. */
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

template <class V>
class ClusterReducer
{
    static_assert(sizeof(V) % sizeof(uint32_t) == 0, "values travel as words");
    static constexpr int num_words = sizeof(V) / sizeof(uint32_t);

  public:
    /* In shared memory. Rounds alternate between two halves: a block can be one round ahead of another, but not two. */
    struct Mailbox {
        uint64_t arrived[2];
        uint32_t words[2][max_cluster_size][num_words];
    };

    /* Every thread of the cluster must call this. */
    SIMT_DEVICE explicit ClusterReducer(Mailbox &mailbox) : mailbox_(mailbox)
    {
        if (cluster_size() == 1)
            return;
        if (thread_idx() == 0) {
            for (uint64_t &arrived : mailbox.arrived)
                asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&arrived)) : "memory");
            asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        }
        asm volatile("barrier.cluster.arrive.relaxed;\n barrier.cluster.wait;" ::: "memory");
    }

    /* Takes the block's value from each of its threads, and gives them the cluster's. The block must pass a barrier
     * between two calls. */
    SIMT_DEVICE V reduce(V value)
    {
        if (cluster_size() == 1)
            return value;
        const unsigned half = round_ % 2, parity = round_ / 2 % 2;
        const uint32_t arrived = shared_address(&mailbox_.arrived[half]);
        round_++;

        if (thread_idx() == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrived),
                         "r"(cluster_size() * int(sizeof(V)))
                         : "memory");
        if (thread_idx() < cluster_size())
            send(value, in_block(thread_idx(), shared_address(mailbox_.words[half][cluster_rank()])),
                 in_block(thread_idx(), arrived));
        while (!has_completed(arrived, parity)) {
        }
        return merge_values(reinterpret_cast<const V *>(mailbox_.words[half]), cluster_size());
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

    static SIMT_DEVICE bool has_completed(uint32_t arrived, unsigned parity)
    {
        uint32_t done;
        asm volatile("{ .reg .pred p;\n"
                     "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2;\n"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(arrived), "r"(parity)
                     : "memory");
        return done;
    }

    Mailbox &mailbox_;
    unsigned round_ = 0;
};

} // namespace simt::sm90

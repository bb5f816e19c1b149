/* The cross-entropies for Hopper. A cluster of blocks holds one row in its shared memory, so the fused form reads each
 * logit once and writes each gradient once. While one block computes, the SM's other blocks keep memory busy.
 *
 * A thread fills its own slots of shared memory with cp.async, and no other warp reads them, so the sweeps need no
 * barrier. The blocks of a row meet once, to exchange their summaries. A forward alone only streams. */
#include "losses/capped.h"
#include "losses/domino_ce.h"
#include "losses/slots_sm90.h"
#include "simt/sm90_cluster.h"

namespace losses
{
namespace
{

constexpr int blocks_per_sm = 3;
constexpr int slice_kib = 74; /* the most of a row that a block can hold and still be one of blocks_per_sm */
constexpr int lone_kib = 56;  /* beyond this, a light loss does better in two blocks than in one */
constexpr int num_chunks = 4; /* a sweep starts once the first of these has arrived */

/* Shared memory opens with what Team::reduce uses. */
template <class Loss>
struct alignas(128) Header {
    typename Loss::Summary warps[block_threads / 32];
    sm90::Mailbox<typename Loss::Summary> mailbox;
};

/* A thread's packs of the row. At each step the cluster covers consecutive columns. */
template <class Loss, class Slots>
struct Share {
    using T = typename Loss::Element;

    Pack<T> *steps;
    int first_col, stride, vocab, chunk_steps;

    /* Calls visit(step, col) for each pack, and begin_chunk() before each chunk of them, even an empty one. */
    template <class BeginChunk, class Visit>
    SIMT_DEVICE void walk(BeginChunk begin_chunk, Visit visit) const
    {
        Pack<T> *step = steps;
        int col = first_col;
#pragma unroll 1
        for (int chunk = 1; chunk <= num_chunks; chunk++) {
            begin_chunk();
#pragma unroll 1
            for (const int end = min(first_col + chunk * chunk_steps * stride, vocab); col < end; col += stride) {
                visit(step, col);
                step += Slots::in_step;
            }
        }
    }

    /* Starts the copies, a group for each chunk. The last group is left open. */
    SIMT_DEVICE void request(const typename Loss::Row &row) const
    {
        walk([] { sm90::commit(); }, [&](Pack<T> *step, int col) { Slots::request(step, row, col); });
    }

    /* Calls visit(packs, col) as the packs arrive. Closing one more group before each chunk, the open one and then
     * empty ones, keeps the group to wait for the same number back. */
    template <class Visit>
    SIMT_DEVICE void sweep(const typename Loss::Row &row, Visit visit) const
    {
        const auto await_chunk = [] {
            sm90::commit();
            sm90::wait<num_chunks - 1>();
        };
        walk(await_chunk, [&](const Pack<T> *step, int col) {
            Pack<T> packs[Loss::num_streams];
            Slots::read(packs, step, row, col);
            visit(packs, col);
        });
    }
};

template <class Loss, class Slots>
SIMT_KERNEL(block_threads, blocks_per_sm)
void sweep_resident(Loss loss, Sweeps<typename Loss::Summary> sweeps, int chunk_steps)
{
    using T = typename Loss::Element;
    auto *header = static_cast<Header<Loss> *>(shared_memory());
    const int64_t idx = sm90::cluster_idx();
    const int rank = sm90::cluster_rank() * block_threads + thread_idx();
    const auto row = loss.row(idx);
    const Share<Loss, Slots> share = {reinterpret_cast<Pack<T> *>(header + 1), row.origin + rank * pack_size<T>,
                                      sm90::cluster_size() * block_threads * pack_size<T>, loss.vocab, chunk_steps};
    typename Loss::Tally tally;
    typename Loss::Summary summary;

    let_later_start();
    if (row.ignored()) {
        if (sweeps.summarise)
            conclude(loss, sweeps, idx, row, tally, summary, rank == 0);
        if (sweeps.differentiate)
            write_zeros(row, share.first_col, share.stride);
        return;
    }

    share.request(row);
    const auto upstream = sweeps.differentiate ? loss.upstream(idx) : decltype(loss.upstream(idx)){};
    if (sweeps.summarise) {
        header->mailbox.open();
        share.sweep(row, [&](Pack<T> *packs, int col) { loss.absorb(tally, row, packs, col); });
        summary = header->mailbox.reduce(Team(block_threads).reduce(tally.summary()));
        conclude(loss, sweeps, idx, row, tally, summary, rank == 0);
    } else {
        summary = sweeps.saved[idx];
    }
    if (sweeps.differentiate) {
        const auto slope = loss.slope(upstream, summary);
        share.sweep(row, [&](Pack<T> *packs, int col) {
            loss.differentiate(row, slope, packs, col);
            Slots::write(packs, row, col);
        });
    }
}

constexpr int ring_steps = 4;      /* that a thread of summarise_streamed has on their way */
constexpr int streamed_steps = 16; /* that it aims to take: enough to make the merging at the end cheap */

/* A forward alone keeps nothing of the row, so each thread's packs pass through a ring, and few blocks share a row. */
template <class Loss, class Slots>
SIMT_KERNEL(block_threads, 4)
void summarise_streamed(Loss loss, Sweeps<typename Loss::Summary> sweeps)
{
    using T = typename Loss::Element;
    auto *header = static_cast<Header<Loss> *>(shared_memory());
    const int64_t idx = sm90::cluster_idx();
    const int rank = sm90::cluster_rank() * block_threads + thread_idx();
    const int stride = sm90::cluster_size() * block_threads * pack_size<T>;
    const auto row = loss.row(idx);
    typename Loss::Tally tally;
    let_later_start();
    if (row.ignored())
        return conclude(loss, sweeps, idx, row, tally, tally.summary(), rank == 0);

    const auto slots = [&](unsigned step) {
        return reinterpret_cast<Pack<T> *>(header + 1) + step % ring_steps * Slots::in_step;
    };
    const auto request = [&](unsigned step, int col) {
        if (col < loss.vocab)
            Slots::request(slots(step), row, col);
        sm90::commit();
    };
    int col = row.origin + rank * pack_size<T>;
#pragma unroll 1
    for (int step = 0; step < ring_steps; step++)
        request(step, col + step * stride);
    header->mailbox.open();
#pragma unroll 1
    for (unsigned step = 0; col < loss.vocab; step++, col += stride) {
        sm90::wait<ring_steps - 1>();
        Pack<T> packs[Loss::num_streams];
        Slots::read(packs, slots(step), row, col);
        loss.absorb(tally, row, packs, col);
        request(step, col + ring_steps * stride);
    }
    const auto summary = header->mailbox.reduce(Team(block_threads).reduce(tally.summary()));
    conclude(loss, sweeps, idx, row, tally, summary, rank == 0);
}

/* About the smallest cluster that holds a row in slices of slice_kib; failing that, the largest. */
template <class Loss, class Slots>
struct Layout {
    int cluster_size = 1, num_steps;
    size_t shared_bytes;

    explicit Layout(int vocab)
    {
        constexpr int size = pack_size<typename Loss::Element>;
        constexpr size_t step_bytes = Slots::in_step * sizeof(Words);
        const int64_t num_packs = ceil_div(vocab + size - 1, size); /* at the worst origin */
        const auto steps_in = [&](int blocks) { return int(ceil_div(num_packs, int64_t(blocks) * block_threads)); };
        const auto fits = [&](int blocks) {
            return steps_in(blocks) * step_bytes <= size_t(blocks == 1 && Loss::is_light ? lone_kib : slice_kib) << 10;
        };
        while (cluster_size < sm90::max_cluster_size && !fits(cluster_size))
            cluster_size++;
        /* Clusters of 7, 14 or 15 leave more of a group of SMs empty than those of 8 or 16. */
        if (const int round = int(std::bit_ceil(unsigned(cluster_size))); 8 * cluster_size >= 7 * round)
            cluster_size = round;
        num_steps = steps_in(cluster_size);
        shared_bytes = sizeof(Header<Loss>) + num_steps * step_bytes;
    }

    auto launcher(Call &call) const
    {
        return sm90::Launcher(call, sweep_resident<Loss, Slots>, block_threads, shared_bytes, cluster_size);
    }
};

/* Calls body(Slots{}). */
template <class Loss, class Body>
void with_slots(const Loss &loss, Body body)
{
    if constexpr (Loss::num_streams == 2) {
        if (!loss.is_aligned())
            return body(SharedSlots<Loss>{});
    }
    body(OwnSlots<Loss>{});
}

struct Resident {
    static constexpr const char *fused_name = "sm90", *two_pass_name = "sm90_two_pass", *archs = sm90::archs;

    template <class Loss>
    static void check(Call &call, const Loss &loss)
    {
        with_slots(loss, [&]<class Slots>(Slots) {
            const Layout<Loss, Slots> layout(loss.vocab);
            if (layout.shared_bytes > sm90::max_shared_bytes || layout.launcher(call).capacity() == 0)
                call.decline("a row does not fit in the shared memory of one cluster");
        });
    }

    template <class Loss>
    static void run(Call &call, const Loss &loss, Sweeps<typename Loss::Summary> sweeps)
    {
        with_slots(loss, [&]<class Slots>(Slots) {
            if (!sweeps.differentiate)
                return stream<Slots>(call, loss, sweeps);
            const Layout<Loss, Slots> layout(loss.vocab);
            layout.launcher(call).launch(loss.rows, loss, sweeps, int(ceil_div(layout.num_steps, num_chunks)));
        });
    }

    template <class Slots, class Loss>
    static void stream(Call &call, const Loss &loss, Sweeps<typename Loss::Summary> sweeps)
    {
        const int64_t per_block = int64_t(streamed_steps) * block_threads * pack_size<typename Loss::Element>;
        const int size = int(std::bit_ceil(uint64_t(std::min<int64_t>(ceil_div(loss.vocab, per_block), 8))));
        const size_t bytes = sizeof(Header<Loss>) + ring_steps * Slots::in_step * sizeof(Words);
        sm90::Launcher(call, summarise_streamed<Loss, Slots>, block_threads, bytes, size)
            .launch(loss.rows, loss, sweeps);
    }
};

const BothForms<CrossEntropyOp, Resident> cross_entropy;
const BothForms<DominoOp, Resident> domino_ce;

} // namespace
} // namespace losses

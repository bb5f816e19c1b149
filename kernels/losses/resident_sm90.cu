/* The cross-entropies for Hopper. A cluster of blocks holds a whole row in its shared memory, so the fused form reads
 * each logit once and writes each gradient once.
 *
 * A thread owns its slots of shared memory: it fills them with cp.async, and no other thread reads them, so the sweeps
 * need no barrier. As soon as the last sweep is done with a slot, the slot starts to fill from the cluster's next row.
 * Memory is so kept busy at all times but the one exchange of summaries, which the SM's other blocks cover. */
#include "losses/cross_entropy.h"
#include "losses/domino_ce.h"
#include "simt/sm90_cluster.h"

namespace losses
{
namespace
{

constexpr int block_threads = 256;
constexpr int blocks_per_sm = 3;
constexpr int num_chunks = 4; /* a sweep starts once this fraction of the row has arrived */

constexpr int slice_kib = 72; /* the share of a row that lets blocks_per_sm blocks fit, while the cluster can grow */
constexpr int max_run = 8;    /* rows that a cluster takes in turn; short runs let the GPU balance its SMs */
constexpr int min_waves = 8;  /* runs shrink until the grid would fill the GPU this many times */

/* Shared memory opens with what Team::reduce uses. */
template <class Loss>
struct alignas(128) Header {
    typename Loss::Summary warps[block_threads / 32];
    typename sm90::ClusterReducer<typename Loss::Summary>::Mailbox mailbox;
};

/* A thread's packs of the row in shared memory. At each step the cluster covers consecutive columns. */
template <class Loss>
class Slots
{
    using T = typename Loss::Element;
    using Row = typename Loss::Row;

  public:
    SIMT_DEVICE Slots(void *memory, int vocab, int num_steps)
        : first_(static_cast<Pack<T> *>(memory) + thread_idx()), vocab_(vocab),
          steps_per_chunk_((num_steps + num_chunks - 1) / num_chunks)
    {
    }

    static SIMT_DEVICE int first_col()
    {
        return (sm90::cluster_rank() * block_threads + thread_idx()) * pack_size<T>;
    }

    static SIMT_DEVICE int stride()
    {
        return sm90::cluster_size() * block_threads * pack_size<T>;
    }

    /* Calls visit(packs, col) on each pack of `row` as it arrives, and refills its slots from `next`. Either row may be
     * an ignored one, which is left out. Each sweep commits num_chunks groups, empty or not, so the group to wait for
     * is always the same number back. */
    template <class Visit>
    SIMT_DEVICE void sweep(const Row &row, const Row &next, Visit visit) const
    {
        const int row_end = row.ignored() ? 0 : vocab_ - row.origin;
        const int next_end = next.ignored() ? 0 : vocab_ - next.origin;
        Pack<T> *slot = first_;
        int at = first_col(); /* from the origin */
#pragma unroll 1
        for (int chunk = 0; chunk < num_chunks; chunk++) {
            sm90::wait<num_chunks - 1>();
#pragma unroll 1
            for (int step = 0; step < steps_per_chunk_; step++) {
                if (at < row_end) {
                    Pack<T> packs[Loss::num_streams];
                    SIMT_UNROLL
                    for (int s = 0; s < Loss::num_streams; s++)
                        packs[s] = {load_words(slot + s * block_threads)};
                    visit(packs, row.origin + at);
                }
                if (at < next_end) {
                    SIMT_UNROLL
                    for (int s = 0; s < Loss::num_streams; s++)
                        sm90::stage(slot + s * block_threads, next.streams[s], next.origin + at, Loss::fill(s));
                }
                slot += Loss::num_streams * block_threads;
                at += stride();
            }
            sm90::commit();
        }
    }

    SIMT_DEVICE void fill(const Row &next) const
    {
        sweep(Row{}, next, [](Pack<T> *, int) {});
    }

  private:
    Pack<T> *first_;
    int vocab_, steps_per_chunk_;
};

template <class Loss>
SIMT_KERNEL(block_threads, blocks_per_sm)
void sweep_resident(Loss loss, Sweeps<typename Loss::Summary> sweeps, int num_steps, int run_length)
{
    using Row = typename Loss::Row;
    using Packs = Pack<typename Loss::Element> *;
    auto *header = static_cast<Header<Loss> *>(shared_memory());
    const Slots<Loss> slots(header + 1, loss.vocab, num_steps);
    const int64_t begin = int64_t(blockIdx.x / sm90::cluster_size()) * run_length;
    const int64_t end = min(begin + run_length, loss.rows);

    Row row = loss.row(begin);
    slots.fill(row);
    sm90::ClusterReducer<typename Loss::Summary> cluster(header->mailbox);

    for (int64_t idx = begin; idx < end; idx++) {
        /* These loads are issued a sweep before they are needed. */
        const Row next = idx + 1 < end ? loss.row(idx + 1) : Row{};
        const auto upstream = sweeps.differentiate ? loss.upstream(idx) : decltype(loss.upstream(idx)){};

        typename Loss::Summary summary;
        if (sweeps.summarise) {
            typename Loss::Tally tally;
            slots.sweep(row, Row{}, [&](Packs packs, int col) { loss.absorb(tally, row, packs, col); });
            if (!sweeps.differentiate)
                slots.fill(next);
            if (!row.ignored())
                summary = cluster.reduce(Team(block_threads).reduce(tally.summary()));
            conclude(loss, sweeps, idx, row, tally, summary, slots.first_col() == 0);
        } else {
            summary = sweeps.saved[idx];
        }

        if (sweeps.differentiate) {
            const auto slope = loss.slope(upstream, summary);
            slots.sweep(row, next, [&](Packs packs, int col) { write_gradients(loss, row, slope, packs, col); });
            if (row.ignored())
                write_zeros(row, row.origin + slots.first_col(), slots.stride());
        }
        row = next;
    }
}

/* The smallest cluster that holds a row in slices of slice_kib; failing that, the largest. */
template <class Loss>
struct Layout {
    int cluster_size = 1, num_steps;
    size_t shared_bytes;

    explicit Layout(int vocab)
    {
        constexpr int size = pack_size<typename Loss::Element>;
        constexpr size_t step_bytes = Loss::num_streams * block_threads * sizeof(Words);
        const int64_t num_packs = ceil_div(vocab + size - 1, size); /* at the worst origin */
        for (;; cluster_size *= 2) {
            num_steps = int(ceil_div(num_packs, cluster_size * block_threads));
            if (num_steps * step_bytes <= size_t(slice_kib) << 10 || cluster_size == sm90::max_cluster_size)
                break;
        }
        shared_bytes = sizeof(Header<Loss>) + num_steps * step_bytes;
    }

    auto launcher(Call &call) const
    {
        return sm90::Launcher(call, sweep_resident<Loss>, block_threads, shared_bytes, cluster_size);
    }
};

struct Resident {
    static constexpr const char *fused_name = "sm90", *two_pass_name = "sm90_two_pass", *archs = sm90::archs;

    template <class Loss>
    static void check(Call &call, const Loss &loss)
    {
        const Layout<Loss> layout(loss.vocab);
        if (layout.shared_bytes > sm90::max_shared_bytes || layout.launcher(call).capacity() == 0)
            call.decline("a row does not fit in the shared memory of one cluster");
    }

    template <class Loss>
    static void run(Call &call, const Loss &loss, Sweeps<typename Loss::Summary> sweeps)
    {
        const Layout<Loss> layout(loss.vocab);
        auto launcher = layout.launcher(call);
        const int64_t enough_runs = int64_t(std::max(launcher.capacity(), 1)) * min_waves;
        const int run_length = int(std::min<int64_t>(ceil_div(loss.rows, enough_runs), max_run));
        launcher.launch(ceil_div(loss.rows, run_length), loss, sweeps, layout.num_steps, run_length);
    }
};

const BothForms<CrossEntropyOp, Resident> cross_entropy;
const BothForms<DominoOp, Resident> domino_ce;

} // namespace
} // namespace losses

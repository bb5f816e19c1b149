/* What the cross-entropies have in common. Each is two sweeps over a row: one gathers a small summary, and the other
 * turns the logits into their gradients, in place. Probabilities are never stored.
 *
 * A *loss* holds the mathematics of a pack and knows nothing of threads:
 *     Element, num_streams   the type of the logits, and how many tensors of them a row has
 *     is_light               whether its arithmetic takes far less time than its traffic
 *     rows, vocab
 *     fill(stream_idx)       what columns outside the row read as
 *     row(idx)               a LossRow
 *     Tally                  one thread's share of the first sweep, with has_target and summary()
 *     Summary                what a Team merges; all that is saved of a row between forward and backward
 *     absorb(tally, row, packs, col), report(idx, row, tally, summary)
 *     upstream(idx), slope(upstream, summary), differentiate(row, slope, packs, col)
 *
 * A *driver* moves rows through a loss and knows nothing of the mathematics:
 *     check(call, loss)      declines what it cannot serve
 *     run(call, loss, sweeps) */
#pragma once

#include "simt/simt.h"

namespace losses
{

using namespace simt;

enum class Pass { prepare, forward, backward, fused };

template <class T, int num_streams>
struct LossRow {
    Span<T> streams[num_streams];
    int origin = 0;  /* the column of the first pack, chosen to align stream 0 */
    int target = -1; /* negative if the row is ignored: it is then not read, and its gradient is 0 */

    SIMT_DEVICE bool ignored() const
    {
        return target < 0;
    }
};

/* Which sweeps a launch makes. If it makes only one, summaries go through `saved`. */
template <class Summary>
struct Sweeps {
    bool summarise, differentiate;
    Summary *saved;
};

/* Ends the first sweep. The thread that met the target reports the row, since it alone still has that logit. */
template <class Loss, class Summary>
SIMT_DEVICE void conclude(const Loss &loss, const Sweeps<Summary> &sweeps, int64_t row_idx,
                          const typename Loss::Row &row, const typename Loss::Tally &tally, const Summary &summary,
                          bool first_thread)
{
    if (row.ignored() ? !first_thread : !tally.has_target)
        return;
    loss.report(row_idx, row, tally, summary);
    if (!sweeps.differentiate)
        sweeps.saved[row_idx] = summary;
}

/* Stores one pack of each stream. */
template <class T, int num_streams>
SIMT_DEVICE void store_packs(const Pack<T> *packs, const LossRow<T, num_streams> &row, int col)
{
    SIMT_UNROLL
    for (int s = 0; s < num_streams; s++)
        row.streams[s].store(col, packs[s]);
}

/* Stores zeros at columns col, col + stride, and so on. */
template <class T, int num_streams>
SIMT_DEVICE void write_zeros(const LossRow<T, num_streams> &row, int col, int stride)
{
    for (; col < row.streams[0].size; col += stride) {
        SIMT_UNROLL
        for (int s = 0; s < num_streams; s++)
            row.streams[s].store(col, Pack<T>{});
    }
}

template <class Driver, class Loss>
void sweep_rows(Call &call, const Loss &loss, Pass pass)
{
    using Summary = typename Loss::Summary;
    if (pass == Pass::prepare) {
        if (call.integer("vocab") > max_span)
            call.decline("needs a vocab under 2^31 - 2^20");
        else
            Driver::check(call, loss);
        return;
    }
    if (pass == Pass::forward)
        call.raw->state = call.scratch<Summary>(loss.rows);
    Summary *saved = pass == Pass::fused ? nullptr : static_cast<Summary *>(call.raw->state);
    Driver::run(call, loss, Sweeps<Summary>{pass != Pass::backward, pass != Pass::forward, saved});
}

/* One block that visits every row, for sums over rows. These are f64, so any number of rows is within budget. */
inline Grid one_block(int64_t rows)
{
    const int num_threads = Teams::of(ceil_div(rows, 4), max_threads).num_threads();
    return Teams{num_threads, 1}.grid(1, sizeof(Sums<double, 2>));
}

template <class Op, class Driver, Pass pass>
void run_pass(Call &call)
{
    call.dispatch(Op::logits, [&](auto zero) { Op::template run<Driver, decltype(zero)>(call, pass); });
}

/* Registers an op's two kernels on a driver. */
template <class Op, class Driver>
struct BothForms {
    Registration fused{{
        .op = Op::name,
        .name = Driver::fused_name,
        .archs = Driver::archs,
        .in_place = Op::in_place,
        .prepare = entry<run_pass<Op, Driver, Pass::prepare>>,
        .fused = entry<run_pass<Op, Driver, Pass::fused>>,
    }};
    Registration two_pass{{
        .op = Op::name,
        .name = Driver::two_pass_name,
        .archs = Driver::archs,
        .in_place = Op::in_place,
        .prepare = entry<run_pass<Op, Driver, Pass::prepare>>,
        .forward = entry<run_pass<Op, Driver, Pass::forward>>,
        .backward = entry<run_pass<Op, Driver, Pass::backward>>,
    }};
};

} // namespace losses

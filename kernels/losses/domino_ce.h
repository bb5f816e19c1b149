/* domino_ce as a loss of row_loss.h. Both softmaxes, both argmaxes and both gradients come from the same two sweeps.
 * The corrected logits are formed in registers in each, and never stored. Scratch is two floats a row. */
#pragma once

#include "losses/row_loss.h"
#include "losses/softmax.h"

namespace losses
{

/* A softmax, and the leftmost column at which its top was seen. */
struct RankedSoftmax {
    Softmax softmax;
    int argmax = INT32_MAX;

    SIMT_DEVICE void merge_lanes(int width)
    {
        const float own_top = softmax.top;
        softmax.merge_lanes(width);
        argmax = reduce_lanes(own_top == softmax.top ? argmax : INT32_MAX, width, Min{});
    }
};

/* One thread's share of a RankedSoftmax. It keeps the best pack whole and searches it once, at the end. Packs must
 * come from left to right. */
template <class T>
struct RankedTally {
    Softmax softmax;
    Pack<T> best = {};
    int best_col = 0;
    float at_target = 0;

    SIMT_DEVICE void absorb(Pack<T> pack, int col)
    {
        const float old_top = softmax.top;
        softmax.absorb(widen(pack));
        if (softmax.top > old_top) {
            best = pack;
            best_col = col;
        }
    }

    SIMT_DEVICE RankedSoftmax summary() const
    {
        const Floats<T> z = widen(best);
        int argmax = INT32_MAX;
        SIMT_EACH (T, i)
            argmax = Min{}(argmax, z[i] == softmax.top ? best_col + i : INT32_MAX);
        return {softmax, argmax};
    }
};

struct LossPair {
    float final_loss, base_loss;
};

template <class T>
struct Domino {
    using Element = T;
    static constexpr int num_streams = 2; /* base, correction */
    static constexpr bool is_light = false;
    using Row = LossRow<T, num_streams>;

    int64_t rows;
    int vocab;
    int64_t block, suffix_start;
    Matrix<T> base, correction;
    const int64_t *target;
    const float *weight, *d_final_loss, *d_base_loss;
    int64_t *final_pred, *base_pred;
    LossPair *row_loss; /* before weighting */

    struct Summary {
        RankedSoftmax final, base;

        SIMT_DEVICE void merge_lanes(int width)
        {
            final.merge_lanes(width);
            base.merge_lanes(width);
        }
    };

    struct Tally {
        RankedTally<T> final, base;
        bool has_target = false;

        SIMT_DEVICE Summary summary() const
        {
            return {final.summary(), base.summary()};
        }
    };

    struct Upstream {
        float weight, d_final_loss, d_base_loss;
    };

    struct Slope {
        ScaledSoftmax final_p, base_p;
        float final_on_target, base_on_target;
    };

    /* A row outside the suffix has an empty correction, which so reads as 0 and takes no gradient. */
    static SIMT_DEVICE T fill(int stream_idx)
    {
        return narrow<T>(stream_idx == 0 ? -INFINITY : 0);
    }

    /* Whether every row of both streams starts a pack. */
    bool is_aligned() const
    {
        return base.is_aligned() && correction.is_aligned();
    }

    SIMT_DEVICE Row row(int64_t idx) const
    {
        const int origin = aligned_origin(base[idx]);
        Row row = {{{base[idx], vocab, origin}, {}}, origin, int(target[idx])};
        const int64_t block_idx = idx / block;
        if (idx - block_idx * block >= suffix_start)
            row.streams[1] = {correction[idx - (block_idx + 1) * suffix_start], vocab, origin};
        return row;
    }

    SIMT_DEVICE void absorb(Tally &tally, const Row &row, const Pack<T> *packs, int col) const
    {
        const Pack<T> final = packs[0] + packs[1]; /* rounded to T, as the op requires */
        tally.final.absorb(final, col);
        tally.base.absorb(packs[0], col);
        if (holds<T>(col, row.target)) {
            tally.has_target = true;
            tally.final.at_target = pick(widen(final), row.target - col);
            tally.base.at_target = pick(widen(packs[0]), row.target - col);
        }
    }

    SIMT_DEVICE void report(int64_t idx, const Row &, const Tally &tally, const Summary &summary) const
    {
        row_loss[idx] = {summary.final.softmax.minus_log_p(tally.final.at_target),
                         summary.base.softmax.minus_log_p(tally.base.at_target)};
        final_pred[idx] = summary.final.argmax;
        base_pred[idx] = summary.base.argmax;
    }

    SIMT_DEVICE Upstream upstream(int64_t idx) const
    {
        return {weight[idx], *d_final_loss, *d_base_loss};
    }

    SIMT_DEVICE Slope slope(Upstream up, const Summary &summary) const
    {
        const float on_final = up.d_final_loss * up.weight, on_base = up.d_base_loss * up.weight;
        return {{summary.final.softmax, on_final}, {summary.base.softmax, on_base}, on_final, on_base};
    }

    SIMT_DEVICE void differentiate(const Row &row, const Slope &slope, Pack<T> *packs, int col) const
    {
        Floats<T> d_final = widen(packs[0] + packs[1]), d_base = widen(packs[0]);
        SIMT_EACH (T, i) {
            d_final[i] = slope.final_p(d_final[i]);
            d_base[i] = slope.base_p(d_base[i]);
        }
        if (holds<T>(col, row.target)) {
            subtract_at(d_final, row.target - col, slope.final_on_target);
            subtract_at(d_base, row.target - col, slope.base_on_target);
        }
        SIMT_EACH (T, i)
            d_base[i] += d_final[i];
        packs[0] = narrow(d_base);
        packs[1] = narrow(d_final);
    }
};

static SIMT_KERNEL(max_threads) void weigh_rows(float *final_loss, float *base_loss, const LossPair *row_loss,
                                                const float *weight, int64_t rows)
{
    Sums<double, 2> sums;
    for (int64_t i = thread_idx(); i < rows; i += num_threads()) {
        sums.at[0] += double(weight[i]) * row_loss[i].final_loss;
        sums.at[1] += double(weight[i]) * row_loss[i].base_loss;
    }
    sums = Team(num_threads()).reduce(sums);
    if (thread_idx() == 0) {
        *final_loss = float(sums.at[0]);
        *base_loss = float(sums.at[1]);
    }
}

struct DominoOp {
    static constexpr const char *name = "domino_ce", *logits = "base";
    static constexpr const char *in_place = "d_base=base d_correction=correction";

    template <class Driver, class T>
    static void run(Call &call, Pass pass)
    {
        const bool totals = pass == Pass::forward || pass == Pass::fused;
        const Domino<T> loss = {
            .rows = call.integer("rows"),
            .vocab = int(call.integer("vocab")),
            .block = call.integer("block"),
            .suffix_start = call.integer("suffix_start"),
            .base = call.matrix<T>("base"),
            .correction = call.matrix<T>("correction"),
            .target = call.data<int64_t>("target"),
            .weight = call.data<float>("weight"),
            .d_final_loss = call.data<float>("d_final_loss"),
            .d_base_loss = call.data<float>("d_base_loss"),
            .final_pred = call.data<int64_t>("final_pred"),
            .base_pred = call.data<int64_t>("base_pred"),
            .row_loss = totals ? call.scratch<LossPair>(call.integer("rows")) : nullptr,
        };
        sweep_rows<Driver>(call, loss, pass);
        if (totals)
            call.launch(weigh_rows, one_block(loss.rows), call.data<float>("final_loss"), call.data<float>("base_loss"),
                        loss.row_loss, loss.weight, loss.rows);
    }
};

} // namespace losses

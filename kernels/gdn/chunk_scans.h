/* The launches that carry S, or its gradient D, through a sequence. A block takes half of value_dim, for one head.
 *
 * One group holds that half, transposed, in its sums. Each product then takes the last one's result from registers as
 * its left factor, so a step stores nothing that it must read again. The other group moves chunks in and results out.
 */
#pragma once

#include "gdn/chunks.h"

namespace gdn::chunked
{

constexpr int scan_threads = 2 * group_size, num_stages = 3;

template <class T>
struct ScanDesk {
    struct Stage {
        Box<T> key[halves], query[halves], minus_w[halves], scores, values;
        Gates gates;
    } stages[num_stages];
    Box<T> y[2];
};

/* A block's place in one step. */
struct Step {
    Stretch chunk;
    int64_t item;
    int half;
};

template <class T, class Stage = typename ScanDesk<T>::Stage>
SIMT_DEVICE void request_common(const Problem<T> &p, Step step, Stage &stage)
{
    const Factors<T> &factors = p.factors[step.item];
    p.key.send_to(stage.key, step.chunk);
    EACH_HALF (h)
        factors.minus_w[h].send_to(stage.minus_w[h]);
    factors.gates.send_to(stage.gates);
}

/* S, from the first chunk on. It gives y, or else leaves S and Delta for the backward. */
template <class T, bool gives_y>
struct Advance {
    using Stage = typename ScanDesk<T>::Stage;
    static constexpr bool goes_back = false, has_output = gives_y;

    static SIMT_DEVICE void request(const Problem<T> &p, Step step, Stage &stage)
    {
        request_common(p, step, stage);
        p.factors[step.item].u_turned[step.half].send_to(stage.values);
        if constexpr (gives_y) {
            p.query.send_to(stage.query, step.chunk);
            p.factors[step.item].scores.send_to(stage.scores);
        }
    }

    static SIMT_DEVICE void take(const Problem<T> &p, Step step, const Stage &stage, Square (&state)[halves],
                                 Box<T> &out)
    {
        const Gates &gates = stage.gates;
        const Pairs<T> held[] = {narrowed<T>(state[0]), narrowed<T>(state[1])};
        Square delta, y;
        EACH_HALF (h)
            multiply(delta, held[h], turned(stage.minus_w[h]), h > 0);
        EACH_HALF (h) {
            if constexpr (gives_y)
                multiply(y, held[h], turned(stage.query[h]), h > 0);
            else
                p.trails[step.item].state[step.half][h].store(held[h]);
        }
        const float whole = gates.whole();
        EACH_HALF (h) {
            EACH_HELD (i)
                state[h][i] *= whole;
        }

        const Pairs<T> u = stage.values.load();
        finish<gives_y ? halves : 0>(delta);
        EACH_HELD (i)
            delta[i] += u[i];
        const Pairs<T> written = pairs_of<T>([&](int i) { return delta[i] * gates.to_end[col_of(i)]; });
        if constexpr (gives_y)
            finish(y);
        EACH_HALF (h)
            multiply(state[h], written, plain(stage.key[h]), true);
        if constexpr (gives_y) {
            EACH_HELD (i)
                y[i] *= gates.from_start[col_of(i)];
            multiply(y, narrowed<T>(delta), turned(stage.scores), true);
            finish(state[0], state[1], y);
            store_turned(out, pairs_of<T>([&](int i) { return y[i] * p.scale; }));
        } else {
            p.trails[step.item].delta[step.half].store(narrowed<T>(delta));
            finish(state[0], state[1]);
        }
    }
};

/* D, from the last chunk back. It leaves D and Delta's gradient. */
template <class T>
struct Retreat {
    using Stage = typename ScanDesk<T>::Stage;
    static constexpr bool goes_back = true, has_output = false;

    static SIMT_DEVICE void request(const Problem<T> &p, Step step, Stage &stage)
    {
        request_common(p, step, stage);
        p.d_y.send_to(&stage.values, step.chunk, step.half, 1);
        EACH_HALF (h)
            p.trails[step.item].decayed_query[h].send_to(stage.query[h]);
        p.trails[step.item].scaled_scores.send_to(stage.scores);
    }

    static SIMT_DEVICE void take(const Problem<T> &p, Step step, const Stage &stage, Square (&gradient)[halves],
                                 Box<T> &)
    {
        const Gates &gates = stage.gates;
        Trail<T> &trail = p.trails[step.item];
        Square read[halves], by_state, by_y;
        EACH_HALF (h)
            multiply(read[h], turned(stage.values), plain(stage.query[h]));
        const Pairs<T> held[] = {narrowed<T>(gradient[0]), narrowed<T>(gradient[1])};
        EACH_HALF (h)
            trail.gradient[step.half][h].store(held[h]);
        finish(read[0], read[1]);
        EACH_HALF (h)
            multiply(by_state, held[h], turned(stage.key[h]), h > 0);
        const float whole = gates.whole();
        EACH_HALF (h) {
            EACH_HELD (i)
                gradient[h][i] = gradient[h][i] * whole + read[h][i] * p.scale;
            pin(gradient[h]);
        }
        multiply(by_y, turned(stage.values), plain(stage.scores));
        finish(by_state, by_y);

        const Pairs<T> d_delta = pairs_of<T>([&](int i) { return by_y[i] + by_state[i] * gates.to_end[col_of(i)]; });
        EACH_HALF (h)
            multiply(gradient[h], d_delta, plain(stage.minus_w[h]), true);
        trail.d_delta[step.half].store(d_delta);
        finish(gradient[0], gradient[1]);
    }
};

/* A block's way through its sequence. */
template <class T, bool goes_back>
struct Walk {
    const Problem<T> &p;
    int64_t sequence, begin, end, first_slot, num_steps;
    int head, half;

    SIMT_DEVICE explicit Walk(const Problem<T> &problem) : p(problem)
    {
        const Sequences &all = p.sequences;
        const unsigned block = unsigned(block_idx()), blocks_in_head = (p.value_dim + side - 1) / side;
        half = int(block % blocks_in_head);
        head = int(block / blocks_in_head % all.heads);
        sequence = block / blocks_in_head / all.heads;
        begin = all.begin(sequence);
        end = all.begin(sequence + 1);
        first_slot = all.first_slot(sequence);
        num_steps = (end - begin + all.chunk - 1) / all.chunk;
    }

    SIMT_DEVICE Step step(int64_t idx) const
    {
        const int64_t number = goes_back ? num_steps - 1 - idx : idx;
        return {p.sequences.chunk_at(begin + number * p.sequences.chunk, end, head),
                (first_slot + number) * p.sequences.heads + head, half};
    }

    /* Calls visit(element of the sums, the same in the states) for those that exist. */
    template <class Visit>
    SIMT_DEVICE void each_element(Square (&sums)[halves], Matrix<float> states, Visit visit) const
    {
        if (!states.data)
            return;
        const int64_t first_row = (sequence * p.sequences.heads + head) * p.key_dim;
        EACH_HALF (h) {
            EACH_HELD (i)
                if (const int row = h * side + col_of(i), col = half * side + row_of(i);
                    row < p.key_dim && col < p.value_dim)
                    visit(sums[h][i], states[first_row + row][col]);
        }
    }
};

/* The groups meet here before each step, and after the last. The emulator wants them at one line of the source. */
SIMT_DEVICE void hand_over(bool has_written)
{
    publish(has_written);
}

SIMT_DEVICE int stage_after(int stage)
{
    return stage == num_stages - 1 ? 0 : stage + 1;
}

/* While step idx is taken, the one after it arrives, the next is asked for, and the y before it leaves. */
template <class Way, class T>
SIMT_DEVICE void move_chunks(const Walk<T, Way::goes_back> &walk, ScanDesk<T> &desk)
{
    int stage = 0;
    SIMT_ROLLED
    for (int64_t idx = 1 - num_stages;; idx++, stage = stage_after(stage)) {
        if (idx + num_stages - 1 < walk.num_steps)
            Way::request(walk.p, walk.step(idx + num_stages - 1), desk.stages[stage]);
        close_copies();
        if (Way::has_output && idx > 0)
            walk.p.y.store(&desk.y[(idx - 1) & 1], walk.step(idx - 1).chunk, walk.half, 1);
        if (idx == walk.num_steps)
            return;
        wait_for_copies<num_stages - 2>();
        if (idx >= -1)
            hand_over(true);
    }
}

/* Either of the states may be absent. */
template <class T, class Way>
static SIMT_KERNEL(scan_threads, 1) void scan(SIMT_CONSTANT Problem<T> p, Matrix<float> first, Matrix<float> last)
{
    auto &desk = shared_as<ScanDesk<T>>();
    const Walk<T, Way::goes_back> walk(p);
    if (group_idx() == 1)
        return move_chunks<Way>(walk, desk);

    Square carried[halves] = {};
    walk.each_element(carried, first, [](float &sum, float stored) { sum = stored; });
    hand_over(false);
    int stage = 0;
    SIMT_ROLLED
    for (int64_t idx = 0; idx < walk.num_steps; idx++, stage = stage_after(stage)) {
        finish(carried[0], carried[1]); /* they have; but ptxas forgets it at the loop's end, and would wait later */
        Way::take(p, walk.step(idx), desk.stages[stage], carried, desk.y[idx & 1]);
        hand_over(false);
    }
    walk.each_element(carried, last, [](float sum, float &stored) { stored = sum; });
}

} // namespace gdn::chunked

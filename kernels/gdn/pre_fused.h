/* gdn_pre with nothing stored between its steps, or from the forward for the backward.
 *
 * There are four kinds of task: q and k, v, the gates, and z. Each pass is one kernel that numbers their blocks in that
 * order, longest first. `mega` launches them all at once, and `streamed` each kind on a stream of its own.
 *
 * A thread walks its tile from the last token to the first, so d_x is complete as soon as its own token is passed. Its
 * inputs arrive some tokens ahead, in slots of shared memory that no other thread touches. */
#pragma once

#include "gdn/pre_gates.h"

namespace gdn_pre
{

constexpr int max_staged = 4; /* copies of an upstream head in shared memory; any more are read directly */

/* The most tokens in a tile, the tokens in flight, and the blocks that share a multiprocessor. Short
 * tiles keep the forward's traffic near one place in memory, and the cache serves their overlap. Long ones leave the
 * backward few partial sums. */
struct Tuning {
    int tile, ahead, blocks;
};

template <bool backward>
constexpr Tuning tuning = backward ? Tuning{256, 4, 2} : Tuning{8, 4, 5};

/* For the tokens in flight, and those that a convolution reads. */
template <bool backward>
constexpr int x_slots = int(std::bit_ceil(unsigned(tuning<backward>.ahead + max_taps)));

/* The convolved heads of one kind. */
template <class T>
struct Convolved {
    Tasks tasks;
    int start; /* their first channel */
    bool normalized;
    Heads<T> x, d_x;
    Copies<T> outer; /* the outputs, or in the backward their gradients */
    bool regular;    /* so that tokens can be usual */

    bool is_regular() const
    {
        return tasks.lanes * pack_size<T> == tasks.dim && outer.copies <= max_staged && x.is_regular() &&
               d_x.is_regular() && outer.tensors[0].is_regular() && outer.tensors[1].is_regular();
    }
};

template <class T>
struct Plan {
    Shape shape;
    Matrix<T> weight;
    Convolved<T> convolved[2];
    Gates<T> gates;
    Move<T> z;
    Partials partials;
    size_t shared_bytes;
    int64_t starts[5]; /* each kind's first block, and the end */

    void complete()
    {
        for (Convolved<T> &heads : convolved)
            heads.regular = heads.is_regular();
        const int64_t counts[] = {convolved[0].tasks.num_blocks, convolved[1].tasks.num_blocks, gates.num_blocks,
                                  z.tasks.num_blocks};
        for (int kind = 0; kind < 4; kind++)
            starts[kind + 1] = starts[kind] + counts[kind];
    }
};

/* A thread's walk down one tile. Most tokens are `usual`: all four taps apply, and every access is one aligned pack.
 * Their code is a separate instance with no tests in it, and half the instructions. f32 has half the
 * arithmetic for its bytes, and does without. */
template <class T, int ahead, int num_slots>
class Walk
{
  public:
    SIMT_DEVICE Walk(const Plan<T> &plan, const Convolved<T> &heads, const Place &place)
        : plan_(plan), heads_(heads), place_(place), x_(heads.x, place), outer_(heads.outer.column(place)),
          channel_(heads.start + place.head * heads.tasks.dim + place.col)
    {
    }

    SIMT_DEVICE void forward() const
    {
        const int last = place_.end - 1;
        SIMT_ROLLED
        for (int i = 0; i < max_taps - 1 + ahead; i++) {
            request_x<false>(last - i);
            close_copies();
        }
        const Lags<T> taps = load_taps(plan_.weight, channel_, place_.count);
        each_token(last, [&](auto kind, int token, int reach) {
            constexpr bool usual = decltype(kind)::value;
            request_x<usual>(token - (max_taps - 1) - ahead);
            close_copies();
            wait_for_copies<ahead>();
            const Floats<T> c = convolve(taps, window(token), reach), s = c * sigmoid(c);
            const Pack<T> out = narrow(heads_.normalized ? normalize(s, heads_.tasks.lanes) : s);
            each_copy<usual>(heads_.outer.copies, [&](int copy) { outer_.template write<usual>(token, copy, out); });
        });
    }

    /* It starts a few tokens into the next tile, whose d_c reaches back into this one's d_x. */
    SIMT_DEVICE void backward() const
    {
        const int last = Min{}(place_.end + plan_.shape.width - 1, plan_.shape.seq) - 1;
        SIMT_ROLLED
        for (int i = 1 - max_taps; i < ahead; i++) {
            request_x<false>(last - (max_taps - 1) - i);
            if (i >= 0)
                request_upstream<false>(last - i);
            close_copies();
        }
        const Lags<T> taps = load_taps(plan_.weight, channel_, place_.count);
        const Column<T> d_x(heads_.d_x, place_);
        Adjoint<T> adjoint;
        each_token(last, [&](auto kind, int token, int reach) {
            constexpr bool usual = decltype(kind)::value;
            wait_for_copies<ahead - 1>();
            Floats<T> d = upstream<usual>(token);
            request_x<usual>(token - (max_taps - 1) - ahead);
            request_upstream<usual>(token - ahead);
            close_copies();

            const Lags<T> x = window(token);
            const Floats<T> c = convolve(taps, x, reach), sigma = sigmoid(c), s = c * sigma;
            if (heads_.normalized)
                d = normalize_backward(s, d, heads_.tasks.lanes);
            const Floats<T> d_c = d * silu_slope(s, sigma), sum = adjoint.pass(taps, d_c, reach);
            if (usual || token < place_.end) {
                adjoint.weigh(x, d_c, reach);
                d_x.template write<usual>(token, 0, narrow(sum));
            }
        });
        adjoint.save(plan_.partials.data + place_.tile_idx * plan_.partials.cols + channel_, place_.count);
    }

  private:
    template <class Body>
    SIMT_DEVICE void each_token(int token, Body body) const
    {
        Starts starts(plan_.shape, token);
        SIMT_ROLLED
        while (token >= place_.first) {
            const int reach = starts.reach(token, plan_.shape.width);
            if constexpr (!is_same_v<T, float>) {
                if (heads_.regular && reach == max_taps - 1 && token < place_.end) {
                    const int filled = starts.start() + reach, stop = filled > place_.first ? filled : place_.first;
                    SIMT_ROLLED
                    for (; token >= stop; token--)
                        body(std::true_type{}, token, max_taps - 1);
                    continue;
                }
            }
            body(std::false_type{}, token--, reach);
        }
    }

    template <bool usual, class Body>
    SIMT_DEVICE static void each_copy(int count, Body body, int first = 0)
    {
        if constexpr (usual) {
            SIMT_UNROLL
            for (int copy = first; copy < max_staged && (copy == 0 || copy < count); copy++)
                body(copy);
        } else {
            SIMT_ROLLED
            for (int copy = first; copy < count; copy++)
                body(copy);
        }
    }

    /* In a ring of `size` slots for each thread. Counting in bytes leaves one addition and one mask. */
    template <int size>
    SIMT_DEVICE static Words *slot(int token)
    {
        constexpr unsigned bytes = sizeof(Words), row = bytes * block_size;
        const unsigned offset = (thread_idx() * bytes + unsigned(token) * row) % (size * row);
        return reinterpret_cast<Words *>(static_cast<char *>(shared_memory()) + offset);
    }

    SIMT_DEVICE static Words *x_slot(int token)
    {
        return slot<num_slots>(token);
    }

    SIMT_DEVICE static Words *upstream_slot(int token, int copy)
    {
        return slot<ahead>(token) + (num_slots + copy * ahead) * block_size;
    }

    template <bool usual>
    SIMT_DEVICE static void fill(Words *to, const Column<T> &column, int token, int copy)
    {
        const T *from = column.template at<usual>(token, copy);
        if (usual || column.whole)
            start_copy(to, from);
        else
            store_words(to, column.load(from).words);
    }

    template <bool usual>
    SIMT_DEVICE void request_x(int token) const
    {
        if (token >= oldest_)
            fill<usual>(x_slot(token), x_, token, 0);
    }

    template <bool usual>
    SIMT_DEVICE void request_upstream(int token) const
    {
        if (token >= place_.first)
            each_copy<usual>(Min{}(heads_.outer.copies, max_staged),
                             [&](int copy) { fill<usual>(upstream_slot(token, copy), outer_, token, copy); });
    }

    /* The slots of tokens before the first are read, but what they hold is not used. */
    SIMT_DEVICE static Lags<T> window(int token)
    {
        Lags<T> x;
        SIMT_UNROLL
        for (int lag = 0; lag < max_taps; lag++)
            x[lag] = widen(Pack<T>{load_words(x_slot(token - lag))});
        return x;
    }

    template <bool usual>
    SIMT_DEVICE Floats<T> upstream(int token) const
    {
        const auto read = [&](int copy) {
            return widen(usual || copy < max_staged ? Pack<T>{load_words(upstream_slot(token, copy))}
                                                    : outer_.load(outer_.at(token, copy)));
        };
        Floats<T> sum = read(0);
        each_copy<usual>(
            heads_.outer.copies, [&](int copy) { sum += read(copy); }, 1);
        return sum;
    }

    const Plan<T> &plan_;
    const Convolved<T> &heads_;
    const Place place_;
    const Column<T> x_, outer_;
    const int channel_;
    const int oldest_ = place_.first < max_taps ? 0 : place_.first - (max_taps - 1); /* token of x that is read */
};

template <class T, bool backward>
SIMT_KERNEL(block_size, tuning<backward>.blocks)
void run_tasks(SIMT_CONSTANT Plan<T> plan, int64_t first_block)
{
    const int64_t block = first_block + block_idx();
    if (block >= plan.starts[3]) {
        plan.z.run(int(block - plan.starts[3]));
    } else if (block >= plan.starts[2]) {
        plan.gates.template run<backward>(int(block - plan.starts[2]));
    } else {
        const int kind = block >= plan.starts[1];
        const Convolved<T> &heads = plan.convolved[kind];
        const Place place = heads.tasks.template place<T>(int(block - plan.starts[kind]));
        if (place.warp_is_idle)
            return;
        const Walk<T, tuning<backward>.ahead, x_slots<backward>> walk(plan, heads, place);
        if constexpr (backward)
            walk.backward();
        else
            walk.forward();
    }
}

template <class T>
Plan<T> plan_convolutions(Call &call, int most_tile, const char *query, const char *key, const char *value)
{
    const Shape shape = Shape::of(call);
    const Matrix<T> x = call.matrix<T>("x");
    const int tile = shape.tile(most_tile);
    Plan<T> plan = {shape, call.matrix<T>("conv_weight")};
    plan.convolved[0] = Convolved<T>{.tasks = Tasks::over_keys<T>(shape, tile),
                                     .normalized = true,
                                     .x = Heads<T>::within(x, shape, 0, shape.key_dim),
                                     .outer = Copies<T>::of_keys(call, shape, query, key)};
    plan.convolved[1] = Convolved<T>{.tasks = Tasks::over<T>(shape, shape.value_heads, shape.value_dim, tile),
                                     .start = shape.v_start,
                                     .x = Heads<T>::within(x, shape, shape.v_start, shape.value_dim),
                                     .outer = Copies<T>::of_values(call, shape, value)};
    return plan;
}

template <class T>
Plan<T> plan_forward(Call &call)
{
    Plan<T> plan = plan_convolutions<T>(call, tuning<false>.tile, "query", "key", "value");
    plan.gates = Gates<T>::for_forward(call, plan.shape);
    if (call.has("gate"))
        plan.z = Move<T>::to_gate(call, plan.shape);
    plan.shared_bytes = sizeof(Words) * block_size * x_slots<false>;
    plan.complete();
    return plan;
}

template <class T>
Plan<T> plan_backward(Call &call)
{
    Plan<T> plan = plan_convolutions<T>(call, tuning<true>.tile, "d_query", "d_key", "d_value");
    const Shape &shape = plan.shape;
    for (Convolved<T> &heads : plan.convolved)
        heads.d_x = Heads<T>::within(call.matrix<T>("d_x"), shape, heads.start, heads.tasks.dim);
    const int64_t num_tiles = plan.convolved[0].tasks.num_tiles;
    plan.partials = {call.scratch<Words>(num_tiles * shape.z_start), num_tiles, shape.z_start};
    plan.gates = Gates<T>::for_backward(call, shape);
    plan.z = Move<T>::from_d_gate(call, shape);
    plan.shared_bytes =
        sizeof(Words) * block_size * (x_slots<true> + tuning<true>.ahead * std::min(shape.copies(), max_staged));
    plan.complete();
    return plan;
}

template <bool backward, bool streamed>
void fused_pass(Call &call)
{
    call.dispatch("x", [&](auto zero) {
        using T = decltype(zero);
        const Plan<T> plan = backward ? plan_backward<T>(call) : plan_forward<T>(call);
        const auto launch = [&](int64_t first, int64_t end) {
            if (first < end)
                call.launch(run_tasks<T, backward>, {end - first, block_size, plan.shared_bytes}, plan, first);
        };
        if (streamed)
            streams_of(call).fork(call, [&](int kind) { launch(plan.starts[kind], plan.starts[kind + 1]); });
        else
            launch(0, plan.starts[4]);
        if (backward)
            finish_gradients(call, plan.gates, plan.partials);
    });
}

} // namespace gdn_pre

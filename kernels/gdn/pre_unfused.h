/* gdn_pre with a launch for each step, as a framework runs it. Each step reads and writes T, and the forward keeps c
 * and the q and k heads of s for the backward. */
#pragma once

#include "gdn/pre_gates.h"

namespace gdn_pre
{

enum class Step { silu, normalize, repeat, add_copies, d_normalize, d_silu };

/* What a step works on. The steps but for the convolutions are one kernel, so that it is compiled once. */
template <class T>
struct Operands {
    Step step;
    Shape shape;
    Tasks tasks;
    Heads<T> out, in, other;
    Copies<T> outer;
    Matrix<T> weight;
    Partials partials;
};

template <class T>
SIMT_DEVICE Lags<T> window_of(const Column<T> &x, int token, int reach)
{
    Lags<T> window = {};
    SIMT_UNROLL
    for (int lag = 0; lag < max_taps; lag++)
        if (lag <= reach)
            window[lag] = x.get(token - lag);
    return window;
}

/* Out is c, from x; or d_x, from x and d_c. */
template <class T, bool backward>
SIMT_KERNEL(block_size)
void run_convolution(SIMT_CONSTANT Operands<T> on)
{
    const Place place = on.tasks.template place<T>(int(block_idx()));
    if (place.count == 0)
        return;
    const Column<T> out(on.out, place), x(on.in, place), d_c(backward ? on.other : on.in, place);
    const Lags<T> taps = load_taps(on.weight, place.col, place.count);
    const int last = Min{}(place.end + (backward ? on.shape.width - 1 : 0), on.shape.seq) - 1;
    Starts starts(on.shape, last);
    Adjoint<T> adjoint;
    SIMT_ROLLED
    for (int token = last; token >= place.first; token--) {
        const int reach = starts.reach(token, on.shape.width);
        const Lags<T> window = window_of(x, token, reach);
        if constexpr (backward) {
            const Floats<T> d = d_c.get(token), sum = adjoint.pass(taps, d, reach);
            if (token < place.end) {
                adjoint.weigh(window, d, reach);
                out.write(token, 0, narrow(sum));
            }
        } else {
            out.write(token, 0, narrow(convolve(taps, window, reach)));
        }
    }
    if constexpr (backward)
        adjoint.save(on.partials.data + place.tile_idx * on.partials.cols + place.col, place.count);
}

template <class T>
SIMT_KERNEL(block_size)
void run_step(SIMT_CONSTANT Operands<T> on)
{
    const Place place = on.tasks.template place<T>(int(block_idx()));
    if (place.warp_is_idle)
        return;
    const bool reads_outer = on.step == Step::add_copies, writes_outer = on.step == Step::repeat;
    const Column<T> in = reads_outer ? on.outer.column(place) : Column<T>(on.in, place);
    const Column<T> out = writes_outer ? on.outer.column(place) : Column<T>(on.out, place);
    const Column<T> other = on.other.data ? Column<T>(on.other, place) : in;
    SIMT_ROLLED
    for (int token = place.first; token < place.end; token++) {
        Floats<T> x = in.get(token);
        const Floats<T> d = on.other.data ? other.get(token) : x;
        if (on.step == Step::silu || on.step == Step::d_silu) {
            const Floats<T> sigma = sigmoid(x), s = x * sigma;
            x = on.step == Step::silu ? s : d * silu_slope(s, sigma);
        } else if (on.step == Step::normalize) {
            x = normalize(x, on.tasks.lanes);
        } else if (on.step == Step::d_normalize) {
            x = normalize_backward(x, d, on.tasks.lanes);
        }
        SIMT_ROLLED
        for (int copy = 1; reads_outer && copy < on.outer.copies; copy++)
            x += in.get(token, copy);
        SIMT_ROLLED
        for (int copy = 0; copy < (writes_outer ? on.outer.copies : 1); copy++)
            out.write(token, copy, narrow(x));
    }
}

template <class T>
SIMT_KERNEL(block_size)
void run_move(SIMT_CONSTANT Move<T> move)
{
    move.run(int(block_idx()));
}

template <class T, bool backward>
SIMT_KERNEL(block_size)
void run_gates(SIMT_CONSTANT Gates<T> gates)
{
    gates.template run<backward>(int(block_idx()));
}

/* From the forward, for the backward. */
struct Kept {
    void *c, *s;
};

template <class T>
class Unfused
{
  public:
    explicit Unfused(Call &call) : call_(call), shape_(Shape::of(call)), kept_(*static_cast<Kept *>(call.raw->state))
    {
    }

    void forward()
    {
        const Matrix<T> c = fresh(shape_.z_start), s = fresh(shape_.z_start), n = fresh(shape_.v_start);
        if (!call_.ok())
            return;
        kept_ = {c.data, s.data};
        convolution<false>({.tasks = across(32), .out = all(c), .in = all(call_.matrix<T>("x"))});
        step({.step = Step::silu, .tasks = across(short_tile), .out = all(s), .in = all(c)});
        step({.step = Step::normalize, .tasks = by_keys(), .out = keys(n), .in = keys(s)});
        step({.step = Step::repeat, .tasks = by_keys(), .in = keys(n), .outer = outer("query", "key")});
        call_.release(n.data);
        move(Move<T>::of(shape_, values(s), Heads<T>::named(call_, shape_, "value")));
        if (call_.has("gate"))
            move(Move<T>::to_gate(call_, shape_));
        const Gates<T> gates = Gates<T>::for_forward(call_, shape_);
        call_.launch(run_gates<T, false>, {gates.num_blocks, block_size}, gates);
    }

    void backward()
    {
        const Matrix<T> c = rows_at(kept_.c, shape_.z_start), s = rows_at(kept_.s, shape_.z_start);
        const Matrix<T> d_n = fresh(shape_.v_start), d_s = fresh(shape_.z_start);
        if (!call_.ok())
            return;
        step({.step = Step::add_copies, .tasks = by_keys(), .out = keys(d_n), .outer = outer("d_query", "d_key")});
        step({.step = Step::d_normalize, .tasks = by_keys(), .out = keys(d_s), .in = keys(s), .other = keys(d_n)});
        call_.release(d_n.data);
        call_.release(s.data);
        move(Move<T>::of(shape_, Heads<T>::named(call_, shape_, "d_value"), values(d_s)));

        const Matrix<T> d_c = fresh(shape_.z_start);
        const Tasks tasks = across(shape_.tile(64));
        const Partials partials = {call_.scratch<Words>(tasks.num_tiles * shape_.z_start), tasks.num_tiles,
                                   shape_.z_start};
        const Gates<T> gates = Gates<T>::for_backward(call_, shape_);
        if (!call_.ok())
            return;
        step({.step = Step::d_silu, .tasks = across(short_tile), .out = all(d_c), .in = all(c), .other = all(d_s)});
        convolution<true>({.tasks = tasks,
                           .out = all(call_.matrix<T>("d_x")),
                           .in = all(call_.matrix<T>("x")),
                           .other = all(d_c),
                           .partials = partials});
        move(Move<T>::from_d_gate(call_, shape_));
        call_.launch(run_gates<T, true>, {gates.num_blocks, block_size}, gates);
        finish_gradients(call_, gates, partials);
    }

  private:
    static constexpr int short_tile = 16;

    Matrix<T> rows_at(void *data, int cols) const
    {
        return {static_cast<T *>(data), shape_.batch * shape_.seq, cols, ceil_div(cols, pack_size<T>) * pack_size<T>};
    }

    Matrix<T> fresh(int cols)
    {
        Matrix<T> rows = rows_at(nullptr, cols);
        rows.data = call_.scratch<T>(rows.rows * rows.pitch);
        return rows;
    }

    /* The convolved channels as one head, and by their own heads. */
    Heads<T> all(Matrix<T> rows) const
    {
        return Heads<T>::within(rows, shape_, 0, 0);
    }

    Heads<T> keys(Matrix<T> rows) const
    {
        return Heads<T>::within(rows, shape_, 0, shape_.key_dim);
    }

    Heads<T> values(Matrix<T> rows) const
    {
        return Heads<T>::within(rows, shape_, shape_.v_start, shape_.value_dim);
    }

    Copies<T> outer(const char *query, const char *key)
    {
        return Copies<T>::of_keys(call_, shape_, query, key);
    }

    Tasks across(int tile) const
    {
        return Tasks::over<T>(shape_, 1, shape_.z_start, tile);
    }

    Tasks by_keys() const
    {
        return Tasks::over_keys<T>(shape_, short_tile);
    }

    void step(const Operands<T> &on)
    {
        call_.launch(run_step<T>, {on.tasks.num_blocks, block_size}, on);
    }

    template <bool backward>
    void convolution(Operands<T> on)
    {
        on.shape = shape_;
        on.weight = call_.matrix<T>("conv_weight");
        call_.launch(run_convolution<T, backward>, {on.tasks.num_blocks, block_size}, on);
    }

    void move(const Move<T> &what)
    {
        call_.launch(run_move<T>, {what.tasks.num_blocks, block_size}, what);
    }

    Call &call_;
    Shape shape_;
    Kept &kept_;
};

} // namespace gdn_pre

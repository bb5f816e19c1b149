/* The mathematics of rms_norm, a pack at a time, and the last step of d_weight. The normalised input is never stored,
 * and the forward saves nothing: the backward reads x anyway, and finds its norm again in the same reduction. */
#pragma once

#include "simt/simt.h"

namespace layers
{

using namespace simt;

using SumOfSquares = Sums<float>; /* Σ x² */
using RowSums = Sums<float, 2>;   /* Σ x² and Σ d_y w x */

/* What the backward needs of a whole row. */
struct RowScale {
    float rstd;
    float pull; /* mean(d_y w n) */
};

template <class T>
struct RmsNorm {
    int64_t rows;
    int hidden;
    Matrix<T> x, y, d_y, d_x;
    T *weight, *d_weight;
    float eps, offset, per_col;

    explicit RmsNorm(Call &call)
        : rows(call.integer("rows")), hidden(int(call.integer("hidden"))), x(call.matrix<T>("x")),
          y(call.matrix<T>("y")), d_y(call.matrix<T>("d_y")), d_x(call.matrix<T>("d_x")),
          weight(call.data<T>("weight")), d_weight(call.data<T>("d_weight")), eps(call.real("eps")),
          offset(call.real("offset")), per_col(float(1.0 / hidden))
    {
    }

    SIMT_DEVICE Pack<T> weight_at(int col) const
    {
        return Span<T>(weight, hidden).load(col);
    }

    SIMT_DEVICE Floats<T> gain(Pack<T> weights) const
    {
        Floats<T> w = widen(weights);
        SIMT_EACH (T, i)
            w[i] += offset;
        return w;
    }

    SIMT_DEVICE float rstd(float sum_of_squares) const
    {
        return simt::rsqrt(sum_of_squares * per_col + eps);
    }

    SIMT_DEVICE RowScale scale(RowSums sums) const
    {
        const float r = rstd(sums.at[0]);
        return {r, sums.at[1] * r * per_col};
    }
};

template <class T>
SIMT_DEVICE Floats<T> operator*(Floats<T> a, const Floats<T> &b)
{
    SIMT_EACH (T, i)
        a[i] *= b[i];
    return a;
}

template <class T>
SIMT_DEVICE float dot(const Floats<T> &a, const Floats<T> &b)
{
    float sum = a[0] * b[0];
    SIMT_EACH (T, i)
        if (i > 0)
            sum += a[i] * b[i];
    return sum;
}

template <class T>
SIMT_DEVICE void add_to_sums(RowSums &sums, const Floats<T> &x, const Floats<T> &d_y, const Floats<T> &w)
{
    sums.at[0] += dot(x, x);
    sums.at[1] += dot(d_y * w, x);
}

template <class T>
SIMT_DEVICE Pack<T> output(Floats<T> x, const Floats<T> &w, float rstd)
{
    SIMT_EACH (T, i)
        x[i] = x[i] * rstd * w[i];
    return narrow(x);
}

template <class T>
SIMT_DEVICE Pack<T> input_gradient(Floats<T> x, const Floats<T> &d_y, const Floats<T> &w, RowScale scale)
{
    SIMT_EACH (T, i)
        x[i] = scale.rstd * (d_y[i] * w[i] - x[i] * scale.rstd * scale.pull);
    return narrow(x);
}

template <class T>
SIMT_DEVICE void add_weight_gradient(Floats<T> &sum, const Floats<T> &x, const Floats<T> &d_y, float rstd)
{
    SIMT_EACH (T, i)
        sum[i] += d_y[i] * (x[i] * rstd);
}

/* The most rows whose terms of d_weight one f32 accumulator may take. The contract allows a term 4 √rows additions, and
 * this leaves half of them spare. */
inline int64_t max_serial_rows(int64_t rows)
{
    return int64_t(2 * std::sqrt(double(rows)));
}

constexpr int part_cols = 16; /* to a block of sum_parts */
constexpr int batch = 16;     /* parts that a thread of it loads at once, since its time is all latency */

/* d_weight = the column sums of parts[num_parts][hidden], in f64 and in a fixed order. Static, because the files that
 * include it are built for different GPUs and the linker must not choose one copy. */
template <class T>
static SIMT_KERNEL(max_threads) void sum_parts(T *d_weight, const float *parts, int64_t num_parts, int hidden)
{
    double *slices = static_cast<double *>(shared_memory());
    const int num_slices = num_threads() / part_cols;
    const int64_t col = block_idx() * part_cols + thread_idx() % part_cols;
    double sum = 0;
    for (int64_t first = thread_idx() / part_cols; first < num_parts && col < hidden; first += batch * num_slices) {
        float terms[batch];
        SIMT_UNROLL
        for (int i = 0; i < batch; i++)
            terms[i] = first + i * num_slices < num_parts ? parts[(first + i * num_slices) * hidden + col] : 0;
        for (const float term : terms)
            sum += term;
    }
    slices[thread_idx()] = sum;
    barrier();
    if (thread_idx() >= part_cols || col >= hidden)
        return;
    for (int slice = 1; slice < num_slices; slice++)
        sum += slices[slice * part_cols + thread_idx()];
    d_weight[col] = narrow<T>(float(sum));
}

template <class T>
static void finish_d_weight(Call &call, const RmsNorm<T> &op, const float *parts, int64_t num_parts)
{
    const int num_threads = Teams::of(ceil_div(num_parts, batch) * part_cols, max_threads, 64).num_threads();
    call.launch(sum_parts<T>, {ceil_div(op.hidden, part_cols), num_threads, num_threads * sizeof(double)}, op.d_weight,
                parts, num_parts, op.hidden);
}

/* Passes has prepare<T>(call), forward(call, op) and backward(call, op), for an RmsNorm of any type. */
template <class Passes>
struct RmsNormKernel {
    static void prepare(Call &call)
    {
        call.dispatch("x", [&](auto zero) { Passes::template prepare<decltype(zero)>(call); });
    }

    static void forward(Call &call)
    {
        call.dispatch("x", [&](auto zero) { Passes::forward(call, RmsNorm<decltype(zero)>(call)); });
    }

    static void backward(Call &call)
    {
        call.dispatch("x", [&](auto zero) { Passes::backward(call, RmsNorm<decltype(zero)>(call)); });
    }

    static ug_kernel named(const char *name, const char *archs)
    {
        return {
            .op = "rms_norm",
            .name = name,
            .contract = "f32",
            .archs = archs,
            .prepare = entry<prepare>,
            .forward = entry<forward>,
            .backward = entry<backward>,
        };
    }
};

} // namespace layers

/* The mathematics of rms_norm, add_rms_norm and layer_norm, a pack at a time, and the last step of their sums over
 * rows.
 *
 * The normalised input is never stored. The backward reads the row anyway, and finds its norm again in the one
 * reduction that it needs. For that, layer_norm saves each row's mean, and add_rms_norm reads its own output `sum`. */
#pragma once

#include "simt/simt.h"

namespace layers
{

using namespace simt;

enum class Norm { rms, add_rms, layer };

using Sum = Sums<float>;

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

/* What the backward needs of a whole row, with m = d_y w. */
struct RowScale {
    float rstd;
    float pull;  /* mean(m n) */
    float shift; /* mean(m) */
};

/* The gradients that are sums over rows: d_weight, and d_bias if there is one. */
template <class T>
struct Vectors {
    T *at[2];
    int count, hidden;

    /* Of a part, which is one partial sum of each, in f32. */
    int64_t part_size() const
    {
        return int64_t(count) * hidden;
    }
};

template <class T, Norm kind>
struct NormOp {
    static constexpr bool adds = kind == Norm::add_rms, centres = kind == Norm::layer;
    static constexpr int num_vectors = centres ? 2 : 1;

    using RowSums = Sums<float, centres ? 3 : 2>; /* Σ c², Σ m c and Σ m, where c is x, centred or not */

    struct ColumnSums {
        Floats<T> at[num_vectors] = {};
    };

    int64_t rows;
    int hidden;
    float eps, offset, per_col;
    T *weight, *bias;
    float *means;
    Matrix<T> x, y, d_y, d_x, residual = {}, d_sum = {};
    Matrix<T> input; /* what is normalised: x, or the sum */
    Vectors<T> vectors;

    explicit NormOp(Call &call)
        : rows(call.integer("rows")), hidden(int(call.integer("hidden"))), eps(call.real("eps")),
          offset(centres ? 0 : call.real("offset")), per_col(float(1.0 / hidden)), weight(call.data<T>("weight")),
          bias(centres ? call.data<T>("bias") : nullptr), means(static_cast<float *>(call.raw->state)),
          x(call.matrix<T>("x")), y(call.matrix<T>("y")), d_y(call.matrix<T>("d_y")), d_x(call.matrix<T>("d_x")),
          input(call.matrix<T>(adds ? "sum" : "x")), vectors{{call.data<T>("d_weight"),
                                                              centres ? call.data<T>("d_bias") : nullptr},
                                                             num_vectors,
                                                             hidden}
    {
        if (adds) {
            residual = call.matrix<T>("residual");
            d_sum = call.matrix<T>("d_sum");
        }
    }

    SIMT_DEVICE Floats<T> gain(Pack<T> weights) const
    {
        Floats<T> w = widen(weights);
        SIMT_EACH (T, i)
            if (!centres)
                w[i] += offset;
        return w;
    }

    /* A true division, so that a constant row's mean is that constant wherever its sum is exact. */
    SIMT_DEVICE float mean(Sum sum) const
    {
        return sum.at[0] / float(hidden);
    }

    SIMT_DEVICE float saved_mean(int64_t row_idx) const
    {
        return centres && row_idx < rows ? means[row_idx] : 0;
    }

    /* Only the first `count` elements are in the row. The others stay 0. */
    static SIMT_DEVICE Floats<T> centred(Pack<T> pack, float mean, int count = pack_size<T>)
    {
        Floats<T> c = widen(pack);
        SIMT_EACH (T, i)
            if (centres && i < count)
                c[i] -= mean;
        return c;
    }

    SIMT_DEVICE float rstd(float sum_of_squares) const
    {
        return simt::rsqrt(sum_of_squares * per_col + eps);
    }

    static SIMT_DEVICE Pack<T> output(Floats<T> c, float rstd, const Floats<T> &w, Pack<T> biases)
    {
        const Floats<T> b = widen(biases);
        SIMT_EACH (T, i)
            c[i] = centres ? c[i] * rstd * w[i] + b[i] : c[i] * rstd * w[i];
        return narrow(c);
    }

    static SIMT_DEVICE void add_to_row(RowSums &sums, const Floats<T> &c, const Floats<T> &m)
    {
        sums.at[0] += dot(c, c);
        sums.at[1] += dot(m, c);
        if constexpr (centres)
            sums.at[2] += fold(m, Add{});
    }

    SIMT_DEVICE RowScale scale(RowSums sums) const
    {
        const float r = rstd(sums.at[0]);
        return {r, sums.at[1] * r * per_col, centres ? sums.at[std::extent_v<decltype(sums.at)> - 1] * per_col : 0};
    }

    static SIMT_DEVICE Pack<T> input_gradient(const Floats<T> &c, Floats<T> m, RowScale scale, Pack<T> d_sums)
    {
        const Floats<T> bypass = widen(d_sums);
        SIMT_EACH (T, i) {
            const float own = scale.rstd * ((centres ? m[i] - scale.shift : m[i]) - c[i] * scale.rstd * scale.pull);
            m[i] = adds ? own + bypass[i] : own;
        }
        return narrow(m);
    }

    static SIMT_DEVICE void add_to_columns(ColumnSums &sums, const Floats<T> &c, const Floats<T> &d_y, float rstd)
    {
        SIMT_EACH (T, i) {
            sums.at[0][i] += d_y[i] * (c[i] * rstd);
            if constexpr (centres)
                sums.at[1][i] += d_y[i];
        }
    }
};

/* The most rows whose terms of d_weight one f32 accumulator may take. The contract allows a term 4 √rows additions, and
 * this leaves half of them spare. */
inline int64_t max_serial_rows(int64_t rows)
{
    return int64_t(2 * std::sqrt(double(rows)));
}

constexpr int part_cols = 16; /* to a block of sum_parts */
constexpr int batch = 17; /* parts that a thread of it loads at once: 8 threads then take one from each of 132 SMs */

inline Grid grid_for_parts(int64_t num_parts, int64_t part_size)
{
    const int num_threads = Teams::of(ceil_div(num_parts, batch) * part_cols, max_threads, 64).num_threads();
    return {ceil_div(part_size, part_cols), num_threads, num_threads * sizeof(double)};
}

/* The vectors are the column sums of the parts, in f64 and in a fixed order. */
template <class T>
SIMT_DEVICE void sum_parts(Vectors<T> vectors, const float *parts, int64_t num_parts)
{
    double *slices = static_cast<double *>(shared_memory());
    const int num_slices = num_threads() / part_cols, size = vectors.count * vectors.hidden;
    const int col = int(block_idx()) * part_cols + thread_idx() % part_cols;
    double sum = 0;
    int left = (col < size ? int(num_parts) : 0) - thread_idx() / part_cols;
    parts += int64_t(thread_idx() / part_cols) * size + col;
    do {
        float terms[batch];
        SIMT_UNROLL
        for (int i = 0; i < batch; i++, left -= num_slices, parts += num_slices * size)
            terms[i] = left > 0 ? *parts : 0;
        for (const float term : terms)
            sum += term;
    } while (left > 0);
    slices[thread_idx()] = sum;
    barrier();
    if (thread_idx() >= part_cols)
        return;
    for (int slice = 1; slice < num_slices; slice++)
        sum += slices[slice * part_cols + thread_idx()];
    if (col < size)
        (col < vectors.hidden ? vectors.at[0][col] : vectors.at[1][col - vectors.hidden]) = narrow<T>(float(sum));
}

/* Takes any row. norms.cu builds it for every type and kind, so that a tuned kernel can leave odd rows to it. */
template <class T, Norm kind>
struct PortableNorm {
    static void forward(Call &call, const NormOp<T, kind> &op);
    static void backward(Call &call, const NormOp<T, kind> &op);
};

template <template <class, Norm> class Passes, Norm kind>
struct NormKernel {
    /* A portable thread adds hidden / 1024 packs in turn at the most. Up to here that is under the contract's 4
     * √hidden. */
    static constexpr int64_t max_hidden = 1 << 23;

    static void prepare(Call &call)
    {
        if (call.integer("hidden") > max_hidden)
            call.decline("needs a hidden size of at most 2^23");
    }

    static void forward(Call &call)
    {
        if (kind == Norm::layer)
            call.raw->state = call.scratch<float>(call.integer("rows"));
        call.dispatch(
            "x", [&](auto zero) { Passes<decltype(zero), kind>::forward(call, NormOp<decltype(zero), kind>(call)); });
    }

    static void backward(Call &call)
    {
        call.dispatch(
            "x", [&](auto zero) { Passes<decltype(zero), kind>::backward(call, NormOp<decltype(zero), kind>(call)); });
    }

    static ug_kernel named(const char *name, const char *archs)
    {
        return {
            .op = kind == Norm::rms       ? "rms_norm"
                  : kind == Norm::add_rms ? "add_rms_norm"
                                          : "layer_norm",
            .name = name,
            .contract = "f32",
            .archs = archs,
            .prepare = entry<prepare>,
            .forward = entry<forward>,
            .backward = entry<backward>,
            .views = kind == Norm::add_rms ? "d_residual=d_x" : nullptr,
        };
    }
};

} // namespace layers

/* gdn_pre's arithmetic on one pack of one token. Taps are numbered by lag: 0 is the current token. Every fused
 * multiply-add is written out, so an element's bits do not depend on where in a tile or a batch it lies. */
#pragma once

#include "gdn/pre_layout.h"

namespace gdn_pre
{

/* A value for each lag of each channel. */
template <class T>
struct Lags {
    Floats<T> at[max_taps];

    SIMT_DEVICE Floats<T> &operator[](int lag)
    {
        return at[lag];
    }

    SIMT_DEVICE const Floats<T> &operator[](int lag) const
    {
        return at[lag];
    }
};

/* A pack of the weight as it would be if it were dense, with zeros for the oldest taps that it lacks. */
template <class T>
SIMT_COLD Pack<T> gather_taps(const T *rows, int64_t pitch, int width, int count, int first)
{
    Elements<T> elements;
    SIMT_EACH (T, i) {
        const int row = (first + i) / max_taps, tap = i % max_taps - (max_taps - width);
        elements.at[i] = row < count && tap >= 0 ? rows[row * pitch + tap] : T{};
    }
    return bit_cast<Pack<T>>(elements);
}

template <class T>
SIMT_DEVICE Lags<T> load_taps(const Matrix<T> &weight, int channel, int count)
{
    constexpr int size = pack_size<T>;
    const T *first = weight[channel];
    const int width = int(weight.cols);
    Lags<T> taps;
    SIMT_UNROLL
    for (int part = 0; part < max_taps; part++) {
        Pack<T> pack;
        if (width == max_taps && weight.pitch == max_taps && count == size && aligned_origin(first) == 0)
            pack = {load_words(first + part * size)};
        else
            pack = gather_taps(first, weight.pitch, width, count, part * size);
        Floats<T> flat = widen(pack);
        SIMT_EACH (T, i) {
            pin(flat[i]);
            taps[max_taps - 1 - i % max_taps][(part * size + i) / max_taps] = flat[i];
        }
    }
    return taps;
}

template <class T>
SIMT_DEVICE void add_product(Floats<T> &sum, const Floats<T> &a, const Floats<T> &b)
{
    SIMT_EACH (T, i)
        sum[i] = fmaf(a[i], b[i], sum[i]);
}

template <class T>
SIMT_DEVICE Floats<T> operator*(Floats<T> a, const Floats<T> &b)
{
    SIMT_EACH (T, i)
        a[i] = rounded_product(a[i], b[i]);
    return a;
}

template <class T>
SIMT_DEVICE Floats<T> operator*(Floats<T> a, float scale)
{
    SIMT_EACH (T, i)
        a[i] = rounded_product(a[i], scale);
    return a;
}

template <class T>
SIMT_DEVICE void operator+=(Floats<T> &sum, const Floats<T> &term)
{
    SIMT_EACH (T, i)
        sum[i] += term[i];
}

template <class T>
SIMT_DEVICE float dot(const Floats<T> &a, const Floats<T> &b)
{
    float sum = 0;
    SIMT_EACH (T, i)
        sum = fmaf(a[i], b[i], sum);
    return sum;
}

/* Lags past `reach` are left out, not multiplied by 0, so a NaN stays in its own sequence. */
template <class T>
SIMT_DEVICE Floats<T> convolve(const Lags<T> &taps, const Lags<T> &x, int reach)
{
    Floats<T> c = taps[0] * x[0];
    SIMT_UNROLL
    for (int lag = 0; lag < max_taps; lag++)
        if (lag > 0 && lag <= reach)
            add_product(c, taps[lag], x[lag]);
    return c;
}

/* The convolution's backward, for tokens from last to first. */
template <class T>
struct Adjoint {
    Lags<T> owed = {}; /* to d_x, of the token that many before the last one passed */
    Lags<T> d_taps = {};

    /* Returns this token's d_x. */
    SIMT_DEVICE Floats<T> pass(const Lags<T> &taps, const Floats<T> &d_c, int reach)
    {
        SIMT_UNROLL
        for (int lag = 0; lag < max_taps; lag++)
            SIMT_EACH (T, i)
                owed[lag][i] = fmaf(taps[lag][i], d_c[i], lag + 1 < max_taps ? owed[lag + 1][i] : 0);
        SIMT_UNROLL
        for (int lag = 1; lag < max_taps; lag++)
            if (lag > reach)
                owed[lag] = {};
        return owed[0];
    }

    SIMT_DEVICE void weigh(const Lags<T> &x, const Floats<T> &d_c, int reach)
    {
        SIMT_UNROLL
        for (int lag = 0; lag < max_taps; lag++)
            if (lag <= reach)
                add_product(d_taps[lag], d_c, x[lag]);
    }

    /* A word for each lag, and 16 bytes for each channel. */
    SIMT_DEVICE void save(Words *partials, int count) const
    {
        SIMT_EACH (T, i) {
            Words words;
            SIMT_UNROLL
            for (int lag = 0; lag < max_taps; lag++)
                words.at[lag] = bit_cast<uint32_t>(d_taps[lag][i]);
            if (i < count)
                store_words(partials + i, words);
        }
    }
};

SIMT_DEVICE float sigmoid(float x)
{
    return reciprocal(1 + simt::exp(-x));
}

template <class T>
SIMT_DEVICE Floats<T> sigmoid(Floats<T> x)
{
    SIMT_EACH (T, i)
        x[i] = sigmoid(x[i]);
    return x;
}

/* Of s = c sigma. */
template <class T>
SIMT_DEVICE Floats<T> silu_slope(Floats<T> s, const Floats<T> &sigma)
{
    SIMT_EACH (T, i)
        s[i] = fmaf(s[i], 1 - sigma[i], sigma[i]);
    return s;
}

/* Over each head's lanes, a power of two. */
template <int count>
SIMT_DEVICE void add_across(float (&sums)[count], int lanes)
{
    SIMT_UNROLL
    for (int distance = 1; distance < max_head_lanes; distance *= 2) {
        if (distance >= lanes)
            break;
        SIMT_UNROLL
        for (float &sum : sums)
            sum += shuffle_xor(sum, distance);
    }
}

template <class T>
SIMT_DEVICE Floats<T> normalize(const Floats<T> &s, int lanes)
{
    float squares[] = {dot(s, s)};
    add_across(squares, lanes);
    return s * simt::rsqrt(squares[0] + epsilon);
}

/* d_s = r (d_n - s r^2 (s . d_n)) */
template <class T>
SIMT_DEVICE Floats<T> normalize_backward(const Floats<T> &s, Floats<T> d_n, int lanes)
{
    float sums[] = {dot(s, s), dot(s, d_n)};
    add_across(sums, lanes);
    const float r = simt::rsqrt(sums[0] + epsilon), pull = sums[1] * r * r;
    SIMT_EACH (T, i)
        d_n[i] = fmaf(s[i], -pull, d_n[i]);
    return d_n * r;
}

} // namespace gdn_pre

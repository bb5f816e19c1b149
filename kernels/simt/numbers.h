/* Conversions between f32 and the storage types bf16, f16 and float, for one value and for 16 bytes of them. */
#pragma once

#include "simt/target.h"

#include <cmath>
#include <type_traits>

namespace simt
{

using std::is_same_v;

SIMT_DEVICE float widen(float x)
{
    return x;
}

/* To nearest even. */
template <class T>
SIMT_DEVICE T narrow(float x)
{
    if constexpr (is_same_v<T, float>)
        return x;
    else
        return {uint16_t(narrow_pair(T{}, x, 0.0f))};
}

template <class T>
SIMT_DEVICE float round_to(float x)
{
    return widen(narrow<T>(x));
}

/* Rounds its argument twice, then is within 2 ulp. Results under 2^-126 are 0. */
SIMT_DEVICE float exp(float x)
{
    return exp2(x * 0x1.715476p0f);
}

template <class T>
constexpr int pack_size = sizeof(Words) / sizeof(T);

/* Consecutive elements as they are stored. */
template <class T>
struct Pack {
    Words words;
};

/* The same elements, to compute with. */
template <class T>
struct Floats {
    float at[pack_size<T>];

    SIMT_DEVICE float &operator[](int i)
    {
        return at[i];
    }

    SIMT_DEVICE float operator[](int i) const
    {
        return at[i];
    }
};

/* A loop over a pack's elements, unrolled so that they stay in registers. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): i is the name being declared */
#define SIMT_EACH(T, i) SIMT_UNROLL for (int i = 0; i < simt::pack_size<T>; i++)

template <class T>
SIMT_DEVICE Floats<T> widen(Pack<T> pack)
{
    Floats<T> x;
    SIMT_EACH (T, i) {
        const uint32_t word = pack.words.at[i * 4 / pack_size<T>];
        if constexpr (is_same_v<T, float>)
            x[i] = bit_cast<float>(word);
        else if constexpr (is_same_v<T, bf16>)
            x[i] = bit_cast<float>(i % 2 ? word & 0xffff0000 : word << 16);
        else
            x[i] = widen(T{uint16_t(i % 2 ? word >> 16 : word)});
    }
    return x;
}

template <class T>
SIMT_DEVICE Pack<T> narrow(const Floats<T> &x)
{
    Pack<T> pack;
    SIMT_UNROLL
    for (int i = 0; i < 4; i++) {
        if constexpr (is_same_v<T, float>)
            pack.words.at[i] = bit_cast<uint32_t>(x[i]);
        else
            pack.words.at[i] = narrow_pair(T{}, x[2 * i], x[2 * i + 1]);
    }
    return pack;
}

/* Sums rounded to T. */
template <class T>
SIMT_DEVICE Pack<T> operator+(Pack<T> a, Pack<T> b)
{
    SIMT_UNROLL
    for (int i = 0; i < 4; i++) {
        if constexpr (is_same_v<T, float>)
            a.words.at[i] = bit_cast<uint32_t>(bit_cast<float>(a.words.at[i]) + bit_cast<float>(b.words.at[i]));
        else
            a.words.at[i] = add_pairs(T{}, a.words.at[i], b.words.at[i]);
    }
    return a;
}

/* Combines a pack's elements as a balanced tree. */
template <class T, class Combine>
SIMT_DEVICE float fold(Floats<T> x, Combine combine)
{
    SIMT_UNROLL
    for (int half = pack_size<T> / 2; half > 0; half /= 2) {
        SIMT_UNROLL
        for (int i = 0; i < half; i++)
            x[i] = combine(x[i], x[i + half]);
    }
    return x[0];
}

struct Add {
    template <class V>
    SIMT_DEVICE V operator()(V a, V b) const
    {
        return a + b;
    }
};

struct Max {
    SIMT_DEVICE float operator()(float a, float b) const
    {
        return fmaxf(a, b);
    }
};

struct Min {
    SIMT_DEVICE int operator()(int a, int b) const
    {
        return a < b ? a : b;
    }
};

/* Within 2 ulp. A pack whose elements are all small, as they are under most soft caps, needs no exponential. */
template <class T>
SIMT_DEVICE Floats<T> tanh(Floats<T> x)
{
    const float largest = fold(x, [](float a, float b) { return fmaxf(fabsf(a), fabsf(b)); });
    if (largest > 0.625f) {
        SIMT_EACH (T, i)
            x[i] = tanhf(x[i]);
        return x;
    }
    SIMT_EACH (T, i) {
        /* (tanh x - x) / x³, interpolated in x² at the Chebyshev points of [0, 0.625²]. */
        const float square = x[i] * x[i];
        float p = 0x1.2c83cp-9f;
        p = p * square - 0x1.116a16p-7f;
        p = p * square + 0x1.64a976p-6f;
        p = p * square - 0x1.ba08c4p-5f;
        p = p * square + 0x1.1110eap-3f;
        p = p * square - 0x1.555556p-2f;
        x[i] += x[i] * square * p;
    }
    return x;
}

} // namespace simt

/* Casts from f32 to the 8-bit and 4-bit formats. They round once and saturate. */
#ifndef REFERENCES_NARROW_H
#define REFERENCES_NARROW_H

#include <ulpgate/types.h>

#include <math.h>
#include <string.h>

typedef struct narrow_format {
    ug_dtype dtype;
    int fraction_bits;
    int least_exponent; /* of a normal value */
    float largest;
    uint8_t sign; /* the bit */
    uint8_t nan;  /* what a NaN is cast to */
} narrow_format;

const narrow_format *narrow_format_of(ug_dtype dtype); /* NULL for one that is not narrow */

/* The fnuz formats spend the code of -0 on NaN. */
static inline bool narrow_is_fnuz(const narrow_format *f)
{
    return f->nan == f->sign;
}

static inline uint32_t float_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_with(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float round_to_bf16(float x)
{
    const uint32_t bits = float_bits(x), kept = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return isnan(x) ? x : float_with(kept << 16);
}

/* A code counts steps from zero: 2^fraction_bits for each binade, the subnormals being one. Scaling to steps is exact,
 * and adding 2^23 rounds them to the nearest integer, ties to even. */
static inline uint8_t narrow_cast(float v, const narrow_format *f)
{
    const float size = fabsf(v) < f->largest ? fabsf(v) : f->largest;
    const int own = (int)(float_bits(size) >> 23) - 127, exponent = own > f->least_exponent ? own : f->least_exponent;
    const float steps = size * float_with((uint32_t)(127 + f->fraction_bits - exponent) << 23);
    const int magnitude = ((exponent - f->least_exponent) << f->fraction_bits) + (int)((steps + 0x1p23F) - 0x1p23F);
    const int sign = float_bits(v) >> 31 ? f->sign : 0;
    const int unsigned_zero = narrow_is_fnuz(f) ? 0 : sign;
    return (uint8_t)(isnan(v) ? f->nan : magnitude ? magnitude | sign : unsigned_zero);
}

static inline float e2m1_step_at(float size)
{
    return 0.5F + (size >= 2 ? 0.5F : 0) + (size >= 4 ? 1.0F : 0);
}

/* To e2m1: adds rbits / 256 of a step to |v|, and truncates. It is inline so that a sweep's loop is vectorised. */
static inline uint8_t narrow_cast_stochastic(float v, uint8_t rbits)
{
    const narrow_format e2m1 = {UG_E2M1, 1, 0, 6, 0x08, 0x07};
    const float sum = fabsf(v) + (float)rbits / 256 * e2m1_step_at(fabsf(v)), t = sum < 6 ? sum : 6;
    const float truncated = (float)(int)(t / e2m1_step_at(t)) * e2m1_step_at(t);
    return narrow_cast(isnan(v) ? v : copysignf(truncated, v), &e2m1);
}

static inline float narrow_value(uint8_t code, const narrow_format *f)
{
    return (float)ug_decode(code, f->dtype);
}

/* The value of every code, for loops. */
typedef struct narrow_values {
    float of[256];
} narrow_values;

narrow_values narrow_values_of(ug_dtype dtype); /* e8m0 too */

#endif

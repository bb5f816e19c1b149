#include "core/format.h"

#include "core/base.h"

#include <assert.h>
#include <float.h>
#include <strings.h>

typedef enum specials {
    INTEGER,
    IEEE,         /* the top exponent holds the infinities and NaNs */
    NAN_AT_TOP,   /* only the top magnitude is NaN */
    NAN_AT_MINUS, /* the code of -0 is NaN */
    ALL_FINITE,
    POWERS /* no sign, no zero, no fraction; the top code is NaN */
} specials;

typedef struct format {
    const char *names[4]; /* ours, then others' */
    int bytes;
    specials specials;
    int exponent_bits, fraction_bits, bias;
    double largest;
} format;

static const format formats[UG_NUM_DTYPES] = {
    [UG_NO_DTYPE] = {.names = {"none"}},
    [UG_T] = {.names = {"T"}},
    [UG_F64] = {{"f64", "float64", "fp64", "double"}, 8, IEEE, 11, 52, 1023, DBL_MAX},
    [UG_F32] = {{"f32", "float32", "fp32", "float"}, 4, IEEE, 8, 23, 127, FLT_MAX},
    [UG_F16] = {{"f16", "float16", "fp16", "half"}, 2, IEEE, 5, 10, 15, 65504},
    [UG_BF16] = {{"bf16", "bfloat16"}, 2, IEEE, 8, 7, 127, 0x1.fep127},
    [UG_E4M3] = {{"e4m3", "float8_e4m3fn"}, 1, NAN_AT_TOP, 4, 3, 7, 448},
    [UG_E5M2] = {{"e5m2", "float8_e5m2"}, 1, IEEE, 5, 2, 15, 57344},
    [UG_E4M3FNUZ] = {{"e4m3fnuz", "float8_e4m3fnuz"}, 1, NAN_AT_MINUS, 4, 3, 8, 240},
    [UG_E5M2FNUZ] = {{"e5m2fnuz", "float8_e5m2fnuz"}, 1, NAN_AT_MINUS, 5, 2, 16, 57344},
    [UG_E2M1] = {{"e2m1"}, 1, ALL_FINITE, 2, 1, 1, 6},
    [UG_E8M0] = {{"e8m0", "float8_e8m0fnu"}, 1, POWERS, 8, 0, 127, 0x1p127},
    [UG_I64] = {.names = {"i64", "int64", "long"}, .bytes = 8},
    [UG_I32] = {.names = {"i32", "int32"}, .bytes = 4},
    [UG_U8] = {.names = {"u8", "uint8"}, .bytes = 1},
    [UG_TF32] = {{"tf32"}, 4, IEEE, 8, 10, 127, 0x1.ffcp127},
};

const char *ug_dtype_name(ug_dtype dtype)
{
    return formats[dtype].names[0];
}

int64_t ug_dtype_bytes(ug_dtype dtype)
{
    return formats[dtype].bytes;
}

bool ug_dtype_is_float(ug_dtype dtype)
{
    return formats[dtype].specials != INTEGER;
}

bool ug_dtype_parse(const char *name, ug_dtype *dtype, ug_error *error)
{
    static const char prefix[] = "torch.";
    const char *bare = strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
    ug_names known = {0};
    for (ug_dtype d = UG_F64; d < UG_TF32; d++) {
        for (int i = 0; i < UG_COUNT(formats[d].names) && formats[d].names[i]; i++) {
            if (strcasecmp(bare, formats[d].names[i]) == 0) {
                ug_names_free(&known);
                *dtype = d;
                return true;
            }
            ug_names_add(&known, formats[d].names[i]);
        }
    }
    ug_fail_unknown(error, "dtype", bare, &known);
    ug_names_free(&known);
    return false;
}

static double power_of_two(int exponent)
{
    return ug_from_bits((uint64_t)(exponent + 1023) << 52);
}

ug_grid ug_grid_of(ug_dtype dtype)
{
    const format *f = &formats[dtype];
    assert(f->specials != INTEGER);
    return (ug_grid){power_of_two(-f->fraction_bits), power_of_two((f->specials != POWERS) - f->bias), f->largest};
}

double ug_round_to(double x, ug_dtype dtype)
{
    return ug_grid_round(ug_grid_of(dtype), x);
}

double ug_ulp(double x, ug_dtype dtype)
{
    return ug_grid_ulp(ug_grid_of(dtype), x);
}

static uint64_t sign_bit(const format *f)
{
    return (uint64_t)1 << (f->exponent_bits + f->fraction_bits);
}

double ug_decode(uint64_t code, ug_dtype dtype)
{
    const format *f = &formats[dtype];
    if (f->specials == INTEGER)
        return dtype == UG_I64 ? (double)(int64_t)code : dtype == UG_I32 ? (double)(int32_t)code : (double)code;
    if (dtype == UG_F64)
        return ug_from_bits(code);
    if (f->specials == POWERS)
        return code == 0xFF ? NAN : power_of_two((int)code - f->bias);

    const uint64_t magnitude = code & (sign_bit(f) - 1), one = (uint64_t)1 << f->fraction_bits;
    const int field = (int)(magnitude >> f->fraction_bits);
    const double sign = code & sign_bit(f) ? -1 : 1;
    if (f->specials == IEEE && field == (1 << f->exponent_bits) - 1)
        return magnitude % one ? NAN : sign * INFINITY;
    if ((f->specials == NAN_AT_TOP && magnitude == sign_bit(f) - 1) ||
        (f->specials == NAN_AT_MINUS && code == sign_bit(f)))
        return NAN;
    const uint64_t significand = magnitude % one + (field ? one : 0);
    return sign * (double)significand * power_of_two(UG_MAX(field, 1) - f->bias - f->fraction_bits);
}

uint64_t ug_encode(double x, ug_dtype dtype)
{
    const format *f = &formats[dtype];
    if (f->specials == INTEGER)
        return (uint64_t)(int64_t)x;
    if (dtype == UG_F64)
        return ug_bits_of(x);
    if (isnan(x))
        return f->specials == NAN_AT_MINUS ? sign_bit(f) : sign_bit(f) - 1;

    const ug_grid grid = ug_grid_of(dtype);
    const uint64_t sign = signbit(x) ? sign_bit(f) : 0;
    double size = fabs(ug_grid_round(grid, x));
    if (isinf(size) && f->specials == IEEE)
        return sign | (sign_bit(f) - ((uint64_t)1 << f->fraction_bits));
    size = fmin(size, f->largest);
    const int exponent = ilogb(fmax(size, grid.least_normal));
    if (f->specials == POWERS)
        return (uint64_t)exponent + (uint64_t)f->bias;
    if (size == 0 && f->specials == NAN_AT_MINUS)
        return 0;
    /* A normal significand's leading 1 carries into the exponent field. */
    return sign |
           (((uint64_t)(exponent + f->bias - 1) << f->fraction_bits) + (uint64_t)(size / ug_grid_ulp(grid, size)));
}

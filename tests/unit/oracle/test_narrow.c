/* The references' casts against MPFR's rounding. The codes' values are worked out here from the formats' fields. */
#include "../../../references/common/narrow.h"
#include "core/random.h"
#include "testing.h"

#include <float.h>
#include <mpfr.h>

typedef struct format {
    ug_dtype dtype;
    int exponent_bits, fraction_bits, bias, largest_code, nan;
    bool has_minus_zero;
} format;

static const format formats[] = {
    {UG_E2M1, 2, 1, 1, 0x07, 0x07, true},       {UG_E4M3, 4, 3, 7, 0x7E, 0x7F, true},
    {UG_E5M2, 5, 2, 15, 0x7B, 0x7F, true},      {UG_E4M3FNUZ, 4, 3, 8, 0x7F, 0x80, false},
    {UG_E5M2FNUZ, 5, 2, 16, 0x7F, 0x80, false},
};

static int sign_of(const format *f)
{
    return 1 << (f->exponent_bits + f->fraction_bits);
}

static float size_of(const format *f, int code)
{
    const int field = code >> f->fraction_bits, one = 1 << f->fraction_bits;
    return ldexpf((float)(code % one + (field ? one : 0)), (field ? field : 1) - f->bias - f->fraction_bits);
}

/* To the format's precision and least subnormal, then saturated. MPFR's exponents are one higher than IEEE's. */
static float rounded_by_mpfr(float v, const format *f, mpfr_rnd_t mode)
{
    MPFR_DECL_INIT(fraction_1, 2);
    MPFR_DECL_INIT(fraction_2, 3);
    MPFR_DECL_INIT(fraction_3, 4);
    mpfr_ptr x = (mpfr_ptr[]){fraction_1, fraction_2, fraction_3}[f->fraction_bits - 1];
    const mpfr_exp_t emin = mpfr_get_emin();
    const int direction = mpfr_set_flt(x, v, mode);
    mpfr_set_emin(2 - f->bias - f->fraction_bits);
    mpfr_subnormalize(x, mpfr_check_range(x, direction, mode), mode);
    mpfr_set_emin(emin);
    return copysignf((float)fmin(fabs(mpfr_get_d(x, MPFR_RNDN)), size_of(f, f->largest_code)), v);
}

static void assert_code(const format *f, float v, int code, float wanted)
{
    const bool negative = signbit(wanted) && (wanted != 0 || f->has_minus_zero);
    const int size = code % sign_of(f);
    if (size > f->largest_code || size_of(f, size) != fabsf(wanted) || code / sign_of(f) != negative)
        fail_msg("%a is cast to the %s code %02X, but MPFR gives %a", v, ug_dtype_name(f->dtype), code, wanted);
}

static void check_cast(const format *f, uint32_t bits)
{
    const float v = float_with(bits);
    const int code = narrow_cast(v, narrow_format_of(f->dtype));
    if (isnan(v))
        assert_int_equal(code, f->nan);
    else
        assert_code(f, v, code, rounded_by_mpfr(v, f, MPFR_RNDN));
}

/* Every code and midpoint is a bf16 value. Between two neighbouring bf16 values, rounding is therefore constant, and
 * the cast, whose steps are all monotonic, is too if it agrees at both ends. So this covers every f32. */
TEST(casts_agree_with_mpfr_at_every_bf16_value_and_both_its_neighbours)
{
    for (const format *f = formats; f < formats + UG_COUNT(formats); f++) {
        for (uint32_t high = 0; high <= 0xFFFF; high++) {
            check_cast(f, high << 16);
            check_cast(f, high << 16 | 1);
            check_cast(f, high << 16 | 0xFFFF);
            check_cast(f, high << 16 | (uint32_t)(ug_random(1, high) & 0xFFFF));
        }
    }
}

TEST(codes_have_their_values)
{
    for (const format *f = formats; f < formats + UG_COUNT(formats); f++) {
        const narrow_values values = narrow_values_of(f->dtype);
        assert_true(narrow_format_of(f->dtype)->largest == size_of(f, f->largest_code));
        for (int code = 1; code <= f->largest_code; code++)
            assert_true(values.of[code] == size_of(f, code) && values.of[code + sign_of(f)] == -size_of(f, code));
    }
    const narrow_values scales = narrow_values_of(UG_E8M0);
    for (int byte = 0; byte < 0xFF; byte++)
        assert_true(scales.of[byte] == ldexpf(1, byte - 127));
    assert_true(isnan(scales.of[0xFF]));
}

/* A step is the gap from the value's truncation to the next code. */
static float stochastic_by_mpfr(float v, int rbits)
{
    MPFR_DECL_INIT(sum, FLT_MANT_DIG);
    const float below = rounded_by_mpfr(fabsf(v), formats, MPFR_RNDZ);
    const float step = rounded_by_mpfr(nextafterf(below, INFINITY), formats, MPFR_RNDU) - below;
    mpfr_set_flt(sum, fabsf(v), MPFR_RNDN);
    mpfr_add_d(sum, sum, step * rbits / 256.0, MPFR_RNDN);
    return copysignf(rounded_by_mpfr(mpfr_get_flt(sum, MPFR_RNDN), formats, MPFR_RNDZ), v);
}

TEST(the_stochastic_cast_agrees_with_mpfr_around_every_threshold)
{
    for (int k = 0; k <= 8 * 512; k++) {
        const float at = (k % 2 ? -1.0F : 1.0F) * (float)k / 512;
        const float values[] = {at, nextafterf(at, 0), nextafterf(at, 2 * at), at * (1 - 0x1p-21F)};
        const float step = fabsf(at) < 2 ? 0.5F : fabsf(at) < 4 ? 1 : 2;
        const int threshold = 256 - (int)(fmodf(fabsf(at), step) / step * 256);
        const int bytes[] = {0, 255, threshold - 1, threshold % 256, (threshold + 1) % 256};
        for (int i = 0; i < UG_COUNT(values); i++)
            for (int j = 0; j < UG_COUNT(bytes); j++)
                assert_code(formats, values[i], narrow_cast_stochastic(values[i], (uint8_t)bytes[j]),
                            stochastic_by_mpfr(values[i], bytes[j]));
    }
    assert_int_equal(narrow_cast_stochastic(2.25F, 191), 4);
    assert_int_equal(narrow_cast_stochastic(2.25F, 192), 5);
    assert_int_equal(narrow_cast_stochastic(-NAN, 9), 7);
    assert_int_equal(narrow_cast_stochastic(-INFINITY, 0), 15);
    assert_int_equal(narrow_cast_stochastic(FLT_MAX, 255), 7);
}

TEST(rounding_to_bf16_agrees_with_the_harness)
{
    static const uint32_t lows[] = {0, 0x7FFF, 0x8000, 0x8001};
    for (uint32_t high = 0; high <= 0xFFFF; high++) {
        for (int i = 0; i < UG_COUNT(lows); i++) {
            const float x = float_with(high << 16 | lows[i]), rounded = round_to_bf16(x);
            assert_true(isnan(x) ? isnan(rounded) : float_bits(rounded) == float_bits((float)ug_round_to(x, UG_BF16)));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(casts_agree_with_mpfr_at_every_bf16_value_and_both_its_neighbours),
        cmocka_unit_test(codes_have_their_values),
        cmocka_unit_test(the_stochastic_cast_agrees_with_mpfr_around_every_threshold),
        cmocka_unit_test(rounding_to_bf16_agrees_with_the_harness),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Every value of every 8- and 16-bit format, and every midpoint between two, against MPFR. */
#include "core/base.h"
#include "core/format.h"
#include "core/random.h"
#include "testing.h"

#include <mpfr.h>

/* As the formats' specifications give them, not as format.c does. */
static const struct facts {
    ug_dtype dtype;
    int bits, precision, least_exponent;
    double largest;
    uint64_t largest_code;
    int nans, infinities;
} formats[] = {
    {UG_BF16, 16, 8, -133, 0x1.fep127, 0x7F7F, 254, 2},
    {UG_F16, 16, 11, -24, 65504, 0x7BFF, 2046, 2},
    {UG_E4M3, 8, 4, -9, 448, 0x7E, 2, 0},
    {UG_E5M2, 8, 3, -16, 57344, 0x7B, 6, 2},
    {UG_E4M3FNUZ, 8, 4, -10, 240, 0x7F, 1, 0},
    {UG_E5M2FNUZ, 8, 3, -17, 57344, 0x7F, 1, 0},
    {UG_E2M1, 4, 2, -1, 6, 0x7, 0, 0},
};

static double rounded_by_mpfr(double x, const struct facts *f)
{
    const mpfr_exp_t least = mpfr_get_emin();
    mpfr_t y;
    mpfr_init2(y, f->precision);
    int direction = mpfr_set_d(y, x, MPFR_RNDN);
    mpfr_set_emin(f->least_exponent + 1);
    direction = mpfr_check_range(y, direction, MPFR_RNDN);
    mpfr_subnormalize(y, direction, MPFR_RNDN);
    mpfr_set_emin(least);
    const double result = mpfr_get_d(y, MPFR_RNDN);
    mpfr_clear(y);
    return fabs(result) > f->largest ? copysign(INFINITY, x) : result;
}

TEST(every_code_decodes_and_encodes_back)
{
    for (const struct facts *f = formats; f < formats + UG_COUNT(formats); f++) {
        int nans = 0, infinities = 0;
        for (uint64_t code = 0; code >> f->bits == 0; code++) {
            const double x = ug_decode(code, f->dtype);
            nans += isnan(x) != 0;
            infinities += isinf(x) != 0;
            if (isnan(x)) {
                assert_true(isnan(ug_decode(ug_encode(x, f->dtype), f->dtype)));
                continue;
            }
            assert_int_equal(ug_encode(x, f->dtype), code);
            assert_near(rounded_by_mpfr(x, f), x, 0);
        }
        assert_int_equal(nans, f->nans);
        assert_int_equal(infinities, f->infinities);
        assert_near(ug_decode(1, f->dtype), ldexp(1, f->least_exponent), 0);
        assert_near(ug_decode(f->largest_code, f->dtype), f->largest, 0);
    }
}

TEST(midpoints_and_their_neighbours_round_as_in_mpfr)
{
    for (const struct facts *f = formats; f < formats + UG_COUNT(formats); f++) {
        for (uint64_t code = 0; code <= f->largest_code; code++) {
            const double x = ug_decode(code, f->dtype), step = ug_ulp(x, f->dtype), middle = x + step / 2;
            if (code < f->largest_code)
                assert_near(ug_decode(code + 1, f->dtype), x + step, 0);
            const double probes[] = {middle, nextafter(middle, 0), nextafter(middle, INFINITY), -middle};
            for (int i = 0; i < UG_COUNT(probes); i++)
                assert_int_equal(ug_bits_of(ug_round_to(probes[i], f->dtype)),
                                 ug_bits_of(rounded_by_mpfr(probes[i], f)));
        }
    }
}

TEST(e8m0_is_every_power_of_two)
{
    for (int code = 0; code < 255; code++) {
        assert_near(ug_decode((uint64_t)code, UG_E8M0), ldexp(1, code - 127), 0);
        assert_int_equal(ug_encode(ldexp(1, code - 127), UG_E8M0), code);
    }
    assert_true(isnan(ug_decode(255, UG_E8M0)));
    assert_int_equal(ug_encode(NAN, UG_E8M0), 255);
}

TEST(formats_without_infinity_saturate)
{
    assert_int_equal(ug_encode(1e9, UG_E4M3), 0x7E);
    assert_int_equal(ug_encode(-INFINITY, UG_E2M1), 0xF);
    assert_int_equal(ug_encode(-1e-9, UG_E4M3FNUZ), 0);
    assert_int_equal(ug_encode(65520, UG_F16), 0x7C00);
}

TEST(f32_rounds_as_the_processor_does)
{
    for (uint64_t i = 0; i < 100000; i++) {
        const double x = ldexp(ug_random_normal(1, i), (int)(i % 290) - 155);
        assert_near(ug_round_to(x, UG_F32), (double)(float)x, 0);
        assert_near(ug_decode(ug_encode(x, UG_F32), UG_F32), (double)(float)x, 0);
    }
}

TEST(bulk_reads_and_writes_agree_with_single_ones)
{
    static uint16_t codes[65536], written[65536];
    static double values[65536];
    for (ug_dtype dtype = UG_F16; dtype <= UG_BF16; dtype++) {
        const ug_tensor all = {codes, dtype, 1, {65536}}, out = {written, dtype, 1, {65536}};
        for (int code = 0; code < 65536; code++)
            codes[code] = (uint16_t)code;
        ug_tensor_read(&all, 0, 65536, values);
        for (int code = 0; code < 65536; code++) {
            const double x = ug_tensor_get(&all, code);
            assert_true(isnan(x) ? isnan(values[code]) : ug_bits_of(x) == ug_bits_of(values[code]));
            values[code] += copysign(ug_ulp(x, dtype) * (code % 5) / 4, x);
        }
        ug_tensor_write(&out, 0, 65536, values);
        for (int code = 0; code < 65536; code++)
            assert_true(isnan(values[code]) ? isnan(ug_tensor_get(&out, code))
                                            : written[code] == ug_encode(values[code], dtype));
    }
}

TEST(dtypes_go_by_their_usual_names)
{
    ug_dtype dtype = UG_NO_DTYPE;
    ug_error error;
    assert_true(ug_dtype_parse("torch.bfloat16", &dtype, &error) && dtype == UG_BF16);
    assert_true(ug_dtype_parse("F16", &dtype, &error) && dtype == UG_F16);
    assert_false(ug_dtype_parse("bfloat61", &dtype, &error));
    assert_contains(error.message, "did you mean 'bfloat16'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_decodes_and_encodes_back),
        cmocka_unit_test(midpoints_and_their_neighbours_round_as_in_mpfr),
        cmocka_unit_test(e8m0_is_every_power_of_two),
        cmocka_unit_test(formats_without_infinity_saturate),
        cmocka_unit_test(f32_rounds_as_the_processor_does),
        cmocka_unit_test(bulk_reads_and_writes_agree_with_single_ones),
        cmocka_unit_test(dtypes_go_by_their_usual_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

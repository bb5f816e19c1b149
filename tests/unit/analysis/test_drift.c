#include "analysis/drift.h"
#include "core/random.h"
#include "testing.h"

#include <math.h>
#include <stdlib.h>

/* Errors of a given size in ulps of values that now and then cancel to nearly nothing. */
static ug_output output_with(double size, double bias, int64_t count, uint64_t seed)
{
    enum { BINS = 16 };
    ug_output output = {.judged = count, .num_bins = BINS, .bins = ug_alloc(BINS, sizeof(ug_bin))};
    for (int bin = 0; bin < BINS; bin++)
        output.bins[bin].top_ulps = ldexp(0.5, bin);
    for (int64_t i = 0; i < count; i++) {
        const double error = bias + ug_random_uniform(seed, (uint64_t)i) - 0.5 +
                             size * ug_random_normal(~seed, (uint64_t)i) / ug_random_normal(1, (uint64_t)i);
        output.bins[(int)fmin(fmax(ceil(log2(fabs(error))) + 1, 0), BINS - 1)].elements++;
        output.share_rounded += (fabs(error) <= 0.5) / (double)count;
        output.bias_ulps += error / (double)count;
        output.rms_ulps = hypot(output.rms_ulps, error / sqrt((double)count));
        output.max_ulps = fmax(output.max_ulps, fabs(error));
    }
    return output;
}

static const char *growth(ug_output before, ug_output after)
{
    const char *figure = ug_error_growth(&before, &after).figure;
    free(before.bins);
    free(after.bins);
    return figure ? figure : "none";
}

TEST(other_errors_of_the_same_kind_are_no_growth)
{
    for (uint64_t seed = 2; seed < 300; seed++) {
        const double size = seed % 2 ? 0.001 : 3;
        const int64_t count = 64 << seed % 5;
        assert_string_equal(growth(output_with(size, 0, count, seed), output_with(size, 0, count, seed + 1000)),
                            "none");
    }
}

TEST(each_figure_shows_its_own_kind_of_growth)
{
    assert_string_equal(growth(output_with(0.001, 0, 4096, 2), output_with(0.1, 0, 4096, 3)), "share_beyond");
    assert_string_equal(growth(output_with(10, 0, 4096, 2), output_with(20, 0, 4096, 3)), "share_beyond");
    assert_string_equal(growth(output_with(0, 0, 4096, 2), output_with(0, -0.5, 4096, 3)), "bias_ulps");
    assert_string_equal(growth(output_with(0, 0, 1, 2), output_with(0, 40, 1, 3)), "max_ulps");
    assert_string_equal(growth(output_with(0, 0, 1, 2), output_with(0, 4, 1, 3)), "none");
    assert_string_equal(growth(output_with(0.1, 0, 4096, 2), output_with(0.001, 0, 4096, 3)), "none");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(other_errors_of_the_same_kind_are_no_growth),
                                       cmocka_unit_test(each_figure_shows_its_own_kind_of_growth)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

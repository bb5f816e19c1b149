#include "core/random.h"
#include "testing.h"
#include "worker/stopping.h"

static const ug_patience patience = {10, 100, 0.5e9, 15, 1000, 30, 1e3};

/* Samples of `ns` with that relative deviation, one each `seconds`, until a rule fires. */
static const char *rule_for(double ns, double deviation, double growth, double seconds, int *count)
{
    static double samples[1000];
    const char *rule = NULL;
    for (*count = 0; !rule; rule = ug_stop_rule(samples, *count, seconds * *count, patience)) {
        samples[*count] = ns * (1 + deviation * ug_random_normal(7, (uint64_t)*count)) * pow(growth, *count);
        ++*count;
    }
    return rule;
}

TEST(a_quiet_kernel_stops_when_it_has_run_enough)
{
    int count = 0;
    assert_string_equal(rule_for(1e8, 0.001, 1, 0.1, &count), "steady");
    assert_int_equal(count, 10);
    assert_string_equal(rule_for(1.01e7, 0.001, 1, 0.01, &count), "steady");
    assert_int_equal(count, 50);
    assert_string_equal(rule_for(1e4, 0.001, 1, 0.001, &count), "steady");
    assert_int_equal(count, 100);
    assert_string_equal(rule_for(900, 0.001, 1, 0.001, &count), "steady");
    assert_int_equal(count, 30);
}

TEST(a_noisy_kernel_stops_when_its_noise_is_known)
{
    int count = 0;
    assert_string_equal(rule_for(1e4, 0.05, 1, 0.001, &count), "settled");
    assert_in_range(count, 100, 300);
}

TEST(a_brief_kernel_outlasts_a_disturbance)
{
    double samples[1000];
    int count = 0;
    for (; !ug_stop_rule(samples, count, 0, patience); count++)
        samples[count] = count < 30 && count % 4 ? 600 : 500;
    assert_near(ug_quantile(samples, count, 0.5), 500, 0);
}

TEST(a_drifting_kernel_runs_into_a_limit)
{
    int count = 0;
    assert_string_equal(rule_for(1e4, 0, 1.001, 0.001, &count), "samples");
    assert_string_equal(rule_for(1e4, 0, 1.001, 0.125, &count), "time");
    assert_int_equal(count, 120);
}

TEST(quantiles_interpolate)
{
    const double values[] = {4, 1, 3, 2}, with_nan[] = {1, NAN};
    assert_near(ug_quantile(values, 4, 0.5), 2.5, 0);
    assert_near(ug_quantile(values, 4, 0.25), 1.75, 0);
    assert_near(ug_quantile(values, 1, 0.75), 4, 0);
    assert_true(isnan(ug_quantile(with_nan, 2, 0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_kernel_stops_when_it_has_run_enough),
        cmocka_unit_test(a_noisy_kernel_stops_when_its_noise_is_known),
        cmocka_unit_test(a_brief_kernel_outlasts_a_disturbance),
        cmocka_unit_test(a_drifting_kernel_runs_into_a_limit),
        cmocka_unit_test(quantiles_interpolate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

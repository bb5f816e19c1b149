/* The timer, on a made-up GPU whose first samples are throttled. */
#include "testing.h"
#include "worker/timer.h"

static int throttled, resets, samples;
static ug_timings timings;

static void reset(void *context)
{
    (void)context;
    resets++;
}

static bool take_sample(ug_launch launch, ug_method method, ug_timing *timing, ug_error *error)
{
    (void)launch;
    (void)error;
    const double slowdown = samples++ < throttled ? 2 : 1, ns = method == UG_TRACE ? 0.9e8 : 1e8;
    *timing = (ug_timing){ns * slowdown, NAN, NAN, 1e8, 2000 / slowdown, method == UG_TRACE ? 3 : -1};
    return true;
}

static bool yes(void)
{
    return true;
}

static void time_with(int throttled_samples, ug_method method)
{
    const ug_device gpu = {.info = {.gpu = true, .clock_mhz = 2000}, .can_trace = yes, .time = take_sample};
    throttled = throttled_samples;
    resets = samples = 0;
    assert_true(ug_time(&gpu, (ug_launch){0}, reset, method, &timings, &(ug_error){0}));
    assert_int_equal(resets, samples);
}

TEST(throttled_samples_are_discarded_and_counted)
{
    time_with(2, UG_SPAN);
    assert_int_equal(timings.discarded, 2);
    assert_int_equal(timings.count, 10);
    assert_near(UG_QUANTILE(&timings, time_ns, 1), 1e8, 0);
    time_with(0, UG_SPAN);
    assert_int_equal(timings.discarded, 0);
}

TEST(both_methods_give_busy_time_and_launches)
{
    for (ug_method method = UG_SPAN; method <= UG_TRACE; method++) {
        time_with(0, method);
        assert_near(UG_QUANTILE(&timings, time_ns, 0.5), method == UG_SPAN ? 1e8 : 0.9e8, 0);
        assert_near(timings.busy_ns, 0.9e8, 0);
        assert_int_equal(timings.launches, 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(throttled_samples_are_discarded_and_counted),
        cmocka_unit_test(both_methods_give_busy_time_and_launches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

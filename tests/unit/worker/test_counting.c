/* What a model's step leaves out of its time, and its gradients' norms. */
#include "testing.h"

#include "device/device.h"

#include <unistd.h>

enum { PAUSE_US = 2000 };

static void pause_thrice(void *context)
{
    const ug_device *device = context;
    for (int i = 0; i < 3; i++) {
        device->count_time(i == 1);
        usleep(PAUSE_US);
    }
}

/* A sleep is never short, so both bounds hold on a busy machine too. */
TEST(time_counts_only_while_it_is_on)
{
    const ug_device *host = ug_host_device(32);
    ug_timing timing;
    ug_error error;
    assert_true(host->time((ug_launch){pause_thrice, NULL, (void *)host}, UG_SPAN, &timing, &error));
    assert_true(timing.time_ns >= 1e3 * PAUSE_US);
    assert_true(timing.span_ns - timing.time_ns >= 2e3 * PAUSE_US);
}

TEST(squares_are_summed_to_the_last)
{
    float values[1025] = {[0] = 3, [512] = -4, [1024] = 12};
    assert_true(ug_host_device(32)->sum_squares(&(ug_tensor){values, UG_F32, 1, {1025}}) == 169);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_counts_only_while_it_is_on),
        cmocka_unit_test(squares_are_summed_to_the_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

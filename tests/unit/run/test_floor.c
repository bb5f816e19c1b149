#include "run/verdict.h"
#include "testing.h"

/* On a device that copies 1 GB a millisecond and multiplies at 100 GFLOP a millisecond. */
static ug_result timed(double ms, ug_work work, double gemm_flops_per_s)
{
    const ug_run run = {.copy_bytes_per_s = 1e12, .gemm_flops_per_s = gemm_flops_per_s};
    ug_result result = ug_result_blank();
    result.time_ns = 1e6 * ms;
    ug_result_take_floor(&result, work, &run);
    return result;
}

TEST(the_floor_is_the_longer_of_bytes_and_flops)
{
    assert_near(timed(9, (ug_work){4e9, 1e11}, 1e14).floor_ns, 4e6, 1e-6);
    assert_near(timed(9, (ug_work){4e9, 8e11}, 1e14).floor_ns, 8e6, 1e-6);
    assert_near(timed(9, (ug_work){4e9, 8e11}, NAN).floor_ns, 4e6, 1e-6);
    assert_true(isnan(timed(NAN, (ug_work){4e9, 8e11}, 1e14).floor_ns));
}

TEST(a_time_well_below_the_floor_is_suspect_unless_a_cache_explains_it)
{
    assert_null(timed(3.9, (ug_work){4e9, 0}, 1e14).warnings);
    assert_null(timed(0.001, (ug_work){1e7, 0}, 1e14).warnings);
    ug_result result = timed(2, (ug_work){4e9, 0}, 1e14);
    assert_string_equal(result.warnings, "its time is well below the floor, so some of its work escaped the timer");
    ug_result_free(&result);
}

TEST(products_may_beat_their_floor_by_as_much_as_a_burst_does)
{
    assert_null(timed(6.4, (ug_work){0, 8e11}, 1e14).warnings);
    ug_result result = timed(5, (ug_work){0, 8e11}, 1e14);
    assert_non_null(result.warnings);
    ug_result_free(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_floor_is_the_longer_of_bytes_and_flops),
        cmocka_unit_test(a_time_well_below_the_floor_is_suspect_unless_a_cache_explains_it),
        cmocka_unit_test(products_may_beat_their_floor_by_as_much_as_a_burst_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

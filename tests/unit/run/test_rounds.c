#include "core/random.h"
#include "run/rounds.h"
#include "testing.h"

#include <math.h>
#include <string.h>

enum { ROUNDS = 20 };

/* A clock that drifts by 3% from round to round, 0.3% of noise on each side, and a few disturbed launches. */
static void add_set(ug_result *result, double old_ns, double ratio, uint64_t seed)
{
    const int64_t set = result->num_rounds / ROUNDS;
    for (uint64_t i = 0; i < ROUNDS; i++) {
        double ns[2];
        for (uint64_t side = 0; side < 2; side++) {
            const uint64_t key = ug_random(seed, side);
            ns[side] = old_ns * (1 + 0.03 * ug_random_normal(~seed, i)) * (1 + 0.003 * ug_random_normal(key, i)) *
                       (ug_random_uniform(~key, i) < 0.01 ? 2 : 1);
        }
        *UG_PUSH(result->rounds, result->num_rounds) = (ug_round_record){set, ns[0], ns[1] * ratio};
    }
    ug_weigh_rounds(result, ROUNDS, true);
}

static int count_of(const char *change, double old_ns, double first_ratio, double second_ratio)
{
    int count = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        ug_result result = ug_result_blank();
        add_set(&result, old_ns, first_ratio, seed);
        if (ug_time_moved(&result))
            add_set(&result, old_ns, second_ratio, seed + 1000);
        assert_true(result.time_ratio_low <= result.time_ratio && result.time_ratio <= result.time_ratio_high);
        count += strcmp(result.time_change, change) == 0;
        ug_result_free(&result);
    }
    return count;
}

TEST(the_interval_holds_the_median_997_times_in_1000)
{
    assert_int_equal(ug_interval_rank(UG_LEAST_ROUNDS - 1), 0);
    assert_int_equal(ug_interval_rank(UG_LEAST_ROUNDS), 1);
    assert_int_equal(ug_interval_rank(20), 4);
    assert_int_equal(ug_interval_rank(100), 35);
    assert_int_equal(ug_interval_rank(UG_MOST_ROUNDS), 453);
}

TEST(drift_and_outliers_leave_the_four_verdicts)
{
    assert_true(count_of("same", 1e5, 1, 1) >= 190);
    assert_int_equal(count_of("slower", 1e5, 1, 1), 0);
    assert_true(count_of("slower", 1e5, 1.03, 1.03) >= 190);
    assert_true(count_of("faster", 1e5, 0.97, 0.97) >= 190);
    assert_true(count_of("undecided", 1e5, 1.01, 1.01) >= 190);
}

TEST(a_change_that_other_processes_do_not_show_is_undecided)
{
    assert_int_equal(count_of("undecided", 1e5, 1.1, 1), 200);
    assert_int_equal(count_of("undecided", 1e5, 1.1, 0.9), 200);
}

TEST(a_short_kernel_must_change_by_more)
{
    assert_int_equal(count_of("same", 4000, 1.1, 1.1), 200);
    assert_int_equal(count_of("slower", 4000, 1.4, 1.4), 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interval_holds_the_median_997_times_in_1000),
        cmocka_unit_test(drift_and_outliers_leave_the_four_verdicts),
        cmocka_unit_test(a_change_that_other_processes_do_not_show_is_undecided),
        cmocka_unit_test(a_short_kernel_must_change_by_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

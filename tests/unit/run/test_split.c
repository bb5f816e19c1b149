#include "core/random.h"
#include "run/split.h"
#include "testing.h"

#include <stdlib.h>

enum { MOST = 400, MOST_SHARDS = 17, ANY = -1 };

static int64_t draw(ug_burden *burdens, uint64_t seed)
{
    const int64_t count = 1 + (int64_t)(ug_random(seed, 0) % MOST);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = ug_random(seed, 1 + (uint64_t)i);
        burdens[i] =
            (ug_burden){(double)((1 + bits % 7) << (bits >> 8) % 12), bits, (bits >> 20) % 3, (bits >> 30) % 5};
    }
    return count;
}

static void assert_even(const ug_burden *burdens, const int64_t *shards, int64_t count, int num_shards, int family,
                        int kind)
{
    double costs[MOST_SHARDS] = {0}, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        assert_in_range(shards[i], 0, num_shards - 1);
        if ((family == ANY || burdens[i].family == (uint64_t)family) &&
            (kind == ANY || burdens[i].kind == (uint64_t)kind)) {
            costs[shards[i]] += burdens[i].cost;
            largest = fmax(largest, burdens[i].cost);
        }
    }
    for (int a = 0; a < num_shards; a++)
        for (int b = 0; b < a; b++)
            assert_near(costs[a], costs[b], largest);
}

TEST(shards_differ_by_no_more_than_the_largest_burden)
{
    ug_burden burdens[MOST];
    for (uint64_t seed = 0; seed < 200; seed++) {
        const int64_t count = draw(burdens, seed);
        const int num_shards = 1 + (int)(seed % MOST_SHARDS);
        int64_t *shards = ug_split(burdens, count, num_shards);
        assert_even(burdens, shards, count, num_shards, ANY, ANY);
        for (int family = 0; family < 3; family++)
            for (int kind = ANY; kind < 5; kind++)
                assert_even(burdens, shards, count, num_shards, family, kind);
        free(shards);
    }
}

TEST(the_order_of_the_burdens_does_not_matter)
{
    ug_burden burdens[MOST], reversed[MOST];
    const int64_t count = draw(burdens, 5);
    for (int64_t i = 0; i < count; i++)
        reversed[count - 1 - i] = burdens[i];
    int64_t *forward = ug_split(burdens, count, 7), *backward = ug_split(reversed, count, 7);
    for (int64_t i = 0; i < count; i++)
        assert_int_equal(forward[i], backward[count - 1 - i]);
    free(forward);
    free(backward);
}

TEST(shards_beyond_the_burdens_are_the_empty_ones)
{
    const ug_burden burdens[] = {{5, 1, 0, 0}, {5, 2, 0, 1}, {9, 3, 1, 1}};
    int64_t *shards = ug_split(burdens, 3, INT64_MAX);
    assert_int_equal(1 << shards[0] | 1 << shards[1] | 1 << shards[2], 7);
    free(shards);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_differ_by_no_more_than_the_largest_burden),
        cmocka_unit_test(the_order_of_the_burdens_does_not_matter),
        cmocka_unit_test(shards_beyond_the_burdens_are_the_empty_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

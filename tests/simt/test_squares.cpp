/* The host's stand-in for Hopper's products. */
#include "simt/squares.h" /* ahead of cmocka's macros */

#include "emulated.h"

using namespace simt;
using namespace simt::squares;

/* Small integers, so that every sum is exact. */
static float entry(int box, int row, int col)
{
    return float((row * (3 + box) + col * col + box) % 7 - 3);
}

static Pairs<bf16> entries(int box)
{
    return pairs_of<bf16>([&](int i) { return entry(box, row_of(i), col_of(i)); });
}

static float product(int i, bool a_turned, bool b_turned)
{
    float sum = 0;
    for (int k = 0; k < side; k++)
        sum += (a_turned ? entry(0, k, row_of(i)) : entry(0, row_of(i), k)) *
               (b_turned ? entry(1, col_of(i), k) : entry(1, k, col_of(i)));
    return sum;
}

/* Runs body(a, b) on one group, and counts the elements of the square that it returns which are expected(i). */
template <class Body, class Expected>
static int count_right(int warp_size, Body body, Expected expected)
{
    int right = 0;
    run({1, group_size, 2 * sizeof(Box<bf16>)}, warp_size, 1, [&] {
        auto &boxes = shared_as<Box<bf16>[2]>();
        boxes[0].store(entries(0));
        boxes[1].store(entries(1));
        publish();
        const Square sums = body(boxes[0], boxes[1]);
        EACH_HELD (i)
            right += sums[i] == expected(i);
    });
    return right;
}

TEST(products_take_factors_either_way_round_or_from_registers)
{
    const auto body = [](Box<bf16> &a, Box<bf16> &b) {
        Square sums;
        multiply(sums, plain(a), plain(b));
        multiply(sums, turned(a), plain(b), true);
        multiply(sums, a.load(), turned(b), true);
        finish(sums);
        return sums;
    };
    const auto sum = [](int i) { return product(i, false, false) + product(i, true, false) + product(i, false, true); };
    for (const int warp_size : warp_sizes)
        assert_int_equal(count_right(warp_size, body, sum), side * side);
}

TEST(a_box_that_is_stored_turned_multiplies_as_its_transpose)
{
    const auto body = [](Box<bf16> &a, Box<bf16> &b) {
        Square sums;
        store_turned(a, entries(0));
        publish();
        multiply(sums, plain(a), plain(b));
        finish(sums);
        return sums;
    };
    assert_int_equal(count_right(32, body, [](int i) { return product(i, true, false); }), side * side);
}

TEST(sums_arrive_only_when_they_are_waited_for_by_name)
{
    enum Reading { older, newer, unnamed };
    for (const Reading reading : {older, newer, unnamed}) {
        const auto body = [&](Box<bf16> &a, Box<bf16> &b) {
            Square first, second;
            multiply(first, plain(a), plain(b));
            multiply(second, plain(a), plain(b));
            reading == unnamed ? finish<1>(second) : finish<1>(first, second);
            const Square read = reading == newer ? second : first;
            finish(second);
            return read;
        };
        const int right = count_right(32, body, [](int i) { return product(i, false, false); });
        assert_int_equal(right, reading == older ? side * side : 0);
    }
}

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(products_take_factors_either_way_round_or_from_registers),
        cmocka_unit_test(a_box_that_is_stored_turned_multiplies_as_its_transpose),
        cmocka_unit_test(sums_arrive_only_when_they_are_waited_for_by_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

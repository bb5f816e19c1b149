/* The emulator runs right kernels right, and shows up wrong ones. */
#include "emulated.h"
#include "simt/async.h"

using namespace simt;

static std::vector<int64_t> order_of_threads(uint64_t seed)
{
    std::vector<int64_t> order;
    run({6, 192}, 32, seed, [&] { order.push_back(global_idx()); });
    return order;
}

TEST(every_thread_runs_once_in_an_order_that_the_seed_decides)
{
    std::vector<int64_t> all(6 * 192);
    std::iota(all.begin(), all.end(), 0);
    std::set<int64_t> first_blocks, first_warps, first_lanes;
    for (uint64_t seed = 0; seed < 64; seed++) {
        std::vector<int64_t> order = order_of_threads(seed);
        assert_true(order == order_of_threads(seed));
        first_blocks.insert(order[0] / 192);
        first_warps.insert(order[0] % 192 / 32);
        first_lanes.insert(order[0] % 32);
        std::sort(order.begin(), order.end());
        assert_true(order == all);
    }
    assert_int_equal(first_blocks.size(), 6);
    assert_int_equal(first_warps.size(), 6);
    assert_true(first_lanes.size() > 16);
}

/* Two rounds in which thread 0 tells the block a number. Returns how many of 16 seeds let a thread read a wrong one. */
static int seeds_that_race(int warp_size, bool barrier_after_write, bool barrier_after_read)
{
    int count = 0;
    for (uint64_t seed = 0; seed < 16; seed++) {
        bool wrong = false;
        run({1, 128, sizeof(int)}, warp_size, seed, [&] {
            int *shared = static_cast<int *>(shared_memory());
            for (int round = 0; round < 2; round++) {
                if (thread_idx() == 0)
                    *shared = round;
                if (barrier_after_write)
                    barrier();
                wrong |= *shared != round;
                if (barrier_after_read)
                    barrier();
            }
        });
        count += wrong;
    }
    return count;
}

TEST(a_dropped_barrier_shows_under_most_seeds)
{
    for (int warp_size : warp_sizes) {
        assert_int_equal(seeds_that_race(warp_size, true, true), 0);
        assert_true(seeds_that_race(warp_size, false, true) > 8);
        assert_true(seeds_that_race(warp_size, true, false) > 8);
    }
}

TEST(shuffles_reach_every_lane_of_their_own_warp)
{
    for (int width : warp_sizes) {
        int right = 0;
        run({2, 128}, width, 1, [&] {
            for (int mask = 0; mask < warp_size(); mask++)
                right += shuffle_xor(double(global_idx()) + 0x1p-30, mask) == double(global_idx() ^ mask) + 0x1p-30;
        });
        assert_int_equal(right, 2 * 128 * width);
    }
}

TEST(a_shuffle_past_the_warp_fails)
{
    const auto kernel = [] { shuffle_xor(1, 32); };
    assert_true(emulate({1, 64}, 64, 0, kernel).empty());
    assert_contains(emulate({1, 64}, 32, 0, kernel).c_str(), "of a warp of 32");
}

TEST(shared_memory_starts_as_nan_in_every_block)
{
    int poisoned = 0;
    run({3, 64, 64 * sizeof(float)}, 32, 0, [&] {
        float &mine = static_cast<float *>(shared_memory())[thread_idx()];
        const uint16_t half = uint16_t(bit_cast<uint32_t>(mine));
        poisoned += std::isnan(mine) && std::isnan(widen(f16{half})) && std::isnan(widen(bf16{half}));
        mine = 1;
    });
    assert_int_equal(poisoned, 3 * 64);
}

TEST(divergence_is_reported_and_the_next_launch_works)
{
    const auto check = [](const char *part, auto kernel) {
        const std::string why = emulate({2, 128}, 32, 0, kernel);
        assert_contains(why.c_str(), "diverges");
        assert_contains(why.c_str(), part);
        assert_int_equal(seeds_that_race(32, true, true), 0);
    };
    check("thread 64 has returned", [] {
        if (thread_idx() < 64)
            barrier();
    });
    check("thread 5 is at the shuffle in test_emulator.cpp", [] {
        if (thread_idx() == 5)
            shuffle_xor(0, 1);
        barrier();
    });
    check("thread 32 is at the barrier", [] {
        if (thread_idx() < 32)
            barrier();
        if (thread_idx() >= 32)
            barrier();
    });
}

TEST(launches_that_a_gpu_would_refuse_fail)
{
    const auto nothing = [] {};
    assert_contains(emulate({1, 32}, 64, 0, nothing).c_str(), "whole warps");
    assert_contains(emulate({1, 2048}, 32, 0, nothing).c_str(), "at most 1024");
    assert_contains(emulate({0, 32}, 32, 0, nothing).c_str(), "must have a block");
    assert_contains(emulate({1, 32, 49 << 10}, 32, 0, nothing).c_str(), "48 KiB");
    assert_contains(emulate({1, 32}, 16, 0, nothing).c_str(), "32 or 64");
}

TEST(a_misaligned_wide_access_fails)
{
    alignas(Words) uint32_t memory[8] = {};
    const auto fails = [](auto access) {
        return emulate({1, 32}, 32, 0, access).find("misaligned") != std::string::npos;
    };
    assert_true(fails([&] { load_words(memory + 2); }));
    assert_true(fails([&] { store_words(memory + 1, {}); }));
    assert_true(fails([&] { load_chunk<2>(memory + 1); }));
    assert_true(fails([&] { store_chunk<4>(memory + 2, {}); }));
    assert_false(fails([&] { store_chunk<2>(memory + 2, load_chunk<2>(memory + 6)); }));
}

TEST(a_copy_arrives_only_when_it_is_waited_for)
{
    const Words from[2] = {{{1}}, {{2}}};
    int right = 0;
    run({2, 32, 64 * sizeof(Words)}, 32, 0, [&] {
        Words *to = static_cast<Words *>(shared_memory()) + 2 * thread_idx();
        for (int i = 0; i < 2; i++) {
            to[i] = {};
            start_copy(to + i, from + i);
            close_copies();
        }
        wait_for_copies<1>();
        const bool only_first = to[0].at[0] == 1 && to[1].at[0] == UINT32_MAX;
        wait_for_copies<0>();
        right += only_first && to[1].at[0] == 2;
    });
    assert_int_equal(right, 64);
}

TEST(teams_of_every_size_reduce_twice_in_a_row)
{
    for (int width : warp_sizes) {
        for (Teams teams : {Teams{1, 128}, {4, 32}, {32, 4}, {64, 2}, {192, 2}, {1024, 1}}) {
            const Grid grid = teams.grid(2 * teams.per_block, sizeof(Sums<double>));
            int right = 0;
            run(grid, width, 7, [&] {
                const Team team(teams.size);
                const double ranks = team.reduce(Sums<double>{{double(team.rank)}}).at[0];
                const double ids = team.reduce(Sums<double>{{double(team.idx)}}).at[0];
                right += ranks == team.size * (team.size - 1) / 2.0 && ids == double(team.size * team.idx);
            });
            assert_int_equal(right, 2 * teams.num_threads());
        }
    }
}

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(every_thread_runs_once_in_an_order_that_the_seed_decides),
        cmocka_unit_test(a_dropped_barrier_shows_under_most_seeds),
        cmocka_unit_test(shuffles_reach_every_lane_of_their_own_warp),
        cmocka_unit_test(a_shuffle_past_the_warp_fails),
        cmocka_unit_test(shared_memory_starts_as_nan_in_every_block),
        cmocka_unit_test(divergence_is_reported_and_the_next_launch_works),
        cmocka_unit_test(launches_that_a_gpu_would_refuse_fail),
        cmocka_unit_test(a_misaligned_wide_access_fails),
        cmocka_unit_test(a_copy_arrives_only_when_it_is_waited_for),
        cmocka_unit_test(teams_of_every_size_reduce_twice_in_a_row),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* Stores that a team of lanes shifts into line. */
#include "emulated.h"
#include "simt/shifted.h"

#include <array>

using namespace simt;

template <int width>
static void check_shifted_stores(int skew)
{
    constexpr int threads = 64, run_bytes = width * sizeof(Words), pitch = run_bytes + 35, unwanted = 1;
    alignas(Words) std::array<uint8_t, threads / width *pitch> stored = {}, expected = {};
    const auto byte = [](int at) { return uint8_t(1 + at % 251); };
    run({1, threads}, 32, 0, [&] {
        const int team = thread_idx() / width, first = skew + team * pitch + thread_idx() % width * int(sizeof(Words));
        std::array<uint8_t, sizeof(Words)> own;
        for (int i = 0; i < int(own.size()); i++) {
            own[i] = byte(first + i);
            expected[first + i] = team == unwanted ? 0 : own[i];
        }
        store_shifted<width>(&stored[first], bit_cast<Words>(own), team != unwanted);
    });
    assert_memory_equal(stored.data(), expected.data(), stored.size());
}

TEST(shifted_stores_write_their_bytes_and_no_others_at_every_skew)
{
    for (int skew = 0; skew < int(sizeof(Words)); skew++) {
        check_shifted_stores<8>(skew);
        check_shifted_stores<32>(skew);
    }
}

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(shifted_stores_write_their_bytes_and_no_others_at_every_skew),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

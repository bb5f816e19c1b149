/* The words for where marks lie: each pattern is named, and chance is not. */
#include "core/random.h"
#include "explain/layout.h"
#include "testing.h"

#include <stdlib.h>

static char said[512];
static ug_sampled sample;

static void describe(ug_marks *marks, const ug_tensor *shape, bool as_map)
{
    ug_names axes = ug_names_split("batch heads width");
    char *text = as_map ? ug_layout_map(marks, &sample, shape) : ug_layout_words(marks, &sample, shape, &axes);
    strncpy(said, text, sizeof said - 1);
    free(text);
    ug_names_free(&axes);
    ug_marks_close(marks);
}

static bool by_chance(uint64_t key, int64_t index, double share)
{
    return ug_random_uniform(key, (uint64_t)index) < share;
}

#define SHAPE(...) ((ug_tensor){.dtype = UG_F32, .rank = UG_COUNT(((int[]){__VA_ARGS__})), .shape = {__VA_ARGS__}})

/* The condition is on the flat index `at`, or on `row` and `col`. */
#define DESCRIBE(tensor, condition, as_map)                                                                            \
    do {                                                                                                               \
        const ug_tensor shape = tensor;                                                                                \
        ug_marks marks = ug_marks_open(ug_tensor_count(&shape));                                                       \
        for (int64_t row = 0, at = 0; row < ug_tensor_rows(&shape); row++)                                             \
            for (int64_t col = 0; col < ug_tensor_cols(&shape); col++, at++)                                           \
                if (condition)                                                                                         \
                    ug_mark(&marks, at);                                                                               \
        describe(&marks, &shape, as_map);                                                                              \
    } while (0)

#define assert_says(tensor, condition, words)                                                                          \
    DESCRIBE(tensor, condition, false);                                                                                \
    assert_string_equal(said, words)

TEST(tiles_are_named_with_the_multiple_that_they_follow)
{
    assert_says(SHAPE(3, 4097), col == 4096,
                "the last tile: column 4096, beyond the last multiple of 4096; every element there");
    assert_says(SHAPE(130, 9), row >= 128,
                "the last tile: rows 128 to 129, beyond the last multiple of 128; every element there");
    assert_says(SHAPE(5, 96), col >= 64 && row > 0,
                "every row but the first; the last tile: columns 64 to 95, beyond the last multiple of 64; every "
                "element there");
    assert_says(SHAPE(1000), at >= 768 && by_chance(1, at, 0.3),
                "the last tile: elements 768 to 999, beyond the last multiple of 256");
    assert_says(SHAPE(11, 100), at >= 1024,
                "the last tile: elements 1024 to 1099 of the flat tensor, beyond the last multiple of 1024");
}

TEST(what_is_no_tile_is_not_called_one)
{
    assert_says(SHAPE(16, 50), row > 8, "rows 9 to 15; every element there");
    assert_says(SHAPE(4, 100), col == 99, "the last column (99); every element there");
    assert_says(SHAPE(9, 100), at >= 250 && at < 530, "elements 250 to 529 of the flat tensor");
    assert_says(SHAPE(40, 100), row == 3 || row == 30, "rows 3 and 30; every element there");
    assert_says(SHAPE(40, 100), at == 317, "row 3; column 17");
}

TEST(strides_are_found_along_an_axis_or_the_flat_tensor)
{
    assert_says(SHAPE(9, 256), col % 32 >= 16,
                "a stride of 32: columns that are 16 to 31 modulo 32, from 16 to 255; every element there");
    assert_says(SHAPE(9, 3000), row % 2, "a stride of 2: rows that are 1 modulo 2, from 1 to 7; every element there");
    assert_says(SHAPE(9000), at % 6 == 1 && by_chance(2, at, 0.5),
                "a stride of 6: elements that are 1 modulo 6, from 13 to 8983");
    assert_says(SHAPE(50, 77), at % 8 == 7,
                "a stride of 8: elements of the flat tensor that are 7 modulo 8, from 7 to 3847");
}

TEST(leading_axes_go_by_their_names)
{
    assert_says(SHAPE(3, 6, 20), row / 6 > 0 && row % 6 == 2,
                "indices 1 to 2 of batch; index 2 of heads; every element there");
}

TEST(the_rest_is_told_by_its_density)
{
    assert_says(SHAPE(60, 500), by_chance(3, at, 0.4), "everywhere");
    assert_says(SHAPE(300, 500), by_chance(3, at, 0.005), "thinly, everywhere");
    assert_says(SHAPE(64, 64), col <= row, "in patches");
    assert_says(SHAPE(60, 500), col == (int64_t)(ug_random(4, (uint64_t)row) % 500), "one element in each of 60 rows");
}

TEST(chance_gives_no_tile_and_no_stride)
{
    for (uint64_t seed = 0; seed < 1000; seed++) {
        const int rows = 1 + (int)(ug_random(seed, 0) % 40), cols = 30 + (int)(ug_random(seed, 1) % 200);
        const double share = pow(2, 3 + 8 * ug_random_uniform(seed, 2)) / (rows * cols);
        DESCRIBE(SHAPE(rows, cols), at == 7 || by_chance(~seed, at, share), false);
        if (strstr(said, "tile") || strstr(said, "stride") || strstr(said, "patches") || strstr(said, " but the "))
            fail_msg("seed %d, %d x %d: %s", (int)seed, rows, cols, said);
    }
}

TEST(the_map_has_a_symbol_for_each_density)
{
    DESCRIBE(SHAPE(25, 129), row < 4 ? col < 4 || at == 4 : col == 128 && row % 4 == 0, true);
    assert_contains(said, " 0 |#+...............................|\n 4 |................................x|\n");
    assert_contains(said, "24 |................................#|\nA cell is 4 x 4 elements");
}

static ug_marks every(int step, int extent)
{
    ug_marks marks = ug_marks_open(extent);
    for (int i = 0; i < extent; i += step)
        ug_mark(&marks, i);
    return marks;
}

TEST(a_sample_is_no_stride)
{
    ug_marks some = every(4, 96), all = every(1, 10);
    sample = (ug_sampled){some, all};
    assert_says(SHAPE(96, 10), row % 4 == 0 && col == 2, "24 of the 24 rows that were sampled, from 0 to 92; column 2");
    DESCRIBE(SHAPE(96, 10), row % 4 == 0 && col == 2, true);
    assert_contains(said, "88 |..#.......|");
    sample = (ug_sampled){all, some};
    assert_says(SHAPE(10, 96), col % 4 == 0 && col > 50, "11 of the 24 columns that were sampled, from 52 to 92");
    sample = (ug_sampled){0};
    ug_marks_close(&some);
    ug_marks_close(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_are_named_with_the_multiple_that_they_follow),
        cmocka_unit_test(what_is_no_tile_is_not_called_one),
        cmocka_unit_test(strides_are_found_along_an_axis_or_the_flat_tensor),
        cmocka_unit_test(leading_axes_go_by_their_names),
        cmocka_unit_test(the_rest_is_told_by_its_density),
        cmocka_unit_test(chance_gives_no_tile_and_no_stride),
        cmocka_unit_test(the_map_has_a_symbol_for_each_density),
        cmocka_unit_test(a_sample_is_no_stride),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

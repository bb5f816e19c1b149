#include "fixtures.h"
#include "store/h5.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char path[] = "r\u00e9sultat 1.h5";
static ug_error error;

static void assert_round_trip(ug_records records)
{
    assert_true(ug_store_write(path, &records, &error));
    assert_file_holds(path, &records);
    assert_int_equal(count_files(), 1);
    ug_records_free(&records);
}

static void assert_refused(const char *name, const char *cause)
{
    ug_records records;
    assert_false(ug_store_read(name, &records, &error));
    assert_contains(error.message, name);
    assert_contains(error.message, cause);
    assert_true(records.num_runs == 0 && records.num_results == 0);
}

/* Writes the example, and opens it for a test to change. */
static hid_t edit_example(void)
{
    assert_round_trip(example_records(2, 9));
    return H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT);
}

static void replace_column(const char *name, hid_t type, hsize_t length, const void *cells)
{
    const hid_t file = edit_example(), space = H5Screate_simple(1, &length, NULL);
    assert_true(H5Ldelete(file, name, H5P_DEFAULT) >= 0);
    const hid_t dataset = H5Dcreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    assert_true(!cells || H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells) >= 0);
    ug_h5_close(dataset);
    ug_h5_close(space);
    ug_h5_close(file);
}

static void remove_link(const char *name)
{
    const hid_t file = edit_example();
    assert_true(H5Ldelete(file, name, H5P_DEFAULT) >= 0);
    ug_h5_close(file);
}

TEST(records_come_back_as_they_went)
{
    assert_round_trip(example_records(0, 0));
    assert_round_trip(example_records(1, 1));
    assert_round_trip(example_records(3, 20000)); /* several chunks */
    ug_records blank = {0};
    *UG_PUSH(blank.runs, blank.num_runs) = ug_run_blank();
    *UG_PUSH(blank.results, blank.num_results) = ug_result_blank();
    blank.results[0].budget_used = INFINITY;
    assert_round_trip(blank);
}

TEST(a_timed_run_is_small)
{
    ug_records records = example_records(1, 150);
    for (int64_t i = 0; i < records.num_results; i++) {
        ug_result *result = &records.results[i];
        while (result->num_samples < 100) {
            const double noise = sin((double)(100 * i + result->num_samples));
            *UG_PUSH(result->samples, result->num_samples) = (ug_sample){3e5 + noise, 1e5 + noise, 2e5, 1980 + noise};
        }
    }
    assert_round_trip(records);
    assert_in_range(file_size(path), 1, 500000);
}

/* Padded to one width, this column would take 20 GB. */
TEST(one_long_reason_does_not_widen_the_others)
{
    ug_records records = example_records(1, 20000);
    ug_append(&records.results[7].reason, "", "%*s", 1 << 20, "end");
    assert_round_trip(records);
    assert_in_range(file_size(path), 1, 10000000);
}

/* Checks and counts the cells that are not blank, as those of a column newer than the file are. */
static int count_known_cells(const ug_table *table, const void *read, const void *wanted)
{
    int count = 0;
    void *blank = ug_alloc(1, table->record_size);
    ug_record_blank(table, blank);
    for (int c = 0; c < table->num_columns; c++) {
        const ug_column *column = &table->columns[c];
        if (column->type == UG_COLUMN_VERDICT || strcmp(column->name, "run") == 0 ||
            memcmp(ug_cell(column, read), ug_cell(column, blank), 8) != 0) {
            assert_same_cell(column, read, wanted);
            count++;
        }
    }
    free(blank);
    for (int l = 0; l < table->num_lists; l++) {
        const ug_list *list = &table->lists[l];
        for (int64_t i = 0; i < UG_MIN(ug_list_count(list, read), ug_list_count(list, wanted)); i++)
            count += count_known_cells(list->table, ug_list_item(list, read, i), ug_list_item(list, wanted, i));
    }
    return count;
}

/* The file is example_records(2, 9) as format version 1 stores it. It is never written again. */
TEST(version_1_is_read_in_full)
{
    ug_records read, wanted = example_records(2, 9);
    assert_true(ug_store_read(SOURCE_DIR "/tests/data/format_v1.h5", &read, &error));
    const int runs = 2 * 20, plugins = 3 * 5, results = 9 * 38, outputs = 9 * 16, samples = 9 * 4;
    assert_int_equal(count_known_cells(&ug_records_table, &read, &wanted),
                     runs + plugins + results + outputs + samples);
    ug_records_free(&read);
    ug_records_free(&wanted);
}

TEST(what_a_file_lacks_is_blank)
{
    ug_records wanted = example_records(2, 9);
    const hid_t file = edit_example();
    static const char *const names[] = {"results/id", "results/time_ns", "results/launches", "samples"};
    for (int i = 0; i < UG_COUNT(names); i++)
        assert_true(H5Ldelete(file, names[i], H5P_DEFAULT) >= 0);
    ug_h5_close(file);
    for (ug_result *result = wanted.results; result < wanted.results + wanted.num_results; result++) {
        result->id[0] = '\0';
        result->time_ns = NAN;
        result->launches = -1;
        result->num_samples = 0;
    }
    assert_file_holds(path, &wanted);
    ug_records_free(&wanted);
}

TEST(other_files_are_named_for_what_they_are)
{
    assert_refused("absent.h5", "No such file");
    mkdir("folder", 0777);
    assert_refused("folder", "not a regular file");
    write_file("empty.h5", "", 0);
    assert_refused("empty.h5", "not an HDF5 file");
    write_file("table.csv", "id,op\n", 6);
    assert_refused("table.csv", "not an HDF5 file");
    ug_h5_close(H5Fcreate("weights.h5", H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
    assert_refused("weights.h5", "not ulpgate's");
}

TEST(a_newer_version_is_refused)
{
    const hid_t file = edit_example(), attribute = H5Aopen(file, "format_version", H5P_DEFAULT);
    assert_true(H5Awrite(attribute, H5T_NATIVE_INT, &(int){UG_FORMAT_VERSION + 1}) >= 0);
    ug_h5_close(attribute);
    ug_h5_close(file);
    assert_refused(path, "use a newer ulpgate");
}

TEST(tables_that_do_not_fit_together_are_refused)
{
    replace_column("results/time_ns", H5T_NATIVE_DOUBLE, 8, NULL);
    assert_refused(path, "results/time_ns: it has 8 rows, and its table has 9");
    replace_column("results/op", H5T_NATIVE_DOUBLE, 9, NULL);
    assert_refused(path, "results/op: it does not hold text");
    replace_column("results/seed", H5T_NATIVE_DOUBLE, 9, NULL);
    assert_refused(path, "results/seed: it does not hold integers");
    replace_column("results/verdict", H5T_C_S1, 9, "xxxxxxxxx");
    assert_refused(path, "'x' is not a verdict");
    replace_column("results/run", H5T_NATIVE_INT, 9, (int[9]){0, 2});
    assert_refused(path, "result 1 belongs to run 2");
    replace_column("outputs/result", H5T_NATIVE_INT, 9, (int[9]){9});
    assert_refused(path, "outputs/result: it points to row 9");
    replace_column("outputs/result", H5T_NATIVE_INT, 9, (int[9]){1});
    assert_refused(path, "ascending");
    replace_column("results/id", H5T_C_S1, (hsize_t)1 << 40, NULL);
    assert_refused(path, "claims 1099511627776 rows");
    remove_link("outputs/result");
    assert_refused(path, "outputs/result: it is missing");
    remove_link("results");
    assert_refused(path, "no table 'results'");
}

/* HDF5 leaks some of what it had loaded when it meets a bad checksum. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libhdf5";
}

TEST(damage_is_refused_or_harmless)
{
    ug_records read, wanted = example_records(2, 9);
    assert_true(ug_store_write(path, &wanted, &error));
    const size_t size = file_size(path);
    char *bytes = read_file(path);
    write_file(path, bytes, size / 2);
    assert_refused(path, "cut short");

    int refused = 0;
    for (size_t at = 8; at < size; at += 199) {
        bytes[at] ^= 0x24;
        write_file(path, bytes, size);
        bytes[at] ^= 0x24;
        if (ug_store_read(path, &read, &error)) {
            assert_same_records(&read, &wanted);
        } else {
            assert_contains(error.message, "is damaged");
            refused++;
        }
        ug_records_free(&read);
    }
    assert_true(refused > 50);
    free(bytes);
    ug_records_free(&wanted);
}

TEST(a_failed_write_leaves_the_old_file)
{
    ug_records old = example_records(1, 2), new = example_records(2, 50);
    assert_true(ug_store_write(path, &old, &error));
    limit_file_size(10000);
    const bool written = ug_store_write(path, &new, &error);
    limit_file_size(0);
    assert_false(written);
    assert_contains(error.message, "File too large");
    new.results[3].run = 2;
    assert_false(ug_store_write(path, &new, &error));
    assert_contains(error.message, "run 2");
    assert_file_holds(path, &old);
    assert_int_equal(count_files(), 1);
    ug_records_free(&old);
    ug_records_free(&new);
}

TEST(only_a_regular_file_is_replaced)
{
    ug_records records = example_records(1, 1);
    mkfifo("pipe", 0666);
    assert_false(ug_store_write("pipe", &records, &error));
    assert_contains(error.message, "not a regular file");
    write_file("target.h5", "old", 3);
    assert_int_equal(symlink("target.h5", "link.h5"), 0);
    assert_true(ug_store_write("link.h5", &records, &error));
    assert_file_holds("target.h5", &records);
    ug_records_free(&records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(records_come_back_as_they_went),
        SCRATCH_TEST(a_timed_run_is_small),
        SCRATCH_TEST(one_long_reason_does_not_widen_the_others),
        SCRATCH_TEST(version_1_is_read_in_full),
        SCRATCH_TEST(what_a_file_lacks_is_blank),
        SCRATCH_TEST(other_files_are_named_for_what_they_are),
        SCRATCH_TEST(a_newer_version_is_refused),
        SCRATCH_TEST(tables_that_do_not_fit_together_are_refused),
        SCRATCH_TEST(damage_is_refused_or_harmless),
        SCRATCH_TEST(a_failed_write_leaves_the_old_file),
        SCRATCH_TEST(only_a_regular_file_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

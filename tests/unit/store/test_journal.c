#include "fixtures.h"

#include <float.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char path[] = "run.h5", journal_path[] = "run.h5.journal";
static ug_error error;

static ug_journal *start(const ug_records *records)
{
    ug_journal *journal = ug_journal_open(path, NULL, &error);
    assert_non_null(journal);
    for (int64_t i = 0; i < records->num_runs; i++)
        assert_true(ug_journal_add_run(journal, &records->runs[i], &error));
    for (int64_t i = 0; i < records->num_results; i++)
        assert_true(ug_journal_add_result(journal, &records->results[i], &error));
    return journal;
}

/* Resumes, and expects the first `num_results` of the records. */
static ug_journal *resume(const ug_records *records, int64_t num_results)
{
    ug_records resumed, wanted = *records;
    wanted.num_results = num_results;
    ug_journal *journal = ug_journal_open(path, &resumed, &error);
    if (!journal)
        fail_msg("%s", error.message);
    assert_same_records(&resumed, &wanted);
    ug_records_free(&resumed);
    return journal;
}

static void assert_refused(const char *name, ug_records *resumed, const char *cause)
{
    assert_null(ug_journal_open(name, resumed, &error));
    assert_contains(error.message, cause);
}

TEST(commit_swaps_the_journal_for_the_file)
{
    ug_records records = example_records(2, 9);
    ug_journal *journal = start(&records);
    assert_true(ug_journal_commit(journal, &records, &error));
    assert_int_equal(count_files(), 1);
    assert_file_holds(path, &records);

    ug_journal *next = start(&records);
    ug_journal_close(journal); /* it must leave the next run's journal alone */
    ug_journal_close(next);
    ug_journal_close(resume(&records, 9));
    assert_int_equal(count_files(), 2);
    ug_records_free(&records);
}

TEST(every_double_survives)
{
    static const double values[] = {NAN, INFINITY, -INFINITY, -0.0, 0.1, 1e23, DBL_MAX, DBL_TRUE_MIN, 1 + DBL_EPSILON};
    ug_records records = example_records(1, UG_COUNT(values));
    for (int i = 0; i < UG_COUNT(values); i++)
        records.results[i].budget_used = values[i];
    records.results[0].seed = -1;
    records.results[1].seed = INT64_MIN;
    *UG_PUSH(records.results, records.num_results) = ug_result_blank();
    ug_journal_close(start(&records));
    ug_journal_close(resume(&records, records.num_results));
    ug_records_free(&records);
}

TEST(a_message_that_is_not_utf8_is_kept)
{
    ug_records records = example_records(1, 1);
    char **reason = &records.results[0].reason;
    memcpy(*reason, "a\xff", sizeof "a\xff");
    ug_journal_close(start(&records));
    assert_true(ug_store_write("other.h5", &records, &error));
    memcpy(*reason, "a\\xff", sizeof "a\\xff");
    ug_journal_close(resume(&records, 1));
    assert_file_holds("other.h5", &records);
    ug_records_free(&records);
}

TEST(a_kill_anywhere_loses_only_the_torn_line)
{
    ug_records records = example_records(1, 4);
    ug_journal_close(start(&records));
    char *bytes = read_file(journal_path);
    int64_t lines = 0;
    for (size_t size = 1; bytes[size]; size++) {
        lines += bytes[size - 1] == '\n';
        if (lines < 2 || (size % 97 != 0 && bytes[size - 1] != '\n' && bytes[size] != '\n'))
            continue;
        write_file(journal_path, bytes, size);
        const int64_t whole = lines - 2; /* after the header and the run */
        ug_journal *journal = resume(&records, whole);
        assert_true(ug_journal_add_result(journal, &records.results[whole], &error));
        ug_journal_close(journal);
        ug_journal_close(resume(&records, whole + 1));
    }
    assert_int_equal(lines, 5);
    free(bytes);
    ug_records_free(&records);
}

TEST(resuming_goes_on_from_the_file)
{
    ug_journal_close(resume(&(ug_records){0}, 0));
    assert_int_equal(count_files(), 0);

    ug_records records = example_records(2, 6), first_five = records;
    first_five.num_results = 5;
    assert_true(ug_store_write(path, &first_five, &error));
    ug_journal_close(resume(&records, 5));
    assert_int_equal(count_files(), 1); /* it held nothing new */

    ug_journal *journal = resume(&records, 5);
    assert_true(ug_journal_add_result(journal, &records.results[5], &error));
    ug_journal_close(journal);
    ug_journal_close(resume(&records, 6));

    char *bytes = read_file(journal_path);
    write_file(journal_path, bytes, strlen(bytes) / 2); /* killed while copying */
    ug_journal_close(resume(&records, 5));
    free(bytes);
    ug_records_free(&records);
}

TEST(unfinished_results_are_not_wiped)
{
    ug_records records = example_records(1, 3), none = example_records(1, 0);
    ug_journal_close(start(&none));
    assert_int_equal(count_files(), 0);
    ug_journal_close(start(&records));
    assert_refused(path, NULL, "holds 3 results of an unfinished run; add --resume");
    ug_journal_close(resume(&records, 3));
    ug_records_free(&records);
    ug_records_free(&none);
}

TEST(a_second_run_is_refused)
{
    ug_journal *journal = start(&(ug_records){0});
    assert_refused(path, NULL, "another run is writing 'run.h5'");
    assert_refused(path, &(ug_records){0}, "another run");
    assert_int_equal(count_files(), 1);
    ug_journal_close(journal);
}

TEST(a_bad_path_is_refused_at_once)
{
    assert_refused("absent/run.h5", NULL, "cannot write 'absent/run.h5': No such file");
    assert_refused("", NULL, "empty");
    mkdir("folder", 0777);
    assert_refused("folder", NULL, "it is a folder");
    write_file(path, "notes", 5);
    assert_refused(path, &(ug_records){0}, "not an HDF5 file");
    assert_int_equal(count_files(), 2);
    assert_int_equal(file_size(path), 5);
}

TEST(a_damaged_journal_is_refused_and_kept)
{
#define HEADER "{\"format_version\":1}\n"
    static const char *const cases[][2] = {
        {"notes\n", "line 1"},
        {"{}\n", "not the header"},
        {"{\"format_version\":99}\n", "newer ulpgate"},
        {HEADER "{\"run\":{\n{\"run\":{}}\n", "line 2"},
        {HEADER "[]\n", "neither a run nor a result"},
        {HEADER "{\"run\":3}\n", "the run is not an object"},
        {HEADER "{\"run\":{\"suite\":1}}\n", "'suite' is not text"},
        {HEADER "{\"run\":{\"seed\":0.5}}\n", "'seed' is not an integer"},
        {HEADER "{\"run\":{\"clock_mhz\":\"fast\"}}\n", "'clock_mhz' is not a number"},
        {HEADER "{\"run\":{\"plugins\":{}}}\n", "'plugins' is not a list"},
        {HEADER "{\"result\":{}}\n", "belongs to run 0"},
    };
    for (int i = 0; i < UG_COUNT(cases); i++) {
        write_file(journal_path, cases[i][0], strlen(cases[i][0]));
        assert_refused(path, &(ug_records){0}, cases[i][1]);
        assert_refused(path, NULL, cases[i][1]);
        assert_int_equal(file_size(journal_path), strlen(cases[i][0]));
    }
}

TEST(a_full_disk_loses_nothing)
{
    ug_records records = example_records(1, 3), first_two = records;
    first_two.num_results = 2;
    ug_journal *journal = start(&first_two);
    ug_error commit_error;
    limit_file_size(file_size(journal_path) + 100);
    const bool added = ug_journal_add_result(journal, &records.results[2], &error);
    const bool committed = ug_journal_commit(journal, &records, &commit_error);
    limit_file_size(0);
    assert_false(added || committed);
    assert_contains(error.message, "cannot write 'run.h5.journal': File too large");
    assert_contains(commit_error.message, "the results are safe in 'run.h5.journal'");

    assert_true(ug_journal_add_result(journal, &records.results[2], &error));
    ug_journal_close(journal);
    ug_journal_close(resume(&records, 3));
    ug_records_free(&records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(commit_swaps_the_journal_for_the_file),
        SCRATCH_TEST(every_double_survives),
        SCRATCH_TEST(a_message_that_is_not_utf8_is_kept),
        SCRATCH_TEST(a_kill_anywhere_loses_only_the_torn_line),
        SCRATCH_TEST(resuming_goes_on_from_the_file),
        SCRATCH_TEST(unfinished_results_are_not_wiped),
        SCRATCH_TEST(a_second_run_is_refused),
        SCRATCH_TEST(a_bad_path_is_refused_at_once),
        SCRATCH_TEST(a_damaged_journal_is_refused_and_kept),
        SCRATCH_TEST(a_full_disk_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Damaged result files and journals are refused with a message, or can be reported, compared and merged. */
#include "fuzzing.h"

#include "analysis/compare.h"
#include "analysis/report.h"
#include "analysis/runs.h"
#include "cluster/merge.h"
#include "store/columns.h"
#include "store/store.h"

static ug_records whole;
static ug_error error;

/* HDF5 leaks some of what it had loaded when it meets a bad checksum. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libhdf5";
}

static int set_up(void **state)
{
    setenv("PATH", "/nonexistent", 1); /* gnuplot's scripts are written, and not run */
    return !ug_store_read(SOURCE_DIR "/tests/data/mixed.h5", &whole, &error) || enter_folder(state);
}

static ug_records copy_of(const ug_records *records)
{
    ug_records copy;
    ug_record_copy(&ug_records_table, &copy, records);
    return copy;
}

/* Takes over the records. */
static void use(ug_records *records)
{
    static const char *const formats[] = {"md", "md", "html", "junit", "csv", "json"};
    FILE *out = fopen("/dev/null", "w");
    ug_report(out, records, &(ug_report_options){ANY_OF(formats), below(2) ? "portable" : NULL}, &error);
    for (int64_t i = 0; i < records->num_results; i++)
        ug_report_result(out, &records->results[i]);

    ug_gate gate;
    assert_true(ug_gate_parse(&(ug_names){(char *[]){"error,bits,time"}, 1}, &gate, &error));
    const bool is_base = below(2);
    ug_comparison comparison = ug_compare(is_base ? records : &whole, is_base ? &whole : records, gate, &(ug_names){0});
    assert_true(ug_comparison_print(out, &comparison, ANY_OF(formats), &error));
    ug_comparison_free(&comparison);

    ug_records other = below(2) ? copy_of(&whole) : (ug_records){0};
    ug_records_join(records, &other);
    ug_report(out, records, &(ug_report_options){ANY_OF(formats)}, &error);
    ug_names sources = {0};
    while (sources.count < records->num_runs)
        ug_names_add(&sources, "run.h5");
    ug_merge_notes notes;
    ug_merge(records, &sources, &notes, &error);
    free(notes.gaps);
    ug_names_free(&sources);
    ug_records_free(records);
    fclose(out);
}

TEST(bytes_of_a_result_file)
{
    assert_true(ug_store_write("run.h5", &whole, &error));
    const sample file = read_sample("run.h5");
    const long rounds = fuzz_rounds(40);
    long accepted = 0;
    for (long round = 0; round < rounds; round++) {
        ug_records records;
        write_damaged("run.h5", file);
        const bool ok = ug_store_read("run.h5", &records, &error);
        assert_true(ok || strstr(error.message, "'run.h5'"));
        accepted += ok;
        if (ok)
            use(&records);
    }
    free(file.bytes);
    assert_mixed("result files", accepted, rounds);
}

TEST(bytes_of_a_journal)
{
    ug_journal *journal = ug_journal_open("new.h5", NULL, &error);
    assert_true(ug_journal_add_run(journal, &whole.runs[0], &error));
    for (int64_t i = 0; i < 2; i++)
        assert_true(ug_journal_add_result(journal, &whole.results[i], &error));
    ug_journal_close(journal);
    const sample file = read_sample("new.h5.journal");
    const long rounds = fuzz_rounds(60);
    long accepted = 0;
    for (long round = 0; round < rounds; round++) {
        ug_records records;
        write_damaged("new.h5.journal", file);
        journal = ug_journal_open("new.h5", &records, &error);
        assert_true(journal || strstr(error.message, "mend or remove"));
        accepted += journal != NULL;
        if (journal)
            use(&records);
        ug_journal_close(journal);
    }
    free(file.bytes);
    assert_mixed("journals", accepted, rounds);
}

static void damage_cell(const ug_column *column, void *record)
{
    static const double reals[] = {0, -1, 0.5, 1e-320, 1e19, 1e308, -1e308, INFINITY, -INFINITY, NAN};
    static const int64_t integers[] = {0, 1, -1, -2, 1000, INT32_MAX, INT64_MAX, INT64_MIN};
    static const char *const texts[] = {"", "", "/", "0/0", "1/2", "5/99999999999", "=,", "\n", "events", "slower"};
    if (column->type == UG_COLUMN_TEXT) {
        const char *text = ug_cell_text(column, record);
        const sample s = damaged((sample){(char *)text, strlen(text)});
        ug_cell_set_text(column, record, below(2) ? s.bytes : ANY_OF(texts), &error);
        free(s.bytes);
    } else if (column->type == UG_COLUMN_VERDICT) {
        *(ug_verdict *)ug_cell(column, record) = (ug_verdict)below(UG_NUM_VERDICTS);
    } else if (column->type == UG_COLUMN_REAL) {
        *(double *)ug_cell(column, record) = ANY_OF(reals);
    } else if (strcmp(column->name, "run") != 0) { /* which the readers check */
        *(int64_t *)ug_cell(column, record) = ANY_OF(integers);
    }
}

static void damage_cells(const ug_table *table, void *record, size_t one_in)
{
    for (int c = 0; c < table->num_columns; c++)
        if (below(one_in) == 0)
            damage_cell(&table->columns[c], record);
    for (const ug_list *list = table->lists; list < table->lists + table->num_lists; list++) {
        int64_t *count = (int64_t *)((char *)record + list->count_offset);
        while (table->name && *count > 0 && below(one_in) < 2)
            ug_record_free(list->table, ug_list_item(list, record, --*count));
        for (int64_t i = 0; i < *count; i++)
            damage_cells(list->table, ug_list_item(list, record, i), one_in);
    }
}

/* Checksums stop most damage to bytes. A file that another program wrote, or a person mended, has sound ones. */
TEST(cells_of_any_value)
{
    for (long round = 0; round < fuzz_rounds(60); round++) {
        ug_records records = copy_of(&whole);
        damage_cells(&ug_records_table, &records, (size_t)3 << below(6));
        assert_true(ug_records_check(&records, &error));
        use(&records);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(bytes_of_a_result_file), cmocka_unit_test(bytes_of_a_journal),
                                       cmocka_unit_test(cells_of_any_value)};
    return cmocka_run_group_tests(tests, set_up, leave_folder);
}

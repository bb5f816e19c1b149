#include "fixtures.h"
#include "store/text.h"

#include <stdlib.h>

static const ug_table *const tables[] = {&ug_runs_table,    &ug_plugins_table,  &ug_results_table,
                                         &ug_outputs_table, &ug_bins_table,     &ug_samples_table,
                                         &ug_rounds_table,  &ug_steps_table,    &ug_gradients_table,
                                         &ug_marks_table,   &ug_measures_table, &ug_tolerances_table};

/* Every field takes eight bytes, the verdict with its padding, so a field with no column leaves a gap. */
TEST(every_field_is_one_column)
{
    for (int t = 0; t < UG_COUNT(tables); t++) {
        const ug_table *table = tables[t];
        assert_int_equal(8 * (table->num_columns + 2 * table->num_lists), table->record_size);
        for (int c = 0; c < table->num_columns; c++)
            for (int earlier = 0; earlier < c; earlier++)
                assert_int_not_equal(table->columns[c].offset, table->columns[earlier].offset);
    }
}

TEST(every_column_is_documented)
{
    static const char *const types[] = {[UG_COLUMN_TEXT] = "text",
                                        [UG_COLUMN_VERDICT] = "text",
                                        [UG_COLUMN_INTEGER] = "i64",
                                        [UG_COLUMN_COUNT] = "i64",
                                        [UG_COLUMN_REAL] = "f64"};
    char *page = read_file(SOURCE_DIR "/docs/format.md");
    for (int t = 0; t < UG_COUNT(tables); t++) {
        char *heading = ug_format("\n### `%s`\n", tables[t]->name);
        const char *start = strstr(page, heading), *body = start ? start + strlen(heading) : "";
        const char *end = strstr(body, "\n#");
        char *section = ug_format("%.*s", (int)(end ? (size_t)(end - body) : strlen(body)), body);
        for (int c = 0; c < tables[t]->num_columns; c++) {
            const ug_column *column = &tables[t]->columns[c];
            char *row = ug_format("| `%s` | %s | %s |", column->name, types[column->type], column->unit);
            if (!strstr(section, row))
                fail_msg("docs/format.md lacks a row of %s that begins: %s", tables[t]->name, row);
            free(row);
        }
        free(section);
        free(heading);
    }
    free(page);
}

TEST(blank_records_measure_nothing)
{
    const ug_result result = ug_result_blank();
    assert_int_equal(result.verdict, UG_SKIPPED);
    assert_true(result.run == 0 && result.seed == 0 && result.peak_bytes == -1 && result.num_outputs == 0);
    assert_true(isnan(result.time_ns) && !result.id);
    assert_true(isnan(ug_run_blank().copy_bytes_per_s));
    assert_true(ug_output_blank().failed == -1);
}

TEST(four_verdicts_are_bad)
{
    char *bad = NULL;
    for (ug_verdict verdict = UG_PASS; verdict < UG_NUM_VERDICTS; verdict++)
        if (ug_verdict_is_bad(verdict))
            ug_append(&bad, " ", "%s", ug_verdict_name(verdict));
    assert_string_equal(bad, "fail crash timeout undecided");
    free(bad);
}

TEST(bad_bytes_are_spelt_out)
{
    static const char *const cases[][3] = {
        /* raw, valid, printable */
        {NULL, "", ""},
        {"\u00e9\u20ac\U0001F600\n\t", "\u00e9\u20ac\U0001F600\n\t", "\u00e9\u20ac\U0001F600\n\t"},
        {"\x1b[0m\r\xc2\x9b", "\x1b[0m\r\xc2\x9b", "\\x1b[0m\\x0d\\xc2\\x9b"},
        {"cut \xe2\x82", "cut \\xe2\\x82", "cut \\xe2\\x82"},
        {"\xc0\x80", "\\xc0\\x80", "\\xc0\\x80"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80\xff", "\\xf4\\x90\\x80\\x80\\xff", "\\xf4\\x90\\x80\\x80\\xff"},
    };
    for (int i = 0; i < UG_COUNT(cases); i++) {
        char *valid = ug_text_valid(cases[i][0]), *printable = ug_text_printable(cases[i][0]);
        assert_string_equal(valid, cases[i][1]);
        assert_string_equal(printable, cases[i][2]);
        free(valid);
        free(printable);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_one_column),     cmocka_unit_test(every_column_is_documented),
        cmocka_unit_test(blank_records_measure_nothing), cmocka_unit_test(four_verdicts_are_bad),
        cmocka_unit_test(bad_bytes_are_spelt_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "analysis/figures.h"
#include "reports.h"

#include <jansson.h>

static ug_error error;

/* The field of the first row under `title`, as it is written. */
static ug_label csv_field(const char *csv, const char *title)
{
    const char *head = csv, *field = strchr(csv, '\n') + 1;
    for (; *head != '\n'; head += strcspn(head, ",\n"), head += *head == ',') {
        int length = 0;
        for (bool quoted = false; quoted || !strchr(",\n", field[length]); length++)
            quoted ^= field[length] == '"';
        if (strcspn(head, ",\n") == strlen(title) && strncmp(head, title, strlen(title)) == 0) {
            ug_label label;
            snprintf(label.text, sizeof label.text, "%.*s", length, field);
            return label;
        }
        field += length + 1;
    }
    return (ug_label){"no such column"};
}

TEST(csv_quotes_text_and_leaves_blanks_empty)
{
    ug_records records = {0};
    ug_result *result = add_timed(&records, 1, "=cmd()", "events", 1234.5);
    ug_append(&result->params, ",", "hidden=3");
    result->reason = ug_copy("said \"no\"\nand \xff");
    result->budget_used = INFINITY;
    result->spread_used = 0.1 + 0.2;
    result->seed = -1;
    result->launches = 0;
    const char *csv = report_of(&records, "csv", NULL);
    static const char *const fields[][2] = {
        {"id", "rms_norm/bf16/rows=1/normal/=cmd()"},
        {"op", "rms_norm"},
        {"kernel", "'=cmd()"},
        {"dtype", ""},
        {"arch", ""},
        {"params", "\"rows=1,hidden=3\""},
        {"reason", "\"said \"\"no\"\"\nand \\xff\""},
        {"verdict", "pass"},
        {"seed", "-1"},
        {"budget_used", "inf"},
        {"spread_used", "0.30000000000000004"},
        {"coverage", ""},
        {"time_ns", "1234.5"},
        {"floor_ns", "1000"},
        {"launches", "0"},
        {"peak_bytes", ""},
        {"speedup", "no such column"},
    };
    for (int i = 0; i < UG_COUNT(fields); i++)
        assert_string_equal(csv_field(csv, fields[i][0]).text, fields[i][1]);
}

TEST(csv_has_speedups_with_a_baseline)
{
    ug_records records = {0};
    add_timed(&records, 1, "sm90", "events", 2000);
    add_timed(&records, 1, "portable", "events", 5000);
    const char *csv = report_of(&records, "csv", "portable");
    assert_string_equal(csv_field(csv, "speedup").text, "2.5");
    assert_int_equal(count_in(csv, "\n"), 3);
}

TEST(speedups_compare_like_with_like)
{
    ug_records records = {0};
    add_timed(&records, 1, "a/b", "events", 2000);
    add_timed(&records, 1, "base", "events", 3000);
    add_timed(&records, 1, "other method", "cupti", 2000);
    add_timed(&records, 1, "other seed", "events", 2000)->seed = 1;
    add_timed(&records, 1, "other device", "events", 2000)->device = ug_copy("H200");
    add_timed(&records, 2, "other case", "events", 2000);
    add_timed(&records, 3, "base", "emulated", 2000);
    add_result(&records, "rms_norm", 1, "untimed", UG_PASS);
    double *speedups = ug_speedups(&records, "base", &error);
    assert_near(speedups[0], 1.5, 0);
    assert_near(speedups[1], 1, 0);
    for (int64_t i = 2; i < records.num_results; i++)
        assert_true(isnan(speedups[i]));
    free(speedups);
    ug_records_free(&records);
}

TEST(json_is_valid_whatever_the_figures)
{
    ug_records records = {0};
    add_timed(&records, 1, "portable", "events", 5000);
    ug_result *result = add_timed(&records, 1, "\"\xff", "events", 2000);
    *UG_PUSH(result->outputs, result->num_outputs) = ug_output_blank();
    result->outputs[0].worst_stored = -INFINITY;
    json_t *root = json_loads(report_of(&records, "json", "portable"), 0, NULL);
    const char *kernel = "", *stored = "";
    double speedup = 0;
    assert_int_equal(json_unpack(root, "{s[{sn}!] s[{} {ss sF sn s[{ss sn}]}!]}", "runs", "threads", "results",
                                 "kernel", &kernel, "speedup", &speedup, "coverage", "outputs", "worst_stored", &stored,
                                 "failed"),
                     0);
    assert_string_equal(kernel, "\"\\xff");
    assert_string_equal(stored, "-inf");
    assert_near(speedup, 2.5, 0);
    json_decref(root);

    root = json_loads(report_of(&records, "json", NULL), 0, NULL);
    assert_int_equal(json_unpack(root, "{s[!] s[!]}", "runs", "results"), 0);
    json_decref(root);
}

TEST(bad_options_write_nothing)
{
    ug_records records = {0};
    add_timed(&records, 1, "portable", "events", 5000);
    FILE *out = tmpfile();
    assert_false(ug_report(out, &records, &(ug_report_options){"jsno"}, &error));
    assert_contains(error.message, "did you mean 'json'");
    assert_false(ug_report(out, &records, &(ug_report_options){"csv", "portabel"}, &error));
    assert_contains(error.message, "unknown baseline kernel 'portabel'; did you mean 'portable'");
    assert_int_equal(ftell(out), 0);
    assert_true(ug_report_check_format("md", &error));
    assert_false(ug_report_check_format("spreadsheet", &error));
    fclose(out);
    ug_records_free(&records);
}

TEST(a_failed_write_is_an_error)
{
    char buffer[16];
    FILE *out = fmemopen(buffer, sizeof buffer, "w");
    assert_false(ug_report(out, &(ug_records){0}, &(ug_report_options){"csv"}, &error));
    assert_contains(error.message, "cannot write the report");
    fclose(out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_quotes_text_and_leaves_blanks_empty),
        cmocka_unit_test(csv_has_speedups_with_a_baseline),
        cmocka_unit_test(speedups_compare_like_with_like),
        cmocka_unit_test(json_is_valid_whatever_the_figures),
        cmocka_unit_test(bad_options_write_nothing),
        cmocka_unit_test(a_failed_write_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

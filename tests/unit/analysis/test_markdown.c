#include "analysis/figures.h"
#include "reports.h"

TEST(rounding_never_hides_a_failure)
{
    assert_string_equal(ug_show_used(0).text, "0");
    assert_string_equal(ug_show_used(1e-9).text, "0.01");
    assert_string_equal(ug_show_used(1).text, "1.00");
    assert_string_equal(ug_show_used(nextafter(1, 2)).text, "1.01");
    assert_string_equal(ug_show_used(12345).text, "1.23e+04");
    assert_string_equal(ug_show_used(INFINITY).text, "inf");
    assert_string_equal(ug_show_used(NAN).text, "");
    assert_string_equal(ug_show_share(1).text, "100%");
    assert_string_equal(ug_show_share(nextafter(1, 0)).text, "99.9%");
    assert_string_equal(ug_show_share(1e-9).text, "0.1%");
    assert_string_equal(ug_show_share(0).text, "0%");
}

TEST(a_timed_run_is_a_table_for_each_op)
{
    ug_records records = {0};
    add_timed(&records, 8, "portable", "events", 2500)->forward_ns = 1000;
    add_timed(&records, 64, "portable", "events", 20000);
    ug_result *tuned = add_timed(&records, 8, "sm90", "events", 1250);
    tuned->budget_used = 0.5;
    tuned->peak_bytes = 2048;
    tuned->launches = 3;
    ug_run *run = &records.runs[0];
    run->device = ug_copy("H100");
    run->driver = ug_copy("580.65");
    run->commit = ug_copy("abc123-dirty");
    run->copy_bytes_per_s = 2.981e12;
    run->gemm_flops_per_s = 712.4e12;
    run->seed = 7;
    *UG_PUSH(run->plugins, run->num_plugins) = (ug_plugin_record){ug_copy("mine"), NULL, ug_copy("def456")};
    assert_string_equal(report_of(&records, "md", "sm90"),
                        "**3 results: 3 pass**\n\n"
                        "### rms_norm\n\n"
                        "Each cell: time · speed-up over sm90 · share of the floor\n\n"
                        "| shape   |              portable |                      sm90 |\n"
                        "| ------- | --------------------: | ------------------------: |\n"
                        "| rows=8  | 2.50 us · 0.50x · 40% | **1.25 us · 1.00x · 80%** |\n"
                        "| rows=64 | 20.0 us ·     - ·  5% |                           |\n\n"
                        "Each cell: peak memory · launches · budget used\n\n"
                        "| shape   |     portable |                sm90 |\n"
                        "| ------- | -----------: | ------------------: |\n"
                        "| rows=8  | - · - ·    - | 2.00 KiB · 3 · 0.50 |\n"
                        "| rows=64 | - · - ·    - |                     |\n\n"
                        "<details><summary>Passes, spread and accuracy</summary>\n\n"
                        "| shape   | kernel   | forward |\n"
                        "| ------- | -------- | ------: |\n"
                        "| rows=8  | portable | 1.00 us |\n"
                        "| rows=64 | portable |         |\n"
                        "| rows=8  | sm90     |         |\n\n"
                        "</details>\n\n"
                        "Set-up: H100, driver 580.65, copy 2.98 TB/s, GEMM 712 TFLOP/s, timing events, seed 7, "
                        "commit abc123-dirty, mine at def456\n");
}

TEST(a_lone_kernel_has_a_column_for_each_figure)
{
    ug_records records = {0};
    add_timed(&records, 8, "mine", "events", 2500)->peak_bytes = 0;
    assert_contains(report_of(&records, "md", NULL), "### rms_norm: mine\n\n"
                                                     "| shape  |    time | share of the floor | peak memory |\n"
                                                     "| ------ | ------: | -----------------: | ----------: |\n"
                                                     "| rows=8 | 2.50 us |                40% |         0 B |\n");
}

TEST(a_wrong_kernel_is_never_the_fastest)
{
    ug_records records = {0};
    add_timed(&records, 8, "wrong", "events", 1000)->verdict = UG_FAIL;
    add_timed(&records, 8, "good", "events", 2000);
    add_timed(&records, 8, "shape", "events", 4000);
    add_timed(&records, 9, "good", "events", 2000);
    add_result(&records, "rms_norm", 9, "wrong", UG_CRASH);
    const char *text = report_of(&records, "md", NULL);
    assert_contains(text, "| rows=8 | fail: 1.00 us · 100% | **2.00 us ·  50%** | 4.00 us ·  25% |\n");
    assert_contains(text, "| rows=9 |                crash |   2.00 us ·  50%   |                |\n");
}

TEST(many_kernels_are_shared_among_tables)
{
    ug_records records = {0};
    for (int k = 0; k < 9; k++)
        add_timed(&records, 8, ug_show_count(k).text, "events", 2000);
    const char *text = report_of(&records, "md", "0");
    assert_int_equal(count_in(text, "2.00 us"), 9);
    assert_int_equal(count_in(text, ": |\n| rows=8 | 2.00 us"), 3);
}

TEST(emulated_times_are_marked_and_not_compared)
{
    ug_records records = {0};
    add_timed(&records, 8, "portable", "emulated", 2e6)->device = ug_copy("host-warp32");
    add_timed(&records, 8, "portable", "emulated", 3e6)->device = ug_copy("host-warp64");
    const char *text = report_of(&records, "md", "portable");
    assert_contains(text, "| shape  | portable on host-warp32 | portable on host-warp64 |\n");
    assert_contains(text, "| rows=8 |        2.00 ms emulated |        3.00 ms emulated |\n");
    assert_int_equal(count_in(text, "floor") + count_in(text, "speed-up"), 0);
}

TEST(untimed_results_are_summarised)
{
    ug_records records = {0};
    for (int i = 0; i < 3000; i++) {
        ug_result *result = add_result(&records, i % 2 ? "swiglu" : "rms_norm", i, "portable", UG_PASS);
        result->budget_used = i == 10 ? 0.75 : 0.25;
        result->coverage = i == 11 ? 0.99999 : 1;
        result->warnings = i < 2 ? ug_copy(i ? "noisy" : "slow\nnoisy") : NULL;
    }
    for (int i = 0; i < 5; i++)
        add_result(&records, "rms_norm", i, "sm90", UG_SKIPPED)->reason = ug_copy(i ? "needs sm_90" : "too large");
    assert_string_equal(report_of(&records, "md", NULL),
                        "**3005 results: 3000 pass, 5 skipped**\n\n"
                        "### Verdicts\n\n"
                        "| op       | kernel   | pass | skipped | worst budget used | least coverage |\n"
                        "| -------- | -------- | ---: | ------: | ----------------: | -------------: |\n"
                        "| rms_norm | portable | 1500 |         |              0.75 |           100% |\n"
                        "| rms_norm | sm90     |      |       5 |                   |                |\n"
                        "| swiglu   | portable | 1500 |         |              0.25 |          99.9% |\n\n"
                        "### Warnings\n\n"
                        "- 2 results: noisy (such as rms_norm/bf16/rows=0/normal/portable)\n"
                        "- 1 result: slow (rms_norm/bf16/rows=0/normal/portable)\n\n"
                        "<details><summary>Why results were skipped</summary>\n\n"
                        "- 4 results: needs sm_90 (such as rms_norm/bf16/rows=1/normal/sm90)\n"
                        "- 1 result: too large (rms_norm/bf16/rows=0/normal/sm90)\n\n"
                        "</details>\n\n"
                        "Set-up: seed 0\n");
}

static ug_output *add_output(ug_result *result, const char *tensor, int64_t failed, double budget_used)
{
    ug_output *output = UG_PUSH(result->outputs, result->num_outputs);
    *output = ug_output_blank();
    output->tensor = ug_copy(tensor);
    output->dtype = ug_copy("f32");
    output->elements = output->judged = 24;
    output->failed = failed;
    output->budget_used = budget_used;
    output->worst_stored = 1 + 0x1p-23;
    output->worst_exact = 1.00000001;
    output->worst_budget = 4.9e-8;
    return output;
}

TEST(a_failure_is_shown_in_full)
{
    ug_records records = {0};
    ug_result *result = add_result(&records, "rms_norm", 8, "saved", UG_FAIL);
    result->reason = ug_copy("d_x is wrong\nso is loss");
    result->admitted_by = ug_copy("llama gemma");
    result->replay = ug_copy("ulpgate check rms_norm a.safetensors");
    result->contract = ug_copy("default");
    add_output(result, "y", 0, 0.5)->judged = 20;
    add_output(result, "d_x", 3, 1.001)->worst_index = ug_copy("[7, 2]");
    add_output(result, "loss", 0, 0.9)->spread_used = 2;
    result->outputs[0].max_ulps = 0.75;
    result->outputs[0].share_rounded = 0.95;
    static const char wanted[] =
        "fail: rms_norm/bf16/rows=8/normal/saved\n"
        "  d_x is wrong\n"
        "  so is loss\n"
        "  y (f32): 20 within the budget, 4 not judged, budget used 0.50\n"
        "    error in ulps: largest 0.75, 95.0% correctly rounded\n"
        "  d_x (f32): FAILED, 3 of 24 outside the budget, budget used 1.01\n"
        "    worst: d_x[7, 2] stored 1.0000001192092896, exact 1.00000001, budget 4.9e-08\n"
        "  loss (f32): FAILED, too noisy, though 24 within the budget, budget used 0.90, spread used 2.00\n"
        "    worst: loss stored 1.0000001192092896, exact 1.00000001, budget 4.9e-08\n"
        "  contract default\n"
        "  contracts that admit it: llama gemma\n"
        "  replay: ulpgate check rms_norm a.safetensors\n";
    char plain[1024];
    FILE *out = fmemopen(plain, sizeof plain, "w");
    ug_report_result(out, result);
    fclose(out);
    assert_string_equal(plain, wanted);
    assert_contains(report_of(&records, "md", NULL), wanted);
}

static long long left_out(const char *text, const char *noun)
{
    const char *line = strstr(text, "\nLeft out"), *number = line ? strstr(line, noun) : NULL;
    if (!number)
        return 0;
    for (number -= strlen(" of the "); number[-1] != ' ';)
        number--;
    return strtoll(number, NULL, 10);
}

TEST(a_long_report_keeps_failures_first_and_counts_the_rest)
{
    for (int failures = 100; failures <= 3000; failures += 2900) {
        ug_records records = {0};
        for (int i = 0; i < 3000; i++) {
            add_timed(&records, i, "a", "events", 2500)->peak_bytes = 8;
            add_timed(&records, i, "b", "events", 2500);
        }
        for (int i = 0; i < failures; i++)
            add_result(&records, "swiglu", i, "mine", UG_CRASH)->reason = ug_copy("SIGSEGV\nin forward");
        add_result(&records, "swiglu", 0, "other", UG_CRASH);
        const char *text = report_of(&records, "md", NULL);
        assert_in_range(strlen(text), 60000, 65536);
        assert_contains(text, "```\ncrash: swiglu/bf16/rows=0/normal/other\n");
        assert_int_equal(count_in(text, "crash: swiglu") + left_out(text, "failures"), failures + 1);
        assert_int_equal(count_in(text, "% |\n") + left_out(text, "rows of times"), 3000);
        assert_true(left_out(text, "failures") == 0 || left_out(text, "rows of times") == 3000);
        assert_int_equal(count_in(text, "<details>"), count_in(text, "</details>"));
        assert_contains(text, "\nSet-up: ");
    }
}

TEST(no_name_or_reason_is_too_long_to_fit)
{
    char *huge = memset(ug_alloc(100001, 1), '#', 100000);
    ug_records records = {0};
    for (int i = 0; i < 12; i++) {
        add_timed(&records, i, huge + i, "events", 2500)->warnings = ug_copy(huge + i);
        add_result(&records, "swiglu", i, "mine", UG_CRASH)->reason = ug_copy(huge);
    }
    records.runs[0].suite = huge;
    const char *text = report_of(&records, "md", NULL);
    assert_in_range(strlen(text), 1, 65536);
    assert_int_equal(count_in(text, "crash: swiglu"), 12);
    assert_int_equal(count_in(text, "```\n"), 20);
}

TEST(failures_come_before_known_defects)
{
    ug_records records = {0};
    add_result(&records, "swiglu", 0, "liger", UG_KNOWN)->reason = ug_copy("it pads");
    add_result(&records, "swiglu", 0, "mine", UG_UNDECIDED);
    const char *text = report_of(&records, "md", NULL);
    assert_contains(text, "**\n\n### Failures\n\n```\nundecided: swiglu/bf16/rows=0/normal/mine\n```\n");
    assert_contains(text, "Known defects</summary>\n\n- known: swiglu/bf16/rows=0/normal/liger: it pads\n");
}

TEST(names_and_reasons_stay_text)
{
    ug_records records = {0};
    add_result(&records, "swiglu", 0, "a|<b>*_c_\u00e9", UG_SKIPPED)->reason = ug_copy("[x](y)\n# `z`");
    add_result(&records, "swiglu", 0, "mine", UG_CRASH)->reason = ug_copy("````\x1b[2J");
    const char *text = report_of(&records, "md", NULL);
    assert_contains(text, "| swiglu | a\\|\\<b>\\*\\_c\\_\u00e9 |");
    assert_contains(text, "| swiglu | mine            |");
    assert_contains(text, "- 1 result: \\[x](y); \\# \\`z\\` (");
    assert_contains(text, "\n  ````\\x1b[2J\n`````\n");
}

TEST(an_empty_file_says_so)
{
    assert_string_equal(report_of(&(ug_records){0}, "md", NULL), "**0 results**\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_never_hides_a_failure),
        cmocka_unit_test(a_timed_run_is_a_table_for_each_op),
        cmocka_unit_test(emulated_times_are_marked_and_not_compared),
        cmocka_unit_test(untimed_results_are_summarised),
        cmocka_unit_test(a_failure_is_shown_in_full),
        cmocka_unit_test(a_lone_kernel_has_a_column_for_each_figure),
        cmocka_unit_test(a_wrong_kernel_is_never_the_fastest),
        cmocka_unit_test(many_kernels_are_shared_among_tables),
        cmocka_unit_test(a_long_report_keeps_failures_first_and_counts_the_rest),
        cmocka_unit_test(no_name_or_reason_is_too_long_to_fit),
        cmocka_unit_test(failures_come_before_known_defects),
        cmocka_unit_test(names_and_reasons_stay_text),
        cmocka_unit_test(an_empty_file_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

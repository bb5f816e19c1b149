/* Damaged suites and configs load, or are refused with a message. */
#include "fuzzing.h"
#include "loading.h"

static void fuzz(const char *path, char *text, long rounds)
{
    long accepted = 0;
    write_text(path, text);
    assert_string_equal(refusal_of_file("s.lua", NULL), "no error");
    for (long round = 0; round < rounds; round++) {
        write_damaged(path, (sample){text, strlen(text)});
        const char *refusal = refusal_of_file("s.lua", NULL);
        accepted += strcmp(refusal, "no error") == 0;
        assert_true(*refusal);
    }
    assert_mixed(path, accepted, rounds);
}

TEST(suites)
{
    char text[] = "--[==[ a ]] ]==] local sizes = { 2, 4 } -- 'b\r\n"
                  "sweep { op = { 'toy', \"cube\" }, dtype = { 'BF16', 'f32' }, rows = sizes,\n"
                  "  cols = 4, inputs = { 'normal', 'edges' }, kernels = { 'fast', 'other?' }, strides = [[odd]],\n"
                  "  arch = { 'host' }, timed = false, where = function(case) return case.rows < 3 end }\n"
                  "sweep { op = 'toy', rows = 6, cols = 1, block = { 1, 3 }, eps = 1e-5, reduction = 'none' }\n"
                  "same_bits { op = 'toy', kernels = { 'fast', 'slow' }, outputs = { 'y' } }\n"
                  "known { id = 'toy/*/rows=[12],*', reason = 'a \\'b\\'' }\n";
    fuzz("s.lua", text, fuzz_rounds(150));
}

TEST(configs)
{
    char text[] = "\xEF\xBB\xBF{ // a\r\n \"url\": \"http://a/*\\\"#,}\", \"hidden_size\": 64.0, # b\n"
                  "\"limits\": [NaN, -Infinity,], /* c */ \"text_config\": {\"model_type\": \"gemma2\", \"n_head\": 4,"
                  "\"head_dim\": null, \"rope_parameters\": {\"rope_theta\": 100}, \"multi_query\": true},}";
    write_text("s.lua", "sweep { op = 'cube', rows = 1, cols = hf_config('config.json').hidden }");
    fuzz("config.json", text, fuzz_rounds(75));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(suites), cmocka_unit_test(configs)};
    return cmocka_run_group_tests(tests, enter_suite_folder, leave_folder);
}

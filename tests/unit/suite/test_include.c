#include "loading.h"

#include <sys/stat.h>

TEST(an_included_suite_shares_globals_and_has_its_own_folder)
{
    mkdir(SUITE_FOLDER "parts", 0700);
    write_text(SUITE_FOLDER "parts/outer.lua", "\xEF\xBB\xBF"
                                               "sweep { op = 'cube', rows = rows, cols = include('inner.lua') }\r\n");
    write_text(SUITE_FOLDER "parts/inner.lua", "\nknown { id = '*', reason = 'x' } return 7");
    const ug_suite *suite = load("rows = 3 include('parts/outer.lua')\n\nknown { id = '*', reason = 'y' }");
    assert_int_equal(suite->num_cases, 1);
    assert_true(suite->cases->c.params[0] == 3 && suite->cases->c.params[1] == 7);
    assert_string_equal(suite->known[0].place, "inner.lua:2");
    assert_string_equal(suite->known[1].place, "s.lua:3");
}

TEST(a_shipped_suite_goes_by_its_name)
{
    assert_lua("assert(include('models').llama3_8b.hidden == 4096)");
}

TEST(mistakes_name_the_file_that_has_them)
{
    write_text(SUITE_FOLDER "wrong.lua", "sweep {\nop = 'tyo' }");
    write_text(SUITE_FOLDER "broken.lua", "\n\nsweep {{");
    static const char *const samples[][2] = {
        {"include('wrong.lua')", "wrong.lua:2: unknown op 'tyo'"},
        {"pcall(include, 'broken.lua')" ANY_SWEEP, "broken.lua:3:"},
        {"\ninclude('absent.lua')", "s.lua:2: suites/absent.lua"},
        {"include('edgs')", "s.lua:1: include takes a shipped suite or a file whose name ends in .lua, not 'edgs'"},
        {"include('../suites/edges')", "include takes a shipped suite"},
        {"include('s.lua')", "does s.lua include itself?"},
        {"sweep { op = 'cube', rows = 1, cols = 1, where = function() include('models') end }",
         "include cannot be called from `where`"},
    };
    assert_all_refused(samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_included_suite_shares_globals_and_has_its_own_folder),
        cmocka_unit_test(a_shipped_suite_goes_by_its_name),
        cmocka_unit_test(mistakes_name_the_file_that_has_them),
    };
    return cmocka_run_group_tests(tests, enter_suite_folder, leave_folder);
}

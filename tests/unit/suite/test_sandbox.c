#include "loading.h"

#include "suite/sandbox.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

TEST(a_suite_cannot_reach_the_machine)
{
    static const char *const names[] = {"io",     "os",       "package", "require", "debug",
                                        "dofile", "loadfile", "load",    "xpcall",  "coroutine"};
    for (int i = 0; i < UG_COUNT(names); i++) {
        char *text = ug_format("return %s", names[i]), *message = ug_format("s.lua:1: a suite has no '%s'", names[i]);
        assert_refused(text, message);
        free(text);
        free(message);
    }
    assert_refused("\x1BLuaT", "s.lua: not a text file: attempt to load a binary chunk");
    assert_refused("setmetatable({}, { __gc = print })", "a suite has no finalizers");
}

TEST(ordinary_lua_works)
{
    assert_lua("total = #('ab'):rep(2) + math.max(table.unpack { 1, 2 }) assert(total == 6)\n"
               "assert(setmetatable({}, { __index = { a = 1 } }).a == 1)\n"
               "assert(select(3, pcall(function(...) return ... end, 1, 2)) == 2)\n"
               "local ok, why = pcall(error, 'no', 0) assert(not ok and why == 'no')");
}

TEST(lua_errors_keep_their_line)
{
    assert_refused("\nsweep { op = }", "s.lua:2: unexpected symbol");
    assert_refused("\nlocal x = {} + 1", "s.lua:2: attempt to perform arithmetic");
    assert_refused("\npairs(nil)", "s.lua:2: pairs needs a table, not nil");
    assert_refused("error({})", "s.lua: raised an error that is a table, not a message");
    assert_refused("local function f() return f() + 1 end f()", "s.lua:1: stack overflow");
}

TEST(a_suite_gives_the_same_cases_every_time)
{
    static const char text[] = "sweep { op = 'cube', rows = math.random(1 << 40), cols = 1 }";
    const double first = load(text)->cases->c.params[0];
    assert_lua("local keys = ''\n"
               "for k, v in pairs { d = 4, b = 2, 7, a = 1, 8, c = false } do keys = keys .. k .. tostring(v) end\n"
               "assert(keys == '1728a1b2cfalsed4', keys)");
    assert_near(load(text)->cases->c.params[0], first, 0);
    assert_lua("local first = math.random(1 << 40) math.randomseed(0) assert(first == math.random(1 << 40))");
}

TEST(print_goes_to_stderr)
{
    const int original = dup(STDERR_FILENO), capture = open("stderr.txt", O_RDWR | O_CREAT, 0600);
    dup2(capture, STDERR_FILENO);
    assert_lua("print('rows', 3)");
    dup2(original, STDERR_FILENO);
    char text[16] = "";
    assert_int_equal(pread(capture, text, sizeof text - 1, 0), 7);
    assert_string_equal(text, "rows\t3\n");
    close(capture);
    close(original);
}

static int run_owner(lua_State *lua)
{
    ug_sandbox_do(lua, "t.lua", ug_sandbox_of(lua)->owner);
    return 0;
}

static void assert_stopped(ug_limits limits, char *text, const char *message)
{
    ug_error error;
    assert_false(ug_sandbox_run(&(ug_sandbox){limits, "t.lua", text}, run_owner, &error));
    assert_string_equal(error.message, message);
}

TEST(pcall_cannot_swallow_a_limit)
{
    char spin[] = "while true do pcall(pcall, function()\nwhile true do end end) end";
    char hoard[] = "while true do pcall(string.rep, 'x', 1 << 21) end";
    assert_stopped((ug_limits){100000, 60, 1 << 20}, spin,
                   "t.lua:2: still running at the limit of 100000 Lua instructions");
    assert_stopped((ug_limits){INT64_MAX, 0.05, 1 << 20}, spin, "t.lua:2: still running at the limit of 0.05 s");
    assert_stopped((ug_limits){100000, 60, 1 << 20}, hoard, "t.lua: needs more memory than the limit of 1.00 MiB");
    assert_stopped((ug_limits){100000, 60, 16}, hoard, "t.lua: no memory to start Lua");
}

TEST(one_endless_library_call_ends_the_process)
{
    char match[] = "return ('a'):rep(99):find(('a*'):rep(30) .. 'b')", said[100] = "";
    int ends[2], status = 0;
    assert_int_equal(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
        ug_error error;
        dup2(ends[1], STDERR_FILENO);
        setrlimit(RLIMIT_CPU, &(struct rlimit){20, 20});
        _exit(ug_sandbox_run(&(ug_sandbox){{INT64_MAX, 0.05, 1 << 20}, "t.lua", match}, run_owner, &error));
    }
    close(ends[1]);
    assert_true(read(ends[0], said, sizeof said - 1) > 0);
    assert_string_equal(said, "ulpgate: t.lua: still in one library call at the limit of 0.05 s\n");
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 2);
    close(ends[0]);
}

TEST(suites_run_under_the_stated_limits)
{
    assert_refused("sweep { op = 'cube', rows = 1, cols = 1, where = function()\nwhile true do end end }",
                   "s.lua:2: still running at the limit of 200000000 Lua instructions");
    assert_refused("sweep { op = 'cube', rows = 1, cols = 1, where = function() return ('x'):rep(1 << 29) end }",
                   "s.lua: needs more memory than the limit of 256 MiB");
}

TEST(a_suite_must_be_a_text_file)
{
    assert_contains(refusal_of_file("absent.lua", NULL), "absent.lua: No such file");
    assert_contains(refusal_of_file(SUITE_FOLDER, NULL), "Is a directory");
    write_bytes("s.lua", "\xFF\xFEs\0", 4);
    assert_contains(refusal_of_file("s.lua", NULL), "s.lua: this is UTF-16; save it as UTF-8");
    write_bytes("s.lua", "a\0b", 3);
    assert_contains(refusal_of_file("s.lua", NULL), "s.lua: not a text file");
    assert_int_equal(truncate("s.lua", 17 << 20), 0);
    assert_contains(refusal_of_file("s.lua", NULL), "s.lua: larger than the limit of 16.0 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_suite_cannot_reach_the_machine),
        cmocka_unit_test(ordinary_lua_works),
        cmocka_unit_test(lua_errors_keep_their_line),
        cmocka_unit_test(a_suite_gives_the_same_cases_every_time),
        cmocka_unit_test(print_goes_to_stderr),
        cmocka_unit_test(pcall_cannot_swallow_a_limit),
        cmocka_unit_test(one_endless_library_call_ends_the_process),
        cmocka_unit_test(suites_run_under_the_stated_limits),
        cmocka_unit_test(a_suite_must_be_a_text_file),
    };
    return cmocka_run_group_tests(tests, enter_suite_folder, leave_folder);
}

#include "loading.h"

#include "core/safetensors.h"

#define TOY "sweep { op = 'toy', rows = 2, cols = 3, "

TEST(a_sweep_has_defaults)
{
    assert_ids(TOY "}", "toy/bf16/rows=2,cols=3/normal");
    const ug_suite *suite = load(TOY "}");
    assert_string_equal(suite->text, TOY "}");
    assert_true(suite->cases->timed && !suite->cases->kernels.count && !suite->cases->archs.count);
}

TEST(lists_multiply_in_a_fixed_order)
{
    assert_ids("sweep { cols = { 4, 3 }, rows = { 2, 1 }, op = 'cube' }",
               "cube/bf16/rows=2,cols=4/normal cube/bf16/rows=2,cols=3/normal "
               "cube/bf16/rows=1,cols=4/normal cube/bf16/rows=1,cols=3/normal");
    assert_ids("sweep { dtype = { 'F32', 'torch.float16' }, op = { 'cube', 'toy' }, rows = 1, cols = 2^10 }",
               "cube/f32/rows=1,cols=1024/normal cube/f16/rows=1,cols=1024/normal "
               "toy/f32/rows=1,cols=1024/normal toy/f16/rows=1,cols=1024/normal");
    assert_ids(TOY "inputs = { 'zeros', 'normal' }, strides = { 'odd', 'dense' }, eps = 0.1 }",
               "toy/bf16/rows=2,cols=3,eps=0.1,strides=odd/zeros toy/bf16/rows=2,cols=3,eps=0.1,strides=odd/normal "
               "toy/bf16/rows=2,cols=3,eps=0.1/zeros toy/bf16/rows=2,cols=3,eps=0.1/normal");
}

TEST(edges_are_the_constructed_patterns_that_fit)
{
    assert_ids("sweep { op = 'toy', rows = 1, cols = { 3, 4 }, inputs = 'edges' }",
               "toy/bf16/rows=1,cols=3/zeros toy/bf16/rows=1,cols=4/zeros toy/bf16/rows=1,cols=4/sparse");
}

TEST(where_sees_the_case_before_it_is_checked)
{
    assert_ids(TOY "block = { 2, 3 }, inputs = 'edges', where = function(case)\n"
                   "  assert(case.op == 'toy' and case.dtype == 'bf16' and case.strides == 'dense')\n"
                   "  assert(math.type(case.rows) == 'integer' and case.eps == 1e-6 and case.reduction == 'mean')\n"
                   "  return case.rows % case.block == 0 and case.inputs == 'zeros'\n"
                   "end }",
               "toy/bf16/rows=2,cols=3,block=2/zeros");
}

TEST(kernels_and_archs_go_with_each_case)
{
    const ug_suite *suite = load("sweep { op = { 'toy', 'cube' }, rows = 1, cols = 1, timed = false,\n"
                                 "  kernels = { 'slow?', 'fast', 'fast' }, arch = { 'host', 'sm_100', 'gfx90a' } }");
    const ug_suite_case *cases = suite->cases;
    assert_true(cases[0].kernels.count == 2 && cases[1].kernels.count == 2 && !cases[1].timed);
    assert_string_equal(cases[0].kernels.items[0], "slow");
    assert_string_equal(cases[1].archs.items[2], "gfx90a");
    assert_string_equal(load(TOY "kernels = 'liger?' }")->cases->kernels.items[0], "liger");
    assert_refused(TOY "kernels = 'liger?', eps = 'tiny' }", "eps must be a number");
}

TEST(misspelt_words_get_their_line_and_a_suggestion)
{
    static const char *const samples[][2] = {
        {"sweep {\nrows = 1,\nop = 'tyo' }", "s.lua:3: unknown op 'tyo'; did you mean 'toy'?"},
        {"sweep {\nrows = 1,\nopp = 'toy' }", "s.lua:3: unknown key 'opp'; did you mean 'op'?"},
        {TOY "\nblok = 1 }", "s.lua:2: unknown toy param or sweep key 'blok'; did you mean 'block'?"},
        {TOY "\nkernel = 'fast' }", "s.lua:2: unknown toy param or sweep key 'kernel'; did you mean 'kernels'?"},
        {TOY "dtype = {\n'f32',\n\"bf61\" } }", "s.lua:3: unknown dtype 'bf61'; did you mean 'bf16'?"},
        {TOY "\ninputs = 'egdes' }", "s.lua:2: unknown input pattern 'egdes'; did you mean 'edges'?"},
        {TOY "\nreduction = 'non' }", "s.lua:2: unknown reduction 'non'; did you mean 'none'?"},
        {TOY "\nstrides = 'od' }", "s.lua:2: unknown strides 'od'; did you mean 'odd'?"},
        {TOY "kernels = { 'fast',\n'slwo' } }", "s.lua:2: unknown toy kernel 'slwo'; did you mean 'slow'?"},
        {TOY "\narch = 'sm90' }", "s.lua:2: an arch is written like host, sm_90 or gfx942, not 'sm90'"},
        {TOY "where = function(c)\nreturn c.colls end }", "s.lua:2: unknown case field 'colls'; did you mean 'cols'?"},
        {"\nsweeep {}", "s.lua:2: unknown global 'sweeep'; did you mean 'sweep'?"},
    };
    assert_all_refused(samples);
}

TEST(the_line_is_found_past_comments_strings_and_other_calls)
{
    static const char *const samples[][2] = {
        {TOY "-- eps = 'x' }\n--[==[ ]] eps = 'x'\n]==] arch = [[host]],\neps =\n'x' }", "s.lua:5: eps must"},
        {"\xEF\xBB\xBF" TOY "\r\n\r\n block = { 1,\r\n 1.5 } }\r\n", "s.lua:4: block must be an integer"},
        {"sweep({ op = 'toy', where = function(c) return c.eps ~= '}\\'' end,\neps = 'x' })", "s.lua:2: eps must"},
        {"local x = 'y'\n" TOY "\neps = x,\narch = 'host' }", "s.lua:3: eps must"},
        {"local t = { op = 'toy', eps = 'x' }\nsweep(t)\nlocal u = { eps = 'x' }", "s.lua:2: eps must"},
    };
    assert_all_refused(samples);
}

TEST(malformed_sweeps_are_refused)
{
    static const char *const samples[][2] = {
        {"local x = 1", "s.lua: the suite has no sweep"},
        {"sweep 'toy'", "s.lua:1: sweep takes one table"},
        {"sweep(setmetatable({}, { __index = { op = 'toy' } }))", "sweep takes a plain table"},
        {"sweep {}", "s.lua:1: sweep needs op"},
        {"sweep { op = 'toy', rows = 1 }", "s.lua:1: toy needs cols"},
        {TOY "4 }", "sweep has a value with no key; a list needs braces"},
        {TOY "\neps = {} }", "s.lua:2: eps is an empty list"},
        {TOY "eps = { 1, nil, 2 } }", "eps has a hole: item 2 is nil"},
        {TOY "eps = { 1, { 2 } } }", "eps has a list inside its list"},
        {TOY "eps = models.qwen3_8b }", "eps must be a value or a list, not a table with named fields"},
        {TOY "eps = true }", "eps must be a number, not 'true'"},
        {TOY "eps = file('x') }", "eps takes a string or a number or a boolean, not a file()"},
        {TOY "dtype = 16 }", "dtype takes a string, not a number"},
        {TOY "timed = 'no' }", "timed takes a boolean, not a string"},
        {TOY "timed = { true, false } }", "timed takes one value, not a list"},
        {TOY "where = true }", "where takes a function, not a boolean"},
        {TOY "block = 3 }", "s.lua:1: toy/bf16/rows=2,cols=3,block=3/normal: block must divide rows; `where` can"},
        {TOY "\ninputs = 'sparse' }", "s.lua:2: toy/bf16/rows=2,cols=3/sparse: needs 4 columns; `where` can"},
        {TOY "\nwhere = function() end }", "s.lua:2: the sweep has no cases: `where` prunes them all"},
        {"sweep { op = 'cube', rows = 1, cols = 1, inputs = 'edges' }", "no cases: no edge pattern fits"},
        {TOY "where = function()\n" ANY_SWEEP "end }", "s.lua:2: sweep cannot be called from `where`"},
        {ANY_SWEEP "pcall(sweep, { op = 'tyo' })", "s.lua:2: unknown op 'tyo'"},
    };
    assert_all_refused(samples);
}

TEST(the_case_count_is_limited)
{
#define THOUSAND "local n = {} for i = 1, 1000 do n[i] = i end\n"
    assert_refused(THOUSAND "sweep { op = 'toy', rows = n, cols = n, eps = n }",
                   "s.lua:2: the lists multiply to 1000000000 cases; the limit is 1000000");
    assert_refused(THOUSAND "while true do sweep { op = 'cube', rows = n, cols = 1, kernels = 'absent?' } end",
                   "s.lua:2: the suite has more cases than the limit of 1000000");
}

static void save_inputs(const char *path)
{
    int64_t zeros[6] = {0};
    ug_named_tensor tensors[] = {{"x", {zeros, UG_F16, 2, {2, 3}}},
                                 {"d_y", {zeros, UG_F16, 2, {2, 3}}},
                                 {"weight", {zeros, UG_F16, 1, {3}}},
                                 {"target", {zeros, UG_I64, 1, {2}}}};
    ug_error error;
    assert_true(ug_safetensors_write(path, &(ug_bundle){tensors, 4, {(char *[]){"eps=0.5"}, 1}}, &error));
}

#define FROM_FILE "sweep { op = 'toy', inputs = file('a.st'), "

TEST(a_file_gives_dims_and_dtype)
{
    save_inputs(SUITE_FOLDER "a.st");
    assert_ids(FROM_FILE "strides = 'odd' }", "toy/f16/rows=2,cols=3,eps=0.5,strides=odd/file:a.st");
    assert_string_equal(load(FROM_FILE "}")->cases->c.file, SUITE_FOLDER "a.st");
    assert_ids(TOY "eps = 1, inputs = { file('a.st'), 'normal', file('./a.st') } }",
               "toy/f16/rows=2,cols=3,eps=1/file:a.st toy/bf16/rows=2,cols=3,eps=1/normal "
               "toy/f16/rows=2,cols=3,eps=1/file:a.st");
    assert_ids(FROM_FILE "block = { 2, 3 }, where = function(c) return c.block < 3 and c.cols == 3 end }",
               "toy/f16/rows=2,cols=3,block=2,eps=0.5/file:a.st");
}

TEST(a_file_that_does_not_fit_the_sweep_is_refused)
{
    static const char *const samples[][2] = {
        {FROM_FILE "rows = 4 }", "s.lua:1: suites/a.st: rows is set to 4, but the shapes give 2"},
        {FROM_FILE "dtype = 'bf16' }", "suites/a.st: dtype is set to bf16, but the tensors are f16"},
        {FROM_FILE "block = 3, where = function(c) return c.rows > 0 end }", "suites/a.st: block must divide rows"},
        {FROM_FILE "where = function(c) return c.row end }", "unknown case field 'row'"},
        {"sweep { op = 'toy',\ninputs = file('b.st') }", "s.lua:2: suites/b.st: No such file"},
        {FROM_FILE "}\nsweep { op = 'toy', inputs = file('../a.st') }",
         "s.lua:2: suites/a.st and suites/../a.st would share an id"},
    };
    save_inputs(SUITE_FOLDER "a.st");
    save_inputs("a.st");
    assert_all_refused(samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sweep_has_defaults),
        cmocka_unit_test(lists_multiply_in_a_fixed_order),
        cmocka_unit_test(edges_are_the_constructed_patterns_that_fit),
        cmocka_unit_test(where_sees_the_case_before_it_is_checked),
        cmocka_unit_test(kernels_and_archs_go_with_each_case),
        cmocka_unit_test(misspelt_words_get_their_line_and_a_suggestion),
        cmocka_unit_test(the_line_is_found_past_comments_strings_and_other_calls),
        cmocka_unit_test(malformed_sweeps_are_refused),
        cmocka_unit_test(the_case_count_is_limited),
        cmocka_unit_test(a_file_gives_dims_and_dtype),
        cmocka_unit_test(a_file_that_does_not_fit_the_sweep_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_suite_folder, leave_folder);
}

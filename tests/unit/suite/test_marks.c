#include "loading.h"

TEST(same_bits_keeps_optional_kernels)
{
    const ug_suite *suite =
        load(ANY_SWEEP "same_bits { op = 'cube', kernels = { 'fast', 'slow?' } }\n"
                       "same_bits { op = 'toy', kernels = { 'fast', 'slow?', 'x?' }, outputs = 'd_x' }");
    assert_int_equal(suite->num_same_bits, 2);
    assert_string_equal(suite->same_bits[1].op->name, "toy");
    assert_int_equal(suite->same_bits[1].kernels.count, 3);
    assert_string_equal(suite->same_bits[1].outputs.items[0], "d_x");
}

TEST(known_records_its_place)
{
    const ug_suite *suite = load(ANY_SWEEP "known {\nid = 'toy/*/fast', reason = 'drops the tail' }\n"
                                           "known { id = '*/slow', reason = 'rounds twice' }");
    assert_int_equal(suite->num_known, 2);
    assert_string_equal(suite->known->glob, "toy/*/fast");
    assert_string_equal(suite->known->reason, "drops the tail");
    assert_string_equal(suite->known->place, "s.lua:2");
}

TEST(planted_marks_each_kernel)
{
    const ug_suite *suite = load(ANY_SWEEP "planted { op = 'toy', kernels = { 'slow', 'absent?' }, twin = 'fast' }");
    assert_int_equal(suite->num_known, 2);
    assert_string_equal(suite->known[1].glob, "toy/*/absent");
    assert_string_equal(suite->known[1].twin, "fast");
}

#define SAME "same_bits { op = 'toy', kernels = { 'fast', 'slow' }, "

TEST(malformed_marks_are_refused)
{
    static const char *const samples[][2] = {
        {"same_bits { op = 'toy' }", "s.lua:1: same_bits needs kernels"},
        {"same_bits { op = 'tyo', kernels = { 'a', 'b' } }", "unknown op 'tyo'"},
        {"same_bits { op = 'toy', kernels = { 'fast', 'fast?' } }", "needs two or more different kernels"},
        {"same_bits { op = 'cube', kernels = { 'fast', 'slow' } }", "unknown cube kernel 'slow'"},
        {SAME "\noutput = 'y' }", "s.lua:2: unknown key 'output'; did you mean 'outputs'?"},
        {SAME "\noutputs = 'dx' }", "s.lua:2: unknown output 'dx'; did you mean 'd_x'?"},
        {SAME "outputs = 'weight' }", "unknown output 'weight'; the choices are y, loss, pred, d_x"},
        {"while true do " SAME "} end", "more than the limit of 10000 uses of same_bits"},
        {"known { id = '*' }", "s.lua:1: known needs reason"},
        {"known { id = '*',\nreason = '' }", "s.lua:2: reason is empty"},
        {"known { id = '*',\nreson = 'x' }", "s.lua:2: unknown key 'reson'; did you mean 'reason'?"},
        {"known { reason = 'x',\nid = 'tyo/*' }", "s.lua:2: unknown op 'tyo'; did you mean 'toy'?"},
        {"while true do known { id = '*', reason = 'x' } end", "more than the limit of 10000 uses of known"},
        {"same_bits { op = 'toy', kernels = { 'fast', 's*' } }", "same_bits takes kernels by name, not by a glob"},
        {"planted { op = 'toy', kernels = 'slow' }", "s.lua:1: planted needs twin"},
        {"planted { op = 'toy', kernels = 'slow',\ntwin = 'fsat' }", "s.lua:2: unknown toy kernel 'fsat'"},
        {"planted { op = 'toy', kernels = 'slow', twin = 'slow' }", "slow cannot be its own twin"},
        {"assert_close { atol = 1, rtol = 1 }", "assert_close needs name"},
        {"assert_close { name = 'a', atol = 1 }", "takes both atol and rtol, or neither"},
        {"assert_close { name = 'a', atol = 1,\nrtol = -1 }", "s.lua:2: rtol must be finite and not negative"},
        {"assert_close { name = 'a', id = 'tyo/*' }", "unknown op 'tyo'"},
    };
    assert_all_refused(samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(same_bits_keeps_optional_kernels),
        cmocka_unit_test(known_records_its_place),
        cmocka_unit_test(planted_marks_each_kernel),
        cmocka_unit_test(malformed_marks_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_suite_folder, leave_folder);
}

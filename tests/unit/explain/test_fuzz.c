/* A stored result's params and command line, when damaged, are refused or give a case. */
#include "fuzzing.h"
#include "toy_ops.h"

#include "explain/stored.h"

TEST(params_and_commands)
{
    char params[] = "rows=6,cols=4,block=3,eps=1e-05,reduction=none,strides=odd";
    char command[] = "ulpgate check toy 'a b'\\''c.npz' --map=x=h --map y=out --python";
    const ug_ops ops = {(const ug_op *[]){&toy, &cube}, 2};
    const long rounds = fuzz_rounds(1000);
    long accepted = 0;
    for (long round = 0; round < rounds; round++) {
        const sample text = damaged((sample){params, strlen(params)}),
                     line = damaged((sample){command, strlen(command)});
        const ug_result result = {.op = "toy", .dtype = "bf16", .params = text.bytes, .inputs = "sparse"};
        ug_error error = {""};
        ug_case c;
        const bool ok = ug_stored_case(&result, &ops, &c, &error);
        assert_true(ok ? ug_case_check(&c, &error) : *error.message != '\0');
        accepted += ok;
        ug_names words = ug_stored_words(line.bytes), map = ug_stored_values(&words, "--map");
        assert_true(map.count <= words.count);
        ug_names_free(&words);
        ug_names_free(&map);
        free(text.bytes);
        free(line.bytes);
    }
    assert_mixed("params", accepted, rounds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(params_and_commands)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

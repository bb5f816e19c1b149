/* Bools, optional tensors and chosen dtypes. */
#include "testing.h"
#include "toy_ops.h"

#include "op/links.h"
#include "op/saved.h"

#include <stdlib.h>

enum { N, BIAS, PARTS, STATE_DTYPE };
enum { X, B, STATE, SIZES, Y, D_B };

static const ug_op linked = {
    .size = sizeof(ug_op),
    .name = "linked",
    .params = (const ug_param[]){{"n", UG_DIM},
                                 {"bias", UG_BOOL},
                                 {"parts", UG_INT},
                                 {"state_dtype", UG_CHOICE, .choices = (const char *const[]){"T", "f32", "f16", NULL}},
                                 {NULL}},
    .tensors = (const ug_tensor_spec[]){{"x", UG_INPUT, UG_T, "n"},
                                        {"bias", UG_INPUT, UG_T, "n"},
                                        {"state", UG_INPUT, UG_NO_DTYPE, "n"},
                                        {"sizes", UG_INPUT, UG_I64, "parts"},
                                        {"y", UG_OUTPUT, UG_T, "n"},
                                        {"d_bias", UG_GRADIENT, UG_T, "n"},
                                        {NULL}},
    .contracts = toy_contracts,
    .patterns = (const ug_pattern[]){{"normal", .random = true}, {NULL}},
    .floor = toy_floor,
    .reference = toy_reference,
    .links =
        (const ug_link[]){{"bias", "bias d_bias"}, {"parts", "sizes"}, {"state_dtype", "state", UG_SETS_DTYPE}, {NULL}},
};

static ug_error error;

TEST(params_decide_which_tensors_there_are_and_their_dtypes)
{
    ug_case c = ug_case_of(&linked);
    c.params[N] = 5;
    const ug_tensor absent = ug_case_tensor(&c, D_B);
    assert_true(!ug_present(&absent) && ug_tensor_count(&absent) == 0);
    assert_int_equal(ug_case_dtype(&c, STATE), UG_BF16);
    assert_int_equal(ug_case_elements(&c), 5);

    assert_true(ug_case_set_text(&c, BIAS, "True", &error) && ug_case_set_text(&c, STATE_DTYPE, "f32", &error));
    assert_int_equal(ug_case_dtype(&c, STATE), UG_F32);
    assert_int_equal(ug_case_elements(&c), 10);
    char *id = ug_case_id(&c);
    assert_string_equal(id, "linked/bf16/n=5,bias=true,state_dtype=f32/normal");
    free(id);

    assert_false(ug_case_set_number(&c, BIAS, 2, &error));
    assert_string_equal(error.message, "bias must be true or false, not '2'");
    assert_false(ug_case_set_number(&c, PARTS, -1, &error));
    assert_contains(error.message, "parts must not be negative");
}

/* The params, or else the error, for bf16 x and y, a state of this dtype, and the other tensors named. */
static void assert_binds(ug_dtype state_dtype, const char *others, const char *settings, const char *expected)
{
    static int64_t zeros[3];
    ug_named_tensor tensors[6] = {
        {"x", {zeros, UG_BF16, 1, {3}}}, {"y", {zeros, UG_BF16, 1, {3}}}, {"state", {zeros, state_dtype, 1, {3}}}};
    ug_bundle bundle = {tensors, 3};
    ug_names names = ug_names_split(others), list = ug_names_split(settings);
    for (int64_t i = 0; i < names.count; i++)
        tensors[bundle.count++] = (ug_named_tensor){names.items[i], {zeros, UG_BF16, 1, {3}}};
    ug_saved saved;
    if (ug_saved_bind(&saved, &linked, "step", &bundle, &list, UG_SAVED_OUTPUTS, &error)) {
        char *params = ug_case_params(&saved.c);
        assert_string_equal(params, expected);
        assert_int_equal(saved.tensors[B].data != NULL, ug_int(&saved.c, BIAS));
        free(params);
    } else {
        assert_string_equal(error.message + strlen("step: "), expected);
    }
    ug_saved_close(&saved);
    ug_names_free(&names);
    ug_names_free(&list);
}

TEST(saved_tensors_set_the_params)
{
    assert_binds(UG_BF16, "", "", "n=3");
    assert_binds(UG_F16, "bias", "", "n=3,bias=true,state_dtype=f16");
    assert_binds(UG_F32, "bias d_bias sizes", "bias=true", "n=3,bias=true,parts=3,state_dtype=f32");
    assert_binds(UG_BF16, "", "state_dtype=f32", "n=3,state_dtype=f32");
    assert_binds(UG_BF16, "d_bias", "", "an input is missing: bias");
    assert_binds(UG_BF16, "", "bias=true", "bias is set to true, but the tensor bias is missing");
    assert_binds(UG_BF16, "bias", "bias=false", "bias is set to false, but the tensor bias is given");
    assert_binds(UG_BF16, "sizes", "parts=2", "sizes has shape [3], but with n=3,parts=2 it should be [2]");
    assert_binds(UG_BF16, "Bias", "", "'Bias' looks like bias, which is absent; rename or remove it");
}

static void assert_malformed(const ug_link *links, const char *message)
{
    ug_op op = linked;
    op.links = links;
    assert_false(ug_links_check(&op, &error));
    assert_contains(error.message, message);
}

TEST(malformed_links_are_refused)
{
    assert_true(ug_links_check(&linked, &error));
    assert_malformed(NULL, "state needs either a dtype or a link");
    assert_malformed((ug_link[]){{"bais", "bias"}, {NULL}}, "unknown param 'bais'");
    assert_malformed((ug_link[]){{"bias", "bais"}, {NULL}}, "unknown tensor 'bais'");
    assert_malformed((ug_link[]){{"n", "bias"}, {NULL}}, "must be a bool or an integer");
    assert_malformed((ug_link[]){{"bias", "state", UG_SETS_DTYPE}, {NULL}}, "must be a choice");
    assert_malformed((ug_link[]){{"bias", "bias"}, {"parts", "bias"}, {NULL}}, "bias has another link");
}

TEST(an_op_from_before_links_still_loads)
{
    ug_op *old = ug_alloc(1, sizeof *old);
    *old = cube;
    old->size = offsetof(ug_op, links);
    old->links = linked.links; /* stands for whatever follows the struct */
    ug_ops ops = {0};
    assert_true(ug_ops_add(&ops, old, &error));
    assert_null(ug_links_of(old)->name);
    ug_ops_free(&ops);
    free(old);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(params_decide_which_tensors_there_are_and_their_dtypes),
        cmocka_unit_test(saved_tensors_set_the_params),
        cmocka_unit_test(malformed_links_are_refused),
        cmocka_unit_test(an_op_from_before_links_still_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

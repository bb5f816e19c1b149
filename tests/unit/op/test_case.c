#include "testing.h"
#include "toy_ops.h"

#include "core/tensor.h"

#include <stdlib.h>

static ug_error error;

#define assert_refused(call, text)                                                                                     \
    do {                                                                                                               \
        assert_false(call);                                                                                            \
        assert_contains(error.message, text);                                                                          \
    } while (0)

static ug_case toy_case(double rows, double cols)
{
    ug_case c = ug_case_of(&toy);
    assert_true(ug_case_set_number(&c, TOY_ROWS, rows, &error) && ug_case_set_number(&c, TOY_COLS, cols, &error));
    return c;
}

static void assert_id(const ug_case *c, const char *wanted)
{
    char *id = ug_case_id(c);
    assert_string_equal(id, wanted);
    free(id);
}

TEST(an_id_has_the_dims_and_what_is_not_at_its_default)
{
    ug_case c = toy_case(129, 4097);
    assert_true(ug_case_set_text(&c, TOY_EPS, "0.000001", &error));
    assert_id(&c, "toy/bf16/rows=129,cols=4097/normal");
    assert_true(ug_case_set_text(&c, TOY_REDUCTION, "none", &error));
    assert_true(ug_case_set_number(&c, TOY_EPS, -0.0, &error));
    assert_true(ug_case_set_dtype(&c, "torch.float16", &error));
    assert_true(ug_case_set_strides(&c, "odd", &error));
    assert_id(&c, "toy/f16/rows=129,cols=4097,eps=0,reduction=none,strides=odd/normal");
    c = toy_case(1, 2);
    c.pattern = NULL;
    c.file = "runs/step 100.safetensors";
    assert_id(&c, "toy/bf16/rows=1,cols=2/file:step 100.safetensors");
}

TEST(look_ups_find_a_name_or_suggest_one)
{
    const ug_ops ops = {(const ug_op *[]){&toy, &cube}, 2};
    assert_ptr_equal(ug_find_op(&ops, "cube", &error), &cube);
    assert_ptr_equal(ug_find_pattern(&toy, "zeros", &error), &toy.patterns[1]);
    assert_int_equal(ug_find_param(&toy, "eps", &error), TOY_EPS);
    assert_int_equal(ug_find_tensor(&toy, "d_x", &error), TOY_D_X);
    assert_refused(ug_find_op(&ops, "cueb", &error), "unknown op 'cueb'; did you mean 'cube'?");
    assert_refused(ug_find_op(&ops, "attention", &error), "the choices are toy, cube");
    assert_refused(ug_find_op(&(ug_ops){0}, "toy", &error), "there are none");
    assert_refused(ug_find_pattern(&toy, "zeroes", &error), "did you mean 'zeros'?");
    assert_refused(ug_find_param(&toy, "epsilon", &error) >= 0, "did you mean 'eps'?");
    assert_refused(ug_find_tensor(&toy, "weights", &error) >= 0, "did you mean 'weight'?");
}

TEST(setters_refuse_the_wrong_kind_of_value)
{
    static const struct {
        int param;
        const char *text, *message;
    } samples[] = {
        {TOY_ROWS, "0", "rows must be at least 1, not 0"},
        {TOY_ROWS, "1.5", "rows must be an integer below 2^53, not 1.5"},
        {TOY_BLOCK, "1e16", "block must be an integer below 2^53"},
        {TOY_EPS, "1e39", "eps must be finite in f32"},
        {TOY_EPS, "nan", "eps must be finite in f32, not nan"},
        {TOY_EPS, "1e-5f", "eps must be a number, not '1e-5f'"},
        {TOY_EPS, "", "eps must be a number, not ''"},
        {TOY_REDUCTION, "maen", "unknown reduction 'maen'; did you mean 'mean'?"},
    };
    ug_case c = toy_case(2, 3);
    for (int i = 0; i < UG_COUNT(samples); i++)
        assert_refused(ug_case_set_text(&c, samples[i].param, samples[i].text, &error), samples[i].message);
    assert_refused(ug_case_set_number(&c, TOY_REDUCTION, 1, &error), "unknown reduction '1'");
    assert_refused(ug_case_set_dtype(&c, "f64", &error), "a case's dtype is bf16, f16 or f32, not f64");
    assert_refused(ug_case_set_dtype(&c, "bfloat", &error), "unknown dtype 'bfloat'");
    assert_refused(ug_case_set_strides(&c, "paded", &error), "did you mean 'padded'?");
    assert_id(&c, "toy/bf16/rows=2,cols=3/normal");
}

TEST(a_case_is_checked_as_a_whole)
{
    ug_case c = ug_case_of(&toy);
    assert_refused(ug_case_check(&c, &error), "toy needs rows");
    c = toy_case(0x1p40, 0x1p40);
    assert_refused(ug_case_check(&c, &error), "x would have 1.21e+24 elements; the limit is 2^48");
    c = toy_case(4, 3);
    assert_true(ug_case_check(&c, &error));
    assert_null(ug_case_unfit(&c));
    c.pattern = ug_find_pattern(&toy, "sparse", &error);
    assert_string_equal(ug_case_unfit(&c), "needs 4 columns");
    c.params[TOY_BLOCK] = 3;
    assert_refused(ug_case_check(&c, &error), "block must divide rows");
}

TEST(shapes_follow_the_params)
{
    ug_case c = toy_case(6, 5);
    c.params[TOY_BLOCK] = 2;
    ug_tensor tensors[UG_MAX_TENSORS];
    ug_case_tensors(&c, tensors);
    assert_string_equal(ug_show_shape(&tensors[TOY_X]).text, "[6, 5]");
    assert_string_equal(ug_show_shape(&tensors[TOY_PRED]).text, "[3]");
    assert_int_equal(tensors[TOY_LOSS].rank, 0);
    assert_true(tensors[TOY_X].dtype == UG_BF16 && tensors[TOY_LOSS].dtype == UG_F32);
    assert_int_equal(ug_case_elements(&c), 30 + 1 + 3 + 30);
    c.params[TOY_REDUCTION] = 1;
    assert_int_equal(ug_case_tensor(&c, TOY_LOSS).shape[0], 6);
}

TEST(each_matrix_has_a_pitch_of_its_own)
{
    ug_case c = toy_case(2, 64);
    assert_int_equal(ug_case_pitch(&c, TOY_X), 64);
    for (c.strides = UG_PADDED; c.strides <= UG_ODD; c.strides++) {
        const int64_t x = ug_case_pitch(&c, TOY_X), y = ug_case_pitch(&c, TOY_Y);
        assert_true(x > 64 && y > 64 && x != y);
        assert_true(c.strides == UG_PADDED ? x % 64 == 0 && y % 64 == 0 : x % 2 == 1 && y % 2 == 1);
        assert_int_equal(ug_case_pitch(&c, TOY_WEIGHT), 64);
    }
}

TEST(terms_are_a_contract_and_its_modifier)
{
    static const char *const samples[][2] = {{NULL, "plain"}, {"+serial", "plain+serial"}, {"wide", "wide"}};
    ug_terms terms;
    for (int i = 0; i < UG_COUNT(samples); i++) {
        assert_true(ug_terms_parse(&toy, samples[i][0], &terms, &error));
        assert_string_equal(ug_show_terms(terms).text, samples[i][1]);
    }
    const ug_case narrow = toy_case(1, 3);
    assert_string_equal(ug_terms_unfit(terms, &narrow), "needs 4 columns");
    assert_refused(ug_terms_parse(&toy, "plian", &terms, &error), "did you mean 'plain'?");
    assert_refused(ug_terms_parse(&toy, "plain+seria", &terms, &error), "unknown contract modifier 'seria'");
}

TEST(malformed_ops_are_refused)
{
    ug_ops ops = {0};
    assert_true(ug_ops_add(&ops, &toy, &error));
    assert_refused(ug_ops_add(&ops, &toy, &error), "op 'toy' is defined twice");
    ug_op op = cube;
    op.size = 8;
    assert_refused(ug_ops_add(&ops, &op, &error), "an op's `size` is 8");
    op = cube;
    op.reference = NULL;
    assert_refused(ug_ops_add(&ops, &op, &error), "op 'cube' needs a name, params");
    op = cube;
    ug_tensor_spec tensors[UG_MAX_TENSORS + 2] = {{"x", UG_INPUT, UG_T, "rows col"}};
    op.tensors = tensors;
    assert_refused(ug_ops_add(&ops, &op, &error), "the shape of x: unknown param 'col'; did you mean 'cols'?");
    tensors[0].shape = "rows rows rows rows rows rows rows";
    assert_refused(ug_ops_add(&ops, &op, &error), "more than 6 axes");
    for (int t = 0; t <= UG_MAX_TENSORS; t++)
        tensors[t] = cube.tensors[0];
    assert_refused(ug_ops_add(&ops, &op, &error), "has more than 24 params, 24 tensors");
    assert_int_equal(ops.count, 1);
    ug_ops_free(&ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_has_the_dims_and_what_is_not_at_its_default),
        cmocka_unit_test(look_ups_find_a_name_or_suggest_one),
        cmocka_unit_test(setters_refuse_the_wrong_kind_of_value),
        cmocka_unit_test(a_case_is_checked_as_a_whole),
        cmocka_unit_test(shapes_follow_the_params),
        cmocka_unit_test(each_matrix_has_a_pitch_of_its_own),
        cmocka_unit_test(terms_are_a_contract_and_its_modifier),
        cmocka_unit_test(malformed_ops_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

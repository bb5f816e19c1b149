#include "sample_files.h"
#include "toy_ops.h"

#include "core/tensor.h"
#include "op/saved.h"

enum { MOST_TENSORS = 20, MOST_ELEMENTS = 64 };

/* What the test at hand has "saved", and what became of it. */
static ug_named_tensor tensors[MOST_TENSORS];
static int64_t memory[MOST_TENSORS][MOST_ELEMENTS];
static ug_bundle bundle;
static ug_saved saved;
static ug_error error;

/* Adds or replaces a tensor, whose elements count up from 0. */
static ug_named_tensor *put_tensor(const char *name, ug_tensor tensor)
{
    int i = 0;
    while (i < bundle.count && strcmp(tensors[i].name, name) != 0)
        i++;
    bundle.count += i == bundle.count;
    tensor.data = memory[i];
    for (int64_t k = 0; k < ug_tensor_count(&tensor); k++)
        ug_tensor_set(&tensor, k, (double)k);
    tensors[i] = (ug_named_tensor){name, tensor};
    return &tensors[i];
}

#define put(name, dtype, ...)                                                                                          \
    put_tensor(name, (ug_tensor){NULL, dtype, UG_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static void put_inputs(void)
{
    bundle = (ug_bundle){tensors};
    put("x", UG_F16, 6, 4);
    put("weight", UG_F16, 4);
    put("target", UG_I64, 6);
}

static void put_forward(void)
{
    put_inputs();
    put("y", UG_F16, 6, 4);
}

static bool bind(const char *settings, ug_saved_use use)
{
    ug_saved_close(&saved);
    ug_names list = ug_names_split(settings);
    const bool ok = ug_saved_bind(&saved, &toy, "step", &bundle, &list, use, &error);
    ug_names_free(&list);
    return ok;
}

static void assert_bound(const char *settings, const char *params)
{
    if (!bind(settings, UG_SAVED_OUTPUTS))
        fail_msg("%s", error.message);
    char *text = ug_case_params(&saved.c);
    assert_string_equal(text, params);
    free(text);
}

static void assert_refused(const char *settings, const char *message)
{
    assert_false(bind(settings, UG_SAVED_OUTPUTS));
    assert_contains(error.message, "step: ");
    assert_contains(error.message, message);
}

static double element(int tensor, int64_t index)
{
    return ug_tensor_get(&saved.tensors[tensor], index);
}

TEST(the_tensors_give_dims_and_dtype_and_are_not_copied)
{
    put_forward();
    put("optimizer.step", UG_I32, 1)->unreadable = "nobody asks";
    assert_bound("", "rows=6,cols=4");
    assert_int_equal(saved.c.dtype, UG_F16);
    assert_ptr_equal(saved.tensors[TOY_X].data, memory[0]);
    assert_null(saved.tensors[TOY_D_X].data);
    assert_near(element(TOY_D_Y, 23), 0, 0);
    assert_near(element(TOY_D_LOSS, 0), 1, 0);
}

TEST(settings_come_before_metadata)
{
    put_forward();
    bundle.metadata = (ug_names){(char *[]){"format=pt", "eps=0.5", "block=2", "rows=3", "reduction=None"}, 5};
    assert_bound("eps=0.25 cols=4 reduction=none", "rows=6,cols=4,block=2,eps=0.25,reduction=none");
    assert_near(element(TOY_D_LOSS, 5), 1, 0);
    assert_refused("", "in the metadata, unknown reduction 'None'; did you mean 'none'?");
}

TEST(bad_settings_are_refused)
{
    put_forward();
    assert_refused("esp=1", "unknown param 'esp'; did you mean 'eps'?");
    assert_refused("eps", "a setting is PARAM=VALUE, not 'eps'");
    assert_refused("eps=small", "eps must be a number, not 'small'");
    assert_refused("rows=3", "rows is set to 3, but the shapes give 6");
    assert_refused("block=4", "block must divide rows");
}

TEST(batch_axes_fold_and_scalars_may_have_an_axis)
{
    put_forward();
    put("x", UG_F16, 2, 3, 4);
    put("weight", UG_F16, 1, 1, 4);
    put("target", UG_I64, 2, 3, 1);
    put("loss", UG_F32, 1);
    put_tensor("d_loss", (ug_tensor){.dtype = UG_F32});
    assert_bound("", "rows=6,cols=4");
    assert_string_equal(ug_show_shape(&saved.tensors[TOY_X]).text, "[6, 4]");
    assert_int_equal(saved.tensors[TOY_LOSS].rank, 0);
    put("target", UG_I64, 3, 2);
    assert_refused("", "x has shape [2, 3, 4] and target has [3, 2]: their batch axes differ");
}

TEST(a_single_row_needs_no_axis)
{
    put_forward();
    put("x", UG_F16, 4);
    put("y", UG_F16, 4);
    put_tensor("target", (ug_tensor){.dtype = UG_I64});
    assert_bound("", "rows=1,cols=4");
}

TEST(wrong_shapes_are_refused)
{
    put_forward();
    put("pred", UG_I64, 3);
    assert_bound("block=2", "rows=6,cols=4,block=2");
    assert_refused("", "pred has shape [3], but with rows=6,cols=4 it should be [6]");
    put_forward();
    put("loss", UG_F32, 6);
    assert_refused("", "loss has shape [6], but with rows=6,cols=4 it should be []");
    put("y", UG_F16, 4, 6);
    assert_refused("", "y has shape [4, 6], but with rows=6,cols=4 it should be [6, 4]");
    put("x", UG_F16, 0, 4);
    assert_refused("", "x has shape [0, 4]: rows must be at least 1, not 0");
    put_tensor("x", (ug_tensor){.dtype = UG_F16});
    assert_refused("", "x has shape []: it needs the axes (rows cols)");
}

TEST(inputs_convert_when_that_is_exact)
{
    put_forward();
    ug_tensor *weight = &put("weight", UG_F32, 4)->tensor;
    ug_tensor_set(weight, 0, NAN);
    ug_tensor_set(weight, 1, -INFINITY);
    ug_tensor_set(&put("target", UG_I32, 6)->tensor, 1, -100);
    ug_tensor_set(&put("d_loss", UG_BF16, 1)->tensor, 0, 0.75);
    assert_bound("", "rows=6,cols=4");
    for (int t = TOY_X; t <= TOY_D_LOSS; t++)
        assert_int_equal(saved.tensors[t].dtype, ug_case_tensor(&saved.c, t).dtype);
    assert_true(isnan(element(TOY_WEIGHT, 0)) && element(TOY_WEIGHT, 1) == -INFINITY && element(TOY_WEIGHT, 3) == 3);
    assert_near(element(TOY_TARGET, 1), -100, 0);
    assert_near(element(TOY_D_LOSS, 0), 0.75, 0);

    ug_tensor_set(weight, 2, 2049);
    assert_refused("", "weight must be f16, which cannot hold weight[2] = 2049");
    put_forward();
    ug_tensor_set(&put("target", UG_F32, 6)->tensor, 4, NAN);
    assert_refused("", "target must be i64, which cannot hold target[4] = nan");
}

TEST(the_first_input_must_have_a_dtype_that_cases_have)
{
    put_forward();
    put("x", UG_F64, 6, 4);
    assert_refused("", "x sets the dtype: a case's dtype is bf16, f16 or f32, not f64");
    put("x", UG_I32, 6, 4);
    assert_refused("", "x sets the dtype, which is bf16, f16 or f32, but it holds integers");
    put("x", UG_U8, 6, 4)->unreadable = "its dtype, C64, is not supported";
    assert_refused("", "x cannot be read: its dtype, C64, is not supported");
}

TEST(outputs_keep_their_type)
{
    put_forward();
    put("y", UG_F64, 6, 4);
    ug_named_tensor *pred = put("pred", UG_U8, 6);
    assert_bound("", "rows=6,cols=4");
    assert_true(saved.tensors[TOY_Y].dtype == UG_F64 && saved.tensors[TOY_PRED].dtype == UG_U8);

    ug_tensor_set(&pred->tensor, 5, 255);
    pred->tensor.dtype = UG_NO_DTYPE;
    pred->integer_bytes = 1;
    pred->is_signed = true;
    assert_bound("", "rows=6,cols=4");
    assert_true(element(TOY_PRED, 4) == 4 && element(TOY_PRED, 5) == -1);

    put("pred", UG_F32, 6);
    assert_refused("", "pred must be saved in an integer type");
    put("y", UG_I32, 6, 4);
    assert_refused("", "y must be saved in a floating type");
}

TEST(missing_tensors_are_named)
{
    put_inputs();
    assert_refused("", "there is no output to judge; save one or more of y, loss, pred, d_x");
    put("output", UG_F16, 6, 4);
    assert_refused("", "d_x; the other keys are output");
    put("preds", UG_I64, 6);
    assert_refused("", "; should 'preds' be named 'pred'?");
    put("d_x", UG_F16, 6, 4);
    assert_refused("", "an input is missing: d_y");
    tensors[1].name = "weights";
    assert_refused("", "an input is missing: weight, d_y; should 'weights' be named 'weight'?");
}

TEST(a_misspelt_optional_tensor_is_not_taken_for_a_spare_key)
{
    put_forward();
    put("dX", UG_F16, 6, 4);
    assert_refused("", "'dX' looks like d_x, which is absent; rename or remove it");
}

TEST(a_kernel_needs_every_input_and_no_output)
{
    put_inputs();
    assert_false(bind("", UG_SAVED_INPUTS));
    assert_contains(error.message, "an input is missing: d_y");
    put("d_y", UG_F16, 6, 4);
    put("y", UG_I32, 5);
    assert_true(bind("", UG_SAVED_INPUTS));
    assert_null(saved.tensors[TOY_Y].data);
}

TEST(the_op_checks_the_inputs)
{
    put_forward();
    ug_tensor_set(&put("target", UG_I32, 6)->tensor, 0, 4);
    assert_refused("", "the target is too large");
}

TEST(a_file_binds_like_memory)
{
    put_forward();
    bundle.metadata = (ug_names){(char *[]){"eps=0.5"}, 1};
    assert_true(ug_safetensors_write("step.safetensors", &bundle, &error));
    ug_saved_close(&saved);
    assert_true(ug_saved_open(&saved, &toy, "./step.safetensors", NULL, UG_SAVED_OUTPUTS, &error));
    char *id = ug_case_id(&saved.c);
    assert_string_equal(id, "toy/f16/rows=6,cols=4,eps=0.5/file:step.safetensors");
    free(id);
    assert_near(element(TOY_Y, 23), 23, 0);
    ug_saved_close(&saved);
    assert_false(ug_saved_open(&saved, &toy, "step.safetensors", NULL, UG_SAVED_INPUTS, &error));
    assert_string_equal(error.message, "step.safetensors: an input is missing: d_y");
    assert_false(ug_saved_open(&saved, &cube, "absent", NULL, UG_SAVED_INPUTS, &error));
    assert_contains(error.message, "absent: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tensors_give_dims_and_dtype_and_are_not_copied),
        cmocka_unit_test(settings_come_before_metadata),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(batch_axes_fold_and_scalars_may_have_an_axis),
        cmocka_unit_test(a_single_row_needs_no_axis),
        cmocka_unit_test(wrong_shapes_are_refused),
        cmocka_unit_test(inputs_convert_when_that_is_exact),
        cmocka_unit_test(the_first_input_must_have_a_dtype_that_cases_have),
        cmocka_unit_test(outputs_keep_their_type),
        cmocka_unit_test(missing_tensors_are_named),
        cmocka_unit_test(a_misspelt_optional_tensor_is_not_taken_for_a_spare_key),
        cmocka_unit_test(a_kernel_needs_every_input_and_no_output),
        cmocka_unit_test(the_op_checks_the_inputs),
        cmocka_unit_test(a_file_binds_like_memory),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}

/* Each row over its root mean square, times a weight. common/rms.c has the formula. */
#include "common/rms.h"

enum { X, WEIGHT, D_Y, Y, D_X, D_WEIGHT };

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows hidden"},
    [WEIGHT] = {"weight", UG_INPUT, UG_T, "hidden"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows hidden"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows hidden"},
    [D_WEIGHT] = {"d_weight", UG_GRADIENT, UG_T, "hidden"},
    {0},
};

static const ug_point points[] = {RMS_POINTS, {0}};

static const ug_contract contracts[] = {
    {"llama", "the Llama module under autograd; Liger's casting mode llama", {LLAMA_ROUNDINGS}},
    {"f32", "f32 throughout, rounded once on store; Liger's casting mode gemma"},
    {"native", "the forward in T throughout; Liger's casting mode none", {NATIVE_ROUNDINGS}},
    {0},
};

static void normalise_rows(ug_ref *r, ug_span rows)
{
    const rms_rows norm = rms_normalise(r, ug_load(r, X, rows), ug_load(r, WEIGHT, UG_ALL), ug_load(r, D_Y, rows));
    ug_expect(r, Y, rows, norm.y);
    ug_expect(r, D_X, rows, norm.d_x);
    ug_accumulate(r, D_WEIGHT, norm.d_weight);
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, normalise_rows, NULL);
    ug_expect(r, D_WEIGHT, UG_ALL, ug_total(r, D_WEIGHT));
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){5 * (double)ug_tensor_bytes(&inputs[X]), 13 * (double)ug_tensor_count(&inputs[X])};
}

static const ug_pattern patterns[] = {
    {"normal", "x and d_y of deviation 1, w near 1", norm_normal, true},
    NORM_EDGES,
    {0},
};

const ug_op ug_op_rms_norm = {
    .size = sizeof(ug_op),
    .name = "rms_norm",
    .doc = "y = x / sqrt(mean(x^2) + eps) * (weight + offset), along each row",
    .params = rms_params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = norm_check_params,
    .floor = least_work,
    .reference = reference,
};

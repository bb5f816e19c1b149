/* With t = tanh(x / cap):    y = cap t    d_x = d_y (1 - t^2) */
#include <ulpgate/reference.h>

enum { ROWS, COLS, CAP };
enum { X, D_Y, Y, D_X };
enum { AT_TANH };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [COLS] = {"cols", UG_DIM},
    [CAP] = {"cap", UG_FLOAT, 30, "the bound on |y|"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows cols"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows cols"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows cols"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows cols"},
    {0},
};

static const ug_point points[] = {[AT_TANH] = {"tanh", "t, as the forward saves it for the backward"}, {0}};

static const ug_contract contracts[] = {
    {"f32", "f32 throughout, rounded once on store"},
    {"saved", "t is kept in T", {[AT_TANH] = UG_T}},
    {0},
};

static void cap_rows(ug_ref *r, ug_span rows)
{
    ug_val cap = ug_scalar(r, CAP);
    ug_val t = ug_may_round(r, AT_TANH, ug_tanh(r, ug_div(r, ug_load(r, X, rows), cap)));
    ug_val slope = ug_sub(r, ug_constant(r, 1), ug_mul(r, t, t));
    ug_expect(r, Y, rows, ug_mul(r, cap, t));
    ug_expect(r, D_X, rows, ug_mul(r, ug_load(r, D_Y, rows), slope));
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, cap_rows, NULL);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    ug_fill_normal(in, X, 0, ug_float(c, CAP));
    ug_fill_normal(in, D_Y, 0, 1);
}

static void saturated(ug_inputs *in, const ug_case *c)
{
    ug_fill_uniform(in, X, -100 * ug_float(c, CAP), 100 * ug_float(c, CAP));
    ug_fill_normal(in, D_Y, 0, 1);
}

static const ug_pattern patterns[] = {
    {"normal", "x of deviation cap", normal, .random = true},
    {"saturated", "t is mostly 1 or -1, and exp(2 x / cap) overflows", saturated},
    {0},
};

static bool check_params(const ug_case *c, ug_error *error)
{
    return ug_float(c, CAP) > 0 || ug_fail(error, "cap must be positive, but is %g", c->params[CAP]);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){.bytes = 4 * (double)ug_tensor_bytes(&inputs[X]),
                     .flops = 6 * (double)ug_tensor_count(&inputs[X])};
}

const ug_op softcap_op = {
    .size = sizeof(ug_op),
    .name = "softcap",
    .doc = "y = cap * tanh(x / cap)",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = check_params,
    .floor = least_work,
    .reference = reference,
};

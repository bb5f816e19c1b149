/* With P the normal distribution, or its approximation (1 + tanh(k (gate + 0.044715 gate^3))) / 2 for k = sqrt(2 / pi),
 *
 *     y = gate P up        d_gate = d_y up (P + gate P')        d_up = d_y gate P */
#include "common/gated.h"

#include <math.h>

enum { APPROXIMATE = NUM_GATED_PARAMS };
enum { TANH, NONE };
enum { AT_ACTIVATED, AT_D_ACTIVATED };

static const char *const approximations[] = {[TANH] = "tanh", [NONE] = "none", NULL};

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [WIDTH] = {"width", UG_DIM},
    [APPROXIMATE] = {"approximate", UG_CHOICE, TANH, "how the normal distribution is computed", approximations},
    {0},
};

static const ug_point points[] = {
    [AT_ACTIVATED] = {"activated", "gelu(gate), in y and d_up"},
    [AT_D_ACTIVATED] = {"d_activated", "d_y up"},
    {0},
};

static const ug_contract contracts[] = {
    {"eager", "gelu(gate) * up under autograd; Liger", {[AT_ACTIVATED] = UG_T, [AT_D_ACTIVATED] = UG_T}},
    {"f32", "f32 throughout, rounded once on store"},
    {0},
};

/* (1 + tanh z) / 2 is sigmoid(2 z), and a kernel may compute it so. This is a sigmoid's own error; it also covers the
 * 5 ulps of CUDA's normcdff. */
enum { SIGMOID_ROUNDINGS = 14 };

typedef struct distribution {
    ug_val p, density;
} distribution;

static ug_val times(ug_ref *r, double factor, ug_val x)
{
    return ug_mul(r, ug_constant(r, factor), x);
}

/* The sum may cancel, so far below 0 the budget is absolute. */
static ug_val half_of_one_plus(ug_ref *r, ug_val x)
{
    return ug_reworked(r, times(r, 0.5, ug_add(r, ug_constant(r, 1), x)), SIGMOID_ROUNDINGS);
}

static distribution approximated(ug_ref *r, ug_val gate)
{
    const double k = M_2_SQRTPI * M_SQRT1_2, cubic = 0.044715;
    ug_val one = ug_constant(r, 1), square = ug_mul(r, gate, gate);
    ug_val t = ug_tanh(r, ug_mul(r, times(r, k, gate), ug_add(r, one, times(r, cubic, square))));
    ug_val flatness = ug_reworked(r, ug_sub(r, one, ug_mul(r, t, t)), 2 * SIGMOID_ROUNDINGS);
    ug_val growth = times(r, k / 2, ug_add(r, one, times(r, 3 * cubic, square)));
    return (distribution){half_of_one_plus(r, t), ug_mul(r, flatness, growth)};
}

static distribution gaussian(ug_ref *r, ug_val gate)
{
    ug_val bell = ug_exp(r, times(r, -0.5, ug_mul(r, gate, gate)));
    return (distribution){half_of_one_plus(r, ug_erf(r, times(r, M_SQRT1_2, gate))),
                          times(r, M_2_SQRTPI * M_SQRT1_2 / 2, bell)};
}

static void gate_rows(ug_ref *r, ug_span rows)
{
    ug_val gate = ug_load(r, GATE, rows), up = ug_load(r, UP, rows), d_y = ug_load(r, D_Y, rows);
    const distribution at = ug_int(ug_case_in(r), APPROXIMATE) == TANH ? approximated(r, gate) : gaussian(r, gate);
    ug_val a = ug_may_round(r, AT_ACTIVATED, ug_mul(r, gate, at.p));
    ug_val slope = ug_add(r, at.p, ug_mul(r, gate, at.density));
    ug_expect(r, Y, rows, ug_mul(r, a, up));
    ug_expect(r, D_GATE, rows, ug_mul(r, ug_may_round(r, AT_D_ACTIVATED, ug_mul(r, d_y, up)), slope));
    ug_expect(r, D_UP, rows, ug_mul(r, d_y, a));
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, gate_rows, NULL);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    return (ug_work){8 * (double)ug_tensor_bytes(&inputs[GATE]), 30 * (double)gated_elements(c)};
}

static void all_gates(ug_inputs *in, const ug_case *c)
{
    gated_all_gates(in, c, 0x1p40);
}

static void extremes(ug_inputs *in, const ug_case *c)
{
    static const double gates[] = {11, -11, -5.5, -0.7518, 0, 10.0625, -10.0625, 100, -100, 14, -14};
    gated_normal(in, c);
    ug_fill_constant(in, UP, 1);
    for (int64_t i = 0; i < gated_elements(c); i++)
        gated_put(in, c, GATE, i, gates[i % UG_COUNT(gates)]);
}

static const ug_pattern patterns[] = {
    {"normal", "gates of deviation 2, up and d_y of deviation 1", gated_normal, true},
    {"all_gates", "every 16-bit gate up to 2^40, whose cube f32 still holds", all_gates, false,
     gated_needs_room_for_all},
    {"extremes", "gates where exp overflows or flushes, where P cancels and where d_gate crosses 0; up = 1", extremes},
    {0},
};

const ug_op ug_op_geglu = {
    .size = sizeof(ug_op),
    .name = "geglu",
    .doc = "y = gelu(gate) * up",
    .params = params,
    .tensors = gated_tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .floor = least_work,
    .reference = reference,
};

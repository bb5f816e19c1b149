/* With g = min(gate, L), u = clamp(up, -L, L) + up_offset, s = sigmoid(alpha g) and a = g s,
 *
 *     y = a u        d_gate = d_y u s (1 + alpha g (1 - s)) [gate <= L]        d_up = d_y a [|up| <= L] */
#include "common/gated.h"

#include <float.h>
#include <math.h>

enum { LIMIT = NUM_GATED_PARAMS, ALPHA, UP_OFFSET };
enum { AT_ACTIVATED, AT_D_ACTIVATED };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [WIDTH] = {"width", UG_DIM},
    [LIMIT] = {"limit", UG_FLOAT, 0, "L: clamps gate from above and up on both sides; 0 is off; 7 in gpt-oss"},
    [ALPHA] = {"alpha", UG_FLOAT, 1, "scales the sigmoid's argument; 1.702 in gpt-oss"},
    [UP_OFFSET] = {"up_offset", UG_FLOAT, 0, "added to up after the clamp; 1 in gpt-oss"},
    {0},
};

static const ug_point points[] = {
    [AT_ACTIVATED] = {"activated", "g sigmoid(alpha g), in y and d_up"},
    [AT_D_ACTIVATED] = {"d_activated", "d_y u"},
    {0},
};

static const ug_contract contracts[] = {
    {"eager", "silu(gate) * up under autograd; Liger", {[AT_ACTIVATED] = UG_T, [AT_D_ACTIVATED] = UG_T}},
    {"f32", "f32 throughout, rounded once on store"},
    {0},
};

static void gate_rows(ug_ref *r, ug_span rows)
{
    const ug_case *c = ug_case_in(r);
    const double limit = ug_float(c, LIMIT);
    const bool clamped = limit > 0;
    ug_val gate = ug_load(r, GATE, rows), up = ug_load(r, UP, rows), d_y = ug_load(r, D_Y, rows);
    ug_val one = ug_constant(r, 1);

    ug_val g = clamped ? ug_clamp(r, gate, -INFINITY, limit) : gate;
    ug_val u = clamped ? ug_clamp(r, up, -limit, limit) : up;
    u = ug_float(c, UP_OFFSET) == 0 ? u : ug_add(r, u, ug_scalar(r, UP_OFFSET));
    ug_val z = ug_float(c, ALPHA) == 1 ? g : ug_mul(r, g, ug_scalar(r, ALPHA));
    ug_val s = ug_sigmoid(r, z);
    ug_val a = ug_may_round(r, AT_ACTIVATED, ug_mul(r, g, s));
    ug_val slope = ug_mul(r, s, ug_add(r, one, ug_mul(r, z, ug_sub(r, one, s))));
    ug_val d_g = ug_mul(r, ug_may_round(r, AT_D_ACTIVATED, ug_mul(r, d_y, u)), slope);
    ug_val d_u = ug_mul(r, d_y, a);

    ug_expect(r, Y, rows, ug_mul(r, a, u));
    ug_expect(r, D_GATE, rows, clamped ? ug_mul(r, d_g, ug_inside(r, gate, -INFINITY, limit)) : d_g);
    ug_expect(r, D_UP, rows, clamped ? ug_mul(r, d_u, ug_inside(r, up, -limit, limit)) : d_u);
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, gate_rows, NULL);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    return c->params[LIMIT] >= 0 || ug_fail(error, "limit must not be negative, but is %g", c->params[LIMIT]);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){8 * (double)ug_tensor_bytes(&inputs[GATE]), 16 * (double)ug_tensor_count(&inputs[GATE])};
}

static const char *needs_room_for_all(const ug_case *c)
{
    if (fabs(c->params[ALPHA]) > 1 || c->params[UP_OFFSET] != 0)
        return "the largest gates would overflow with this alpha or up_offset";
    return gated_needs_room_for_all(c);
}

static void all_gates(ug_inputs *in, const ug_case *c)
{
    gated_all_gates(in, c, FLT_MAX);
}

static void extremes(ug_inputs *in, const ug_case *c)
{
    static const double gates[] = {100, -100, -1.2785, 20, -20, 0, 88.5, -88.5, 89, -89, -87, 17, -104};
    gated_normal(in, c);
    for (int64_t i = 0; i < gated_elements(c); i++) {
        const double gate = gates[i % UG_COUNT(gates)];
        gated_put(in, c, GATE, i, gate);
        if (gate == 20)
            gated_put(in, c, UP, i, 20);
    }
}

static const char *needs_limit(const ug_case *c)
{
    return c->params[LIMIT] > 0 && c->params[LIMIT] <= 64 ? NULL : "it needs a limit, of at most 64";
}

static void at_limit(ug_inputs *in, const ug_case *c)
{
    const double at = ug_round_to(ug_float(c, LIMIT), c->dtype), step = ug_ulp(at, c->dtype);
    const double values[] = {at, at + step, at - step, -at, -at - step, -at + step, 2 * at};
    const int count = UG_COUNT(values);
    gated_normal(in, c);
    for (int64_t i = 0; i < gated_elements(c); i++) {
        gated_put(in, c, GATE, i, values[i % count]);
        gated_put(in, c, UP, i, values[(i + i / count) % count]);
    }
}

static const ug_pattern patterns[] = {
    {"normal", "gates of deviation 2, up and d_y of deviation 1", gated_normal, true},
    {"all_gates", "every finite 16-bit gate", all_gates, false, needs_room_for_all},
    {"extremes", "gates where exp overflows or flushes, where d_gate crosses 0, and gate = up = 20", extremes},
    {"at_limit", "gate and up at the limit, and one ulp to either side", at_limit, false, needs_limit},
    {0},
};

const ug_op ug_op_swiglu = {
    .size = sizeof(ug_op),
    .name = "swiglu",
    .doc = "y = g * sigmoid(alpha * g) * (u + up_offset), where g and u are gate and up, clamped if there is a limit",
    .params = params,
    .tensors = gated_tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = check_params,
    .floor = least_work,
    .reference = reference,
};

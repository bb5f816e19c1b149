/* common/swish.h has the formula. */
#include "common/gated.h"
#include "common/swish.h"

#include <float.h>
#include <math.h>

enum { LIMIT = NUM_GATED_PARAMS, ALPHA, UP_OFFSET };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [WIDTH] = {"width", UG_DIM},
    [LIMIT] = SWISH_PARAMS,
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
    const swished s = swish(r, LIMIT, ug_load(r, GATE, rows), ug_load(r, UP, rows), ug_load(r, D_Y, rows));
    ug_expect(r, Y, rows, s.y);
    ug_expect(r, D_GATE, rows, s.d_gate);
    ug_expect(r, D_UP, rows, s.d_up);
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, gate_rows, NULL);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    return check_limit(c, LIMIT, error);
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
    gated_normal(in, c);
    for (int64_t i = 0; i < gated_elements(c); i++) {
        const double gate = extreme_gate(i);
        gated_put(in, c, GATE, i, gate);
        if (gate == 20)
            gated_put(in, c, UP, i, 20);
    }
}

static const char *needs_limit(const ug_case *c)
{
    return limit_unfit(c, LIMIT);
}

static void at_limit(ug_inputs *in, const ug_case *c)
{
    gated_normal(in, c);
    for (int64_t i = 0; i < gated_elements(c); i++) {
        gated_put(in, c, GATE, i, near_limit(c, LIMIT, i).gate);
        gated_put(in, c, UP, i, near_limit(c, LIMIT, i).up);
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

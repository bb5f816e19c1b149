#include "common/swish.h"

#include <math.h>

static swished swish_with(ug_ref *r, double limit, double alpha, double up_offset, ug_val gate, ug_val up, ug_val d_y)
{
    const bool clamped = limit > 0;
    ug_val one = ug_constant(r, 1);

    ug_val g = clamped ? ug_clamp(r, gate, -INFINITY, limit) : gate;
    ug_val u = clamped ? ug_clamp(r, up, -limit, limit) : up;
    u = up_offset == 0 ? u : ug_add(r, u, ug_constant(r, up_offset));
    ug_val z = alpha == 1 ? g : ug_mul(r, g, ug_constant(r, alpha));
    ug_val s = ug_sigmoid(r, z);
    ug_val a = ug_may_round(r, AT_ACTIVATED, ug_mul(r, g, s));
    ug_val slope = ug_mul(r, s, ug_add(r, one, ug_mul(r, z, ug_sub(r, one, s))));
    ug_val d_g = ug_mul(r, ug_may_round(r, AT_D_ACTIVATED, ug_mul(r, d_y, u)), slope);
    ug_val d_u = ug_mul(r, d_y, a);

    return (swished){ug_mul(r, a, u), clamped ? ug_mul(r, d_g, ug_inside(r, gate, -INFINITY, limit)) : d_g,
                     clamped ? ug_mul(r, d_u, ug_inside(r, up, -limit, limit)) : d_u};
}

swished swish(ug_ref *r, int limit_param, ug_val gate, ug_val up, ug_val d_y)
{
    const ug_case *c = ug_case_in(r);
    return swish_with(r, ug_float(c, limit_param), ug_float(c, limit_param + 1), ug_float(c, limit_param + 2), gate, up,
                      d_y);
}

swished plain_swish(ug_ref *r, ug_val gate, ug_val up, ug_val d_y)
{
    return swish_with(r, 0, 1, 0, gate, up, d_y);
}

bool check_limit(const ug_case *c, int limit_param, ug_error *error)
{
    const double limit = c->params[limit_param];
    return limit >= 0 || ug_fail(error, "limit must not be negative, but is %g", limit);
}

const char *limit_unfit(const ug_case *c, int limit_param)
{
    return c->params[limit_param] > 0 && c->params[limit_param] <= 64 ? NULL : "it needs a limit, of at most 64";
}

gate_and_up near_limit(const ug_case *c, int limit_param, int64_t turn)
{
    const double at = ug_round_to(ug_float(c, limit_param), c->dtype), step = ug_ulp(at, c->dtype);
    const double values[] = {at, at + step, at - step, -at, -at - step, -at + step, 2 * at};
    const int count = UG_COUNT(values);
    return (gate_and_up){values[turn % count], values[(turn + turn / count) % count]};
}

double extreme_gate(int64_t turn)
{
    static const double gates[] = {100, -100, -1.2785, 20, -20, 0, 88.5, -88.5, 89, -89, -87, 17, -104};
    return gates[turn % UG_COUNT(gates)];
}

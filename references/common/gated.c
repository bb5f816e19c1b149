#include "common/gated.h"

#include <math.h>

const ug_tensor_spec gated_tensors[] = {
    [GATE] = {"gate", UG_INPUT, UG_T, "rows width"},
    [UP] = {"up", UG_INPUT, UG_T, "rows width"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows width"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows width"},
    [D_GATE] = {"d_gate", UG_GRADIENT, UG_T, "rows width"},
    [D_UP] = {"d_up", UG_GRADIENT, UG_T, "rows width"},
    {0},
};

void gated_put(ug_inputs *in, const ug_case *c, int tensor, int64_t index, double value)
{
    ug_put(in, tensor, index / ug_int(c, WIDTH), index % ug_int(c, WIDTH), value);
}

void gated_normal(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_normal(in, GATE, 0, 2);
    ug_fill_normal(in, UP, 0, 1);
    ug_fill_normal(in, D_Y, 0, 1);
}

void gated_all_gates(ug_inputs *in, const ug_case *c, double largest)
{
    ug_fill_uniform(in, UP, -0.875, -0.5);
    ug_fill_uniform(in, D_Y, 0.5, 0.875);
    for (int64_t i = 0; i < gated_elements(c); i++) {
        const double gate = ug_decode((uint64_t)i % 65536, c->dtype == UG_F16 ? UG_F16 : UG_BF16);
        gated_put(in, c, GATE, i, fabs(gate) <= largest ? gate : 0);
    }
}

const char *gated_needs_room_for_all(const ug_case *c)
{
    return gated_elements(c) >= 65536 ? NULL : "it needs 65536 elements";
}

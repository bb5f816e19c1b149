/* What swiglu and geglu share: their tensors, and the inputs that they are tried on. */
#ifndef REFERENCES_GATED_H
#define REFERENCES_GATED_H

#include <ulpgate/reference.h>

enum { ROWS, WIDTH, NUM_GATED_PARAMS };
enum { GATE, UP, D_Y, Y, D_GATE, D_UP };

extern const ug_tensor_spec gated_tensors[];

static inline int64_t gated_elements(const ug_case *c)
{
    return ug_int(c, ROWS) * ug_int(c, WIDTH);
}

void gated_put(ug_inputs *in, const ug_case *c, int tensor, int64_t index, double value);
void gated_normal(ug_inputs *in, const ug_case *c);

/* Every 16-bit gate up to that size. The other factors stay below 1, so that no partial product overflows. */
void gated_all_gates(ug_inputs *in, const ug_case *c, double largest);
const char *gated_needs_room_for_all(const ug_case *c);

#endif

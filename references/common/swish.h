/* The gate of swiglu and the MLPs. With g = min(gate, L), u = clamp(up, -L, L) + up_offset, s = sigmoid(alpha g) and
 * a = g s,
 *
 *     y = a u        d_gate = d_y u s (1 + alpha g (1 - s)) [gate <= L]        d_up = d_y a [|up| <= L] */
#ifndef REFERENCES_SWISH_H
#define REFERENCES_SWISH_H

#include <ulpgate/reference.h>

/* An op lists these in this order. The functions below take the index of the first. */
// clang-format off
#define SWISH_PARAMS                                                                                                   \
    {"limit", UG_FLOAT, 0, "L: clamps gate from above and up on both sides; 0 is off; 7 in gpt-oss"},                  \
    {"alpha", UG_FLOAT, 1, "scales the sigmoid's argument; 1.702 in gpt-oss"},                                         \
    {"up_offset", UG_FLOAT, 0, "added to up after the clamp; 1 in gpt-oss"}
// clang-format on

enum { AT_ACTIVATED, AT_D_ACTIVATED, NUM_SWISH_POINTS };

typedef struct swished {
    ug_val y, d_gate, d_up;
} swished;

swished swish(ug_ref *r, int limit_param, ug_val gate, ug_val up, ug_val d_y);
swished plain_swish(ug_ref *r, ug_val gate, ug_val up, ug_val d_y); /* with the params' defaults */

bool check_limit(const ug_case *c, int limit_param, ug_error *error);

/* Pairs that are hard to get right, by turns. */
typedef struct gate_and_up {
    double gate, up;
} gate_and_up;

const char *limit_unfit(const ug_case *c, int limit_param);
gate_and_up near_limit(const ug_case *c, int limit_param, int64_t turn);
double extreme_gate(int64_t turn); /* where exp overflows or flushes, where d_gate crosses 0, and 20 */

#endif

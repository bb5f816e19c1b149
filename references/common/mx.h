/* The MX formats: 32 elements share a power of two. */
#ifndef REFERENCES_MX_H
#define REFERENCES_MX_H

#include "common/quantizer.h"

enum { MX_UP, MX_FLOOR };
extern const char *const mx_rule_names[];
extern const ug_tensor_spec mx_tensors[];
extern const ug_contract mx_contracts[];
extern const ug_link mx_links[];

// clang-format off
#define SCALE_RULE_PARAM {"scale_rule", UG_CHOICE, MX_UP, "up: nothing saturates; floor: OCP MX v1.0", mx_rule_names}
#define MX_OP \
    QUANTIZER_OP, .tensors = mx_tensors, .contracts = mx_contracts, .links = mx_links, \
    .check_params = blocked_check_params, .reference = mx_reference
// clang-format on

typedef struct mx_rule {
    int rule;
    bool te;
} mx_rule;

void mx_follow(quantizer *z, const mx_rule *rule);
void mx_reference(ug_ref *r, const ug_case *c);

#endif

/* An op's links: the params that govern its tensors. */
#ifndef UG_OP_LINKS_H
#define UG_OP_LINKS_H

#include "op/case.h"

const ug_link *ug_links_of(const ug_op *op); /* never NULL, even for an op that was built before there were links */
bool ug_links_check(const ug_op *op, ug_error *error);

int ug_linked_param(const ug_op *op, int tensor, ug_link_kind kind); /* -1 if there is none */
bool ug_param_is_linked(const ug_op *op, int param);

/* What a choice of a UG_SETS_DTYPE param means in this case. */
ug_dtype ug_chosen_dtype(const ug_case *c, int param, int choice);

/* UG_NO_DTYPE if the case lacks the tensor. */
ug_dtype ug_case_dtype(const ug_case *c, int tensor);

#endif

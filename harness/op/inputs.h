/* Makes a case's inputs by its pattern. */
#ifndef UG_OP_INPUTS_H
#define UG_OP_INPUTS_H

#include "op/case.h"

/* The inputs among `tensors` must point to zeroed memory. */
void ug_make_inputs(const ug_case *c, const ug_tensor *tensors, uint64_t seed, int threads);

#endif

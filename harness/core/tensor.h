/* Shapes as text. The rest of ug_tensor's functions are public, in ulpgate/types.h. */
#ifndef UG_CORE_TENSOR_H
#define UG_CORE_TENSOR_H

#include "core/base.h"

ug_label ug_show_shape(const ug_tensor *tensor);                /* "[129, 4097]" */
ug_label ug_show_index(const ug_tensor *tensor, int64_t index); /* "[128, 7]"; "" for a scalar */

#endif

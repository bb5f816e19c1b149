/* From a file's keys to an op's names. A map is a list of "NAME=KEY", as given to --map. */
#ifndef UG_OP_KEYS_H
#define UG_OP_KEYS_H

#include "core/safetensors.h"
#include "op/case.h"

/* Adds the keys that the op could use. Fails on a map that names what the op lacks, or names something twice. */
bool ug_wanted_keys(ug_names *keys, const ug_op *op, const ug_names *map, ug_error *error);

/* Renames the file's tensors and metadata. Then one element under a param's name becomes metadata, unless the
 * metadata has that param already. */
bool ug_apply_keys(ug_safetensors *file, const ug_op *op, const ug_names *map, ug_error *error);

#endif

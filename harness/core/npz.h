/* NumPy's .npz: a zip archive of .npy arrays, each a header in Python's syntax and then the elements. */
#ifndef UG_CORE_NPZ_H
#define UG_CORE_NPZ_H

#include "core/safetensors.h"

/* Fills the bundle of a mapped file. Only the `wanted` keys are unpacked, or all if that is NULL; the rest are listed
 * as unreadable. An array that is one string becomes metadata. */
bool ug_npz_read(ug_safetensors *file, const ug_names *wanted, ug_error *error);

#endif

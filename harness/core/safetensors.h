/* The safetensors format: a 64-bit length, a JSON header of that length, then the tensors' bytes. */
#ifndef UG_CORE_SAFETENSORS_H
#define UG_CORE_SAFETENSORS_H

#include "core/base.h"

typedef struct ug_named_tensor {
    const char *name;
    ug_tensor tensor;       /* its data need not be aligned */
    const char *unreadable; /* set if `tensor` cannot describe it: why. An error only for whoever wants this key. */

    /* Set for an integer type that ug_dtype lacks, such as i16 or u32; `tensor` then has UG_NO_DTYPE. */
    int integer_bytes;
    bool is_signed;

    bool packed; /* UG_E2M1 with two codes a byte, the first in the low nibble; the last axis counts bytes */
} ug_named_tensor;

/* Tensors by name, from a file or from memory. */
typedef struct ug_bundle {
    ug_named_tensor *tensors;
    int64_t count;
    ug_names metadata; /* "key=value" */
} ug_bundle;

typedef struct ug_safetensors {
    ug_bundle bundle; /* in the header's order; the data is read-only */
    ug_names texts;   /* what the bundle's strings, and tensors that had to be unpacked, point to */
    void *map;
    int64_t bytes;
} ug_safetensors;

/* Reads a .npz too, of which only the `wanted` keys are unpacked. Errors start with the path. */
bool ug_tensors_open(ug_safetensors *file, const char *path, const ug_names *wanted, ug_error *error);
bool ug_safetensors_open(ug_safetensors *file, const char *path, ug_error *error); /* wants every key */
void ug_safetensors_close(ug_safetensors *file); /* also safe on all zeros, and after a failed open */

/* Writes under another name and renames, so that a failure leaves what was at `path` whole. */
bool ug_safetensors_write(const char *path, const ug_bundle *bundle, ug_error *error);

#endif

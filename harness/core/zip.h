/* The members of a zip archive in memory, as numpy.savez and savez_compressed write them. zlib does the inflating. */
#ifndef UG_CORE_ZIP_H
#define UG_CORE_ZIP_H

#include "core/base.h"

typedef struct ug_zip_member {
    char *name;
    uint64_t flags, method, checksum, packed_bytes, bytes, offset;
} ug_zip_member;

typedef struct ug_zip {
    const unsigned char *data;
    uint64_t bytes;
    ug_zip_member *members;
    int64_t count;
} ug_zip;

bool ug_is_zip(const void *data, int64_t bytes);
bool ug_zip_open(ug_zip *zip, const void *data, int64_t bytes, ug_error *error);
void ug_zip_close(ug_zip *zip); /* also after a failed open */

/* A member's bytes, which have passed their checksum; or NULL. One that was compressed is in `*buffer`, which the
 * caller frees even on failure. */
const unsigned char *ug_zip_read(const ug_zip *zip, const ug_zip_member *member, void **buffer, ug_error *error);

#endif

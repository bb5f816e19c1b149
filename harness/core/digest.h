/* Digests that are stored, or that seed random numbers: their values must never change. */
#ifndef UG_CORE_DIGEST_H
#define UG_CORE_DIGEST_H

#include "core/base.h"

/* XXH3 of the list of each 4 MiB's XXH3, so that threads can share the work. */
uint64_t ug_digest(const void *data, int64_t bytes, int threads);
uint64_t ug_digest_text(const char *text, uint64_t seed);
bool ug_digest_file(const char *path, uint64_t *digest, ug_error *error);

ug_label ug_show_digest(uint64_t digest);

#endif

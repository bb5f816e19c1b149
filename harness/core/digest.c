#include "core/digest.h"

#include "core/parallel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { PIECE = 4 << 20 };

typedef struct pieces {
    const char *data;
    int64_t bytes;
    uint64_t *digests;
} pieces;

static void digest_piece(void *context, int thread, int64_t index)
{
    (void)thread;
    const pieces *p = context;
    p->digests[index] = XXH3_64bits(p->data + index * PIECE, (size_t)UG_MIN(PIECE, p->bytes - index * PIECE));
}

uint64_t ug_digest(const void *data, int64_t bytes, int threads)
{
    const int64_t count = (bytes + PIECE - 1) / PIECE;
    pieces p = {data, bytes, ug_alloc((size_t)count, sizeof(uint64_t))};
    ug_parallel(threads, (ug_loop){.count = count, .context = &p, .work = digest_piece});
    const uint64_t digest = XXH3_64bits(p.digests, (size_t)count * sizeof(uint64_t));
    free(p.digests);
    return digest;
}

uint64_t ug_digest_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

bool ug_digest_file(const char *path, uint64_t *digest, ug_error *error)
{
    struct stat status = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    void *data = MAP_FAILED;
    if (file >= 0 && fstat(file, &status) == 0)
        data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    const bool ok = data != MAP_FAILED || ug_fail(error, "cannot read %s: %s", path, strerror(errno));
    if (ok) {
        *digest = ug_digest(data, status.st_size, 1);
        munmap(data, (size_t)status.st_size);
    }
    if (file >= 0)
        close(file);
    return ok;
}

ug_label ug_show_digest(uint64_t digest)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%016" PRIx64, digest);
    return label;
}

#include "worker/memory_file.h"

#include "core/parallel.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE = 16 << 20, PAGE = 4096 };

static bool map(ug_memory_file *file, int descriptor, int protection, ug_error *error)
{
    struct stat status = {0};
    void *data = MAP_FAILED;
    if (fstat(descriptor, &status) == 0)
        data = mmap(NULL, (size_t)status.st_size, protection, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED) {
        ug_fail(error, "cannot map %s of shared memory: %s", ug_show_bytes((double)status.st_size).text,
                strerror(errno));
        close(descriptor);
        return false;
    }
    *file = (ug_memory_file){data, status.st_size, descriptor};
    return true;
}

static void touch(void *context, int thread, int64_t piece)
{
    (void)thread;
    const ug_memory_file *file = context;
    for (int64_t at = piece * PIECE; at < UG_MIN((piece + 1) * PIECE, file->bytes); at += PAGE)
        ((volatile char *)file->data)[at] = 0;
}

bool ug_memory_file_create(ug_memory_file *file, int64_t bytes, int threads, ug_error *error)
{
    const int descriptor = memfd_create("ulpgate", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, UG_MAX(bytes, 1)) != 0) {
        ug_fail(error, "cannot make %s of shared memory: %s", ug_show_bytes((double)bytes).text, strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    if (!map(file, descriptor, PROT_READ | PROT_WRITE, error))
        return false;
    ug_parallel(threads, (ug_loop){.count = (bytes + PIECE - 1) / PIECE, .context = file, .work = touch});
    return true;
}

bool ug_memory_file_map(ug_memory_file *file, int descriptor, bool writable, ug_error *error)
{
    return map(file, descriptor, PROT_READ | (writable ? PROT_WRITE : 0), error);
}

void ug_memory_file_close(ug_memory_file *file)
{
    if (file->data) {
        munmap(file->data, (size_t)file->bytes);
        close(file->descriptor);
    }
    *file = (ug_memory_file){0};
}

#include "store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool ug_fail_errno(ug_error *error, const char *verb, const char *path)
{
    return ug_fail(error, "cannot %s '%s': %s", verb, path, strerror(errno));
}

bool ug_file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)UG_MAX(written, 0);
    }
    return true;
}

bool ug_file_check_target(const char *path, ug_error *error)
{
    struct stat status;
    if (!*path)
        return ug_fail(error, "the name of the output file is empty");
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return ug_fail(error, "cannot write '%s': it is %s", path,
                       S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    return true;
}

static bool write_and_sync(const char *path, const void *bytes, size_t size)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return false;
    const bool written = ug_file_write_all(fd, bytes, size) && fsync(fd) == 0;
    return close(fd) == 0 && written;
}

/* So that the rename reaches the disk before the journal's removal does. Not every file system can. */
static void sync_folder_of(const char *path)
{
    char *copy = ug_copy(path);
    const int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    free(copy);
}

bool ug_file_replace(const char *path, const void *bytes, size_t size, ug_error *error)
{
    if (!ug_file_check_target(path, error))
        return false;
    char *resolved = realpath(path, NULL);
    const char *target = resolved ? resolved : path;
    char *temporary = ug_format("%s.%ld.tmp", target, (long)getpid());
    const bool ok = write_and_sync(temporary, bytes, size) && rename(temporary, target) == 0;
    if (ok) {
        sync_folder_of(target);
    } else {
        ug_fail_errno(error, "write", path);
        unlink(temporary);
    }
    free(temporary);
    free(resolved);
    return ok;
}

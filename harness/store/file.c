#include "store/file.h"

#include "core/paths.h"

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
    if (stat(path, &status) != 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return ug_fail(error, "cannot write '%s': it is %s", path,
                       S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    return access(path, W_OK) == 0 || ug_fail_errno(error, "write", path); /* a rename would not ask */
}

char *ug_file_follow(const char *path)
{
    struct stat status;
    char *resolved = lstat(path, &status) == 0 && S_ISLNK(status.st_mode) ? realpath(path, NULL) : NULL;
    return resolved ? resolved : ug_copy(path);
}

/* Where a file is written before it gets its name. It is as long for any process, and as long as a journal's. */
static char *draft_of(const char *target)
{
    return ug_format("%s.~%06x", target, (unsigned)getpid());
}

void ug_file_remove_drafts(const char *target)
{
    const char *slash = strrchr(target, '/'), *name = slash ? slash + 1 : target;
    char *copy = ug_copy(target);
    ug_names drafts = ug_matching_paths(dirname(copy), "*.~[0-3][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]");
    for (int64_t i = 0; i < drafts.count; i++) {
        const char *draft = strrchr(drafts.items[i], '/') + 1;
        if (strrchr(draft, '.') == draft + strlen(name) && strncmp(draft, name, strlen(name)) == 0)
            unlink(drafts.items[i]);
    }
    ug_names_free(&drafts);
    free(copy);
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
    char *target = ug_file_follow(path), *temporary = draft_of(target);
    const bool ok = write_and_sync(temporary, bytes, size) && rename(temporary, target) == 0;
    if (ok) {
        sync_folder_of(target);
    } else {
        ug_fail_errno(error, "write", path);
        unlink(temporary);
    }
    free(temporary);
    free(target);
    return ok;
}

/* A temporary working folder for a group of tests, and files to put in it. */
#ifndef TESTS_SAMPLE_FILES_H
#define TESTS_SAMPLE_FILES_H

#include "testing.h"

#include "core/base.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The group's setup. The folder's name has a space and an accent, as users' do. */
static inline int enter_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *folder = ug_format("%s/ulpgate é XXXXXX", parent ? parent : "/tmp");
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline int leave_folder(void **state)
{
    const int status = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

static inline void write_bytes(const char *path, const void *bytes, size_t count)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

static inline void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

#endif

#include "core/paths.h"

#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>

/* This code is in PREFIX/lib/libulpgate.so. */
static char *under_prefix(const char *folder, const char *name)
{
    static const char anchor;
    Dl_info info = {0};
    char *library = dladdr(&anchor, &info) ? realpath(info.dli_fname, NULL) : NULL;
    char *path = ug_format("%s/%s/%s", library ? dirname(dirname(library)) : ".", folder, name);
    free(library);
    return path;
}

char *ug_library_path(const char *name)
{
    return under_prefix("lib/ulpgate", name);
}

char *ug_suite_path(const char *name)
{
    return under_prefix("share/ulpgate/suites", name);
}

ug_names ug_matching_paths(const char *folder, const char *pattern)
{
    ug_names paths = {0};
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        if (ug_glob(pattern, entries[i]->d_name))
            *UG_PUSH(paths.items, paths.count) = ug_format("%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return paths;
}

#include "device/device.h"

#include "core/paths.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const ug_device *ug_device_open(const char *backend, int warp_size, ug_error *error)
{
    if (strcmp(backend, "host") == 0)
        return ug_host_device(warp_size);

    char *name = ug_format("device_%s.so", backend), *path = ug_library_path(name);
    const bool built = access(path, F_OK) == 0;
    void *library = built ? dlopen(path, RTLD_NOW) : NULL;
    free(name);
    free(path);
    const ug_device *(*entry)(ug_error *) = library ? dlsym(library, "ug_device_entry") : NULL;
    if (entry)
        return entry(error);
    ug_fail(error, "%s", built ? dlerror() : "this ulpgate was built without it");
    return NULL;
}

#include "device/device.h"

#include "core/paths.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *path_of(const char *backend)
{
    char *name = ug_format("device_%s.so", backend), *path = ug_library_path(name);
    free(name);
    return path;
}

bool ug_device_is_built(const char *backend)
{
    char *path = path_of(backend);
    const bool built = strcmp(backend, "host") == 0 || access(path, F_OK) == 0;
    free(path);
    return built;
}

const ug_device *ug_device_open(const char *backend, int warp_size, ug_error *error)
{
    if (strcmp(backend, "host") == 0)
        return ug_host_device(warp_size);

    const bool hip = strcmp(backend, "hip") == 0;
    if (!ug_device_is_built(backend)) {
        ug_fail(error, "this ulpgate was built without it; %s",
                hip ? "it needs ROCm and -DULPGATE_HIP=ON" : "it needs nvcc and -DULPGATE_CUDA=ON");
        return NULL;
    }
    char *path = path_of(backend);
    void *library = dlopen(path, RTLD_NOW);
    free(path);
    const ug_device *(*entry)(ug_error *) = library ? dlsym(library, "ug_device_entry") : NULL;
    if (entry)
        return entry(error);
    const char *why = dlerror();
    ug_fail(error, "%s%s", why,
            strstr(why, "libamdhip64")
                ? "; put the ROCm that built ulpgate on the loader's path, or build it with this one"
                : "");
    return NULL;
}

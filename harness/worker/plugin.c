#include "worker/plugin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The structs of the first version of this ABI. */
#define LEAST_PLUGIN (offsetof(ug_plugin, ops) + sizeof(void *))
#define LEAST_KERNEL (offsetof(ug_kernel, after) + sizeof(void *))

const ug_plugin *ug_plugin_open(const char *path, ug_error *error)
{
    char *as_path = ug_format("%s%s", strchr(path, '/') ? "" : "./", path);
    void *library = dlopen(as_path, RTLD_NOW);
    free(as_path);
    if (!library) {
        ug_fail(error, "%s", dlerror());
        return NULL;
    }
    const ug_plugin *(*entry)(void) = dlsym(library, "ug_plugin_entry");
    const ug_plugin *plugin = entry ? entry() : NULL;
    if (!entry)
        ug_fail(error, "it does not export ug_plugin_entry (ulpgate/kernel.h declares it)");
    else if (!plugin)
        ug_fail(error, "its ug_plugin_entry returned NULL");
    else if (plugin->abi != UG_ABI)
        ug_fail(error, "it was built for interface version %u, but this ulpgate has version %d", plugin->abi, UG_ABI);
    else if (plugin->size < LEAST_PLUGIN)
        ug_fail(error, "its `size` is %u, not sizeof(ug_plugin)", plugin->size);
    else
        return plugin;
    return NULL;
}

ug_plugin_info ug_plugin_describe(const ug_plugin *plugin)
{
    ug_plugin_info info = {.has_ops = plugin->ops && plugin->ops[0]};
    UG_SET_TEXT(info.name, plugin->name);
    UG_SET_TEXT(info.commit, plugin->commit);
    UG_SET_TEXT(info.compiler, plugin->compiler);
    return info;
}

static bool is_name(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    return name && *name && strlen(name) < UG_NAME_SIZE && name[strspn(name, allowed)] == '\0';
}

bool ug_kernel_read(const ug_kernel *declared, ug_kernel *kernel, ug_kernel_info *info, ug_error *error)
{
    if (declared->size < LEAST_KERNEL)
        return ug_fail(error, "a kernel's `size` is %u, not sizeof(ug_kernel)", declared->size);
    *kernel = (ug_kernel){0};
    memcpy(kernel, declared, UG_MIN(declared->size, sizeof *kernel));
    if (!is_name(kernel->name) || !kernel->op || !kernel->backend)
        return ug_fail(error, "kernel '%s' needs an op, a backend, and a name of up to %d letters, digits and _ . -",
                       kernel->name ? kernel->name : "", UG_NAME_SIZE - 1);
    if (kernel->fused ? kernel->forward || kernel->backward : !kernel->forward)
        return ug_fail(error, "kernel '%s' must give either `forward` and `backward`, or `fused`", kernel->name);

    *info = (ug_kernel_info){.flags = kernel->flags, .forward_only = !kernel->fused && !kernel->backward};
    info->fused = kernel->fused != NULL;
    UG_SET_TEXT(info->op, kernel->op);
    UG_SET_TEXT(info->name, kernel->name);
    UG_SET_TEXT(info->contract, kernel->contract);
    UG_SET_TEXT(info->backend, kernel->backend);
    UG_SET_TEXT(info->archs, kernel->archs);
    UG_SET_TEXT(info->in_place, kernel->in_place);
    UG_SET_TEXT(info->overwrites, kernel->overwrites);
    UG_SET_TEXT(info->unrepeatable, kernel->unrepeatable);
    UG_SET_TEXT(info->views, kernel->views);
    return true;
}

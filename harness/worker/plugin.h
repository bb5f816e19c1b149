/* Opens a plugin and checks what it declares. Plugins stay loaded until the process ends. */
#ifndef UG_WORKER_PLUGIN_H
#define UG_WORKER_PLUGIN_H

#include "worker/protocol.h"

#include <ulpgate/kernel.h>

static inline bool ug_is_python(const char *path)
{
    return ug_glob("*.py", path);
}

const ug_plugin *ug_plugin_open(const char *path, ug_error *error);
ug_plugin_info ug_plugin_describe(const ug_plugin *plugin);

/* `kernel` gets a copy in which fields newer than the plugin are zero. */
bool ug_kernel_read(const ug_kernel *declared, ug_kernel *kernel, ug_kernel_info *info, ug_error *error);

#endif

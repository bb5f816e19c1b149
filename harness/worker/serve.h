/* The worker process. */
#ifndef UG_WORKER_SERVE_H
#define UG_WORKER_SERVE_H

#include "device/device.h"

#include <ulpgate/kernel.h>

typedef const ug_plugin *ug_plugin_opener(const char *path, const ug_device *device, ug_error *error);

/* Takes BACKEND WARP_SIZE PLUGIN..., talks on UG_WORKER_SOCKET until the parent closes it, and gives an exit status.
 * `open_python` is needed only if a plugin is Python. */
int ug_serve(int count, char **arguments, ug_plugin_opener *open_python);

#endif

#include "run/plugin_ops.h"

#include "worker/plugin.h"

bool ug_ops_add_plugin(ug_ops *ops, const char *path, ug_error *error)
{
    const ug_plugin *plugin = ug_plugin_open(path, error);
    bool ok = plugin != NULL;
    for (int i = 0; ok && plugin->ops && plugin->ops[i]; i++)
        ok = ug_ops_add(ops, plugin->ops[i], error);
    return ok || ug_fail(error, "cannot load the plugin %s: %s", path, error->message);
}

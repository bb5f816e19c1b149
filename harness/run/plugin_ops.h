/* References run in the judging process, so a plugin that brings ops is opened there as well as in a worker. */
#ifndef UG_RUN_PLUGIN_OPS_H
#define UG_RUN_PLUGIN_OPS_H

#include "op/case.h"

bool ug_ops_add_plugin(ug_ops *ops, const char *path, ug_error *error);

#endif

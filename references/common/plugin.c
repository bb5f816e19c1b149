#include "op_list.h"
#include "version.h"

#include <ulpgate/kernel.h>
#include <ulpgate/op.h>

#define DECLARE(name) extern const ug_op ug_op_##name;
#define ADDRESS(name) &ug_op_##name,

EACH_OP(DECLARE)

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_op *const ops[] = {EACH_OP(ADDRESS) NULL};
    static const ug_plugin plugin = {.size = sizeof plugin,
                                     .abi = UG_ABI,
                                     .name = "references",
                                     .commit = UG_COMMIT,
                                     .compiler = UG_COMPILER,
                                     .ops = ops};
    return &plugin;
}

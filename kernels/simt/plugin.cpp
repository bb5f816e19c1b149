/* The entry point of each shipped plugin. It lists the kernels that registered themselves while the plugin loaded. */
#include "version.h"

#include <deque>
#include <ulpgate/kernel.h>
#include <vector>

namespace
{

/* Made on first use, because the order of static constructors across files is not defined. */
std::deque<ug_kernel> &registered()
{
    static std::deque<ug_kernel> kernels;
    return kernels;
}

std::vector<const ug_kernel *> null_terminated()
{
    std::vector<const ug_kernel *> list;
    for (const ug_kernel &kernel : registered())
        list.push_back(&kernel);
    list.push_back(nullptr);
    return list;
}

} // namespace

namespace simt
{

void add_to_plugin(const ug_kernel &kernel)
{
    registered().push_back(kernel);
}

} // namespace simt

const ug_plugin *ug_plugin_entry(void)
{
    static const std::vector<const ug_kernel *> kernels = null_terminated();
    static const ug_plugin plugin = {
        .size = sizeof plugin,
        .abi = UG_ABI,
        .name = PLUGIN_NAME,
        .commit = UG_COMMIT,
        .compiler = PLUGIN_COMPILER,
        .kernels = kernels.data(),
    };
    return &plugin;
}

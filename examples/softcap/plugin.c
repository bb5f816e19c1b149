#include <ulpgate/kernel.h>
#include <ulpgate/op.h>

extern const ug_op softcap_op;
extern const ug_kernel softcap_host, softcap_cuda;

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_op *const ops[] = {&softcap_op, NULL};
    static const ug_kernel *const kernels[] = {
        &softcap_host,
#ifdef WITH_CUDA
        &softcap_cuda,
#endif
        NULL,
    };
    static const ug_plugin plugin = {
        .size = sizeof plugin, .abi = UG_ABI, .name = "softcap", .kernels = kernels, .ops = ops};
    return &plugin;
}

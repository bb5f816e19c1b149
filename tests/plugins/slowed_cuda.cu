/* For scripts/bench_paired.py: three `portable` kernels of the plugin $ULPGATE_WRAPPED, each followed by a wait. In a
 * copy of this file with "slow" in its name, the wait makes the launch 3% longer. */
#include <ulpgate/kernel.h>

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

namespace
{

/* Of the kernel's own time. Part of a wait is hidden: on an H100, 30 made launches only 2.4% longer. */
constexpr int WAIT_PER_MILLE = 36;
constexpr int MOST = 3;
const char *const ops[MOST] = {"rms_norm", "swiglu", "cross_entropy"};
ug_kernel inner[MOST], outer[MOST];
int per_mille;

__device__ unsigned long long started_ns;

__device__ unsigned long long now_ns()
{
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

__global__ void start()
{
    started_ns = now_ns();
}

__global__ void linger(int per_mille)
{
    const unsigned long long now = now_ns(), end = now + (now - started_ns) * per_mille / 1000;
    while (now_ns() < end) {
    }
}

template <int I>
ug_status launch(ug_call *call)
{
    const auto stream = static_cast<cudaStream_t>(call->stream);
    start<<<1, 1, 0, stream>>>();
    ug_status status = (inner[I].fused ? inner[I].fused : inner[I].forward)(call);
    if (status == UG_OK && inner[I].backward)
        status = inner[I].backward(call);
    linger<<<1, 1, 0, stream>>>(per_mille);
    return status;
}

} // namespace

const ug_plugin *ug_plugin_entry()
{
    static const ug_kernel *kernels[MOST + 1];
    static const ug_plugin plugin = {sizeof plugin, UG_ABI, "slowed", nullptr, nullptr, kernels};
    ug_status (*const launches[MOST])(ug_call *) = {launch<0>, launch<1>, launch<2>};
    Dl_info file;
    dladdr(&plugin, &file);
    per_mille = strstr(strrchr(file.dli_fname, '/'), "slow") ? WAIT_PER_MILLE : 0;
    void *library = getenv("ULPGATE_WRAPPED") ? dlopen(getenv("ULPGATE_WRAPPED"), RTLD_NOW) : nullptr;
    if (!library)
        return nullptr;
    const ug_plugin *wrapped = reinterpret_cast<decltype(&ug_plugin_entry)>(dlsym(library, "ug_plugin_entry"))();
    for (int i = 0; i < MOST; i++) {
        for (const ug_kernel *const *kernel = wrapped->kernels; *kernel; kernel++)
            if (strcmp((*kernel)->op, ops[i]) == 0 && strcmp((*kernel)->name, "portable") == 0)
                inner[i] = **kernel;
        outer[i] = inner[i];
        outer[i].name = "slowed";
        outer[i].forward = outer[i].backward = nullptr;
        outer[i].fused = launches[i];
        kernels[i] = &outer[i];
    }
    return &plugin;
}

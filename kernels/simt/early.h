/* Launches that start while the one before them still runs, which hides their latency. Hopper and later GPUs do so;
 * elsewhere they are ordinary launches. */
#pragma once

#include "simt/call.h"

namespace simt
{

/* Once every block has called this or ended, an early launch after this one may start. */
SIMT_DEVICE void let_later_start()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Every thread of an early launch must call this before it reads or writes global memory. It may prefetch first. */
SIMT_DEVICE void wait_for_earlier()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <class... Params>
void launch_early(Call &call, void (*kernel)(Params...), Grid grid, std::type_identity_t<Params>... params)
{
#ifdef __CUDACC__
    /* Code that was built for an older GPU does not wait, whatever it runs on. */
    cudaFuncAttributes code = {};
    call.fail(error_text(cudaFuncGetAttributes(&code, kernel)));
    if (call.ok() && code.ptxVersion >= 90 && grid.num_blocks <= max_blocks) {
        cudaLaunchAttribute early = {};
        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
        const auto stream = static_cast<cudaStream_t>(call.raw->stream);
        const cudaLaunchConfig_t config = {
            unsigned(grid.num_blocks), unsigned(grid.num_threads), grid.shared_bytes, stream, &early, 1};
        return call.fail(error_text(cudaLaunchKernelEx(&config, kernel, params...)));
    }
#endif
    call.launch(kernel, grid, params...);
}

} // namespace simt

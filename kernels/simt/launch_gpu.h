/* Launches and copies on CUDA or HIP. Their runtimes differ by a prefix, which the target's SIMT_RUNTIME adds. */
#pragma once

#include "simt/base.h"

#include <ulpgate/kernel.h>

namespace simt
{

inline const char *error_text(SIMT_RUNTIME(Error_t) error)
{
    return error == SIMT_RUNTIME(Success) ? nullptr : SIMT_RUNTIME(GetErrorString)(error);
}

inline SIMT_RUNTIME(Stream_t) stream_of(ug_call *call)
{
    return static_cast<SIMT_RUNTIME(Stream_t)>(call->stream);
}

template <class... Params>
const char *start_grid(ug_call *call, void (*kernel)(Params...), Grid grid, Params... params)
{
    if (grid.num_blocks * grid.num_threads > max_grid_threads)
        return "the grid has more threads than this GPU can number";
    void *pointers[] = {&params...};
    return error_text(SIMT_RUNTIME(LaunchKernel)(reinterpret_cast<const void *>(kernel), unsigned(grid.num_blocks),
                                                 grid.num_threads, pointers, grid.shared_bytes, stream_of(call)));
}

inline const char *read_back(ug_call *call, void *to, const void *from, size_t bytes)
{
    const char *why =
        error_text(SIMT_RUNTIME(MemcpyAsync)(to, from, bytes, SIMT_RUNTIME(MemcpyDeviceToHost), stream_of(call)));
    return why ? why : error_text(SIMT_RUNTIME(StreamSynchronize)(stream_of(call)));
}

} // namespace simt

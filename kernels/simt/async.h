/* Work that overlaps: copies into shared memory, and launches on several streams. */
#pragma once

#if defined(SIMT_HIP)
#include "simt/async_hip.h"
#include "simt/streams_gpu.h"
#elif defined(__CUDACC__)
#include "simt/async_cuda.h"
#include "simt/streams_gpu.h"
#else
#include "simt/async_host.h"
#endif

namespace simt
{

/* For `prepare` and `finish` of a kernel whose state is its Streams. */
inline void open_streams(Call &call)
{
    auto *streams = new Streams(call);
    if (call.ok())
        call.raw->state = streams;
    else
        delete streams;
}

inline void close_streams(ug_call *call)
{
    delete static_cast<Streams *>(call->state);
}

inline const Streams &streams_of(const Call &call)
{
    return *static_cast<const Streams *>(call.raw->state);
}

} // namespace simt

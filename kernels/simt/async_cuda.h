/* Asynchronous copies and hints on CUDA. async_host.h has the same names and says what they mean. */
#pragma once

#include "simt/call.h"

namespace simt
{

SIMT_DEVICE void start_copy(void *to, const void *from)
{
#if __CUDA_ARCH__ >= 800
    const auto address = uint32_t(__cvta_generic_to_shared(to));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
    store_words(to, load_words(from));
#endif
}

SIMT_DEVICE void close_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int pending>
SIMT_DEVICE void wait_for_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

SIMT_DEVICE void stream_words(void *to, Words words)
{
    __stcs(static_cast<uint4 *>(to), make_uint4(words.at[0], words.at[1], words.at[2], words.at[3]));
}

SIMT_DEVICE void pin(float &value)
{
    asm volatile("" : "+f"(value));
}

template <class T>
SIMT_DEVICE void pin(T *&global)
{
    asm volatile("" : "+l"(global));
    __builtin_assume(__isGlobal(global));
}

} // namespace simt

/* Copies into shared memory on HIP, which go through registers at once. async_host.h says what the names mean. */
#pragma once

#include "simt/call.h"

namespace simt
{

SIMT_DEVICE void start_copy(void *to, const void *from)
{
    store_words(to, load_words(from));
}

SIMT_DEVICE void close_copies()
{
}

template <int pending>
SIMT_DEVICE void wait_for_copies()
{
}

SIMT_DEVICE void stream_words(void *to, Words words)
{
    store_words(to, words);
}

template <class V>
SIMT_DEVICE void pin(V &)
{
}

} // namespace simt

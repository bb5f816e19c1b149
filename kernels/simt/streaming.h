/* Accesses that should not displace what the cache holds. */
#pragma once

#include "simt/target.h"

namespace simt
{

/* As store_words, for data that nothing reads soon. */
SIMT_DEVICE void stream_words(void *to, Words words)
{
#ifdef __CUDA_ARCH__
    __stcs(static_cast<uint4 *>(to), bit_cast<uint4>(words));
#else
    store_words(to, words);
#endif
}

} // namespace simt

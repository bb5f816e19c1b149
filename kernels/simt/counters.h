/* Primitives that count: the bits of a word, and turns at a counter that many threads share. */
#pragma once

#include "simt/target.h"

namespace simt
{

#ifdef SIMT_ON_GPU

SIMT_DEVICE int count_ones(uint32_t word)
{
    return __popc(word);
}

SIMT_DEVICE int32_t take_turn(int32_t *counter)
{
    return atomicAdd(counter, 1);
}

#else

inline int count_ones(uint32_t word)
{
    return std::popcount(word);
}

/* Adds 1, and returns what it held before. The order of the turns is not fixed, so no result may depend on it. */
inline int32_t take_turn(int32_t *counter)
{
    return (*counter)++;
}

#endif

/* Its place. The word must not be 0. */
SIMT_DEVICE int lowest_one(uint32_t word)
{
    return count_ones(~word & (word - 1));
}

} // namespace simt

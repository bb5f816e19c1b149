/* Runs of bytes that are not aligned, moved 16 aligned bytes at a time by the lanes that share them. */
#pragma once

#include "simt/numbers.h"

namespace simt
{

/* How far an address is past a multiple of 16. */
SIMT_DEVICE int skew_of(const void *address)
{
    return int(reinterpret_cast<uintptr_t>(address) % sizeof(Words));
}

/* The last `count` bytes of `low`, which are under 16, and then the first ones of `high`. */
SIMT_DEVICE Words spliced(Words low, Words high, int count)
{
    uint32_t words[] = {low.at[0], low.at[1], low.at[2], low.at[3], high.at[0], high.at[1], high.at[2], high.at[3]};
    SIMT_UNROLL
    for (int i = 0; i < 6; i++)
        words[i] = count & 8 ? words[i] : words[i + 2];
    SIMT_UNROLL
    for (int i = 0; i < 5; i++)
        words[i] = count & 4 ? words[i] : words[i + 1];
    Words joined;
    SIMT_UNROLL
    for (int i = 0; i < 4; i++)
        joined.at[i] = pick_bytes(words[i], words[i + 1], 0x7654 - 0x1111 * (count & 3));
    return joined;
}

SIMT_DEVICE Words shuffle_words(Words words, int lane_mask)
{
    SIMT_UNROLL
    for (uint32_t &word : words.at)
        word = shuffle_xor(word, lane_mask);
    return words;
}

/* Each `width` lanes, from 8 to 32, store consecutive words at any address, if they all say that they `want` to. Every
 * lane of the warp must call it.
 *
 * The words move round by one lane, to line up. The first lane is left with both ragged ends, and shares them out. */
template <int width>
SIMT_DEVICE void store_shifted(void *to, Words own, bool want = true)
{
    constexpr int size = sizeof(Words), sharers = 8;
    const int lane = thread_idx() & (width - 1), skew = skew_of(to);
    uint8_t *aligned = static_cast<uint8_t *>(to) - skew;
    const Words words = spliced(shuffle_words(own, lane ^ ((lane - 1) & (width - 1))), own, skew);
    if (want && lane > 0)
        store_words(aligned, words);
    const Words ends = shuffle_words(words, lane);
    SIMT_UNROLL
    for (int half = 0; half < size / sharers; half++) {
        const int byte = half * sharers + lane;
        if (want && lane < sharers)
            aligned[byte + ((byte < skew ? width : 0) - lane) * size] =
                uint8_t(pick_bytes(ends.at[2 * half], ends.at[2 * half + 1], lane));
    }
}

} // namespace simt

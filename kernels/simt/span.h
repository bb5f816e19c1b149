/* Rows of any length, pitch and alignment, read and written a pack at a time. A pack that is aligned and lies wholly in
 * its row moves in one access. Any other moves by elements, and touches nothing outside the row. */
#pragma once

#include "simt/numbers.h"

namespace simt
{

/* Columns are ints, with room to step past the end. Offsets of rows are 64-bit. */
constexpr int64_t max_span = INT32_MAX - (1 << 20);

template <class T>
struct alignas(Words) Elements {
    T at[pack_size<T>];
};

/* Words at any address, through the aligned words that hold them. Nothing before them is outside the tensor, whose
 * start is aligned, and up to 3 bytes after them are read. */
template <int count>
SIMT_DEVICE Chunk<count> load_skewed(const void *from)
{
    const uint32_t skew = reinterpret_cast<uintptr_t>(from) % 4;
    const uint8_t *first = static_cast<const uint8_t *>(from) - skew;
    uint32_t words[count + 1];
    SIMT_UNROLL
    for (int i = 0; i <= count; i++)
        words[i] = i < count || skew > 0 ? load_chunk<1>(first + 4 * i).at[0] : 0;
    Chunk<count> all;
    SIMT_UNROLL
    for (int i = 0; i < count; i++)
        all.at[i] = pick_bytes(words[i], words[i + 1], 0x3210 + 0x1111 * skew);
    return all;
}

/* The same for a store, which touches nothing else. */
template <int count>
SIMT_DEVICE void store_skewed(void *to, const Chunk<count> &all)
{
    uint8_t *bytes = static_cast<uint8_t *>(to);
    const uint32_t head = -reinterpret_cast<uintptr_t>(to) % 4;
    if (count % 2 == 0 && reinterpret_cast<uintptr_t>(to) % 8 == 0) {
        SIMT_UNROLL
        for (int i = 0; i < count / 2; i++)
            store_chunk<2>(bytes + 8 * i, {all.at[2 * i], all.at[2 * i + 1]});
        return;
    }
    SIMT_UNROLL
    for (int i = 0; i < count - 1; i++)
        store_chunk<1>(bytes + head + 4 * i, {pick_bytes(all.at[i], all.at[i + 1], 0x3210 + 0x1111 * head)});
    if (head == 0)
        return store_chunk<1>(bytes + 4 * (count - 1), {all.at[count - 1]});
    SIMT_UNROLL
    for (int i = 0; i < 4; i++) {
        const bool leads = uint32_t(i) < head;
        bytes[leads ? i : 4 * (count - 1) + i] = uint8_t((leads ? all.at[0] : all.at[count - 1]) >> 8 * i);
    }
}

template <class T>
SIMT_COLD Pack<T> gather(const T *data, int size, int col, T fill)
{
    Elements<T> elements;
    SIMT_EACH (T, i)
        elements.at[i] = unsigned(col + i) < unsigned(size) ? data[col + i] : fill;
    return bit_cast<Pack<T>>(elements);
}

template <class T>
SIMT_COLD void scatter(T *data, int size, int col, Pack<T> pack)
{
    const auto elements = bit_cast<Elements<T>>(pack);
    SIMT_EACH (T, i)
        if (unsigned(col + i) < unsigned(size))
            data[col + i] = elements.at[i];
}

/* The column, 0 or just below, from which a row's packs are aligned. */
template <class T>
SIMT_DEVICE int aligned_origin(const T *row)
{
    return -int(reinterpret_cast<uintptr_t>(row) % sizeof(Words) / sizeof(T));
}

/* Elements whose packs start at columns origin, origin + pack_size, and so on. The default is empty. */
template <class T>
struct Span {
    T *data = nullptr;
    int size = 0;
    unsigned whole_below = 0; /* packs at columns from 0 up to this move in one access */

    Span() = default;

    SIMT_DEVICE Span(T *first, int count, int origin = 0)
        : data(first), size(count),
          whole_below(aligned_origin(first) == origin && count >= pack_size<T> ? count - pack_size<T> + 1 : 0)
    {
    }

    SIMT_DEVICE bool whole(int col) const
    {
        return unsigned(col) < whole_below;
    }

    /* Elements outside the span read as `fill`. */
    SIMT_DEVICE Pack<T> load(int col, T fill = {}) const
    {
        if (whole(col))
            return {load_words(data + col)};
        return gather(data, size, col, fill);
    }

    SIMT_DEVICE void store(int col, Pack<T> pack) const
    {
        if (whole(col))
            store_words(data + col, pack.words);
        else
            scatter(data, size, col, pack);
    }
};

template <class T>
struct Matrix {
    T *data;
    int64_t rows, cols, pitch;

    SIMT_DEVICE T *operator[](int64_t row_idx) const
    {
        return data + row_idx * pitch;
    }

    /* For the host: whether every row starts a pack, and whether it also ends one. */
    bool is_aligned() const
    {
        return (reinterpret_cast<uintptr_t>(data) | uintptr_t(pitch) * sizeof(T)) % sizeof(Words) == 0;
    }

    bool has_whole_packs() const
    {
        return is_aligned() && cols % pack_size<T> == 0;
    }

    /* Empty past the last row, so that a thread with no row can keep in step with its block. */
    SIMT_DEVICE Span<T> row(int64_t row_idx) const
    {
        const bool exists = row_idx < rows;
        return {(*this)[exists ? row_idx : 0], exists ? int(cols) : 0};
    }
};

} // namespace simt

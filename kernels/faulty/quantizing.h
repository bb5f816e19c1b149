/* What the faulty quantizers share. An item of work is one block of one line, or one byte of the swizzle's padding. */
#pragma once

#include "faulty/plain.h"
#include "quantizers/tiles.h"

namespace faulty
{

using namespace quantizers;

/* x and the outputs of one direction. */
template <class T>
struct Blocks {
    int size;
    bool square;
    Gate gate;
    Lines<T> x;
    Lines<uint8_t> q;
    Scales<uint8_t> scales;

    Blocks(Call &call, Direction direction, int block_size, int bits)
        : size(block_size), square(call.integer("block_2d")), gate(Gate::of(call)),
          x(call.matrix<T>("x"), direction == Direction::col),
          q(code_lines(call, direction, bits, bits == 8 && x.down)),
          scales(scale_bytes(call, direction, x.count, x.size / size, q.down))
    {
    }

    int64_t num_items() const
    {
        return int64_t(scales.num_lines) * scales.num_blocks;
    }

    SIMT_DEVICE Place place_of(int64_t item) const
    {
        return {int(item / scales.num_blocks), int(item % scales.num_blocks) * size};
    }

    SIMT_DEVICE bool is_padding(Place place) const
    {
        return place.line >= x.count || place.start >= x.size;
    }

    SIMT_DEVICE uint8_t &scale(Place place) const
    {
        return *scales.at(place.line, place.start / size);
    }

    /* Calls body(place) for each line's part of the block, or of the square that shares its scale. */
    template <class Body>
    SIMT_DEVICE void each_sharing(Place place, Body body) const
    {
        for (int i = 0; i < (square ? size : 1); i++)
            body(Place{square ? place.line / size * size + i : place.line, place.start});
    }
};

template <class Body>
void each_direction(Call &call, Body body)
{
    if (!call.chose("direction", "col"))
        body(Direction::row);
    if (!call.chose("direction", "row"))
        body(Direction::col);
}

} // namespace faulty

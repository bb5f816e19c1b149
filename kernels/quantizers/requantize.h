/* group_requantize, fused and as its three separate steps. Sizes are multiples of 128, so a tile lies in one group. */
#pragma once

#include "quantizers/dequantize.h"
#include "quantizers/mx.h"

namespace quantizers
{

struct alignas(8) Group {
    int first_row, rows;
};

constexpr int tile_blocks = tile_side / mx_block;

/* The tensors that are not codes or y. */
struct Grouped {
    const int64_t *sizes;
    int num_groups;
    Scales<uint8_t> scales, swizzled;
    uint8_t *scale_col;

    /* The scales of a group's columns. Blocks count from its first row. */
    SIMT_DEVICE Scales<uint8_t> of_columns(Group group) const
    {
        const int cols = scales.num_blocks * mx_block, first_block = group.first_row / mx_block;
        Scales<uint8_t> tiles = swizzled;
        tiles.data = scale_col + int64_t(first_block) * cols;
        tiles.num_lines = cols;
        tiles.num_blocks = group.rows / mx_block;
        return tiles;
    }

    /* The first warp looks, each lane in a stretch of the sizes. One leaves the row's group, or none if it is spare. */
    SIMT_DEVICE void find(int row, Group *found) const
    {
        if (thread_idx() >= warp_size())
            return;
        const int stretch = (num_groups + warp_size() - 1) / warp_size(), first = thread_idx() * stretch;
        const int end = Min{}(first + stretch, num_groups);
        int total = 0, first_row = 0;
        for (int i = first; i < end; i++)
            total += int(sizes[i]);
        for (int distance = 1; distance < warp_size(); distance *= 2) {
            const int others = int(shuffle_xor(uint32_t(total), distance));
            first_row += thread_idx() & distance ? others : 0;
            total += others;
        }
        for (int i = first; i < end && first_row <= row; first_row += int(sizes[i++]))
            if (row < first_row + sizes[i])
                *found = {first_row, int(sizes[i])};
        if (row >= total && thread_idx() == 0)
            *found = {0, 0};
    }
};

/* For the separate steps, a block to each band of 128 rows. Their gate is closed for the spare ones. */
static SIMT_KERNEL(tile_threads) void find_groups(Grouped grouped, Group *groups, float *spare)
{
    grouped.find(int(block_idx()) * tile_side, groups + block_idx());
    barrier();
    if (thread_idx() == 0)
        spare[block_idx()] = groups[block_idx()].rows == 0 ? 1 : 0;
}

/* Threads load their codes as patches of columns, straight from memory. The tile's 512 scales are swizzled on their way
 * to shared memory. The values exist only in registers, and a line at a time, so that four blocks fit a multiprocessor.
 */
template <class Casts, bool keeps_values>
static SIMT_KERNEL(tile_threads, keeps_values ? 2 : 4) void requantize_tiles(Lines<uint8_t> q, Fp8 format,
                                                                             Grouped grouped, Lines<bf16> y,
                                                                             Mx<Casts, 8> recipe, Tiling tiling)
{
    /* These are as they were, but now the compiler knows. */
    q.down = recipe.q.down = true;
    recipe.rule.as_te = grouped.scales.swizzled = false;
    grouped.swizzled.swizzled = true;
    recipe.format = e4m3();

    const Place corner = tiling.corner(int(block_idx())), seat = seat_across();
    Place place = corner.flipped() + seat;
    const int row = thread_idx() / 2, block = thread_idx() % 2 * 2;
    const uint8_t *from = grouped.scales.at(corner.line + row, corner.start / mx_block + block);
    const uint8_t bytes[] = {from[0], from[1]};
    const Patch<Codes<8>> codes = load_patch<Codes<8>, true>(q, place);
    prefetch_tile(q.crossed(), tiling);

    float *factors = static_cast<float *>(shared_memory());
    Group *found = reinterpret_cast<Group *>(factors + tile_blocks * tile_side);
    grouped.find(corner.line, found);
    EACH_BELOW (2, i)
        factors[(block + i) * tile_side + row] = e8m0_value(bytes[i]);
    barrier();
    const Group group = *found;
    if (group.rows == 0)
        return;
    EACH_BELOW (2, i)
        grouped.swizzled.at(corner.line + row, corner.start / mx_block + block)[i] = bytes[i];
    const auto own = bit_cast<Values>(load_wide<run_size>(factors + seat.line / mx_block * tile_side + seat.start));

    const auto decoded = [&](int i) {
        Values w = Casts::fp8_values(codes.at[i], format);
        EACH_BELOW (run_size, k)
            w.at[k] = rounded_product(w.at[k], own.at[k]);
        return w;
    };
    if constexpr (keeps_values) {
        y.down = true;
        Patch<Run<bf16>> narrowed;
        EACH_LINE (i)
            narrowed.at[i] = run_of<bf16>(decoded(i));
        store_patch<true>(y, place, narrowed);
    }
    Patch<uint32_t> scale_bytes;
    Patch<Codes<8>> new_codes;
    EACH_LINE (i) {
        const Run<float> w = run_of<float>(decoded(i));
        Largest amax = largest_of<float, true>(w);
        amax.merge_lanes(mx_block / run_size);
        new_codes.at[i] = recipe.template encode<float>(w, recipe.rule.apply(amax, scale_bytes.at[i]));
    }
    recipe.q.data += group.first_row * recipe.q.pitch;
    place.start -= group.first_row;
    store_patch<true>(recipe.q, place, new_codes);
    if (place.start % mx_block == 0)
        grouped.of_columns(group).store(place.line, unsigned(place.start) / mx_block, scale_bytes);
}

/* The third separate step: both arrays of scales, from their plain layouts. A thread moves 4 bytes of one of them. */
static SIMT_KERNEL(tile_threads) void swizzle_scales(Grouped grouped, const Group *groups, Scales<uint8_t> by_cols,
                                                     Tiling tiling)
{
    const Place corner = tiling.corner(int(block_idx()));
    const Group group = groups[corner.line / tile_side];
    if (group.rows == 0)
        return;
    const int row = corner.line + thread_idx() % tile_side, col = corner.start + thread_idx() % tile_side;
    const bool of_rows = thread_idx() < tile_side;
    const uint8_t *from =
        of_rows ? grouped.scales.at(row, corner.start / mx_block) : by_cols.at(col, corner.line / mx_block);
    uint8_t *to = of_rows ? grouped.swizzled.at(row, corner.start / mx_block)
                          : grouped.of_columns(group).at(col, (corner.line - group.first_row) / mx_block);
    Chunk<1> word = {};
    EACH_BELOW (tile_blocks, i)
        word.at[0] |= uint32_t(from[i * (of_rows ? 1 : by_cols.block_pitch)]) << 8 * i;
    store_chunk(to, word);
}

inline Grouped grouped_of(Call &call)
{
    const int64_t rows = call.integer("rows");
    return {call.data<int64_t>("group_sizes"), int(call.integer("groups")),
            Scales<uint8_t>::plain(call.matrix<uint8_t>("scale")),
            Scales<uint8_t>::tiled(call.data<uint8_t>("scale_swizzled"), rows, call.integer("cols") / mx_block),
            call.data<uint8_t>("scale_col")};
}

template <class Casts>
static Mx<Casts, 8> column_recipe(Call &call, bool as_te)
{
    return {.format = e4m3_format,
            .rule = MxRule::of(e4m3_format.largest, false, as_te),
            .q = code_lines(call, Direction::col, 8, true)};
}

template <class Casts>
static void requantize_fused(Call &call, const Tuning &tuning)
{
    const Grouped grouped = grouped_of(call);
    const Tiling tiling(call, false, true, true, tuning);
    const Lines<bf16> y = call.has("y") ? Lines<bf16>(call.matrix<bf16>("y"), true) : Lines<bf16>{};
    call.launch(y.data ? requantize_tiles<Casts, true> : requantize_tiles<Casts, false>,
                {tiling.count, tile_threads, tile_blocks * tile_side * sizeof(float) + sizeof(Group)},
                code_lines(call, Direction::row, 8, true), fp8_format(call), grouped, y,
                column_recipe<Casts>(call, false), tiling);
}

/* Dequantizes to bf16, quantizes the columns, and swizzles. That is the contract `te_fast`. */
template <class Casts>
static void requantize_separately(Call &call, const Tuning &tuning)
{
    const int64_t rows = call.integer("rows"), cols = call.integer("cols");
    const Grouped grouped = grouped_of(call);
    Group *groups = call.scratch<Group>(rows / tile_side);
    float *spare = call.scratch<float>(rows / tile_side);
    const Gate gate = {spare, 1};
    call.launch(find_groups, {rows / tile_side, tile_threads}, grouped, groups, spare);

    const Matrix<bf16> w =
        call.has("y") ? call.matrix<bf16>("y") : Matrix<bf16>{call.scratch<bf16>(rows * cols), rows, cols, cols};
    const Decoder<Casts, 8, bf16> decoder = {
        code_lines(call, Direction::row, 8), {w, false}, {.bytes = grouped.scales, .log_block = 5}, fp8_format(call)};
    const Tiling by_rows(call, true, false, false, tuning), by_cols(call, false, true, true, tuning);
    call.launch(decode_rows<Casts, 8, bf16>, {by_rows.count, by_rows.threads}, decoder, by_rows, gate);

    Mx<Casts, 8> recipe = column_recipe<Casts>(call, true);
    recipe.scales =
        Scales<uint8_t>::plain({call.scratch<uint8_t>(rows / mx_block * cols), rows / mx_block, cols, cols}, true);
    launch_tiles(call, w, by_cols, gate, Recipes<Mx<Casts, 8>>{{recipe, recipe}});
    call.launch(swizzle_scales, {by_cols.count, tile_threads}, grouped, groups, recipe.scales, by_cols);
}

} // namespace quantizers

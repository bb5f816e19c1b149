/* dequantize. Rows stream, a pack of y to a thread at a time, so that y is stored in whole sectors. Columns go by
 * patches, which are transposed in registers. */
#pragma once

#include "quantizers/amax.h"

namespace quantizers
{

/* What a code's value is multiplied by. */
struct Decoding {
    enum Kind { of_tensor, of_block, e8m0, e4m3_and_tensor } kind;
    Scales<uint8_t> bytes;
    Scales<float> floats;
    const float *tensor_scale = nullptr;
    int log_block = 0;       /* of the elements that share a scale along a line */
    int log_block_lines = 0; /* and of the lines that share one of f32 */
    int tensor_pitch = 0;

    /* In two steps, so that a thread can start all its loads before it needs any. */
    struct Loaded {
        uint32_t byte = 0;
        float real = 0;
    };

    SIMT_DEVICE Loaded load(Place place) const
    {
        const int block = place.start >> log_block;
        Loaded loaded;
        if (bytes.data)
            loaded.byte = *bytes.at(place.line, block);
        if (floats.data)
            loaded.real = floats.data[(place.line >> log_block_lines) * floats.line_pitch + block];
        if (tensor_scale)
            loaded.real = tensor_scale[place.line * tensor_pitch];
        return loaded;
    }

    template <class Casts>
    SIMT_DEVICE float factor(Loaded loaded) const
    {
        if (kind == e4m3_and_tensor)
            return rounded_product(Casts::e4m3_value(loaded.byte), loaded.real);
        return kind == e8m0 ? e8m0_value(loaded.byte) : loaded.real;
    }
};

template <class Casts, int bits, class T>
struct Decoder {
    Lines<uint8_t> q;
    Lines<T> y;
    Decoding decoding;
    Fp8 format;

    SIMT_DEVICE Run<T> decode(const Codes<bits> &codes, Decoding::Loaded scale) const
    {
        const float factor = decoding.factor<Casts>(scale);
        if constexpr (bits == 8)
            return run_of<T>(scaled(Casts::fp8_values(codes, format), factor));
        else
            return run_of<T>(scaled(Casts::e2m1_values(codes), factor));
    }
};

/* A thread takes half a run of each of its lines. What the compiler finds unused of the other half, it drops. */
template <class Casts, int bits, class T>
static SIMT_KERNEL(tile_threads, 4) void decode_rows(Decoder<Casts, bits, T> decoder, Tiling tiling, Gate gate)
{
    using HalfCodes = Chunk<bits / 4>;
    using HalfRun = Chunk<sizeof(Run<T>) / 8>;
    constexpr int halves = 2;
    const Place corner = tiling.corner(int(block_idx())), seat = seat_along(tiling.log_runs);
    if (gate.closed(corner.line))
        return;
    Place places[halves];
    Patch<HalfCodes> codes[halves];
    Patch<Decoding::Loaded> scales[halves];
    EACH_BELOW (halves, half) {
        const Place place =
            places[half] = {corner.line + seat.line, corner.start + (seat.start + half * tiling.cols) / 2};
        codes[half] = load_patch<HalfCodes>(decoder.q, in_bytes<bits>(place));
        EACH_LINE (i)
            if (place.line + i < decoder.y.count && place.start < decoder.y.size)
                scales[half].at[i] = decoder.decoding.load({place.line + i, place.start});
    }
    EACH_BELOW (halves, half) {
        Patch<HalfRun> y;
        EACH_LINE (i) {
            Codes<bits> run = {};
            memcpy(&run, &codes[half].at[i], sizeof(HalfCodes));
            const Run<T> values = decoder.decode(run, scales[half].at[i]);
            memcpy(&y.at[i], &values, sizeof(HalfRun));
        }
        store_patch(decoder.y, places[half], y);
    }
}

template <class Casts, int bits, class T>
static SIMT_KERNEL(tile_threads, sizeof(T) == 2 ? 4 : 2) void decode_columns(Decoder<Casts, bits, T> decoder,
                                                                             Tiling tiling)
{
    const Place corner = tiling.corner(int(block_idx())), seat = seat_across();
    const Place place = corner.flipped() + seat;
    const Patch<Codes<bits>> codes = load_patch<Codes<bits>, bits == 8>(decoder.q, in_bytes<bits>(place));
    Patch<Decoding::Loaded> scales;
    EACH_LINE (i)
        if (place.line + i < decoder.y.count && place.start < decoder.y.size)
            scales.at[i] = decoder.decoding.load({place.line + i, place.start});
    Patch<Run<T>> y;
    EACH_LINE (i)
        y.at[i] = decoder.decode(codes.at[i], scales.at[i]);
    store_patch<true>(decoder.y, place, y);
}

inline Decoding decoding_of(Call &call, Direction direction, int64_t lines, int64_t size)
{
    const float *tensor_scale = optional_floats(call, direction, "tensor_scale");
    if (call.chose("scheme", "nvfp4"))
        return {.kind = Decoding::e4m3_and_tensor,
                .bytes = scale_bytes(call, direction, lines, size / 16),
                .tensor_scale = tensor_scale,
                .log_block = 4,
                .tensor_pitch = int(call.integer("row_scaled"))};
    if (!call.chose("scheme", "fp8")) {
        const bool down = call.chose("scheme", "mxfp8") && direction == Direction::col;
        return {.kind = Decoding::e8m0, .bytes = scale_bytes(call, direction, lines, size / 32, down), .log_block = 5};
    }
    if (tensor_scale)
        return {.kind = Decoding::of_tensor, .tensor_scale = tensor_scale};
    return {.kind = Decoding::of_block,
            .floats = Scales<float>::plain(call.matrix<float>(name_in(direction, "scale").c_str())),
            .log_block = 7,
            .log_block_lines = call.chose("scaling", "128x128") ? 7 : 0};
}

template <class Casts, int bits, class T>
static void dequantize_codes(Call &call, const Tuning &tuning)
{
    const bool by_cols = call.chose("direction", "col");
    const Direction direction = by_cols ? Direction::col : Direction::row;
    const Lines<T> y(call.matrix<T>("y"), by_cols);
    const Decoder<Casts, bits, T> decoder = {
        code_lines(call, direction, bits, by_cols && call.chose("scheme", "mxfp8")), y,
        decoding_of(call, direction, y.count, y.size), fp8_format(call)};
    const Tiling tiling = Tiling::of(call, false, tuning);
    if (by_cols)
        call.launch(decode_columns<Casts, bits, T>, {tiling.count, tile_threads}, decoder, tiling);
    else
        call.launch(decode_rows<Casts, bits, T>, {tiling.count, tile_threads}, decoder, tiling, Gate{});
}

template <class Casts>
static void dequantize(Call &call, const Tuning &tuning)
{
    call.dispatch("y", [&](auto zero) {
        if (call.chose("scheme", "mxfp8") || call.chose("scheme", "fp8"))
            dequantize_codes<Casts, 8, decltype(zero)>(call, tuning);
        else
            dequantize_codes<Casts, 4, decltype(zero)>(call, tuning);
    });
}

} // namespace quantizers

/* The operands of a grouped product as narrow codes with scales, and the kernels that make them. The element type is
 * chosen at run time: next to the products, the conversions cost nothing. */
#pragma once

#include "moe/grouped_tiles.h"
#include "quantizers/casts.h"

namespace moe
{

/* A matrix of bf16, f16 or f32. */
struct AnyMatrix {
    enum class Type { bf16, f16, f32 } type;
    void *data;
    int64_t rows, cols, pitch;

    /* With no data if the case lacks it. */
    static AnyMatrix named(Call &call, const char *name)
    {
        AnyMatrix any = {};
        if (call.has(name))
            call.dispatch(name, [&](auto zero) { any = of(call.matrix<decltype(zero)>(name)); });
        return any;
    }

    template <class T>
    static AnyMatrix of(Matrix<T> m)
    {
        const Type type = is_same_v<T, bf16> ? Type::bf16 : is_same_v<T, f16> ? Type::f16 : Type::f32;
        return {type, m.data, m.rows, m.cols, m.pitch};
    }

    SIMT_DEVICE float get(int64_t row, int64_t col) const
    {
        const int64_t i = row * pitch + col;
        if (type == Type::f32)
            return static_cast<const float *>(data)[i];
        return type == Type::bf16 ? widen(static_cast<const bf16 *>(data)[i])
                                  : widen(static_cast<const f16 *>(data)[i]);
    }

    SIMT_DEVICE void set(int64_t row, int64_t col, float value) const
    {
        const int64_t i = row * pitch + col;
        if (type == Type::f32)
            static_cast<float *>(data)[i] = value;
        else if (type == Type::bf16)
            static_cast<bf16 *>(data)[i] = narrow<bf16>(value);
        else
            static_cast<f16 *>(data)[i] = narrow<f16>(value);
    }
};

/* A factor of grouped_tiles.h. It has a byte for each code, even of E2M1. */
struct Coded {
    static constexpr bool scaled = true;
    Matrix<uint8_t> codes;
    Lines lines;
    quantizers::Fp8 format;
    int block, block_rows, block_cols;
    Matrix<float> scales;

    /* NVFP4's amaxes, by group, row and column. A stride of 0 shares them along that axis. */
    const float *amaxes;
    int64_t by_group, by_row, by_col;

    SIMT_DEVICE float at(int64_t row, int64_t col) const
    {
        return quantizers::fp8_value(codes[row][col], format);
    }

    SIMT_DEVICE float &scale(int64_t row, int64_t col) const
    {
        return scales[uint32_t(row) / block_rows][uint32_t(col) / block_cols];
    }

    SIMT_DEVICE float amax(int group, int64_t row, int64_t col) const
    {
        return amaxes[group * by_group + row * by_row + col * by_col];
    }

    SIMT_DEVICE float outer(int group, int64_t row, int64_t col) const
    {
        return amaxes ? amax(group, row, col) / (6 * 448) : 1;
    }
};

/* The operands of a call of grouped_gemm_fp8. */
inline Coded given_codes(Call &call, const char *codes, const char *scales, int block_rows)
{
    return {call.matrix<uint8_t>(codes), Lines::rows, quantizers::e4m3_format, 128, block_rows, 128,
            call.matrix<float>(scales)};
}

enum class Recipe { fp8_block, fp8_block_f32, mxfp8, nvfp4, nvfp4_row };
enum class Role { x, weight, d_y };

namespace recipes
{

constexpr int threads = 128;

template <class Body>
SIMT_KERNEL(threads)
static void run_cells(int64_t rows, int64_t cols, Body body)
{
    for (int64_t i = block_idx() * threads + thread_idx(); i < rows * cols; i += num_blocks() * threads)
        body(i / cols, i % cols);
}

/* Launches body(row, col) for each. */
template <class Body>
static void each_cell(Call &call, int64_t rows, int64_t cols, Body body)
{
    const int64_t blocks = std::min(ceil_div(rows * cols, threads), int64_t(16) * call.raw->multiprocessors);
    call.launch(run_cells<Body>, {blocks, threads}, rows, cols, body);
}

static inline Matrix<float> scratch_floats(Call &call, int64_t rows, int64_t cols)
{
    return {call.scratch<float>(rows * cols), rows, cols, cols};
}

static inline Matrix<float> block_maxima(Call &call, AnyMatrix x, int block_rows, int64_t block_cols)
{
    const Matrix<float> maxima = scratch_floats(call, x.rows / block_rows, x.cols / block_cols);
    each_cell(call, maxima.rows, maxima.cols, [=] SIMT_LAMBDA(int64_t band, int64_t across) {
        float amax = 0;
        for (int64_t row = band * block_rows; row < (band + 1) * block_rows; row++)
            for (int64_t col = across * block_cols; col < (across + 1) * block_cols; col++)
                amax = fmaxf(amax, fabsf(x.get(row, col)));
        maxima[band][across] = amax;
    });
    return maxima;
}

/* The rows of an operand's groups: the sizes, or else the same number for each. */
struct Bands {
    Groups groups;
    int64_t each;

    SIMT_DEVICE int64_t size(int group) const
    {
        return each ? each : groups.sizes[group];
    }

    SIMT_DEVICE int group_of(int64_t row) const
    {
        int group = 0;
        for (; group + 1 < groups.count && row >= size(group); group++)
            row -= size(group);
        return group;
    }
};

/* From the maxima of blocks, those of each column of them within each group. */
static inline Matrix<float> group_maxima(Call &call, Matrix<float> blocks, int block_rows, Bands bands)
{
    const Matrix<float> maxima = scratch_floats(call, bands.groups.count, blocks.cols);
    each_cell(call, maxima.rows, maxima.cols, [=] SIMT_LAMBDA(int64_t group, int64_t col) {
        int64_t first = 0;
        for (int g = 0; g < group; g++)
            first += bands.size(g);
        float amax = 0;
        for (int64_t row = first; row < first + bands.size(int(group)); row += block_rows)
            amax = fmaxf(amax, blocks[row / block_rows][col]);
        maxima[group][col] = amax;
    });
    return maxima;
}

struct Scaling {
    float multiplier, scale;
};

SIMT_DEVICE Scaling scaling_for(Recipe recipe, AnyMatrix::Type type, float amax, float outer_amax)
{
    using namespace quantizers;
    if (recipe == Recipe::fp8_block || recipe == Recipe::fp8_block_f32) {
        const float ratio = amax > 0 ? 448 / amax : 1, most = type == AnyMatrix::Type::bf16 ? 0x1.fep127f : largest_f32;
        const uint32_t kept = recipe == Recipe::fp8_block ? exponent_mask : ~0u;
        const float multiplier = bit_cast<float>(bits_of(ratio > largest_f32 ? most : ratio) & kept);
        return {multiplier, 1 / multiplier};
    }
    if (recipe == Recipe::mxfp8) {
        const float ratio = amax * 0x1.24924ap-9f;
        const uint32_t byte = ratio > 0x1p-127f ? (bits_of(ratio) >> 23) + (bits_of(ratio) << 9 != 0) : 0;
        return {e8m0_value(254 - byte), e8m0_value(byte)};
    }
    const float encode = outer_amax > 0 ? fminf(6 * 448 / outer_amax, largest_f32) : 1;
    const float scale = fp8_value(fp8_code(amax * (encode * 0x1.555556p-3f), e4m3()), e4m3());
    return {fminf(1 / (scale * (1 / encode)), largest_f32), scale};
}

/* The blocks' maxima are in `scales`. */
static inline void find_amaxes(Call &call, Coded &q, bool by_lines, Bands bands)
{
    if (by_lines && q.lines == Lines::rows) {
        q.amaxes = block_maxima(call, AnyMatrix::of(q.scales), 1, q.scales.cols).data;
        q.by_row = 1;
        return;
    }
    const Matrix<float> columns = group_maxima(call, q.scales, q.block_rows, bands);
    q.amaxes = by_lines ? columns.data : block_maxima(call, AnyMatrix::of(columns), 1, columns.cols).data;
    q.by_group = by_lines ? columns.cols : 1;
    q.by_col = by_lines;
}

/* Turns the blocks' maxima into scales, and fills in the codes. */
static inline void encode(Call &call, Recipe recipe, AnyMatrix x, Coded q, Bands bands)
{
    const Matrix<float> multipliers = scratch_floats(call, q.scales.rows, q.scales.cols);
    each_cell(call, q.scales.rows, q.scales.cols, [=] SIMT_LAMBDA(int64_t band, int64_t across) {
        const int64_t row = band * q.block_rows, col = across * q.block_cols;
        const Scaling found =
            scaling_for(recipe, x.type, q.scales[band][across], q.amaxes ? q.amax(bands.group_of(row), row, col) : 0);
        multipliers[band][across] = found.multiplier;
        q.scales[band][across] = found.scale;
    });
    each_cell(call, x.rows, x.cols, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        const float multiplier = multipliers[uint32_t(row) / q.block_rows][uint32_t(col) / q.block_cols];
        q.codes[row][col] = uint8_t(quantizers::fp8_code(x.get(row, col) * multiplier, q.format));
    });
    call.release(multipliers.data);
}

} // namespace recipes

/* In blocks along the lines. Each group's size must be a multiple of the block. */
static inline Coded quantized(Call &call, Recipe recipe, Role role, Lines lines, Groups groups)
{
    const AnyMatrix x = AnyMatrix::named(call, role == Role::x ? "x" : role == Role::weight ? "weight" : "d_y");
    const bool fp4 = recipe == Recipe::nvfp4 || recipe == Recipe::nvfp4_row;
    const bool square = role == Role::weight && recipe != Recipe::mxfp8 && recipe != Recipe::nvfp4_row;
    const int block = fp4 ? 16 : recipe == Recipe::mxfp8 ? 32 : 128;
    const recipes::Bands bands = {groups, role == Role::weight ? x.rows / groups.count : 0};

    Coded q = {{call.scratch<uint8_t>(x.rows * x.cols), x.rows, x.cols, x.cols}, lines};
    q.format = fp4 ? quantizers::Fp8{1, 1, 6} : quantizers::e4m3_format;
    q.block = block;
    q.block_rows = square || lines == Lines::columns ? block : 1;
    q.block_cols = square || lines == Lines::rows ? block : 1;
    q.scales = recipes::block_maxima(call, x, q.block_rows, square ? 1 : q.block_cols);
    if (square)
        q.scales = recipes::block_maxima(call, AnyMatrix::of(q.scales), 1, block);
    if (fp4)
        recipes::find_amaxes(call, q, recipe == Recipe::nvfp4_row && role == Role::x, bands);
    recipes::encode(call, recipe, x, q, bands);
    return q;
}

} // namespace moe

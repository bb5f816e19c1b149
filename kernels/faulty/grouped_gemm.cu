/* grouped_gemm and grouped_gemm_fp8 with their planted faults. */
#include "faulty/plain.h"
#include "moe/recipes.h"

namespace faulty
{
namespace
{

using moe::AnyMatrix, moe::Coded, moe::Lines, moe::Recipe, moe::Role;
using moe::recipes::Bands, moe::recipes::each_cell;

enum class Fault {
    none,
    empty_wgrad,
    column_overhang,
    term_dropped,
    sizes_cached,
    bias_after_round,
    one_operand_masked,
    amax_wrong_axis,
    amax_across_groups,
    wgrad_reuses_codes,
    unpromoted,
    first_scale_kept
};

/* A dropped term shows at once in a short sum, so that fault spares those. */
constexpr int64_t long_sum = 32768;
constexpr int64_t tile = 64;

/* A tensor's values, or what its codes stand for. */
struct Factor {
    AnyMatrix plain;
    Coded coded;

    SIMT_DEVICE double at(int group, int64_t row, int64_t col) const
    {
        return plain.data ? plain.get(row, col)
                          : double(coded.at(row, col)) * coded.scale(row, col) * coded.outer(group, row, col);
    }
};

template <class Term>
SIMT_DEVICE float add_up(Fault fault, int64_t count, Term term)
{
    const int64_t dropped = fault == Fault::term_dropped && count >= long_sum ? count / 3 : -1;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += i == dropped ? 0 : term(i);
    return float(sum);
}

SIMT_DEVICE int64_t first_row(Bands bands, int group)
{
    int64_t first = 0;
    for (int g = 0; g < group; g++)
        first += bands.size(g);
    return first;
}

/* Room for a copy of the sizes, and after them whether it has been made. */
void prepare_cache(Call &call)
{
    int32_t *cache = call.scratch<int32_t>(call.integer("groups") + 1);
    for_each(call, call.integer("groups") + 1, [=] SIMT_LAMBDA(int64_t i) { cache[i] = 0; });
    call.raw->state = cache;
}

/* The first launch's sizes are what a graph would replay if the host had read them. */
Bands bands_of(Call &call, Fault fault)
{
    const moe::Groups groups = moe::groups_of(call);
    if (fault != Fault::sizes_cached)
        return {groups};
    int32_t *cache = static_cast<int32_t *>(call.raw->state);
    for_each(call, 1, [=] SIMT_LAMBDA(int64_t) {
        for (int g = 0; g < groups.count && !cache[groups.count]; g++)
            cache[g] = groups.sizes[g];
        cache[groups.count] = 1;
    });
    return {{cache, groups.count}};
}

/* Under nvfp4_row if `recipe`. */
Factor factor(Call &call, Fault fault, bool recipe, Role role, Lines lines)
{
    if (!recipe)
        return {AnyMatrix::named(call, role == Role::x ? "x" : role == Role::weight ? "weight" : "d_y")};
    const bool across = fault == Fault::amax_across_groups && role == Role::weight;
    Coded coded =
        quantized(call, Recipe::nvfp4_row, role, lines, across ? moe::Groups{nullptr, 1} : moe::groups_of(call));
    coded.by_group = across ? 0 : coded.by_group;
    return {{}, coded};
}

void find_y(Call &call, Fault fault, bool recipe)
{
    const Factor x = factor(call, fault, recipe, Role::x, Lines::rows);
    const Factor weight = factor(call, fault, recipe, Role::weight, Lines::rows);
    const AnyMatrix y = AnyMatrix::named(call, "y"), bias = AnyMatrix::named(call, "bias");
    const Bands bands = bands_of(call, fault);
    const int64_t k = call.integer("k"), n = y.cols;
    const int64_t cols = fault == Fault::column_overhang ? ceil_div(n, tile) * tile : n;
    each_cell(call, y.rows, cols, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        const int g = bands.group_of(row);
        float sum =
            add_up(fault, col < n ? k : 0, [&](int64_t i) { return x.at(g, row, i) * weight.at(g, g * n + col, i); });
        if (fault == Fault::bias_after_round) {
            y.set(row, col, sum);
            sum = y.get(row, col);
        }
        y.set(row, col, bias.data && col < n ? sum + bias.get(g, col) : sum);
    });
}

void find_d_x(Call &call, Fault fault, bool recipe, Bands bands)
{
    const Factor d_y = factor(call, fault, recipe, Role::d_y, Lines::rows);
    const Factor weight = factor(call, fault, recipe, Role::weight, Lines::columns);
    const AnyMatrix d_x = AnyMatrix::named(call, "d_x");
    const int64_t n = call.integer("n");
    each_cell(call, d_x.rows, d_x.cols, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        const int g = bands.group_of(row);
        d_x.set(row, col,
                add_up(fault, n, [&](int64_t i) { return d_y.at(g, row, i) * weight.at(g, g * n + i, col); }));
    });
}

void find_d_weight(Call &call, Fault fault, bool recipe, Bands bands)
{
    const Factor d_y = factor(call, fault, recipe, Role::d_y, Lines::columns);
    const Factor x =
        factor(call, fault, recipe, Role::x, fault == Fault::wgrad_reuses_codes ? Lines::rows : Lines::columns);
    const AnyMatrix d_weight = AnyMatrix::named(call, "d_weight");
    const int64_t n = call.integer("n"), rows = call.integer("rows");
    each_cell(call, d_weight.rows, d_weight.cols, [=] SIMT_LAMBDA(int64_t unit, int64_t col) {
        const int g = int(unit / n);
        const int64_t first = first_row(bands, g), size = bands.size(g), j = unit % n;
        const int64_t terms = fault == Fault::one_operand_masked ? (size + tile - 1) / tile * tile : size;
        float sum = add_up(fault, first + terms < rows ? terms : rows - first, [&](int64_t i) {
            return (i < size ? d_y.at(g, first + i, j) : 0) * x.at(g, first + i, col);
        });
        if (fault == Fault::amax_wrong_axis && n == d_weight.cols && sum != 0)
            sum *= x.coded.amax(g, 0, j) / x.coded.amax(g, 0, col);
        if (size > 0 || fault != Fault::empty_wgrad)
            d_weight.set(unit, col, sum);
    });
}

void find_gradients(Call &call, Fault fault, bool recipe)
{
    const Bands bands = bands_of(call, fault);
    find_d_x(call, fault, recipe, bands);
    find_d_weight(call, fault, recipe, bands);
    const AnyMatrix d_y = AnyMatrix::named(call, "d_y"), d_bias = AnyMatrix::named(call, "d_bias");
    if (!d_bias.data)
        return;
    each_cell(call, d_bias.rows, d_bias.cols, [=] SIMT_LAMBDA(int64_t g, int64_t col) {
        const int64_t first = first_row(bands, int(g));
        d_bias.set(g, col, add_up(Fault::none, bands.size(int(g)), [&](int64_t i) { return d_y.get(first + i, col); }));
    });
}

SIMT_DEVICE float binade(float x)
{
    return bit_cast<float>(bit_cast<uint32_t>(x) & quantizers::exponent_mask);
}

/* Hopper's FP8 instruction: 32 products and the accumulator are cut to 13 bits below the largest exponent, and so is
 * their sum. The exponent of a product is the sum of its factors'. All of it is exact in f32. */
SIMT_DEVICE float tensor_core_step(float sum, const Coded &a, int64_t a_row, const Coded &b, int64_t b_row,
                                   int64_t first)
{
    constexpr int block = 32, dropped_bits = 23 - 13;
    constexpr float least_normal = 0x1p-6f, to_steps = 0x1p13f;
    float terms[block], top = binade(sum), poison = sum * 0;
    for (int i = 0; i < block; i++) {
        const float u = a.at(a_row, first + i), v = b.at(b_row, first + i);
        terms[i] = u * v;
        poison *= terms[i];
        top = terms[i] != 0 ? fmaxf(top, fmaxf(binade(u), least_normal) * fmaxf(binade(v), least_normal)) : top;
    }
    if (top == 0 || poison != poison)
        return poison;
    const float per_step = to_steps / top;
    int steps = int(sum * per_step);
    for (const float term : terms)
        steps += int(term * per_step);
    return bit_cast<float>(bit_cast<uint32_t>(float(steps) / per_step) >> dropped_bits << dropped_bits);
}

/* Without promotion, the accumulator is moved from each block's scale to the next's. */
void find_fp8_y(Call &call, Fault fault)
{
    const Coded x = moe::given_codes(call, "x", "x_scale", 1);
    const Coded weight = moe::given_codes(call, "weight", "weight_scale", 128);
    const AnyMatrix y = AnyMatrix::named(call, "y");
    const Bands bands = bands_of(call, fault);
    each_cell(call, y.rows, y.cols, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        const int64_t unit = bands.group_of(row) * y.cols + col;
        float sum = 0;
        for (int64_t first = 0; first < x.codes.cols; first += x.block) {
            const float scale =
                x.scale(row, first) * weight.scale(fault == Fault::first_scale_kept ? unit - col : unit, first);
            float piece = fault == Fault::unpromoted ? sum / scale : 0;
            for (int64_t term = first; term < first + x.block; term += 32)
                piece = tensor_core_step(piece, x, row, weight, unit, term);
            sum = piece * scale + (fault == Fault::unpromoted ? 0 : sum);
        }
        y.set(row, col, sum);
    });
}

template <Fault fault, bool recipe = false>
struct Grouped : Registration {
    explicit Grouped(const char *name)
        : Registration({.op = "grouped_gemm",
                        .name = name,
                        .contract = recipe ? "nvfp4_row" : nullptr,
                        .prepare = fault == Fault::sizes_cached ? entry<prepare_cache> : nullptr,
                        .forward = entry<forward>,
                        .backward = entry<backward>})
    {
    }

    static void forward(Call &call)
    {
        find_y(call, fault, recipe);
    }

    static void backward(Call &call)
    {
        find_gradients(call, fault, recipe);
    }
};

template <Fault fault>
struct GroupedFp8 : Registration {
    explicit GroupedFp8(const char *name)
        : Registration({.op = "grouped_gemm_fp8", .name = name, .forward = entry<forward>})
    {
    }

    static void forward(Call &call)
    {
        find_fp8_y(call, fault);
    }
};

const Grouped<Fault::none> twin("twin");
const Grouped<Fault::empty_wgrad> empty_wgrad("ggemm_empty_wgrad");
const Grouped<Fault::column_overhang> column_overhang("ggemm_column_overhang");
const Grouped<Fault::term_dropped> term_dropped("ggemm_term_dropped");
const Grouped<Fault::sizes_cached> sizes_cached("ggemm_sizes_cached");
const Grouped<Fault::bias_after_round> bias_after_round("ggemm_bias_after_round");
const Grouped<Fault::one_operand_masked> one_operand_masked("ggemm_one_operand_masked");

const Grouped<Fault::none, true> twin_nvfp4_row("twin_nvfp4_row");
const Grouped<Fault::amax_wrong_axis, true> amax_wrong_axis("ggemm_amax_wrong_axis");
const Grouped<Fault::amax_across_groups, true> amax_across_groups("ggemm_amax_across_groups");
const Grouped<Fault::wgrad_reuses_codes, true> wgrad_reuses_codes("ggemm_wgrad_reuses_codes");

const GroupedFp8<Fault::none> fp8_twin("twin");
const GroupedFp8<Fault::unpromoted> unpromoted("ggemm_fp8_unpromoted");
const GroupedFp8<Fault::first_scale_kept> first_scale_kept("ggemm_fp8_first_scale");

} // namespace
} // namespace faulty

/* The portable grouped_gemm under each recipe, and the portable grouped_gemm_fp8. They multiply codes in f32, and scale
 * each block's sum as it is promoted. */
#include "moe/recipes.h"

namespace moe
{
namespace
{

struct AnyBiased {
    AnyMatrix out, bias;

    SIMT_COLD void store(int group, int64_t row, int64_t col, float value) const
    {
        out.set(row, col, bias.data ? value + bias.get(group, col) : value);
    }
};

void multiply(Call &call, Cut cut, const Coded &a, const Coded &b, const char *output, AnyMatrix bias = {})
{
    const AnyMatrix out = AnyMatrix::named(call, output);
    const Shape shape = {groups_of(call), cut, cut == Cut::lines ? out.rows : a.codes.cols, out.cols, a.codes.cols};
    multiply_groups(call, shape, a, b, AnyBiased{out, bias});
}

void multiply_and_release(Call &call, Cut cut, Coded a, Coded b, const char *output, AnyMatrix bias = {})
{
    multiply(call, cut, a, b, output, bias);
    for (const Coded &used : {a, b}) {
        call.release(used.codes.data);
        call.release(used.scales.data);
    }
}

template <Recipe recipe>
void forward(Call &call)
{
    const Coded x = quantized(call, recipe, Role::x, Lines::rows, groups_of(call));
    const Coded weight = quantized(call, recipe, Role::weight, Lines::rows, groups_of(call));
    multiply_and_release(call, Cut::lines, x, weight, "y", AnyMatrix::named(call, "bias"));
}

void backward_under(Call &call, Recipe recipe)
{
    const Groups groups = groups_of(call);
    const Coded along = quantized(call, recipe, Role::d_y, Lines::rows, groups);
    multiply_and_release(call, Cut::lines, along, quantized(call, recipe, Role::weight, Lines::columns, groups), "d_x");
    const Coded down = quantized(call, recipe, Role::d_y, Lines::columns, groups);
    multiply_and_release(call, Cut::terms, down, quantized(call, recipe, Role::x, Lines::columns, groups), "d_weight");
    if (call.has("bias")) {
        call.dispatch("x", [&](auto zero) {
            using T = decltype(zero);
            GroupedGemm<T>::d_bias(call, groups, call.matrix<T>("d_bias"), call.matrix<T>("d_y"));
        });
    }
}

template <Recipe recipe>
void backward(Call &call)
{
    backward_under(call, recipe);
}

template <Recipe recipe>
ug_kernel under(const char *name, const char *contract)
{
    return {.op = "grouped_gemm",
            .name = name,
            .contract = contract,
            .forward = entry<forward<recipe>>,
            .backward = entry<backward<recipe>>};
}

void forward_fp8(Call &call)
{
    multiply(call, Cut::lines, given_codes(call, "x", "x_scale", 1), given_codes(call, "weight", "weight_scale", 128),
             "y");
}

const Registration fp8_block{under<Recipe::fp8_block>("portable_fp8_block", "fp8_block")};
const Registration fp8_block_f32{under<Recipe::fp8_block_f32>("portable_fp8_block_f32", "fp8_block_f32")};
const Registration mxfp8{under<Recipe::mxfp8>("portable_mxfp8", "mxfp8")};
const Registration nvfp4{under<Recipe::nvfp4>("portable_nvfp4", "nvfp4")};
const Registration nvfp4_row{under<Recipe::nvfp4_row>("portable_nvfp4_row", "nvfp4_row")};
const Registration portable{{.op = "grouped_gemm_fp8", .name = "portable", .forward = entry<forward_fp8>}};

} // namespace
} // namespace moe

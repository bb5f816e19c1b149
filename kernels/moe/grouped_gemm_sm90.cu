/* grouped_gemm and grouped_gemm_fp8 for Hopper: the launches of the products in gemm_pipeline_sm90.h. */
#include "moe/grouped_gemm_sm90.h"

#include "moe/gemm_pipeline_sm90.h"

namespace moe::hopper
{
namespace
{

Shape shape_of(Groups groups, int64_t m, int64_t n, int64_t k, bool shares_b)
{
    constexpr int strip_rows = 2048;
    return {groups.sizes, groups.count, int(m), int(n), int(k), shares_b, strip_rows / (tile_m << shares_b)};
}

/* Sharing B saves the more traffic, but a pair then wastes more after a group's last row. */
template <Product product, class T, class Operand, class Sums = PlainSums<T, product>>
void multiply_rows(Call &call, Groups groups, Matrix<T> out, Matrix<Operand> rows, Matrix<Operand> weight,
                   Matrix<T> bias = {}, const Sums &method = {})
{
    const Operands<T> tensors = {map_groups(call, rows, 1), map_groups(call, weight, groups.count),
                                 map_groups(call, out, 1, warp_rows), out, bias};
    const bool shares_b = out.rows / groups.count >= pair_size * tile_m || out.cols <= tile_n;
    launch_product<T, product>(call, tensors, shape_of(groups, 0, out.cols, rows.cols, shares_b), method);
}

} // namespace

template <class T>
void TensorCoreGemm<T>::y(Call &call, Groups groups, Matrix<T> y, Matrix<T> x, Matrix<T> weight, Matrix<T> bias)
{
    multiply_rows<Product::output>(call, groups, y, x, weight, bias);
}

template <class T>
void TensorCoreGemm<T>::d_x(Call &call, Groups groups, Matrix<T> d_x, Matrix<T> d_y, Matrix<T> weight)
{
    multiply_rows<Product::input_gradient>(call, groups, d_x, d_y, weight);
}

template <class T>
void TensorCoreGemm<T>::d_weight(Call &call, Groups groups, Matrix<T> d_weight, Matrix<T> d_y, Matrix<T> x)
{
    constexpr Product product = Product::weight_gradient;
    const Operands<T> tensors = {map_windows(call, d_y), map_windows(call, x),
                                 map_groups(call, d_weight, groups.count, warp_rows), d_weight};
    launch_product<T, product>(call, tensors, shape_of(groups, d_y.cols, x.cols, 0, true), PlainSums<T, product>{});
}

template struct TensorCoreGemm<bf16>;
template struct TensorCoreGemm<f16>;

namespace
{

template <class Body>
void in_16_bits(Call &call, Body body)
{
    call.dispatch("y", [&](auto zero) {
        if constexpr (sizeof zero == 2)
            body(zero);
        else
            call.decline("needs bf16 or f16");
    });
}

template <class T>
void require_fit(Call &call, std::initializer_list<const char *> names)
{
    for (const char *name : names)
        if (!fits(call.matrix<T>(name)))
            call.decline("needs rows of whole, aligned 16 bytes, and under 2^31 of them");
}

void prepare(Call &call)
{
    in_16_bits(call, [&]<class T>(T) { require_fit<T>(call, {"x", "weight", "y", "d_x", "d_weight", "d_y"}); });
}

void forward(Call &call)
{
    in_16_bits(call, [&]<class T>(T) {
        TensorCoreGemm<T>::y(call, groups_of(call), call.matrix<T>("y"), call.matrix<T>("x"), call.matrix<T>("weight"),
                             call.has("bias") ? call.matrix<T>("bias") : Matrix<T>{});
    });
}

void backward(Call &call)
{
    in_16_bits(call, [&]<class T>(T) {
        const Matrix<T> d_y = call.matrix<T>("d_y");
        TensorCoreGemm<T>::d_x(call, groups_of(call), call.matrix<T>("d_x"), d_y, call.matrix<T>("weight"));
        TensorCoreGemm<T>::d_weight(call, groups_of(call), call.matrix<T>("d_weight"), d_y, call.matrix<T>("x"));
        if (call.has("bias"))
            TensorCoreGemm<T>::d_bias(call, groups_of(call), call.matrix<T>("d_bias"), d_y);
    });
}

void prepare_fp8(Call &call)
{
    in_16_bits(call, [&]<class T>(T) { require_fit<T>(call, {"y"}); });
    require_fit<uint8_t>(call, {"x", "weight"});
}

void forward_fp8(Call &call)
{
    const PromotedSums method = {call.matrix<float>("x_scale"), call.matrix<float>("weight_scale"),
                                 int(call.integer("n") / PromotedSums::depth)};
    in_16_bits(call, [&]<class T>(T) {
        multiply_rows<Product::output>(call, groups_of(call), call.matrix<T>("y"), call.matrix<uint8_t>("x"),
                                       call.matrix<uint8_t>("weight"), Matrix<T>{}, method);
    });
}

const Registration plain{{.op = "grouped_gemm",
                          .name = "sm90",
                          .contract = "hopper",
                          .archs = archs,
                          .prepare = entry<prepare>,
                          .forward = entry<forward>,
                          .backward = entry<backward>}};
const Registration fp8{{.op = "grouped_gemm_fp8",
                        .name = "sm90",
                        .archs = archs,
                        .prepare = entry<prepare_fp8>,
                        .forward = entry<forward_fp8>}};

} // namespace
} // namespace moe::hopper

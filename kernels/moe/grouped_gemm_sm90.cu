/* grouped_gemm and grouped_gemm_fp8 for Hopper: the launches of the jobs in grouped_jobs_sm90.h. */
#include "moe/grouped_gemm_sm90.h"

#include "moe/grouped_jobs_sm90.h"

namespace moe::hopper
{
namespace
{

template <Product product, class T, class Operand>
GroupedJob<T, product> job_on_rows(Call &call, Groups groups, Matrix<T> out, Matrix<Operand> rows,
                                   Matrix<Operand> weight, Matrix<T> bias = {})
{
    const Shape shape = {0, int(out.cols), int(rows.cols), groups.sizes, groups.count};
    return {{shape},
            map_groups(call, rows, 1),
            map_groups(call, weight, groups.count),
            map_groups(call, out, 1, warp_rows),
            out,
            bias};
}

} // namespace

template <class T>
void TensorCoreGemm<T>::y(Call &call, Groups groups, Matrix<T> y, Matrix<T> x, Matrix<T> weight, Matrix<T> bias)
{
    launch_product(call, job_on_rows<Product::output>(call, groups, y, x, weight, bias));
}

template <class T>
void TensorCoreGemm<T>::d_x(Call &call, Groups groups, Matrix<T> d_x, Matrix<T> d_y, Matrix<T> weight)
{
    launch_product(call, job_on_rows<Product::input_gradient>(call, groups, d_x, d_y, weight));
}

template <class T>
void TensorCoreGemm<T>::d_weight(Call &call, Groups groups, Matrix<T> d_weight, Matrix<T> d_y, Matrix<T> x)
{
    const Shape shape = {int(d_y.cols), int(x.cols), 0, groups.sizes, groups.count};
    launch_product(call, GroupedJob<T, Product::weight_gradient>{{shape},
                                                                 map_windows(call, d_y),
                                                                 map_windows(call, x),
                                                                 map_groups(call, d_weight, groups.count, warp_rows),
                                                                 d_weight});
}

template struct TensorCoreGemm<bf16>;
template struct TensorCoreGemm<f16>;

namespace
{

void prepare(Call &call)
{
    call.dispatch_16_bits("y", [&]<class T>(T) {
        require_fit<T>(call, {"x", "weight", "y", "d_x", "d_weight", "d_y"});
    });
}

void forward(Call &call)
{
    call.dispatch_16_bits("y", [&]<class T>(T) {
        TensorCoreGemm<T>::y(call, groups_of(call), call.matrix<T>("y"), call.matrix<T>("x"), call.matrix<T>("weight"),
                             call.optional_matrix<T>("bias"));
    });
}

void backward(Call &call)
{
    call.dispatch_16_bits("y", [&]<class T>(T) {
        const Matrix<T> d_y = call.matrix<T>("d_y");
        TensorCoreGemm<T>::d_x(call, groups_of(call), call.matrix<T>("d_x"), d_y, call.matrix<T>("weight"));
        TensorCoreGemm<T>::d_weight(call, groups_of(call), call.matrix<T>("d_weight"), d_y, call.matrix<T>("x"));
        if (call.has("bias"))
            TensorCoreGemm<T>::d_bias(call, groups_of(call), call.matrix<T>("d_bias"), d_y);
    });
}

void prepare_fp8(Call &call)
{
    call.dispatch_16_bits("y", [&]<class T>(T) { require_fit<T>(call, {"y"}); });
    require_fit<uint8_t>(call, {"x", "weight"});
}

void forward_fp8(Call &call)
{
    call.dispatch_16_bits("y", [&]<class T>(T) {
        const auto codes = job_on_rows<Product::output>(call, groups_of(call), call.matrix<T>("y"),
                                                        call.matrix<uint8_t>("x"), call.matrix<uint8_t>("weight"));
        launch_product(call, PromotedJob<T>{codes, call.matrix<float>("x_scale"), call.matrix<float>("weight_scale"),
                                            int(call.integer("n") / PromotedJob<T>::depth)});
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

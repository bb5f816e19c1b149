/* moe_mlp with its grouped products on Hopper's tensor cores. */
#include "moe/grouped_gemm_sm90.h"
#include "moe/layer.h"

namespace moe::hopper
{
namespace
{

/* The products' other operands are scratch, whose rows are as long as the weights'. */
void prepare(Call &call)
{
    call.dispatch_16_bits("x", [&]<class T>(T) {
        require_fit<T>(call, {"weight1", "weight2", "d_weight1", "d_weight2"});
    });
    prepare_layer(call);
}

void forward(Call &call)
{
    call.dispatch_16_bits("x", [&](auto zero) { layer_forward(call, products_of<TensorCoreGemm>(zero)); });
}

void backward(Call &call)
{
    call.dispatch_16_bits("x", [&](auto zero) { layer_backward(call, products_of<TensorCoreGemm>(zero)); });
}

const Registration sm90({.op = "moe_mlp",
                         .name = "sm90",
                         .archs = "sm_90",
                         .prepare = entry<prepare>,
                         .forward = entry<forward>,
                         .backward = entry<backward>});

} // namespace
} // namespace moe::hopper

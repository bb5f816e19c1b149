/* moe_mlp round any grouped products. moe_mlp.cu defines the passes for bf16, f16 and float. */
#pragma once

#include "moe/grouped_gemm.h"

namespace moe
{

/* As those of GroupedGemm, with the result first. */
template <class T>
struct LayerProducts {
    using Product = void (*)(Call &, Groups, Matrix<T>, Matrix<T>, Matrix<T>);
    Product y, d_x, d_weight;
};

template <template <class> class Gemm, class T>
LayerProducts<T> products_of(T /*zero*/)
{
    const auto unbiased = [](Call &call, Groups groups, Matrix<T> y, Matrix<T> x, Matrix<T> weight) {
        Gemm<T>::y(call, groups, y, x, weight);
    };
    return {unbiased, Gemm<T>::d_x, Gemm<T>::d_weight};
}

void prepare_layer(Call &call);

template <class T>
void layer_forward(Call &call, const LayerProducts<T> &products);

template <class T>
void layer_backward(Call &call, const LayerProducts<T> &products);

} // namespace moe

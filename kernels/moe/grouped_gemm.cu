/* The portable grouped_gemm. */
#include "moe/grouped_tiles.h"

namespace moe
{
namespace
{

constexpr int sum_threads = 128;

/* A thread takes one column of one group. */
template <class T>
SIMT_KERNEL(sum_threads)
void sum_columns(Groups groups, Matrix<T> sums, Matrix<T> terms)
{
    const int64_t index = block_idx() * sum_threads + thread_idx(), group = index / sums.cols, col = index % sums.cols;
    if (group >= groups.count)
        return;
    int64_t first = 0;
    for (int g = 0; g < group; g++)
        first += groups.sizes[g];
    float sum = 0;
    for (int64_t row = first; row < first + groups.sizes[group]; row++)
        sum += widen(terms[row][col]);
    sums[group][col] = narrow<T>(sum);
}

} // namespace

template <class T>
void GroupedGemm<T>::y(Call &call, Groups groups, Matrix<T> y, Matrix<T> x, Matrix<T> weight, Matrix<T> bias)
{
    multiply_groups(call, {groups, Cut::lines, y.rows, y.cols, x.cols}, Plain<T>{x, Lines::rows},
                    Plain<T>{weight, Lines::rows}, Biased<T>{y, bias});
}

template <class T>
void GroupedGemm<T>::d_x(Call &call, Groups groups, Matrix<T> d_x, Matrix<T> d_y, Matrix<T> weight)
{
    multiply_groups(call, {groups, Cut::lines, d_x.rows, d_x.cols, d_y.cols}, Plain<T>{d_y, Lines::rows},
                    Plain<T>{weight, Lines::columns}, Biased<T>{d_x});
}

template <class T>
void GroupedGemm<T>::d_weight(Call &call, Groups groups, Matrix<T> d_weight, Matrix<T> d_y, Matrix<T> x)
{
    multiply_groups(call, {groups, Cut::terms, d_y.cols, x.cols}, Plain<T>{d_y, Lines::columns},
                    Plain<T>{x, Lines::columns}, Biased<T>{d_weight});
}

template <class T>
void GroupedGemm<T>::d_bias(Call &call, Groups groups, Matrix<T> d_bias, Matrix<T> d_y)
{
    call.launch(sum_columns<T>, {ceil_div(groups.count * d_bias.cols, sum_threads), sum_threads}, groups, d_bias, d_y);
}

template struct GroupedGemm<bf16>;
template struct GroupedGemm<f16>;
template struct GroupedGemm<float>;

namespace
{

void forward(Call &call)
{
    call.dispatch("x", [&](auto zero) {
        using T = decltype(zero);
        GroupedGemm<T>::y(call, groups_of(call), call.matrix<T>("y"), call.matrix<T>("x"), call.matrix<T>("weight"),
                          call.optional_matrix<T>("bias"));
    });
}

void backward(Call &call)
{
    call.dispatch("x", [&](auto zero) {
        using T = decltype(zero);
        const Groups groups = groups_of(call);
        const Matrix<T> d_y = call.matrix<T>("d_y");
        GroupedGemm<T>::d_x(call, groups, call.matrix<T>("d_x"), d_y, call.matrix<T>("weight"));
        GroupedGemm<T>::d_weight(call, groups, call.matrix<T>("d_weight"), d_y, call.matrix<T>("x"));
        if (call.has("bias"))
            GroupedGemm<T>::d_bias(call, groups, call.matrix<T>("d_bias"), d_y);
    });
}

const Registration portable{
    {.op = "grouped_gemm", .name = "portable", .forward = entry<forward>, .backward = entry<backward>}};

} // namespace
} // namespace moe

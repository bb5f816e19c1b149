/* linear_cross_entropy with its planted faults. Each pass makes the whole of the logits. */
#include "faulty/cross_entropy.h"
#include "faulty/products.h"

namespace faulty
{
namespace
{

enum class HeadFault { none, dhidden_sum_in_t, dweight_sum_in_t, last_class_dropped, gradients_doubled };

template <class T>
Matrix<T> make_logits(Call &call)
{
    const Matrix<T> logits = scratch_matrix<T>(call, call.integer("rows"), call.integer("vocab"));
    const T *bias = call.has("bias") ? call.data<T>("bias") : nullptr;
    for_elements(call, logits, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        logits[row][col] = narrow<T>(bias ? -widen(bias[col]) : 0);
    });
    multiply_add(call, logits, call.matrix<T>("x"), transposed(call.matrix<T>("weight")), logits, {.of_addend = -1});
    return logits;
}

/* Calls add(first, count, addend) for each slice of a sum. The running sum is `out`. */
template <class T, class Add>
void in_slices(Matrix<T> out, int64_t terms, int64_t slice, Add add)
{
    for (int64_t first = 0; first < terms; first += slice)
        add(first, std::min(slice, terms - first), first ? out : Matrix<T>{});
}

struct LinearCrossEntropy {
    static constexpr const char *name = "linear_cross_entropy", *of_dtype = "x";
    static constexpr auto prepare = entry<require_blas>;

    template <class T>
    static void forward(Call &call, HeadFault)
    {
        const Matrix<T> logits = make_logits<T>(call);
        loss_forward(call, logits, LossFault::none);
        call.release(logits.data);
    }

    template <class T>
    static void backward(Call &call, HeadFault fault)
    {
        const Matrix<T> x = call.matrix<T>("x"), weight = call.matrix<T>("weight"), g = make_logits<T>(call);
        const Matrix<T> d_x = call.matrix<T>("d_x"), d_weight = call.matrix<T>("d_weight");
        loss_backward(call, g, g, LossFault::none);
        if (fault == HeadFault::gradients_doubled)
            for_elements(call, g, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
                g[row][col] = narrow<T>(2 * widen(g[row][col]));
            });

        const int64_t classes = g.cols - (fault == HeadFault::last_class_dropped && g.cols > long_sum);
        in_slices(d_x, classes, fault == HeadFault::dhidden_sum_in_t ? 8 : classes,
                  [&](int64_t first, int64_t count, Matrix<T> addend) {
                      multiply_add(call, d_x, some_cols(g, first, count), some_rows(weight, first, count), addend);
                  });
        in_slices(d_weight, g.rows, fault == HeadFault::dweight_sum_in_t ? 1 : g.rows,
                  [&](int64_t first, int64_t count, Matrix<T> addend) {
                      multiply_add(call, d_weight, transposed(some_rows(g, first, count)), some_rows(x, first, count),
                                   addend);
                  });
        if (!call.has("bias"))
            return;
        T *d_bias = call.data<T>("d_bias");
        for_each(call, g.cols, [=] SIMT_LAMBDA(int64_t col) {
            double sum = 0;
            for (int64_t row = 0; row < g.rows; row++)
                sum += widen(g[row][col]);
            d_bias[col] = narrow<T>(float(sum));
        });
    }
};

const Planted<LinearCrossEntropy, HeadFault::none> twin("twin");
const Planted<LinearCrossEntropy, HeadFault::dhidden_sum_in_t> dhidden("flce_dhidden_bf16_sum");
const Planted<LinearCrossEntropy, HeadFault::dweight_sum_in_t> dweight("flce_dweight_bf16_sum");
const Planted<LinearCrossEntropy, HeadFault::last_class_dropped> last_class("flce_last_class_dropped");
const Planted<LinearCrossEntropy, HeadFault::gradients_doubled> doubled("flce_gradients_doubled");

} // namespace
} // namespace faulty

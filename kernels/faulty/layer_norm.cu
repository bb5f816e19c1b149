/* layer_norm with its planted faults. The forward saves each row's mean and reciprocal root. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class LayerFault { none, pad_in_variance, variance_uncentred, stats_rounded };

struct Stats {
    float mean, rstd;

    SIMT_DEVICE float normed(float x) const
    {
        return (x - mean) * rstd;
    }
};

template <class T>
SIMT_DEVICE Stats stats_of(const T *x, int64_t hidden, float eps, LayerFault fault)
{
    double sum = 0, squares = 0, deviations = 0;
    for (int64_t col = 0; col < hidden; col++)
        sum += widen(x[col]);
    const double mean = sum / hidden;
    for (int64_t col = 0; col < hidden; col++) {
        squares += double(widen(x[col])) * widen(x[col]);
        deviations += (widen(x[col]) - mean) * (widen(x[col]) - mean);
    }
    for (int64_t lanes = hidden; fault == LayerFault::pad_in_variance && lanes & (lanes - 1); lanes++)
        deviations += mean * mean;
    const double variance = fault == LayerFault::variance_uncentred
                                ? fmaxf(float(squares / hidden) - rounded_product(float(mean), float(mean)), 0)
                                : deviations / hidden;
    return {float(mean), float(1 / sqrt(variance + eps))};
}

struct LayerNorm {
    static constexpr const char *name = "layer_norm", *of_dtype = "x";

    template <class T>
    static void forward(Call &call, LayerFault fault)
    {
        const Matrix<T> x = call.matrix<T>("x"), y = call.matrix<T>("y");
        const T *weight = call.data<T>("weight"), *bias = call.data<T>("bias");
        const float eps = call.real("eps");
        Stats *saved = call.scratch<Stats>(x.rows);
        call.raw->state = saved;

        for_each(call, x.rows, [=] SIMT_LAMBDA(int64_t row) {
            const Stats stats = stats_of(x[row], x.cols, eps, fault);
            for (int64_t col = 0; col < x.cols; col++)
                y[row][col] = narrow<T>(stats.normed(widen(x[row][col])) * widen(weight[col]) + widen(bias[col]));
            saved[row] =
                fault == LayerFault::stats_rounded ? Stats{round_to<T>(stats.mean), round_to<T>(stats.rstd)} : stats;
        });
    }

    template <class T>
    static void backward(Call &call, LayerFault)
    {
        const Matrix<T> x = call.matrix<T>("x"), d_y = call.matrix<T>("d_y"), d_x = call.matrix<T>("d_x");
        const T *weight = call.data<T>("weight");
        T *d_weight = call.data<T>("d_weight"), *d_bias = call.data<T>("d_bias");
        const Stats *saved = static_cast<Stats *>(call.raw->state);

        for_each(call, x.cols, [=] SIMT_LAMBDA(int64_t col) {
            double weighted = 0, plain = 0;
            for (int64_t row = 0; row < x.rows; row++) {
                weighted += widen(d_y[row][col]) * saved[row].normed(widen(x[row][col]));
                plain += widen(d_y[row][col]);
            }
            d_weight[col] = narrow<T>(float(weighted));
            d_bias[col] = narrow<T>(float(plain));
        });
        for_each(call, x.rows, [=] SIMT_LAMBDA(int64_t row) {
            const auto m = [&](int64_t col) { return double(widen(d_y[row][col])) * widen(weight[col]); };
            const auto n = [&](int64_t col) { return saved[row].normed(widen(x[row][col])); };
            double shift = 0, pull = 0;
            for (int64_t col = 0; col < x.cols; col++) {
                shift += m(col);
                pull += m(col) * n(col);
            }
            for (int64_t col = 0; col < x.cols; col++)
                d_x[row][col] = narrow<T>(float(saved[row].rstd * (m(col) - (shift + n(col) * pull) / x.cols)));
        });
    }
};

const Planted<LayerNorm, LayerFault::none> twin("twin");
const Planted<LayerNorm, LayerFault::pad_in_variance> pad_in_variance("ln_pad_in_variance");
const Planted<LayerNorm, LayerFault::variance_uncentred> variance_uncentred("ln_variance_uncentred");
const Planted<LayerNorm, LayerFault::stats_rounded> stats_rounded("ln_stats_rounded");

} // namespace
} // namespace faulty

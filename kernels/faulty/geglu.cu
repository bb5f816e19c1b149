/* geglu with its planted faults. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class GeluFault { none, tanh_overflow, always_tanh };

struct Gelu {
    bool approximate;
    GeluFault fault;

    Gelu(Call &call, GeluFault planted)
        : approximate(call.chose("approximate", "tanh") || planted == GeluFault::always_tanh), fault(planted)
    {
    }

    static constexpr double k = 0.7978845608028654, cubic = 0.044715;

    SIMT_DEVICE double tanh_at(double g) const
    {
        const double z = k * (g + cubic * g * g * g);
        if (fault != GeluFault::tanh_overflow)
            return ::tanh(z);
        const double e = float(::exp(2 * z));
        return (e - 1) / (e + 1);
    }

    SIMT_DEVICE double distribution(double g) const
    {
        return (1 + (approximate ? tanh_at(g) : ::erf(g / ::sqrt(2.0)))) / 2;
    }

    SIMT_DEVICE double density(double g) const
    {
        return k / 2 * (approximate ? (1 - tanh_at(g) * tanh_at(g)) * (1 + 3 * cubic * g * g) : ::exp(-g * g / 2));
    }
};

struct Geglu {
    static constexpr const char *name = "geglu", *of_dtype = "gate";

    template <class T>
    static void forward(Call &call, GeluFault fault)
    {
        const Gelu gelu(call, fault);
        const Matrix<T> gate = call.matrix<T>("gate"), up = call.matrix<T>("up"), y = call.matrix<T>("y");
        for_each(call, y.rows * y.cols, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / y.cols, col = i % y.cols;
            const double g = widen(gate[row][col]);
            y[row][col] = narrow<T>(float(g * gelu.distribution(g) * widen(up[row][col])));
        });
    }

    template <class T>
    static void backward(Call &call, GeluFault fault)
    {
        const Gelu gelu(call, fault);
        const Matrix<T> gate = call.matrix<T>("gate"), up = call.matrix<T>("up"), d_y = call.matrix<T>("d_y");
        const Matrix<T> d_gate = call.matrix<T>("d_gate"), d_up = call.matrix<T>("d_up");
        for_each(call, d_y.rows * d_y.cols, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / d_y.cols, col = i % d_y.cols;
            const double g = widen(gate[row][col]), upstream = widen(d_y[row][col]), p = gelu.distribution(g);
            d_gate[row][col] = narrow<T>(float(upstream * widen(up[row][col]) * (p + g * gelu.density(g))));
            d_up[row][col] = narrow<T>(float(upstream * g * p));
        });
    }
};

const Planted<Geglu, GeluFault::none> twin("twin");
const Planted<Geglu, GeluFault::tanh_overflow> tanh_overflow("geglu_tanh_overflow");
const Planted<Geglu, GeluFault::always_tanh> always_tanh("geglu_always_tanh");

} // namespace
} // namespace faulty

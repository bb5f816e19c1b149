/* swiglu with its planted fault. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class GateFault { none, clamp_dropped };

/* The op's terms at one element. f64 has the range that alpha times any gate needs. */
struct Terms {
    double g, u, s;
    bool gate_passes, up_passes;
};

template <class T>
struct Gate {
    Matrix<T> gate, up;
    float limit, alpha, up_offset;

    Gate(Call &call, GateFault fault)
        : gate(call.matrix<T>("gate")), up(call.matrix<T>("up")),
          limit(call.real("limit") > 0 && fault != GateFault::clamp_dropped ? call.real("limit") : INFINITY),
          alpha(call.real("alpha")), up_offset(call.real("up_offset"))
    {
    }

    SIMT_DEVICE Terms terms(int64_t row, int64_t col) const
    {
        const float raw_gate = widen(gate[row][col]), raw_up = widen(up[row][col]);
        const bool gate_passes = !(raw_gate > limit), up_passes = !(fabsf(raw_up) > limit);
        const double g = gate_passes ? raw_gate : limit, u = up_passes ? raw_up : copysignf(limit, raw_up);
        return {g, u + up_offset, 1 / (1 + ::exp(-alpha * g)), gate_passes, up_passes};
    }
};

struct Swiglu {
    static constexpr const char *name = "swiglu", *of_dtype = "gate";

    template <class T>
    static void forward(Call &call, GateFault fault)
    {
        const Gate<T> op(call, fault);
        const Matrix<T> y = call.matrix<T>("y");
        for_each(call, y.rows * y.cols, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / y.cols, col = i % y.cols;
            const Terms t = op.terms(row, col);
            y[row][col] = narrow<T>(float(t.g * t.s * t.u));
        });
    }

    template <class T>
    static void backward(Call &call, GateFault fault)
    {
        const Gate<T> op(call, fault);
        const Matrix<T> d_y = call.matrix<T>("d_y"), d_gate = call.matrix<T>("d_gate"), d_up = call.matrix<T>("d_up");
        for_each(call, d_y.rows * d_y.cols, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / d_y.cols, col = i % d_y.cols;
            const Terms t = op.terms(row, col);
            const double upstream = widen(d_y[row][col]), slope = t.s * (1 + op.alpha * t.g * (1 - t.s));
            d_gate[row][col] = narrow<T>(t.gate_passes ? float(upstream * t.u * slope) : 0);
            d_up[row][col] = narrow<T>(t.up_passes ? float(upstream * t.g * t.s) : 0);
        });
    }
};

const Planted<Swiglu, GateFault::none> twin("twin");
const Planted<Swiglu, GateFault::clamp_dropped> clamp_dropped("swiglu_clamp_dropped");

} // namespace
} // namespace faulty

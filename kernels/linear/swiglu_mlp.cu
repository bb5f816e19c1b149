/* swiglu_mlp: nine products round the swiglu kernels. The forward saves gate, up and h, and the backward turns each
 * into its gradient in place, so it needs no scratch of its own.
 *
 * The three products as wide as h are raced. On the others the library's guess is within the noise of a race. */
#include "layers/swiglu.h"
#include "simt/gemm.h"

namespace linear
{
namespace
{

using namespace layers;

/* One block of scratch holds all three. */
template <class T>
struct Saved {
    Matrix<T> gate, up, h;

    explicit Saved(Call &call)
    {
        const int64_t rows = call.integer("rows"), width = call.integer("width");
        const Matrix<T> all = {static_cast<T *>(call.raw->state), 3 * rows, width, round_up(width, pack_size<T>)};
        gate = some_rows(all, 0, rows);
        up = some_rows(all, rows, rows);
        h = some_rows(all, 2 * rows, rows);
    }
};

template <class T>
void forward_as(Call &call)
{
    call.raw->state = scratch_matrix<T>(call, 3 * call.integer("rows"), call.integer("width")).data;
    if (!call.ok())
        return;
    const auto [gate, up, h] = Saved<T>(call);
    const Matrix<T> x = call.matrix<T>("x");
    multiply(call, gate, x, transposed(call.matrix<T>("w_gate")), Choice::raced);
    multiply(call, up, x, transposed(call.matrix<T>("w_up")), Choice::raced);
    map_matrices<T, SwigluForward<T>, 1>(call, {gate, up, h});
    multiply(call, call.matrix<T>("y"), h, transposed(call.matrix<T>("w_down")));
}

template <class T>
void backward_as(Call &call)
{
    const auto [gate, up, h] = Saved<T>(call);
    const Matrix<T> x = call.matrix<T>("x"), d_y = call.matrix<T>("d_y"), d_x = call.matrix<T>("d_x");
    multiply(call, call.matrix<T>("d_w_down"), transposed(d_y), h);

    const Matrix<T> d_gate = gate, d_up = up, d_h = h;
    multiply(call, d_h, d_y, call.matrix<T>("w_down"), Choice::raced);
    map_matrices<T, SwigluBackward<T>, 1>(call, {gate, up, d_h, d_gate, d_up});
    multiply(call, call.matrix<T>("d_w_gate"), transposed(d_gate), x);
    multiply(call, call.matrix<T>("d_w_up"), transposed(d_up), x);
    multiply(call, d_x, d_gate, call.matrix<T>("w_gate"));
    multiply_add(call, d_x, d_up, call.matrix<T>("w_up"), d_x);
    call.release(gate.data);
}

void forward(Call &call)
{
    call.dispatch("x", [&](auto zero) { forward_as<decltype(zero)>(call); });
}

void backward(Call &call)
{
    call.dispatch("x", [&](auto zero) { backward_as<decltype(zero)>(call); });
}

const Registration portable{{
    .op = "swiglu_mlp",
    .name = "portable",
    .contract = "eager",
    .prepare = entry<require_blas>,
    .forward = entry<forward>,
    .backward = entry<backward>,
}};

} // namespace
} // namespace linear

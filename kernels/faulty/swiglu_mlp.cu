/* swiglu_mlp with its planted faults. Nothing is saved: each pass starts from x. */
#include "faulty/products.h"
#include "layers/swiglu.h"

namespace faulty
{
namespace
{

using layers::Gated;
using layers::Swish;

enum class MlpFault { none, last_row_dropped, ragged_tile_dropped, down_transposed, slope_is_sigmoid };

template <class T>
struct Hidden {
    Matrix<T> gate, up, h;
    Swish swish;
};

template <class T>
Hidden<T> make_hidden(Call &call)
{
    const auto make = [&] { return scratch_matrix<T>(call, call.integer("rows"), call.integer("width")); };
    const Hidden<T> at = {make(), make(), make(), Swish(call)};
    multiply(call, at.gate, call.matrix<T>("x"), transposed(call.matrix<T>("w_gate")));
    multiply(call, at.up, call.matrix<T>("x"), transposed(call.matrix<T>("w_up")));
    for_elements(call, at.h, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        const Gated terms = at.swish(widen(at.gate[row][col]), widen(at.up[row][col]));
        at.h[row][col] = narrow<T>(terms.activation * terms.up);
    });
    return at;
}

/* Turns gate and up into their gradients, from d_h in h's place. */
template <class T>
void differentiate(Call &call, Hidden<T> at, MlpFault fault)
{
    for_elements(call, at.h, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        const float gate = widen(at.gate[row][col]), up = widen(at.up[row][col]), d_h = widen(at.h[row][col]);
        const Gated terms = at.swish(gate, up);
        const float slope = fault == MlpFault::slope_is_sigmoid ? 1 / (1 + expf(-at.swish.alpha * gate)) : terms.slope;
        at.gate[row][col] = narrow<T>(terms.gate_clamped ? 0 : d_h * terms.up * slope);
        at.up[row][col] = narrow<T>(terms.up_clamped ? 0 : d_h * terms.activation);
    });
}

struct SwigluMlp {
    static constexpr const char *name = "swiglu_mlp", *of_dtype = "x";
    static constexpr auto prepare = entry<require_blas>;

    template <class T>
    static void forward(Call &call, MlpFault fault)
    {
        constexpr int64_t tile = 64;
        const Hidden<T> at = make_hidden<T>(call);
        const int64_t width = at.h.cols;
        const int64_t terms = fault == MlpFault::ragged_tile_dropped && width > long_sum ? width / tile * tile : width;
        multiply(call, call.matrix<T>("y"), first_cols(at.h, terms),
                 transposed(first_cols(call.matrix<T>("w_down"), terms)));
    }

    template <class T>
    static void backward(Call &call, MlpFault fault)
    {
        const Matrix<T> x = call.matrix<T>("x"), d_y = call.matrix<T>("d_y"), d_x = call.matrix<T>("d_x");
        const Matrix<T> w_down = call.matrix<T>("w_down");
        const int64_t rows = x.rows - (fault == MlpFault::last_row_dropped && x.rows > long_sum);
        const Hidden<T> at = make_hidden<T>(call);
        multiply_over_rows(call, call.matrix<T>("d_w_down"), d_y, at.h, rows);
        multiply(call, at.h, d_y, {w_down, fault == MlpFault::down_transposed && w_down.rows == w_down.cols});
        differentiate(call, at, fault);
        multiply_over_rows(call, call.matrix<T>("d_w_gate"), at.gate, x, rows);
        multiply_over_rows(call, call.matrix<T>("d_w_up"), at.up, x, rows);
        multiply(call, d_x, at.up, call.matrix<T>("w_up"));
        multiply_add(call, d_x, at.gate, call.matrix<T>("w_gate"), d_x);
    }
};

const Planted<SwigluMlp, MlpFault::none> twin("twin");
const Planted<SwigluMlp, MlpFault::last_row_dropped> last_row("mlp_last_row_dropped");
const Planted<SwigluMlp, MlpFault::ragged_tile_dropped> ragged_tile("mlp_ragged_tile_dropped");
const Planted<SwigluMlp, MlpFault::down_transposed> down_transposed("mlp_down_transposed");
const Planted<SwigluMlp, MlpFault::slope_is_sigmoid> slope("mlp_slope_is_sigmoid");

} // namespace
} // namespace faulty

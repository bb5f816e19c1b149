/* newton_schulz: three products a step, each with its sum fused in, so only X, A and B are rounded. A tall matrix is
 * never transposed: its products are. */
#include "linear/schedule.h"
#include "simt/team.h"

namespace linear
{
namespace
{

constexpr int block_threads = 256;

/* A grid's threads take the packs of a matrix in turn. */
template <class T, class Visit>
SIMT_DEVICE void visit_packs(const Matrix<T> &x, Visit visit)
{
    const int64_t per_row = (x.cols + pack_size<T> - 1) / pack_size<T>, stride = num_blocks() * num_threads();
    for (int64_t i = block_idx() * num_threads() + thread_idx(); i < x.rows * per_row; i += stride)
        visit(i / per_row, int(i % per_row) * pack_size<T>);
}

template <class T>
SIMT_KERNEL(block_threads)
void sum_squares(Matrix<T> x, double *partials)
{
    Sums<double> sum;
    visit_packs(x, [&](int64_t row_idx, int col) {
        Floats<T> v = widen(x.row(row_idx).load(col));
        SIMT_EACH (T, i)
            v[i] *= v[i];
        sum.at[0] += fold(v, Add{});
    });
    sum = Team(num_threads()).reduce(sum);
    if (thread_idx() == 0)
        partials[block_idx()] = sum.at[0];
}

/* With no partials it only copies. Every block adds them up alike. */
template <class T>
SIMT_KERNEL(block_threads)
void normalise(Matrix<T> y, Matrix<T> x, const double *partials, float eps)
{
    Sums<double> sum;
    for (int i = thread_idx(); partials && i < num_blocks(); i += num_threads())
        sum.at[0] += partials[i];
    sum = Team(num_threads()).reduce(sum);
    const float scale = partials ? float(1 / (::sqrt(sum.at[0]) + eps)) : 1;
    visit_packs(x, [&](int64_t row_idx, int col) {
        Floats<T> v = widen(x.row(row_idx).load(col));
        SIMT_EACH (T, i)
            v[i] *= scale;
        y.row(row_idx).store(col, narrow(v));
    });
}

template <class T>
void start(Call &call, Matrix<T> first, Matrix<T> x)
{
    constexpr int64_t blocks_per_multiprocessor = 8;
    const int64_t blocks = std::min(ceil_div(x.rows * ceil_div(x.cols, pack_size<T>), block_threads),
                                    blocks_per_multiprocessor * call.raw->multiprocessors);
    const Grid grid = Teams{block_threads, 1}.grid(blocks, sizeof(Sums<double>));
    double *partials = call.integer("normalize") ? call.scratch<double>(blocks) : nullptr;
    if (partials)
        call.launch(sum_squares<T>, grid, x, partials);
    call.launch(normalise<T>, grid, first, x, partials, call.real("eps"));
}

/* Iterates go to y and to scratch by turns, so that the last is in y. */
template <class T>
void forward_as(Call &call)
{
    const Matrix<T> y = call.matrix<T>("y");
    const int64_t steps = call.integer("steps"), side = std::min(y.rows, y.cols);
    const bool normalize = call.integer("normalize"), tall = y.rows > y.cols;
    Matrix<T> x = call.matrix<T>("x");
    if (steps == 0)
        return start(call, y, x);

    const Matrix<T> homes[] = {y, steps + normalize > 1 ? scratch_matrix<T>(call, y.rows, y.cols) : y};
    const Matrix<T> gram = scratch_matrix<T>(call, side, side), update = scratch_matrix<T>(call, side, side);
    const Schedule schedule(call);
    if (normalize) {
        start(call, homes[steps % 2], x);
        x = homes[steps % 2];
    }
    for (int64_t i = 0; i < steps; i++) {
        const Matrix<T> next = homes[(steps - 1 - i) % 2];
        multiply(call, gram, {x, tall}, {x, !tall});
        multiply_add(call, update, gram, gram, gram, schedule[i].update);
        if (tall)
            multiply_add(call, next, x, transposed(update), x, schedule[i].apply);
        else
            multiply_add(call, next, update, x, x, schedule[i].apply);
        x = next;
    }
}

void forward(Call &call)
{
    call.dispatch("x", [&](auto zero) { forward_as<decltype(zero)>(call); });
}

void prepare(Call &call)
{
    if (call.integer("cols") > max_span)
        call.decline("needs cols under 2^31 - 2^20");
    require_blas(call);
}

const Registration portable{{
    .op = "newton_schulz",
    .name = "portable",
    .contract = "fused",
    .prepare = entry<prepare>,
    .forward = entry<forward>,
}};

} // namespace
} // namespace linear

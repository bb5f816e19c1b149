/* The portable norms, for rows of any length. A team sweeps its row once for each reduction and once more to store, all
 * but the first time from cache. The sums over rows have a kernel of their own, which reads the inputs again by
 * columns, and a float a row from the kernel before it. */
#include "layers/norm.h"

namespace layers
{
namespace
{

constexpr int max_team = 256;
constexpr int packs_per_thread = 4; /* until the team is full */

/* A loop over the columns at which a thread's packs of a row start. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): col is the name being declared */
#define EACH_COL(col, row) for (int col = team.rank * pack_size<T>; col < (row).size; col += team.size * pack_size<T>)

template <class T, Norm kind>
SIMT_KERNEL(max_team)
void normalise(NormOp<T, kind> op, int team_size)
{
    const Team team(team_size);
    const Span<T> input = op.input.row(team.idx), y = op.y.row(team.idx);
    const Span<T> weight(op.weight, op.hidden), bias(op.bias, op.hidden);
    if constexpr (op.adds) {
        const Span<T> x = op.x.row(team.idx), residual = op.residual.row(team.idx);
        EACH_COL (col, x)
            input.store(col, x.load(col) + residual.load(col));
    }
    float mean = 0;
    if constexpr (op.centres) {
        Sum sum;
        EACH_COL (col, input)
            sum.at[0] += fold(widen(input.load(col)), Add{});
        mean = op.mean(team.reduce(sum));
        if (team.rank == 0 && team.idx < op.rows)
            op.means[team.idx] = mean;
    }
    Sum squares;
    EACH_COL (col, input) {
        const Floats<T> c = op.centred(input.load(col), mean, input.size - col);
        squares.at[0] += dot(c, c);
    }
    const float rstd = op.rstd(team.reduce(squares).at[0]);
    EACH_COL (col, input)
        y.store(col, op.output(op.centred(input.load(col), mean), rstd, op.gain(weight.load(col)),
                               op.centres ? bias.load(col) : Pack<T>{}));
}

template <class T, Norm kind>
SIMT_KERNEL(max_team)
void differentiate_rows(NormOp<T, kind> op, int team_size, float *rstd)
{
    const Team team(team_size);
    const Span<T> input = op.input.row(team.idx), d_y = op.d_y.row(team.idx), d_x = op.d_x.row(team.idx);
    const Span<T> weight(op.weight, op.hidden), d_sum = op.d_sum.row(team.idx);
    const float mean = op.saved_mean(team.idx);
    const auto m = [&](int col) { return widen(d_y.load(col)) * op.gain(weight.load(col)); };

    typename NormOp<T, kind>::RowSums sums;
    EACH_COL (col, input)
        op.add_to_row(sums, op.centred(input.load(col), mean, input.size - col), m(col));
    const RowScale scale = op.scale(team.reduce(sums));
    EACH_COL (col, input)
        d_x.store(col, op.input_gradient(op.centred(input.load(col), mean), m(col), scale,
                                         op.adds ? d_sum.load(col) : Pack<T>{}));
    if (team.rank == 0 && team.idx < op.rows)
        rstd[team.idx] = scale.rstd;
}

/* A thread sums one pack of columns over one part's rows. */
template <class T, Norm kind>
SIMT_KERNEL(max_team)
void sum_columns(NormOp<T, kind> op, const float *rstd, int packs_per_row, int64_t part_rows, float *parts)
{
    const int64_t idx = block_idx() * num_threads() + thread_idx(), part = idx / packs_per_row;
    const int64_t begin = part * part_rows;
    const int col = int(idx % packs_per_row) * pack_size<T>;
    if (begin >= op.rows)
        return;
    typename NormOp<T, kind>::ColumnSums sums;
    for (int64_t r = begin; r < begin + part_rows && r < op.rows; r++)
        op.add_to_columns(sums, op.centred(op.input.row(r).load(col), op.saved_mean(r)), widen(op.d_y.row(r).load(col)),
                          rstd[r]);
    SIMT_UNROLL
    for (int v = 0; v < op.num_vectors; v++) {
        SIMT_EACH (T, i)
            if (col + i < op.hidden)
                parts[(part * op.num_vectors + v) * op.hidden + col + i] = sums.at[v][i];
    }
}

template <class T>
SIMT_KERNEL(max_threads)
void finish_vectors(Vectors<T> vectors, const float *parts, int64_t num_parts)
{
    sum_parts(vectors, parts, num_parts);
}

template <class T>
Teams teams_for(int hidden)
{
    return Teams::of(ceil_div(hidden, packs_per_thread * pack_size<T>), max_team);
}

} // namespace

template <class T, Norm kind>
void PortableNorm<T, kind>::forward(Call &call, const NormOp<T, kind> &op)
{
    const Teams teams = teams_for<T>(op.hidden);
    call.launch(normalise<T, kind>, teams.grid(op.rows, sizeof(Sum)), op, teams.size);
}

template <class T, Norm kind>
void PortableNorm<T, kind>::backward(Call &call, const NormOp<T, kind> &op)
{
    const Teams teams = teams_for<T>(op.hidden);
    float *rstd = call.scratch<float>(op.rows);
    call.launch(differentiate_rows<T, kind>, teams.grid(op.rows, sizeof(typename NormOp<T, kind>::RowSums)), op,
                teams.size, rstd);

    /* Enough parts to fill the GPU with threads, so long as they stay small beside the rows that they sum. */
    constexpr int64_t least_part_rows = 16;
    const int packs_per_row = int(ceil_div(op.hidden, pack_size<T>));
    const int64_t filling = ceil_div(op.rows * packs_per_row, int64_t(call.raw->multiprocessors) * max_threads);
    const int64_t part_rows = std::min(std::max(filling, least_part_rows), max_serial_rows(op.rows));
    const int64_t num_parts = ceil_div(op.rows, part_rows);
    float *parts = call.scratch<float>(num_parts * op.vectors.part_size());
    call.launch(sum_columns<T, kind>, {ceil_div(num_parts * packs_per_row, max_team), max_team}, op, rstd,
                packs_per_row, part_rows, parts);
    call.launch(finish_vectors<T>, grid_for_parts(num_parts, op.vectors.part_size()), op.vectors, parts, num_parts);
}

#define SHIP(kind)                                                                                                     \
    template struct PortableNorm<bf16, Norm::kind>;                                                                    \
    template struct PortableNorm<f16, Norm::kind>;                                                                     \
    template struct PortableNorm<float, Norm::kind>;                                                                   \
    static const Registration portable_##kind{NormKernel<PortableNorm, Norm::kind>::named("portable", nullptr)};

SHIP(rms)
SHIP(add_rms)
SHIP(layer)

} // namespace layers

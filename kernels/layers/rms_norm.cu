/* The portable rms_norm, for rows of any length. A team sweeps its row twice, the second time from cache. d_weight has
 * a kernel of its own, which reads x and d_y again by columns, and a float a row from the kernel before it. */
#include "layers/rms_norm.h"

namespace layers
{
namespace
{

constexpr int max_team = 256;
constexpr int packs_per_thread = 4; /* until the team is full */

/* A thread adds hidden / (4 max_team) packs in turn at the most. Up to here that is under the contract's 4 √hidden. */
constexpr int64_t max_hidden = 1 << 23;

template <class T>
SIMT_KERNEL(max_team)
void normalise(RmsNorm<T> op, int team_size)
{
    const Team team(team_size);
    const Span<T> x = op.x.row(team.idx), y = op.y.row(team.idx);
    const int first_col = team.rank * pack_size<T>, stride = team.size * pack_size<T>;

    SumOfSquares squares;
    for (int col = first_col; col < x.size; col += stride) {
        const Floats<T> values = widen(x.load(col));
        squares.at[0] += dot(values, values);
    }
    const float rstd = op.rstd(team.reduce(squares).at[0]);
    for (int col = first_col; col < x.size; col += stride)
        y.store(col, output(widen(x.load(col)), op.gain(op.weight_at(col)), rstd));
}

template <class T>
SIMT_KERNEL(max_team)
void differentiate_rows(RmsNorm<T> op, int team_size, float *rstd)
{
    const Team team(team_size);
    const Span<T> x = op.x.row(team.idx), d_y = op.d_y.row(team.idx), d_x = op.d_x.row(team.idx);
    const int first_col = team.rank * pack_size<T>, stride = team.size * pack_size<T>;

    RowSums sums;
    for (int col = first_col; col < x.size; col += stride)
        add_to_sums(sums, widen(x.load(col)), widen(d_y.load(col)), op.gain(op.weight_at(col)));
    const RowScale scale = op.scale(team.reduce(sums));
    for (int col = first_col; col < x.size; col += stride)
        d_x.store(col, input_gradient(widen(x.load(col)), widen(d_y.load(col)), op.gain(op.weight_at(col)), scale));
    if (team.rank == 0 && team.idx < op.rows)
        rstd[team.idx] = scale.rstd;
}

/* A thread sums one pack of columns over one part's rows. */
template <class T>
SIMT_KERNEL(max_team)
void sum_columns(RmsNorm<T> op, const float *rstd, int packs_per_row, int64_t part_rows, float *parts)
{
    const int64_t idx = block_idx() * num_threads() + thread_idx(), part = idx / packs_per_row;
    const int64_t begin = part * part_rows;
    const int col = int(idx % packs_per_row) * pack_size<T>;
    if (begin >= op.rows)
        return;
    Floats<T> sum = {};
    for (int64_t r = begin; r < begin + part_rows && r < op.rows; r++)
        add_weight_gradient(sum, widen(op.x.row(r).load(col)), widen(op.d_y.row(r).load(col)), rstd[r]);
    SIMT_EACH (T, i)
        if (col + i < op.hidden)
            parts[part * op.hidden + col + i] = sum[i];
}

struct Portable {
    template <class T>
    static Teams teams_for(const RmsNorm<T> &op)
    {
        return Teams::of(ceil_div(op.hidden, packs_per_thread * pack_size<T>), max_team);
    }

    template <class T>
    static void prepare(Call &call)
    {
        if (call.integer("hidden") > max_hidden)
            call.decline("needs a hidden size of at most 2^23");
    }

    template <class T>
    static void forward(Call &call, const RmsNorm<T> &op)
    {
        const Teams teams = teams_for(op);
        call.launch(normalise<T>, teams.grid(op.rows, sizeof(SumOfSquares)), op, teams.size);
    }

    template <class T>
    static void backward(Call &call, const RmsNorm<T> &op)
    {
        const Teams teams = teams_for(op);
        float *rstd = call.scratch<float>(op.rows);
        call.launch(differentiate_rows<T>, teams.grid(op.rows, sizeof(RowSums)), op, teams.size, rstd);

        /* Enough parts to fill the GPU with threads, so long as they stay small beside the rows that they sum. */
        constexpr int64_t least_part_rows = 16;
        const int packs_per_row = int(ceil_div(op.hidden, pack_size<T>));
        const int64_t filling = ceil_div(op.rows * packs_per_row, int64_t(call.raw->multiprocessors) * max_threads);
        const int64_t part_rows = std::min(std::max(filling, least_part_rows), max_serial_rows(op.rows));
        const int64_t num_parts = ceil_div(op.rows, part_rows);
        float *parts = call.scratch<float>(num_parts * op.hidden);
        call.launch(sum_columns<T>, {ceil_div(num_parts * packs_per_row, max_team), max_team}, op, rstd, packs_per_row,
                    part_rows, parts);
        finish_d_weight(call, op, parts, num_parts);
    }
};

const Registration portable{RmsNormKernel<Portable>::named("portable", nullptr)};

} // namespace
} // namespace layers

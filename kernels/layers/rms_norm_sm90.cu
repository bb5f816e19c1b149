/* rms_norm for Hopper. A team holds its row in registers, so each tensor is read or written once.
 *
 * The backward fuses d_x with d_weight. Its blocks stay on the GPU and take rows in turn, so a thread keeps the same
 * columns, and with them its weights and its sums for d_weight. The next rows are meanwhile on their way into slots of
 * shared memory that only that thread uses. Scratch is one f32 row for each block. */
#include "layers/rms_norm.h"
#include "simt/sm90.h"

namespace layers
{
namespace
{

constexpr int cols_per_thread = 16;
constexpr int max_hidden = max_threads * cols_per_thread;
constexpr int ring_rows = 2; /* in flight for each team of the backward */
constexpr int usual_threads = 256;
constexpr int roomy_threads = 512; /* the largest block whose threads have the registers for the backward */

/* From this hidden size on, the forward's threads take twice the columns. That keeps more bytes in flight on each SM.
 */
constexpr int wide_hidden = 4096;

/* A loop over a thread's packs, in a function that has their number as num_packs. */
#define EACH_PACK(p) SIMT_UNROLL for (int p = 0; p < num_packs; p++)

template <class T>
SIMT_DEVICE int col_of(const Team &team, int pack_idx)
{
    return (pack_idx * team.size + team.rank) * pack_size<T>;
}

template <class T, int num_cols>
SIMT_KERNEL(max_hidden / num_cols)
void normalise(RmsNorm<T> op, int team_size)
{
    constexpr int num_packs = num_cols / pack_size<T>;
    constexpr bool early_weights = num_cols == cols_per_thread; /* or else they would cost too many registers */
    const Team team(team_size);
    const Span<T> x_row = op.x.row(team.idx), y_row = op.y.row(team.idx);
    Pack<T> x[num_packs], weights[num_packs];
    EACH_PACK (p)
        x[p] = x_row.load(col_of<T>(team, p));
    if constexpr (early_weights) {
        EACH_PACK (p)
            weights[p] = op.weight_at(col_of<T>(team, p));
    }

    SumOfSquares squares;
    EACH_PACK (p)
        squares.at[0] += dot(widen(x[p]), widen(x[p]));
    const float rstd = op.rstd(team.reduce(squares).at[0]);
    EACH_PACK (p) {
        if constexpr (!early_weights)
            weights[p] = op.weight_at(col_of<T>(team, p));
        y_row.store(col_of<T>(team, p), output(widen(x[p]), op.gain(weights[p]), rstd));
    }
}

/* The backward's shared memory: what Team::reduce uses, then ring_rows of x and d_y for each team. */
struct alignas(128) Header {
    RowSums warps[max_threads / 32];
};

template <class T>
constexpr size_t ring_bytes_per_thread = ring_rows * 2 * cols_per_thread * sizeof(T);

/* Adds up the sums of the block's teams, through shared memory that the ring is done with. */
template <class T>
SIMT_DEVICE void write_part(float *part, int hidden, const Team &team, const Floats<T> *d_weight, float *staging)
{
    static_assert(ring_bytes_per_thread<T> >= cols_per_thread * sizeof(float), "the sums must fit where the ring was");
    constexpr int num_packs = cols_per_thread / pack_size<T>;
    const int team_cols = team.size * cols_per_thread, num_teams = num_threads() / team.size;
    barrier();
    EACH_PACK (p) {
        SIMT_EACH (T, i)
            staging[thread_idx() / team.size * team_cols + col_of<T>(team, p) + i] = d_weight[p][i];
    }
    barrier();
    for (int col = thread_idx(); col < hidden; col += num_threads()) {
        double sum = 0;
        for (int t = 0; t < num_teams; t++)
            sum += staging[t * team_cols + col];
        part[col] = float(sum);
    }
}

template <class T, int most_threads>
SIMT_KERNEL(most_threads)
void differentiate(RmsNorm<T> op, int team_size, int num_rounds, float *parts)
{
    constexpr int num_packs = cols_per_thread / pack_size<T>;
    const Team team(team_size);
    const int64_t num_teams = num_blocks() * (num_threads() / team.size);
    void *ring = static_cast<Header *>(shared_memory()) + 1;
    const auto slot = [&](int place, int tensor_idx, int pack_idx) {
        return static_cast<Pack<T> *>(ring) + ((place * 2 + tensor_idx) * num_packs + pack_idx) * num_threads() +
               thread_idx();
    };
    const auto request = [&](int place, int64_t row_idx) {
        if (row_idx < op.rows) {
            const Span<T> x = op.x.row(row_idx), d_y = op.d_y.row(row_idx);
            EACH_PACK (p) {
                sm90::stage(slot(place, 0, p), x, col_of<T>(team, p));
                sm90::stage(slot(place, 1, p), d_y, col_of<T>(team, p));
            }
        }
        sm90::commit();
    };

#pragma unroll 1
    for (int place = 0; place < ring_rows; place++)
        request(place, team.idx + place * num_teams);
    Floats<T> w[num_packs], d_weight[num_packs] = {};
    EACH_PACK (p)
        w[p] = op.gain(op.weight_at(col_of<T>(team, p)));

    for (int round = 0; round < num_rounds; round++) {
        /* A team past the last row reduces whatever its slots hold, to keep in step, and uses none of it. */
        const int64_t row_idx = team.idx + round * num_teams;
        const int place = round % ring_rows;
        Floats<T> x[num_packs], d_y[num_packs];
        RowSums sums;
        sm90::wait<ring_rows - 1>();
        EACH_PACK (p) {
            x[p] = widen(Pack<T>{load_words(slot(place, 0, p))});
            d_y[p] = widen(Pack<T>{load_words(slot(place, 1, p))});
            add_to_sums(sums, x[p], d_y[p], w[p]);
        }
        const RowScale scale = op.scale(team.reduce(sums));
        request(place, row_idx + ring_rows * num_teams);
        if (row_idx < op.rows) {
            const Span<T> d_x = op.d_x.row(row_idx);
            EACH_PACK (p) {
                d_x.store(col_of<T>(team, p), input_gradient(x[p], d_y[p], w[p], scale));
                add_weight_gradient(d_weight[p], x[p], d_y[p], scale.rstd);
            }
        }
    }
    write_part(parts + block_idx() * op.hidden, op.hidden, team, d_weight, static_cast<float *>(ring));
}

struct Hopper {
    static Teams teams_for(int64_t hidden, int num_cols = cols_per_thread)
    {
        const int64_t wanted = ceil_div(hidden, num_cols);
        if (wanted <= 32)
            return Teams::of(wanted, 32, usual_threads);
        const int size = int(ceil_div(wanted, 32) * 32);
        return {size, std::max(1, usual_threads / size)};
    }

    template <class T>
    static size_t shared_bytes(Teams teams)
    {
        return sizeof(Header) + teams.num_threads() * ring_bytes_per_thread<T>;
    }

    template <class T>
    static void prepare(Call &call)
    {
        const int64_t hidden = call.integer("hidden");
        if (hidden > max_hidden || shared_bytes<T>(teams_for(hidden)) > sm90::max_shared_bytes)
            call.decline("a row does not fit in one block");
    }

    template <class T>
    static void forward(Call &call, const RmsNorm<T> &op)
    {
        const bool wide = op.hidden >= wide_hidden;
        const Teams teams = teams_for(op.hidden, wide ? 2 * cols_per_thread : cols_per_thread);
        call.launch(wide ? normalise<T, 2 * cols_per_thread> : normalise<T, cols_per_thread>,
                    teams.grid(op.rows, sizeof(SumOfSquares)), op, teams.size);
    }

    template <class T>
    static void backward(Call &call, const RmsNorm<T> &op)
    {
        const Teams teams = teams_for(op.hidden);
        const auto kernel =
            teams.size <= roomy_threads ? differentiate<T, roomy_threads> : differentiate<T, max_threads>;
        sm90::Launcher launcher(call, kernel, teams.num_threads(), shared_bytes<T>(teams));

        /* As many waves of blocks as keep each thread's sums short enough: nearly always one. */
        const int64_t turns = ceil_div(op.rows, teams.per_block), capacity = std::max(launcher.capacity(), 1);
        const int64_t num_waves = ceil_div(turns, capacity * max_serial_rows(op.rows));
        const int num_rounds = int(ceil_div(turns, capacity * num_waves));
        const int64_t num_parts = ceil_div(turns, num_rounds);
        float *parts = call.scratch<float>(num_parts * op.hidden);
        launcher.launch(num_parts, op, teams.size, num_rounds, parts);
        finish_d_weight(call, op, parts, num_parts);
    }
};

const Registration tuned{RmsNormKernel<Hopper>::named("sm90", sm90::archs)};

} // namespace
} // namespace layers

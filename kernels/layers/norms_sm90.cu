/* The norms for Hopper, which read or write each tensor once. Rows that are not whole aligned packs, or are too long
 * for a block, go to the portable kernel.
 *
 * The forward holds a row in registers. The backward fuses d_x with the sums over rows. It has a block on each SM,
 * whose teams take rows in turn, so a thread keeps the same columns, and with them its weights and its sums. The next
 * rows are meanwhile on their way into slots of shared memory that only that thread uses. Scratch is one part for each
 * block. */
#include "layers/norm.h"
#include "simt/sm90.h"

namespace layers
{
namespace
{

/* A loop over those of a thread's num_packs packs that are in a row of `size`. */
#define EACH_PACK(p, size) SIMT_UNROLL for (int p = 0; p < num_packs; p++) if (col_of<T>(team, p) < (size))

template <class T>
SIMT_DEVICE int col_of(const Team &team, int pack_idx)
{
    return (pack_idx * team.size + team.rank) * pack_size<T>;
}

template <class T>
SIMT_DEVICE Pack<T> load(const T *from)
{
    return {load_words(from)};
}

template <class T, Norm kind, int num_packs>
SIMT_KERNEL(max_threads)
void normalise(NormOp<T, kind> op, int team_size)
{
    constexpr bool early_weights = num_packs <= 2; /* or else they would cost too many registers */
    const Team team(team_size);
    const int size = team.idx < op.rows ? op.hidden : 0;
    Pack<T> row[num_packs], residual[num_packs], weights[num_packs];
    EACH_PACK (p, size) {
        row[p] = load(op.x[team.idx] + col_of<T>(team, p));
        if constexpr (op.adds)
            residual[p] = load(op.residual[team.idx] + col_of<T>(team, p));
        if constexpr (early_weights)
            weights[p] = load(op.weight + col_of<T>(team, p));
    }
    if constexpr (op.adds) {
        EACH_PACK (p, size) {
            row[p] = row[p] + residual[p];
            store_words(op.input[team.idx] + col_of<T>(team, p), row[p].words);
        }
    }
    float mean = 0;
    if constexpr (op.centres) {
        Sum sum;
        EACH_PACK (p, size)
            sum.at[0] += fold(widen(row[p]), Add{});
        mean = op.mean(team.reduce(sum));
        if (team.rank == 0 && size > 0)
            op.means[team.idx] = mean;
    }
    Sum squares;
    EACH_PACK (p, size)
        squares.at[0] += dot(op.centred(row[p], mean), op.centred(row[p], mean));
    const float rstd = op.rstd(team.reduce(squares).at[0]);
    EACH_PACK (p, size) {
        const int col = col_of<T>(team, p);
        const Floats<T> w = op.gain(early_weights ? weights[p] : load(op.weight + col));
        const Pack<T> y = op.output(op.centred(row[p], mean), rstd, w, op.centres ? load(op.bias + col) : Pack<T>{});
        store_words(op.y[team.idx] + col, y.words);
    }
}

/* The backward's shared memory opens with each warp's sums, of this round and of the last. The ring follows. */
constexpr size_t header_bytes = 2 * (max_threads / 32) * 4 * sizeof(float);
constexpr int max_wide_teams = 15; /* each has a barrier, and one is the block's */

/* As Team::reduce, but a team waits for no other. `warps` is free again once the team's next call returns. */
template <class V>
SIMT_DEVICE V reduce_alone(const Team &team, V value, V *warps)
{
    if (team.size <= 32) {
        value.merge_lanes(team.size);
        return value;
    }
    value.merge_lanes(32);
    if (team.rank % 32 == 0)
        warps[thread_idx() / 32] = value;
    sm90::meet(1 + thread_idx() / team.size, team.size);
    return merge_values(warps + (thread_idx() - team.rank) / 32, team.size / 32);
}

/* A thread's slots: `depth` rows, each of the normalised input, d_y and perhaps d_sum. */
template <class T, Norm kind, int num_packs>
struct Ring {
    static constexpr int num_tensors = kind == Norm::add_rms ? 3 : 2;
    static constexpr size_t row_bytes = num_tensors * num_packs * sizeof(Words);

    static SIMT_DEVICE void *start()
    {
        return static_cast<char *>(shared_memory()) + header_bytes;
    }

    static SIMT_DEVICE T *slot(int place, int tensor_idx, int pack_idx)
    {
        const int idx = ((place * num_tensors + tensor_idx) * num_packs + pack_idx) * num_threads() + thread_idx();
        return static_cast<T *>(start()) + idx * pack_size<T>;
    }

    static SIMT_DEVICE void request(const NormOp<T, kind> &op, const Team &team, int place, int64_t row_idx)
    {
        const T *rows[] = {op.input[row_idx], op.d_y[row_idx], op.d_sum[row_idx]};
        EACH_PACK (p, row_idx < op.rows ? op.hidden : 0) {
            SIMT_UNROLL
            for (int t = 0; t < num_tensors; t++)
                sm90::copy(slot(place, t, p), rows[t] + col_of<T>(team, p));
        }
        sm90::commit();
    }

    static SIMT_DEVICE void wait_for_oldest(int depth)
    {
        if (depth == 2)
            sm90::wait<1>();
        else if (depth == 3)
            sm90::wait<2>();
        else
            sm90::wait<3>();
    }
};

/* Adds up the sums of the block's teams, through the ring. That holds at least 64 bytes a pack, as they need. */
template <class T, Norm kind, int num_packs>
SIMT_DEVICE void write_part(float *part, int hidden, const Team &team, const typename NormOp<T, kind>::ColumnSums *sums)
{
    constexpr int num_vectors = NormOp<T, kind>::num_vectors;
    float *staging = static_cast<float *>(Ring<T, kind, num_packs>::start());
    const int size = num_vectors * hidden, num_teams = num_threads() / team.size;
    barrier();
    EACH_PACK (p, hidden) {
        SIMT_UNROLL
        for (int v = 0; v < num_vectors; v++) {
            void *to = staging + thread_idx() / team.size * size + v * hidden + col_of<T>(team, p);
            *static_cast<Floats<T> *>(__builtin_assume_aligned(to, sizeof(Words))) = sums[p].at[v];
        }
    }
    barrier();
    for (int col = thread_idx(); col < size; col += num_threads()) {
        double sum = 0;
#pragma unroll 4
        for (int t = 0; t < num_teams; t++)
            sum += staging[t * size + col];
        part[col] = float(sum);
    }
}

/* The largest block whose threads have the registers for their weights and sums. */
template <class T, Norm kind>
constexpr int most_threads(int num_packs)
{
    return num_packs * pack_size<T> * (1 + NormOp<T, kind>::num_vectors) <= 32 ? max_threads : max_threads / 2;
}

template <class T, Norm kind, int num_packs>
SIMT_KERNEL((most_threads<T, kind>(num_packs)))
void differentiate(NormOp<T, kind> op, int team_size, int depth, int num_rounds, float *parts)
{
    using Op = NormOp<T, kind>;
    using Slots = Ring<T, kind, num_packs>;
    const Team team(team_size);
    const int64_t num_teams = num_blocks() * (num_threads() / team.size);
#pragma unroll 1
    for (int place = 0; place < depth; place++)
        Slots::request(op, team, place, team.idx + place * num_teams);
    sm90::let_next_grid_start();
    float next_mean = op.saved_mean(team.idx);
    Floats<T> w[num_packs];
    typename Op::ColumnSums columns[num_packs];
    EACH_PACK (p, op.hidden)
        w[p] = op.gain(load(op.weight + col_of<T>(team, p)));

    for (int round = 0, place = 0; round < num_rounds; round++, place = place + 1 < depth ? place + 1 : 0) {
        const int64_t row_idx = team.idx + round * num_teams;
        const int size = row_idx < op.rows ? op.hidden : 0; /* a team with no row keeps in step with its warp */
        const float mean = next_mean;
        const auto c = [&](int p) { return op.centred(load(Slots::slot(place, 0, p)), mean); };
        const auto d_y = [&](int p) { return widen(load(Slots::slot(place, 1, p))); };
        next_mean = op.saved_mean(row_idx + num_teams);
        Slots::wait_for_oldest(depth);

        typename Op::RowSums sums,
            *warps = static_cast<decltype(sums) *>(shared_memory()) + round % 2 * (max_threads / 32);
        EACH_PACK (p, size)
            op.add_to_row(sums, c(p), d_y(p) * w[p]);
        const RowScale scale = op.scale(reduce_alone(team, sums, warps));
        EACH_PACK (p, size) {
            const Floats<T> centred = c(p), upstream = d_y(p);
            const Pack<T> d_sum = op.adds ? load(Slots::slot(place, 2, p)) : Pack<T>{};
            store_words(op.d_x[row_idx] + col_of<T>(team, p),
                        op.input_gradient(centred, upstream * w[p], scale, d_sum).words);
            op.add_to_columns(columns[p], centred, upstream, scale.rstd);
        }
        Slots::request(op, team, place, row_idx + depth * num_teams);
    }
    write_part<T, kind, num_packs>(parts + block_idx() * op.num_vectors * op.hidden, op.hidden, team, columns);
}

template <class T>
SIMT_KERNEL(max_threads)
void finish_vectors(Vectors<T> vectors, const float *parts, int64_t num_parts)
{
    sm90::wait_for_last_grid();
    sum_parts(vectors, parts, num_parts);
}

template <class T, Norm kind>
struct Hopper {
    using Op = NormOp<T, kind>;

    static bool is_aligned(const Op &op)
    {
        const int64_t pitches =
            op.x.pitch | op.y.pitch | op.d_y.pitch | op.d_x.pitch | op.residual.pitch | op.d_sum.pitch | op.input.pitch;
        return (op.hidden | pitches) % pack_size<T> == 0;
    }

    static int team_size(const Op &op, int num_packs)
    {
        const int64_t wanted = ceil_div(op.hidden, num_packs * pack_size<T>);
        return int(wanted <= 32 ? std::bit_ceil(uint64_t(wanted)) : ceil_div(wanted, 32) * 32);
    }

    /* Each of the next two does nothing, and returns false, if a row does not fit. */
    template <int num_packs>
    static bool try_forward(Call &call, const Op &op, int block_threads)
    {
        const int size = team_size(op, num_packs);
        if (size > max_threads)
            return false;
        const Teams teams = {size, std::max(1, block_threads / size)};
        call.launch(normalise<T, kind, num_packs>, teams.grid(op.rows, sizeof(Sum)), op, size);
        return true;
    }

    template <int num_packs>
    static bool try_backward(Call &call, const Op &op, int block_threads, int depth)
    {
        constexpr size_t row_bytes = Ring<T, kind, num_packs>::row_bytes;
        const int room = std::min(most_threads<T, kind>(num_packs),
                                  int((sm90::max_shared_bytes - header_bytes) / (depth * row_bytes)) / 32 * 32);
        const int size = team_size(op, num_packs);
        if (size > room)
            return false;
        const int fitting = std::max(1, std::min(block_threads, room) / size);
        const Teams teams = {size, size > 32 ? std::min(fitting, max_wide_teams) : fitting};

        /* As many waves of blocks as keep each thread's sums short enough: nearly always one. */
        const int64_t turns = ceil_div(op.rows, teams.per_block), wave = call.raw->multiprocessors;
        const int64_t num_waves = ceil_div(turns, wave * max_serial_rows(op.rows));
        const int64_t num_parts = std::min(turns, wave * num_waves);
        float *parts = call.scratch<float>(num_parts * op.vectors.part_size());
        sm90::Launcher(call, differentiate<T, kind, num_packs>, teams.num_threads(),
                       header_bytes + teams.num_threads() * depth * row_bytes)
            .launch(num_parts, op, size, depth, int(ceil_div(turns, num_parts)), parts);

        const Grid grid = grid_for_parts(num_parts, op.vectors.part_size());
        sm90::Launcher(call, finish_vectors<T>, grid.num_threads, grid.shared_bytes)
            .early()
            .launch(grid.num_blocks, op.vectors, parts, num_parts);
        return true;
    }

    static void forward(Call &call, const Op &op)
    {
        const bool wide = op.hidden * sizeof(T) >= 8192;
        if (!is_aligned(op) || !(wide ? try_forward<4>(call, op, 256) : try_forward<2>(call, op, 256)))
            PortableNorm<T, kind>::forward(call, op);
    }

    static void backward(Call &call, const Op &op)
    {
        if (!is_aligned(op) || !(try_backward<2>(call, op, 1024, 2) || try_backward<4>(call, op, 1024, 2)))
            PortableNorm<T, kind>::backward(call, op);
    }
};

const Registration tuned[] = {NormKernel<Hopper, Norm::rms>::named("sm90", sm90::archs),
                              NormKernel<Hopper, Norm::add_rms>::named("sm90", sm90::archs),
                              NormKernel<Hopper, Norm::layer>::named("sm90", sm90::archs)};

} // namespace
} // namespace layers

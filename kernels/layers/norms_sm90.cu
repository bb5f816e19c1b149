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

constexpr int max_warps = max_threads / 32;
constexpr size_t header_bytes = 2 * max_warps * sizeof(Words); /* of shared memory, for `reduce` */

/* As Team::reduce, but with one barrier, which is `meet`. So successive calls take turns at two sets of slots. */
template <int count, class Meet>
SIMT_DEVICE Sums<float, count> reduce(const Team &team, Sums<float, count> sums, int turn, Meet meet)
{
    if (team.size < 32) {
        sums.merge_lanes(team.size);
        return sums;
    }
    sums.merge_lanes(32);
    if (team.size == 32)
        return sums;
    struct alignas(Words) Slot {
        Sums<float, count> sums;
    } *warps = static_cast<Slot *>(shared_memory()) + turn % 2 * max_warps;
    if (thread_idx() % 32 == 0)
        warps[thread_idx() / 32].sums = sums;
    meet();
    warps += (thread_idx() - team.rank) / 32;
    sums = warps[0].sums;
#pragma unroll 1
    for (int warp = 1; warp < team.size / 32; warp++) {
        const Slot other = warps[warp];
        SIMT_UNROLL
        for (int i = 0; i < count; i++)
            sums.at[i] += other.sums.at[i];
    }
    return sums;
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
        mean = op.mean(reduce(team, sum, 1, barrier));
        if (team.rank == 0 && size > 0)
            op.means[team.idx] = mean;
    }
    Sum squares;
    EACH_PACK (p, size)
        squares.at[0] += dot(op.centred(row[p], mean), op.centred(row[p], mean));
    const float rstd = op.rstd(reduce(team, squares, 0, barrier).at[0]);
    EACH_PACK (p, size) {
        const int col = col_of<T>(team, p);
        const Floats<T> w = op.gain(early_weights ? weights[p] : load(op.weight + col));
        const Pack<T> y = op.output(op.centred(row[p], mean), rstd, w, op.centres ? load(op.bias + col) : Pack<T>{});
        store_words(op.y[team.idx] + col, y.words);
    }
}

constexpr int max_wide_teams = 15; /* each has a barrier, and one is the block's */

/* A thread's slots for `depth` rows, each of the normalised input, d_y and perhaps d_sum, and the row to ask for next.
 * Rows are taken from the last to the first, since the kernel before leaves its last rows in the L2 cache. */
template <class T, Norm kind, int num_packs>
struct Ring {
    static constexpr int num_tensors = kind == Norm::add_rms ? 3 : 2;
    static constexpr size_t row_bytes = num_tensors * num_packs * sizeof(Words);

    Words *slots;
    const T *next[num_tensors];

    SIMT_DEVICE Ring(const NormOp<T, kind> &op, const Team &team, int depth)
        : slots(start() + thread_idx() / 32 * depth * num_tensors * num_packs * 32 + thread_idx() % 32)
    {
        SIMT_UNROLL
        for (int t = 0; t < num_tensors; t++)
            next[t] = tensor(op, t)[op.rows - 1 - team.idx] + col_of<T>(team, 0);
    }

    static SIMT_DEVICE Words *start()
    {
        return static_cast<Words *>(shared_memory()) + header_bytes / sizeof(Words);
    }

    static SIMT_DEVICE const Matrix<T> &tensor(const NormOp<T, kind> &op, int tensor_idx)
    {
        return tensor_idx == 0 ? op.input : tensor_idx == 1 ? op.d_y : op.d_sum;
    }

    SIMT_DEVICE Words *slot(int place, int tensor_idx, int pack_idx) const
    {
        return slots + ((place * num_tensors + tensor_idx) * num_packs + pack_idx) * 32;
    }

    SIMT_DEVICE Pack<T> at(int place, int tensor_idx, int pack_idx) const
    {
        return {load_words(slot(place, tensor_idx, pack_idx))};
    }

    /* `size` is 0 past the team's last row. */
    SIMT_DEVICE void request(const NormOp<T, kind> &op, const Team &team, int place, int size, int num_teams)
    {
        SIMT_UNROLL
        for (int t = 0; t < num_tensors; t++) {
            EACH_PACK (p, size)
                sm90::copy(slot(place, t, p), next[t] + p * team.size * pack_size<T>);
            next[t] -= tensor(op, t).pitch * num_teams;
        }
        sm90::commit();
    }
};

/* Adds up the sums of the block's teams, through the ring. That holds at least 64 bytes a pack, as they need. */
template <class T, Norm kind, int num_packs>
SIMT_DEVICE void write_part(float *part, int hidden, const Team &team, const typename NormOp<T, kind>::ColumnSums *sums)
{
    constexpr int num_vectors = NormOp<T, kind>::num_vectors;
    float *staging = reinterpret_cast<float *>(Ring<T, kind, num_packs>::start());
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
#pragma unroll 1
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
    return num_packs * pack_size<T> * (1 + NormOp<T, kind>::num_vectors) <= 32 ? 768 : 512;
}

template <class T, Norm kind, int num_packs>
SIMT_KERNEL((most_threads<T, kind>(num_packs)))
void differentiate(NormOp<T, kind> op, int team_size, int depth, int num_rounds, float *parts)
{
    using Op = NormOp<T, kind>;
    const Team team(team_size);
    const int num_teams = int(num_blocks()) * (num_threads() / team.size), barrier_idx = 1 + thread_idx() / team.size;
    /* A team with no row in the last round keeps in step with its warp. */
    const int num_rows = num_rounds - (team.idx + int64_t(num_rounds - 1) * num_teams >= op.rows);
    const auto size_in = [&](int round) { return round < num_rows ? op.hidden : 0; };
    Ring<T, kind, num_packs> ring(op, team, depth);
#pragma unroll 1
    for (int place = 0; place < depth; place++)
        ring.request(op, team, place, size_in(place), num_teams);
    sm90::let_next_grid_start();
    int64_t row_idx = op.rows - 1 - team.idx;
    float next_mean = op.centres && num_rows > 0 ? op.means[row_idx] : 0;
    Floats<T> w[num_packs];
    typename Op::ColumnSums columns[num_packs];
    EACH_PACK (p, op.hidden)
        w[p] = op.gain(load(op.weight + col_of<T>(team, p)));

    for (int round = 0, place = 0; round < num_rounds; round++, place = place + 1 < depth ? place + 1 : 0) {
        const float mean = next_mean;
        T *d_x = op.d_x[row_idx] + col_of<T>(team, 0);
        row_idx -= num_teams;
        next_mean = op.centres && round + 1 < num_rows ? op.means[row_idx] : 0;
        depth == 2 ? sm90::wait<1>() : sm90::wait<2>();

        typename Op::RowSums sums;
        EACH_PACK (p, size_in(round))
            op.add_to_row(sums, op.centred(ring.at(place, 0, p), mean), widen(ring.at(place, 1, p)) * w[p]);
        const RowScale scale = op.scale(reduce(team, sums, round, [&] { sm90::meet(barrier_idx, team.size); }));
        EACH_PACK (p, size_in(round)) {
            const Floats<T> c = op.centred(ring.at(place, 0, p), mean), d_y = widen(ring.at(place, 1, p));
            const Pack<T> d_sum = op.adds ? ring.at(place, 2, p) : Pack<T>{};
            store_words(d_x + p * team.size * pack_size<T>, op.input_gradient(c, d_y * w[p], scale, d_sum).words);
            op.add_to_columns(columns[p], c, d_y, scale.rstd);
        }
        ring.request(op, team, place, size_in(round + depth), num_teams);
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

    /* Whether three packs a thread leave fewer lanes idle than that many. */
    static bool suits_three(const Op &op, int num_packs)
    {
        return 3 * team_size(op, 3) < num_packs * team_size(op, num_packs);
    }

    /* Each of the next two does nothing, and returns false, if a row does not fit. */
    template <int num_packs>
    static bool try_forward(Call &call, const Op &op, int block_threads)
    {
        const int size = team_size(op, num_packs);
        if (size > max_threads)
            return false;
        const Teams teams = {size, std::max(1, block_threads / size)};
        call.launch(normalise<T, kind, num_packs>,
                    {ceil_div(op.rows, teams.per_block), teams.num_threads(), header_bytes}, op, size);
        return true;
    }

    template <int num_packs>
    static bool try_backward(Call &call, const Op &op, int block_threads, size_t least_ring_bytes)
    {
        const int size = team_size(op, num_packs), fitting = std::max(1, block_threads / size);
        const Teams teams = {size, size > 32 ? std::min(fitting, max_wide_teams) : fitting};
        const size_t row_bytes = teams.num_threads() * Ring<T, kind, num_packs>::row_bytes;
        const int depth = 2 * row_bytes < least_ring_bytes ? 3 : 2;
        if (size > most_threads<T, kind>(num_packs) || header_bytes + depth * row_bytes > sm90::max_shared_bytes)
            return false;

        /* As many waves of blocks as keep each thread's sums short enough: nearly always one. */
        const int64_t turns = ceil_div(op.rows, teams.per_block), wave = call.raw->multiprocessors;
        const int64_t num_waves = ceil_div(turns, wave * max_serial_rows(op.rows));
        const int64_t num_parts = std::min(turns, wave * num_waves);
        float *parts = call.scratch<float>(num_parts * op.vectors.part_size());
        sm90::Launcher(call, differentiate<T, kind, num_packs>, teams.num_threads(), header_bytes + depth * row_bytes)
            .launch(num_parts, op, size, depth, int(ceil_div(turns, num_parts)), parts);

        const Grid grid = grid_for_parts(num_parts, op.vectors.part_size());
        sm90::Launcher(call, finish_vectors<T>, grid.num_threads, grid.shared_bytes)
            .early()
            .launch(grid.num_blocks, op.vectors, parts, num_parts);
        return true;
    }

    /* More packs a thread keep more bytes in flight, and spread the cost of layer_norm's two reductions. */
    static void forward(Call &call, const Op &op)
    {
        const int num_packs = op.centres || op.hidden * sizeof(T) >= 8192 ? 4 : 2;
        const auto attempt = suits_three(op, num_packs) && op.hidden * sizeof(T) <= 8192 ? try_forward<3>
                             : num_packs == 4                                            ? try_forward<4>
                                                                                         : try_forward<2>;
        if (!is_aligned(op) || !attempt(call, op, op.centres ? 128 : 256))
            PortableNorm<T, kind>::forward(call, op);
    }

    /* About this much in flight on each SM fills the memory's pipeline. More is slower. */
    static void backward(Call &call, const Op &op)
    {
        constexpr int threads = 512;
        constexpr size_t bytes = 60000;
        if (!is_aligned(op) ||
            !((suits_three(op, 2) && try_backward<3>(call, op, threads, bytes)) ||
              try_backward<2>(call, op, threads, bytes) || try_backward<4>(call, op, threads, bytes)))
            PortableNorm<T, kind>::backward(call, op);
    }
};

const Registration tuned[] = {NormKernel<Hopper, Norm::rms>::named("sm90", sm90::archs),
                              NormKernel<Hopper, Norm::add_rms>::named("sm90", sm90::archs),
                              NormKernel<Hopper, Norm::layer>::named("sm90", sm90::archs)};

} // namespace
} // namespace layers

/* The portable cross-entropies: a team sweeps a row twice, straight from memory. The fused form makes both sweeps in
 * one launch, so the second may find the row in cache. */
#include "losses/capped.h"
#include "losses/domino_ce.h"

namespace losses
{
namespace
{

/* A softmax term takes up to 5 roundings for each later pack of its thread. With this many threads, and 4 elements to a
 * pack at the least, that is inside the V/256 that the contract allows. */
constexpr int max_team = 512;
constexpr int packs_per_thread = 8; /* until the team is full */

template <class Loss>
SIMT_DEVICE void load_packs(Pack<typename Loss::Element> *packs, const typename Loss::Row &row, int col)
{
    SIMT_UNROLL
    for (int s = 0; s < Loss::num_streams; s++)
        packs[s] = row.streams[s].load(col, Loss::fill(s));
}

template <class Loss>
SIMT_KERNEL(max_team)
void sweep_from_memory(Loss loss, Sweeps<typename Loss::Summary> sweeps, int team_size)
{
    using T = typename Loss::Element;
    const Team team(team_size);
    const bool has_row = team.idx < loss.rows;
    const auto row = has_row ? loss.row(team.idx) : typename Loss::Row{};
    const int first_col = row.origin + team.rank * pack_size<T>, stride = team.size * pack_size<T>;
    Pack<T> packs[Loss::num_streams];

    typename Loss::Summary summary;
    if (sweeps.summarise) {
        typename Loss::Tally tally;
        for (int col = first_col; col < loss.vocab && !row.ignored(); col += stride) {
            load_packs<Loss>(packs, row, col);
            loss.absorb(tally, row, packs, col);
        }
        summary = team.reduce(tally.summary());
        conclude(loss, sweeps, team.idx, row, tally, summary, has_row && team.rank == 0);
    }

    if (!sweeps.differentiate)
        return;
    if (row.ignored())
        return write_zeros(row, first_col, stride);
    if (!sweeps.summarise)
        summary = sweeps.saved[team.idx];
    const auto slope = loss.slope(loss.upstream(team.idx), summary);
    for (int col = first_col; col < loss.vocab; col += stride) {
        load_packs<Loss>(packs, row, col);
        loss.differentiate(row, slope, packs, col);
        store_packs(packs, row, col);
    }
}

struct FromMemory {
    static constexpr const char *fused_name = "portable", *two_pass_name = "portable_two_pass", *archs = nullptr;

    /* Serves every case. */
    template <class Loss>
    static void check(Call &, const Loss &)
    {
    }

    template <class Loss>
    static void run(Call &call, const Loss &loss, Sweeps<typename Loss::Summary> sweeps)
    {
        const int cols_per_thread = packs_per_thread * pack_size<typename Loss::Element>;
        const Teams teams = Teams::of(ceil_div(loss.vocab, cols_per_thread), max_team);
        call.launch(sweep_from_memory<Loss>, teams.grid(loss.rows, sizeof *sweeps.saved), loss, sweeps, teams.size);
    }
};

const BothForms<CrossEntropyOp, FromMemory> cross_entropy;
const BothForms<DominoOp, FromMemory> domino_ce;

} // namespace
} // namespace losses

/* rope. A team takes a tile of one token's heads. While their elements are on their way, it works out the token's
 * cosines and sines into shared memory, so no table of positions is ever stored or read.
 *
 * A thread turns one unit: two packs of a head that hold pack_size pairs. It alone reads and writes them, so the output
 * may be the input. Angles are reduced to one turn in f64, which makes a far position as accurate as a near one. */
#include "simt/simt.h"

#include <numbers>

namespace layers
{
namespace
{

using namespace simt;

constexpr int max_team = 128;
constexpr int resident_blocks = 10;      /* unless told, the compiler spills registers to fit 16 */
constexpr int64_t max_rotary_dim = 8192; /* whose table is 32 KiB */
constexpr double turn = 2 * std::numbers::pi;

int64_t rotary_dim(const Call &call)
{
    return call.integer("rotary_dim") ? call.integer("rotary_dim") : call.integer("head_dim");
}

/* YaRN slows the pairs from `low` on, and those from `high` on by the whole factor. */
struct Spectrum {
    int pairs;
    double theta, factor, low, high;

    explicit Spectrum(const Call &call)
        : pairs(int(rotary_dim(call) / 2)), theta(call.real("theta")), factor(call.real("factor"))
    {
        const auto pair_making = [&](const char *turns) {
            return pairs * std::log(call.real("original_length") / (turn * call.real(turns))) / std::log(theta);
        };
        const double fast = pair_making("beta_fast"), slow = pair_making("beta_slow");
        const bool truncate = call.integer("truncate");
        low = std::max(truncate ? std::floor(fast) : fast, 0.0);
        high = std::min(truncate ? std::ceil(slow) : slow, 2.0 * pairs - 1);
        high += high == low ? 0.001 : 0;
    }
};

/* In turns for each position. */
SIMT_KERNEL(max_team) void find_frequencies(Spectrum s, double *frequencies)
{
    for (int pair = thread_idx(); pair < s.pairs; pair += num_threads()) {
        const double ramp = fmin(fmax((pair - s.low) / (s.high - s.low), 0.0), 1.0);
        frequencies[pair] = pow(s.theta, -double(pair) / s.pairs) * (1 - ramp + ramp / s.factor) / turn;
    }
}

template <class T>
struct Rotation {
    Matrix<T> from, to; /* a row for each head */
    const int64_t *positions;
    const double *frequencies;
    int64_t tokens;
    int heads, pairs, units_per_head, tiles_per_token;
    float cos_scale, sin_scale;
};

/* The cosines and sines of one unit's pairs. */
template <class T>
struct alignas(Words) Waves {
    Floats<T> cos, sin;
};

/* Interleaved pairs lie within a pack, so a unit takes packs half a head apart as well, and a warp's accesses are
 * dense. */
template <class T, bool interleaved>
SIMT_DEVICE int pair_of(int unit, int i, int units_per_head)
{
    constexpr int half = pack_size<T> / 2;
    return interleaved ? (i < half ? unit : unit + units_per_head) * half + i % half : unit * pack_size<T> + i;
}

template <class T, bool interleaved>
SIMT_DEVICE void fill_table(Waves<T> *table, const Rotation<T> &op, const Team &team, int64_t token)
{
    for (int idx = team.rank; idx < op.units_per_head * pack_size<T>; idx += team.size) {
        const int unit = idx / pack_size<T>, i = idx % pack_size<T>;
        const int pair = pair_of<T, interleaved>(unit, i, op.units_per_head);
        const double turns = pair < op.pairs ? double(op.positions[token]) * op.frequencies[pair] : 0;
        float sine, cosine;
        sincosf(float((turns - rint(turns)) * turn), &sine, &cosine);
        table[unit].cos[i] = cosine * op.cos_scale;
        table[unit].sin[i] = sine * op.sin_scale;
    }
}

template <class T, bool interleaved>
SIMT_DEVICE void turn_unit(Pack<T> (&packs)[2], Waves<T> waves)
{
    constexpr int half = pack_size<T> / 2;
    Floats<T> x[2] = {widen(packs[0]), widen(packs[1])};
    SIMT_EACH (T, i) {
        float &first = interleaved ? x[i / half][i % half * 2] : x[0][i];
        float &second = interleaved ? x[i / half][i % half * 2 + 1] : x[1][i];
        const float turned = first * waves.cos[i] - second * waves.sin[i];
        second = second * waves.cos[i] + first * waves.sin[i];
        first = turned;
    }
    packs[0] = narrow(x[0]);
    packs[1] = narrow(x[1]);
}

/* `whole` says that heads are nothing but aligned units. Without the other paths the kernel keeps up with a copy. */
template <class T, bool interleaved, bool whole>
SIMT_KERNEL(max_team, resident_blocks)
void rotate(Rotation<T> op, int team_size)
{
    const Team team(team_size);
    const int64_t token = op.tiles_per_token == 1 ? team.idx : team.idx / op.tiles_per_token;
    const int idx = int(team.idx - token * op.tiles_per_token) * team.size + team.rank;
    const int head = idx / op.units_per_head, unit = idx - head * op.units_per_head;
    const bool active = token < op.tokens && head < op.heads;
    const int64_t row_idx = active ? token * op.heads + head : 0;
    const int d = 2 * op.pairs, split = interleaved ? op.units_per_head * pack_size<T> : op.pairs;
    const int col = unit * pack_size<T>, first_size = split < d ? split : d;
    const auto part = [&](const Matrix<T> &tensor, int p) {
        return p == 0 ? Span<T>(tensor[row_idx], first_size) : Span<T>(tensor[row_idx] + first_size, d - first_size);
    };

    Pack<T> packs[2] = {};
    SIMT_UNROLL
    for (int p = 0; p < 2; p++)
        if (active)
            packs[p] = whole ? Pack<T>{load_words(part(op.from, p).data + col)} : part(op.from, p).load(col);
    Waves<T> *table = static_cast<Waves<T> *>(shared_memory()) + thread_idx() / team.size * op.units_per_head;
    if (token < op.tokens)
        fill_table<T, interleaved>(table, op, team, token);
    barrier();
    if (!active)
        return;
    turn_unit<T, interleaved>(packs, table[unit]);
    SIMT_UNROLL
    for (int p = 0; p < 2; p++)
        whole ? store_words(part(op.to, p).data + col, packs[p].words) : part(op.to, p).store(col, packs[p]);

    const int rest = whole || op.from.data == op.to.data ? 0 : int(op.from.cols) - d;
    for (int at = col; at < rest; at += op.units_per_head * pack_size<T>)
        Span<T>(op.to[row_idx] + d, rest).store(at, Span<T>(op.from[row_idx] + d, rest).load(at));
}

/* Keeps the frequencies for the case, as a model does. */
void prepare(Call &call)
{
    if (rotary_dim(call) > max_rotary_dim || call.integer("heads") > max_span / call.integer("head_dim"))
        return call.decline("needs a rotary_dim of at most 8192, and under 2^31 elements in a token");
    const Spectrum spectrum(call);
    double *frequencies = call.scratch<double>(spectrum.pairs);
    call.raw->state = frequencies;
    call.launch(find_frequencies, {1, max_team}, spectrum, frequencies);
}

template <class T>
void launch_rotation(Call &call, const char *from, const char *to, float direction)
{
    const float given = call.real("attention_factor");
    const float scale = given != 0 ? given : float(1 + 0.1 * std::log(double(call.real("factor"))));
    const int heads = int(call.integer("heads")), pairs = int(rotary_dim(call) / 2);
    const int units_per_head = int(ceil_div(pairs, pack_size<T>));
    const Teams teams = Teams::of(int64_t(heads) * units_per_head, max_team);
    const Rotation<T> op = {
        .from = call.matrix<T>(from),
        .to = call.matrix<T>(to),
        .positions = call.data<int64_t>("positions"),
        .frequencies = static_cast<double *>(call.raw->state),
        .tokens = call.integer("tokens"),
        .heads = heads,
        .pairs = pairs,
        .units_per_head = units_per_head,
        .tiles_per_token = int(ceil_div(int64_t(heads) * units_per_head, teams.size)),
        .cos_scale = scale,
        .sin_scale = direction * scale,
    };
    Grid grid = teams.grid(op.tokens * op.tiles_per_token);
    grid.shared_bytes = sizeof(Waves<T>) * units_per_head * teams.per_block;
    const bool whole = 2 * pairs == op.to.cols && (pairs | op.from.pitch | op.to.pitch) % pack_size<T> == 0;
    const auto interleaved = whole ? rotate<T, true, true> : rotate<T, true, false>;
    const auto halves = whole ? rotate<T, false, true> : rotate<T, false, false>;
    call.launch(call.chose("layout", "interleaved") ? interleaved : halves, grid, op, teams.size);
}

void forward(Call &call)
{
    call.dispatch("x", [&](auto zero) { launch_rotation<decltype(zero)>(call, "x", "y", 1); });
}

void backward(Call &call)
{
    call.dispatch("x", [&](auto zero) { launch_rotation<decltype(zero)>(call, "d_y", "d_x", -1); });
}

ug_kernel rope_kernel(const char *name, const char *in_place)
{
    return {
        .op = "rope",
        .name = name,
        .contract = "f32",
        .in_place = in_place,
        .prepare = entry<prepare>,
        .forward = entry<forward>,
        .backward = entry<backward>,
    };
}

const Registration portable[] = {rope_kernel("portable", nullptr), rope_kernel("portable_in_place", "y=x d_x=d_y")};

} // namespace
} // namespace layers

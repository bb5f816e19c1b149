/* rope with its planted faults. Like the kernel that had the race, it turns each head in place and leaves it in halves,
 * whatever the layout. So it works on a copy, which a last step puts back in order. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class RopeFault { none, first_batch_table, position_bf16, inplace_race, ramp_reversed };

struct Angles {
    const int64_t *positions;
    int64_t tokens;
    int pairs;
    double theta, factor, scale, low, high;
    RopeFault fault;

    Angles(Call &call, RopeFault planted)
        : positions(call.data<int64_t>("positions")), tokens(call.integer("tokens")),
          pairs(int(call.integer(call.integer("rotary_dim") ? "rotary_dim" : "head_dim") / 2)),
          theta(call.real("theta")), factor(call.real("factor")), scale(call.real("attention_factor")),
          low(edge(call, "beta_fast", floor)), high(edge(call, "beta_slow", ceil)), fault(planted)
    {
        scale = scale > 0 ? scale : 1 + std::log(factor) / 10;
        low = std::max(low, 0.0);
        high = std::min(high, 2.0 * pairs - 1);
    }

    double edge(const Call &call, const char *beta, double (*whole)(double)) const
    {
        const double pair =
            pairs * std::log(call.real("original_length") / (2 * M_PI * call.real(beta))) / std::log(theta);
        return call.integer("truncate") ? whole(pair) : pair;
    }

    /* The fault first_batch_table takes the tokens for a batch of two sequences. */
    SIMT_DEVICE double at(int64_t token, int pair) const
    {
        const double position =
            double(positions[fault == RopeFault::first_batch_table ? token % ((tokens + 1) / 2) : token]);
        const double ramp = fmin(fmax((pair - low) / (high == low ? 0.001 : high - low), 0.0), 1.0);
        const double slowed = fault == RopeFault::ramp_reversed ? 1 - ramp : ramp;
        const double frequency = pow(theta, -double(pair) / pairs) * (1 - slowed + slowed / factor);
        if (fault == RopeFault::position_bf16)
            return round_to<bf16>(float(position)) * round_to<bf16>(float(frequency));
        return position * frequency;
    }
};

/* A block takes a token, and a thread one pair of each of its heads in turn. */
template <class T>
SIMT_KERNEL(max_threads)
void turn_in_place(Matrix<T> heads, Angles angles, bool interleaved, double direction)
{
    const int pair = thread_idx(), first = interleaved ? 2 * pair : pair,
              second = first + (interleaved ? 1 : angles.pairs);
    const bool active = pair < angles.pairs;
    const double angle = direction * angles.at(block_idx(), pair);
    const float c = float(angles.scale * cos(angle)), s = float(angles.scale * sin(angle));
    const int64_t count = heads.rows / angles.tokens;
    for (int64_t row = block_idx() * count; row < (block_idx() + 1) * count; row++) {
        const float x1 = active ? widen(heads[row][first]) : 0, x2 = active ? widen(heads[row][second]) : 0;
        if (angles.fault != RopeFault::inplace_race)
            barrier();
        if (active) {
            heads[row][pair] = narrow<T>(x1 * c - x2 * s);
            heads[row][pair + angles.pairs] = narrow<T>(x2 * c + x1 * s);
        }
    }
}

struct Rope {
    static constexpr const char *name = "rope", *of_dtype = "x";

    template <class T>
    static void pass(Call &call, RopeFault fault, const char *input, const char *output, double direction)
    {
        const Angles angles(call, fault);
        const Matrix<T> from = call.matrix<T>(input), to = call.matrix<T>(output);
        const Matrix<T> copy = {call.scratch<T>(to.rows * to.cols), to.rows, to.cols, to.cols};
        const bool interleaved = call.chose("layout", "interleaved");
        const int pairs = angles.pairs;

        for_each(call, to.rows * to.cols,
                 [=] SIMT_LAMBDA(int64_t i) { copy.data[i] = from[i / to.cols][i % to.cols]; });
        call.launch(turn_in_place<T>, {angles.tokens, int(ceil_div(pairs, 64) * 64)}, copy, angles, interleaved,
                    direction);
        for_each(call, to.rows * to.cols, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / to.cols, col = i % to.cols;
            to[row][col] = copy[row][interleaved && col < 2 * pairs ? col / 2 + col % 2 * pairs : col];
        });
    }

    template <class T>
    static void forward(Call &call, RopeFault fault)
    {
        pass<T>(call, fault, "x", "y", 1);
    }

    template <class T>
    static void backward(Call &call, RopeFault fault)
    {
        pass<T>(call, fault, "d_y", "d_x", -1);
    }
};

const Planted<Rope, RopeFault::none> twin("twin");
const Planted<Rope, RopeFault::first_batch_table> first_batch_table("rope_first_batch_table");
const Planted<Rope, RopeFault::position_bf16> position_bf16("rope_position_bf16");
const Planted<Rope, RopeFault::inplace_race> inplace_race("rope_inplace_race");
const Planted<Rope, RopeFault::ramp_reversed> ramp_reversed("rope_ramp_reversed");

} // namespace
} // namespace faulty

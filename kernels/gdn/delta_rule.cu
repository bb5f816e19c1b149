/* gated_delta_rule, a token at a time, with the state in registers.
 *
 * The columns of S are independent, and so are those of its gradient D. A pass by columns therefore gives y, or leaves
 * each token's delta and m = D'k in scratch. With those known the rows are independent too, and a pass by rows takes
 * the sums across the columns. It needs S and D together, so it keeps S every `segment` tokens and recomputes between.
 */
#include "gdn/rule_params.h"

namespace gdn
{
namespace
{

using namespace simt;

/* A team shares a line of the state: a column or a row. Element i of a thread is at i * team size + its rank. */
constexpr int per_thread = 8, widest_team = 32, block_threads = 64, segment = 32;

struct Line {
    float at[per_thread] = {};
};

/* A matrix of the case's dtype. That is chosen at run time, since the steps wait on each other and not on a branch. */
struct Rows {
    enum Format { in_bf16, in_f16, in_f32 } format;
    void *data;
    int64_t pitch;

    template <class Body>
    SIMT_DEVICE auto with_row(int64_t row, Body body) const
    {
        if (format == in_bf16)
            return body(static_cast<bf16 *>(data) + row * pitch);
        if (format == in_f16)
            return body(static_cast<f16 *>(data) + row * pitch);
        return body(static_cast<float *>(data) + row * pitch);
    }

    SIMT_DEVICE void set(int64_t row, int col, float x) const
    {
        with_row(row, [&](auto *to) { to[col] = narrow<std::remove_pointer_t<decltype(to)>>(x); });
    }
};

struct Inputs {
    RuleParams shape;
    Rows query, key, value, d_y;
    Matrix<float> beta, g, initial_state, d_final_state;
};

/* A block serves one head of one sequence, so all of its teams take the same steps. */
struct Place {
    int team_size, rank, line;
    bool live; /* the line exists */
    int64_t head, sequence, begin, end;

    SIMT_DEVICE Place(const RuleParams &shape, int size, int lines) : team_size(size), rank(thread_idx() % size)
    {
        const int per_block = block_threads / size, blocks = (lines + per_block - 1) / per_block;
        line = int(block_idx() % blocks) * per_block + thread_idx() / size;
        live = line < lines;
        head = block_idx() / blocks % shape.heads;
        sequence = block_idx() / blocks / shape.heads;
        begin = shape.cu_seqlens ? shape.cu_seqlens[sequence] : sequence * shape.seq;
        end = shape.cu_seqlens ? shape.cu_seqlens[sequence + 1] : begin + shape.seq;
    }

    template <class T>
    SIMT_DEVICE Line load(const T *from, int size, int64_t step = 1) const
    {
        Line x;
        SIMT_UNROLL
        for (int i = 0; i < per_thread; i++)
            if (live && i * team_size + rank < size)
                x.at[i] = widen(from[(i * team_size + rank) * step]);
        return x;
    }

    SIMT_DEVICE void store(float *to, int size, int64_t step, const Line &x) const
    {
        SIMT_UNROLL
        for (int i = 0; i < per_thread; i++)
            if (live && i * team_size + rank < size)
                to[(i * team_size + rank) * step] = x.at[i];
    }

    SIMT_DEVICE Line load(const Rows &rows, int64_t row, int size) const
    {
        return rows.with_row(row, [&](const auto *from) { return load(from, size); });
    }

    SIMT_DEVICE float own(const Rows &rows, int64_t row) const
    {
        return live ? rows.with_row(row, [&](const auto *from) { return widen(from[line]); }) : 0;
    }

    SIMT_DEVICE bool leads() const
    {
        return live && rank == 0;
    }

    SIMT_DEVICE float dot(const Line &a, const Line &b) const
    {
        Sums<float> sum;
        SIMT_UNROLL
        for (int i = 0; i < per_thread; i++)
            sum.at[0] += a.at[i] * b.at[i];
        sum.merge_lanes(team_size);
        return sum.at[0];
    }
};

/* Both passes must make the same bits of a state, since the deltas of one correct the errors of the other. So these two
 * leave the compiler no choice of what to fuse. */
SIMT_DEVICE Line times(Line x, float factor)
{
    SIMT_UNROLL
    for (int i = 0; i < per_thread; i++)
        x.at[i] = rounded_product(x.at[i], factor);
    return x;
}

SIMT_DEVICE Line plus(Line x, float factor, const Line &other)
{
    SIMT_UNROLL
    for (int i = 0; i < per_thread; i++)
        x.at[i] = ::fmaf(factor, other.at[i], x.at[i]);
    return x;
}

SIMT_DEVICE int64_t first_state_row(const RuleParams &shape, const Place &at)
{
    return (at.sequence * shape.heads + at.head) * shape.key_dim;
}

SIMT_DEVICE Line load_column(const RuleParams &shape, const Place &at, Matrix<float> states)
{
    return states.data ? at.load(states[first_state_row(shape, at)] + at.line, shape.key_dim, states.pitch) : Line{};
}

SIMT_DEVICE void store_column(const RuleParams &shape, const Place &at, Matrix<float> states, const Line &x)
{
    if (states.data)
        at.store(states[first_state_row(shape, at)] + at.line, shape.key_dim, states.pitch, x);
}

SIMT_DEVICE Line load_row(const RuleParams &shape, const Place &at, Matrix<float> states)
{
    return states.data && at.live ? at.load(states[first_state_row(shape, at) + at.line], shape.value_dim) : Line{};
}

/* Gives y and the final state, or else the deltas. */
SIMT_KERNEL(block_threads)
void columns_forward(Inputs in, int team_size, Rows y, Matrix<float> final_state, Matrix<float> deltas)
{
    const RuleParams &shape = in.shape;
    const Place at(shape, team_size, shape.value_dim);
    Line state = load_column(shape, at, in.initial_state);
    for (int64_t token = at.begin; token < at.end; token++) {
        const int64_t row = token * shape.heads + at.head;
        const Line key = at.load(in.key, row, shape.key_dim);
        state = times(state, simt::exp(in.g[token][at.head]));
        const float delta = at.own(in.value, row) - at.dot(state, key);
        state = plus(state, rounded_product(in.beta[token][at.head], delta), key);
        if (y.data) {
            const float read = at.dot(state, at.load(in.query, row, shape.key_dim));
            if (at.leads())
                y.set(row, at.line, shape.scale * read);
        } else if (at.leads()) {
            deltas[row][at.line] = delta;
        }
    }
    store_column(shape, at, final_state, state);
}

SIMT_KERNEL(block_threads)
void columns_backward(Inputs in, int team_size, Rows d_value, Matrix<float> d_initial_state, Matrix<float> ms)
{
    const RuleParams &shape = in.shape;
    const Place at(shape, team_size, shape.value_dim);
    Line gradient = load_column(shape, at, in.d_final_state);
    for (int64_t token = at.end - 1; token >= at.begin; token--) {
        const int64_t row = token * shape.heads + at.head;
        const Line key = at.load(in.key, row, shape.key_dim);
        const float d_y = rounded_product(shape.scale, at.own(in.d_y, row));
        gradient = plus(gradient, d_y, at.load(in.query, row, shape.key_dim));
        const float m = at.dot(gradient, key), beta_m = rounded_product(in.beta[token][at.head], m);
        gradient = times(plus(gradient, -beta_m, key), simt::exp(in.g[token][at.head]));
        if (at.leads()) {
            ms[row][at.line] = m;
            d_value.set(row, at.line, beta_m);
        }
    }
    store_column(shape, at, d_initial_state, gradient);
}

struct Scratch {
    Matrix<float> deltas, ms;  /* a row for each token and head */
    Matrix<float> d_g_parts;   /* likewise, with a column for each row of the state */
    Matrix<float> checkpoints; /* rows of states */
};

/* Takes a row of S from before the token to after it. */
SIMT_DEVICE Line advance(const Inputs &in, const Scratch &scratch, const Place &at, int64_t token, const Line &state)
{
    const int64_t row = token * in.shape.heads + at.head;
    const Line written = times(at.load(scratch.deltas[row], in.shape.value_dim), in.beta[token][at.head]);
    return plus(times(state, simt::exp(in.g[token][at.head])), at.own(in.key, row), written);
}

/* Takes a row of D back over the token, given that row of S from before it. */
SIMT_DEVICE Line retreat(const Inputs &in, const Scratch &scratch, const Place &at, int64_t token, const Line &state,
                         Line gradient, Rows d_query, Rows d_key)
{
    const int64_t row = token * in.shape.heads + at.head;
    const int cols = in.shape.value_dim;
    const float beta = in.beta[token][at.head], decay = simt::exp(in.g[token][at.head]), key = at.own(in.key, row);
    const Line delta = at.load(scratch.deltas[row], cols), m = at.load(scratch.ms[row], cols);
    const Line d_y = at.load(in.d_y, row, cols), before = times(state, decay);

    const float by_query = at.dot(plus(before, key, times(delta, beta)), d_y);
    gradient = plus(gradient, at.own(in.query, row), times(d_y, in.shape.scale));
    const float by_key = at.dot(gradient, delta) - at.dot(before, m);
    gradient = plus(gradient, -key, times(m, beta));
    const float by_decay = at.dot(gradient, before);
    if (at.leads()) {
        d_query.set(row, at.line, in.shape.scale * by_query);
        d_key.set(row, at.line, beta * by_key);
        scratch.d_g_parts[row][at.line] = by_decay;
    }
    return times(gradient, decay);
}

/* A thread reads back only the checkpoints that it wrote. */
SIMT_KERNEL(block_threads)
void rows_backward(Inputs in, int team_size, Scratch scratch, Rows d_query, Rows d_key)
{
    const RuleParams &shape = in.shape;
    const Place at(shape, team_size, shape.key_dim);
    const int64_t segments = (at.end - at.begin + segment - 1) / segment, first_slot = at.begin / segment + at.sequence;
    const auto checkpoint = [&](int64_t part) {
        return scratch.checkpoints[((first_slot + part) * shape.heads + at.head) * shape.key_dim + at.live * at.line];
    };
    Line state = load_row(shape, at, in.initial_state);
    for (int64_t part = 0; part < segments; part++) {
        at.store(checkpoint(part), shape.value_dim, 1, state);
        for (int i = 0; i < segment && part + 1 < segments; i++)
            state = advance(in, scratch, at, at.begin + part * segment + i, state);
    }
    Line gradient = load_row(shape, at, in.d_final_state), states[segment];
    for (int64_t part = segments - 1; part >= 0; part--) {
        const int64_t first = at.begin + part * segment;
        const int count = at.end - first < segment ? int(at.end - first) : segment;
        states[0] = at.load(checkpoint(part), shape.value_dim);
        for (int i = 1; i < count; i++)
            states[i] = advance(in, scratch, at, first + i - 1, states[i - 1]);
        for (int i = count - 1; i >= 0; i--)
            gradient = retreat(in, scratch, at, first + i, states[i], gradient, d_query, d_key);
    }
}

SIMT_KERNEL(block_threads) void sum_gates(Scratch scratch, int team_size, Matrix<float> d_beta, Matrix<float> d_g)
{
    const Team team(team_size);
    const bool live = team.idx < scratch.ms.rows;
    Sums<float, 2> sums;
    for (int col = team.rank; live && col < scratch.ms.cols; col += team.size)
        sums.at[0] += scratch.ms[team.idx][col] * scratch.deltas[team.idx][col];
    for (int col = team.rank; live && col < scratch.d_g_parts.cols; col += team.size)
        sums.at[1] += scratch.d_g_parts[team.idx][col];
    sums.merge_lanes(team.size);
    if (live && team.rank == 0) {
        d_beta[team.idx / d_g.cols][team.idx % d_g.cols] = sums.at[0];
        d_g[team.idx / d_g.cols][team.idx % d_g.cols] = sums.at[1];
    }
}

Rows rows_of(Call &call, const char *name)
{
    Rows rows = {};
    if (call.has(name))
        call.dispatch(name, [&](auto zero) {
            using T = decltype(zero);
            const Matrix<T> matrix = call.matrix<T>(name);
            rows = {is_same_v<T, bf16>  ? Rows::in_bf16
                    : is_same_v<T, f16> ? Rows::in_f16
                                        : Rows::in_f32,
                    matrix.data, matrix.pitch};
        });
    return rows;
}

Inputs inputs_of(Call &call)
{
    return {RuleParams(call),
            rows_of(call, "query"),
            rows_of(call, "key"),
            rows_of(call, "value"),
            rows_of(call, "d_y"),
            call.matrix<float>("beta"),
            call.matrix<float>("g"),
            call.optional_matrix<float>("initial_state"),
            call.optional_matrix<float>("d_final_state")};
}

Teams teams_for(int length)
{
    return Teams::of(ceil_div(length, per_thread), widest_team, block_threads);
}

Grid grid_of(const RuleParams &shape, Teams teams, int lines)
{
    return {shape.sequences * shape.heads * ceil_div(lines, teams.per_block), block_threads};
}

Matrix<float> scratch_rows(Call &call, int64_t rows, int64_t cols)
{
    return {call.scratch<float>(rows * cols), rows, cols, cols};
}

void prepare(Call &call)
{
    if (std::max(call.integer("key_dim"), call.integer("value_dim")) > per_thread * widest_team)
        call.decline("key_dim and value_dim are at most 256");
}

void forward(Call &call)
{
    const Inputs in = inputs_of(call);
    const Teams teams = teams_for(in.shape.key_dim);
    call.launch(columns_forward, grid_of(in.shape, teams, in.shape.value_dim), in, teams.size, rows_of(call, "y"),
                call.optional_matrix<float>("final_state"), {});
}

void backward(Call &call)
{
    if (!call.has("d_y"))
        return;
    const Inputs in = inputs_of(call);
    const RuleParams &shape = in.shape;
    const int64_t rows = in.g.rows * shape.heads, slots = in.g.rows / segment + shape.sequences;
    const Scratch scratch = {scratch_rows(call, rows, shape.value_dim), scratch_rows(call, rows, shape.value_dim),
                             scratch_rows(call, rows, shape.key_dim),
                             scratch_rows(call, slots * shape.heads * shape.key_dim, shape.value_dim)};
    const Teams down = teams_for(shape.key_dim), across = teams_for(shape.value_dim);
    const Teams both = teams_for(std::max(shape.key_dim, shape.value_dim));
    const Grid columns = grid_of(shape, down, shape.value_dim);
    call.launch(columns_forward, columns, in, down.size, {}, {}, scratch.deltas);
    call.launch(columns_backward, columns, in, down.size, rows_of(call, "d_value"),
                call.optional_matrix<float>("d_initial_state"), scratch.ms);
    call.launch(rows_backward, grid_of(shape, across, shape.key_dim), in, across.size, scratch,
                rows_of(call, "d_query"), rows_of(call, "d_key"));
    call.launch(sum_gates, both.grid(rows), scratch, both.size, call.matrix<float>("d_beta"),
                call.matrix<float>("d_g"));
}

const Registration portable{{.op = "gated_delta_rule",
                             .name = "portable",
                             .prepare = entry<prepare>,
                             .forward = entry<forward>,
                             .backward = entry<backward>}};

} // namespace
} // namespace gdn

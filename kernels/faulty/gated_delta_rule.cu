/* gated_delta_rule by chunks, with its planted faults. A thread takes one head of one sequence. `twin` rounds to T
 * where the contract `chunked` lets it; `twin_by_tokens` has chunks of one token, and rounds to f32. */
#include "faulty/small_matrices.h"

namespace faulty
{
namespace
{

enum class RuleFault {
    none,
    carry_dropped,
    gradient_carry_dropped,
    chunk_crosses_sequences,
    gamma_factored,
    decay_sum_in_t,
    last_decay_gradient_missing,
    empty_sequence_skipped,
    by_tokens, /* no fault; this one and the next keep the default contract */
    state_in_t,
};

struct Problem {
    RuleFault fault;
    Format format, operands;
    int64_t seq, heads, room;
    int key_dim, value_dim, chunk;
    double scale;
    const int32_t *cu_seqlens;
    double *scratch;
    Stored query, key, value, beta, g, initial_state, y, final_state;
    Stored d_y, d_final_state, d_query, d_key, d_value, d_beta, d_g, d_initial_state;
};

/* One chunk, as far as Delta. */
struct Terms {
    int64_t first;
    int n, foreign; /* tokens; and those at its start that are another sequence's */
    Small q, k, v, beta, below, from_start, to_end, whole, gamma, kk, qk, m, beta_v, beta_k, w, state, delta;
};

struct Head : Desk {
    const Problem &p;
    int64_t sequence, head, start, begin, end;

    SIMT_DEVICE Head(const Problem &problem, int64_t item)
        : Desk{problem.scratch + item * problem.room}, p(problem), sequence(item / p.heads), head(item % p.heads)
    {
        start = p.cu_seqlens ? p.cu_seqlens[sequence] : sequence * p.seq;
        end = p.cu_seqlens ? p.cu_seqlens[sequence + 1] : start + p.seq;
        const bool early = p.fault == RuleFault::chunk_crosses_sequences && p.cu_seqlens && end > start;
        begin = early ? start / p.chunk * p.chunk : start;
    }

    SIMT_DEVICE Patch vectors(Stored tensor, const Terms &c, int cols) const
    {
        return {tensor, (c.first * p.heads + head) * tensor.pitch, p.heads * tensor.pitch, c.n, cols};
    }

    SIMT_DEVICE Patch gates(Stored tensor, const Terms &c) const
    {
        return {tensor, c.first * tensor.pitch + head, tensor.pitch, c.n, 1};
    }

    SIMT_DEVICE Patch states(Stored tensor) const
    {
        return {tensor, (sequence * p.heads + head) * p.key_dim * tensor.pitch, tensor.pitch, p.key_dim, p.value_dim};
    }

    SIMT_DEVICE Small cut(Small x)
    {
        return rounded(x, p.operands);
    }

    SIMT_DEVICE Small dots(Small a, Small b)
    {
        return row_sums(times(a, b));
    }

    SIMT_COLD void find_decays(Terms &c)
    {
        const Small sums = load(gates(p.g, c));
        for (int i = 1; i < c.n; i++)
            sums(i, 0) += sums(i - 1, 0);
        if (p.fault == RuleFault::decay_sum_in_t)
            copy(sums, rounded(sums, p.format));
        c.below = filled(c.n, c.n, 0);
        c.gamma = filled(c.n, c.n, 0);
        c.from_start = filled(c.n, 1, 0);
        c.to_end = filled(c.n, 1, 0);
        c.whole = filled(1, 1, ::exp(sums(c.n - 1, 0)));
        for (int i = 0; i < c.n; i++) {
            c.from_start(i, 0) = ::exp(sums(i, 0));
            c.to_end(i, 0) = ::exp(sums(c.n - 1, 0) - sums(i, 0));
            for (int j = 0; j <= i; j++) {
                c.below(i, j) = j < i;
                c.gamma(i, j) = p.fault == RuleFault::gamma_factored
                                    ? double(float(c.from_start(i, 0))) * float(::exp(-sums(j, 0)))
                                    : ::exp(sums(i, 0) - sums(j, 0));
            }
        }
    }

    SIMT_COLD Small inverse(Small lower)
    {
        const Small m = filled(lower.rows, lower.rows, 0);
        for (int i = 0; i < m.rows; i++) {
            m(i, i) = 1;
            for (int j = 0; j < i; j++)
                for (int col = 0; col <= j; col++)
                    m(i, col) -= lower(i, j) * m(j, col);
        }
        return m;
    }

    SIMT_COLD Terms take(int64_t first, Small state)
    {
        Terms c = {first, end - first < p.chunk ? int(end - first) : p.chunk, first < start ? int(start - first) : 0};
        c.q = load(vectors(p.query, c, p.key_dim));
        c.k = load(vectors(p.key, c, p.key_dim));
        c.v = load(vectors(p.value, c, p.value_dim));
        c.beta = load(gates(p.beta, c));
        find_decays(c);
        c.kk = times(product(c.k, c.k.turned()), c.beta);
        c.qk = product(c.q, c.k.turned());
        c.m = cut(inverse(times(c.kk, c.gamma)));
        c.beta_v = cut(times(c.v, c.beta));
        c.beta_k = times(times(c.k, c.beta), c.from_start);
        c.w = cut(product(c.m, cut(c.beta_k)));
        c.state = cut(state);
        c.delta = plus(cut(product(c.m, c.beta_v)), product(c.w, c.state), -1);
        return c;
    }

    SIMT_COLD void advance(int64_t first, Small state, bool stores)
    {
        double *const mark = next;
        const Terms c = take(first, state);
        if (stores) {
            const Small recalled = times(product(c.q, c.state), c.from_start);
            const Small sum = plus(recalled, product(cut(times(c.qk, c.gamma)), cut(c.delta)));
            store(vectors(p.y, c, p.value_dim), times(sum, filled(1, 1, p.scale)), c.foreign);
        }
        const bool drops = p.fault == RuleFault::carry_dropped && first > begin;
        const Small written = product(c.k.turned(), cut(times(c.delta, c.to_end)));
        copy(state, rounded(plus(written, times(state, c.whole), drops ? 0 : 1),
                            p.fault == RuleFault::state_in_t ? p.format : Format::f32));
        next = mark;
    }

    /* Unlike the usual form, it leaves out the terms that would cancel: the diagonal's, and the last token's. */
    SIMT_COLD void store_d_g(const Terms &c, Small own, Small pairs, Small by_state, Small gradient)
    {
        const Small below = times(pairs, c.below);
        const Small sums = plus(own, plus(row_sums(below), row_sums(below.turned()), -1));
        const int last = c.n - 1;
        if (p.fault != RuleFault::last_decay_gradient_missing)
            sums(last, 0) += c.whole(0, 0) * row_sums(dots(c.state, gradient).turned())(0, 0);
        for (int i = 0; i < last; i++) {
            sums(i, 0) -= by_state(i, 0);
            sums(last, 0) += by_state(i, 0);
        }
        for (int i = last - 1; i >= 0; i--)
            sums(i, 0) += sums(i + 1, 0);
        store(gates(p.d_g, c), sums, c.foreign);
    }

    SIMT_COLD void retreat(int64_t first, Small state, Small carried)
    {
        double *const mark = next;
        const Terms c = take(first, state);
        const Small d_y = load(vectors(p.d_y, c, p.value_dim)), gradient = cut(carried), delta = cut(c.delta);
        const Small by_y = cut(product(cut(times(c.qk, c.gamma, p.scale)).turned(), d_y));
        const Small d_delta = cut(plus(by_y, times(product(c.k, gradient), c.to_end)));

        const Small d_qk = cut(times(product(d_y, delta.turned()), c.gamma, p.scale));
        const Small q_by_state = times(product(d_y, c.state.turned()), c.from_start, p.scale);
        const Small k_by_state = times(product(delta, gradient.turned()), c.to_end);
        store(vectors(p.d_query, c, p.key_dim), plus(q_by_state, product(d_qk, c.k)), c.foreign);

        const Small d_w = cut(times(product(d_delta, c.state.turned()), filled(1, 1, -1))), back = c.m.turned();
        const Small d_beta_k = product(back, d_w), d_beta_v = product(back, d_delta);
        store(vectors(p.d_value, c, p.value_dim), times(d_beta_v, c.beta), c.foreign);

        const Small d_m = plus(product(d_w, cut(c.beta_k).turned()), product(d_delta, c.beta_v.turned()));
        const Small d_lower = product(back, cut(product(cut(times(d_m, c.below)), back)));
        const Small d_kk = cut(times(times(d_lower, c.below), c.gamma, -1));
        const Small by_rows = plus(product(d_kk, c.k), times(d_beta_k, c.from_start));
        const Small second = plus(times(by_rows, c.beta), product(d_kk.turned(), cut(times(c.k, c.beta))));
        const Small d_key = plus(cut(plus(k_by_state, product(d_qk.turned(), c.q))), cut(second));
        store(vectors(p.d_key, c, p.key_dim), d_key, c.foreign);
        store(gates(p.d_beta, c), plus(dots(by_rows, c.k), dots(d_beta_v, c.v)), c.foreign);
        store_d_g(c, plus(dots(q_by_state, c.q), dots(d_beta_k, c.beta_k)), plus(times(d_qk, c.qk), times(d_kk, c.kk)),
                  dots(k_by_state, c.k), gradient);

        const bool drops = p.fault == RuleFault::gradient_carry_dropped && first + c.n < end;
        const Small kept = plus(times(carried, c.whole, drops ? 0 : 1), product(c.w.turned(), d_delta), -1);
        copy(carried, rounded(plus(kept, product(cut(times(c.q, c.from_start)).turned(), d_y), p.scale), Format::f32));
        next = mark;
    }

    SIMT_DEVICE void forward()
    {
        const Small state = load(states(p.initial_state));
        for (int64_t first = begin; first < end; first += p.chunk)
            advance(first, state, true);
        if (end > begin || p.fault != RuleFault::empty_sequence_skipped)
            store(states(p.final_state), state);
    }

    /* The states on entry to the chunks lie one after the other. */
    SIMT_DEVICE void backward()
    {
        const Small carried = load(states(p.d_final_state));
        Small state = load(states(p.initial_state));
        int64_t first = begin;
        for (; first + p.chunk < end; first += p.chunk) {
            state = rounded(state, Format::f32);
            advance(first, state, false);
        }
        for (; first >= begin && first < end; first -= p.chunk, state.data -= p.key_dim * p.value_dim)
            retreat(first, state, carried);
        store(states(p.d_initial_state), carried);
    }
};

int chunk_of(const Call &call, RuleFault fault)
{
    return fault >= RuleFault::by_tokens ? 1 : int(std::min(call.integer("chunk"), call.integer("seq")));
}

/* In elements, for each head of each sequence: the states, and more than a chunk's backward takes of each shape. */
int64_t room_for(const Call &call, int64_t n)
{
    const int64_t k = call.integer("key_dim"), v = call.integer("value_dim");
    return (call.integer("seq") / n + 20) * k * v + 60 * (n + 1) * (k + v + n + 4);
}

int64_t num_items(const Call &call)
{
    return call.integer(call.has("cu_seqlens") ? "sequences" : "batch") * call.integer("heads");
}

void run(Call &call, RuleFault fault, bool backward)
{
    if (backward && !call.has("d_y"))
        return;
    Format format = Format::f32;
    call.dispatch("query", [&](auto zero) { format = format_of<decltype(zero)>; });
    const auto narrow = [&](const char *name) { return stored(call, name, format); };
    const auto wide = [&](const char *name) { return stored(call, name, Format::f32); };
    const int chunk = chunk_of(call, fault);
    const int64_t room = room_for(call, chunk), key_dim = call.integer("key_dim");
    // clang-format off
    const Problem p = {
        fault, format, fault >= RuleFault::by_tokens ? Format::f32 : format,
        call.integer("seq"), call.integer("heads"), room, int(key_dim), int(call.integer("value_dim")), chunk,
        call.real("scale") != 0 ? call.real("scale") : 1 / std::sqrt(double(key_dim)),
        call.has("cu_seqlens") ? call.data<int32_t>("cu_seqlens") : nullptr,
        call.scratch<double>(room * num_items(call)),
        narrow("query"), narrow("key"), narrow("value"), wide("beta"), wide("g"), wide("initial_state"),
        narrow("y"), wide("final_state"), narrow("d_y"), wide("d_final_state"),
        narrow("d_query"), narrow("d_key"), narrow("d_value"), wide("d_beta"), wide("d_g"), wide("d_initial_state")};
    // clang-format on
    for_each(call, num_items(call), [=] SIMT_LAMBDA(int64_t item) {
        Head head(p, item);
        backward ? head.backward() : head.forward();
    });
}

template <RuleFault fault>
struct PlantedRule : Registration {
    explicit PlantedRule(const char *name)
        : Registration({.op = "gated_delta_rule",
                        .name = name,
                        .contract = fault >= RuleFault::by_tokens ? "default" : "chunked",
                        .prepare = entry<prepare>,
                        .forward = entry<pass<false>>,
                        .backward = entry<pass<true>>})
    {
    }

    static void prepare(Call &call)
    {
        if (call.integer("seq") * call.integer("key_dim") * call.integer("value_dim") > 1 << 19)
            call.decline("one thread takes a whole head, so this case would be too slow");
    }

    template <bool backward>
    static void pass(Call &call)
    {
        run(call, fault, backward);
    }
};

const PlantedRule<RuleFault::none> twin("twin");
const PlantedRule<RuleFault::carry_dropped> carry("gdr_carry_dropped");
const PlantedRule<RuleFault::gradient_carry_dropped> gradient_carry("gdr_gradient_carry_dropped");
const PlantedRule<RuleFault::chunk_crosses_sequences> crosses("gdr_chunk_crosses_sequences");
const PlantedRule<RuleFault::gamma_factored> factored("gdr_gamma_factored");
const PlantedRule<RuleFault::decay_sum_in_t> decay_sum("gdr_decay_sum_in_t");
const PlantedRule<RuleFault::last_decay_gradient_missing> last_decay("gdr_last_decay_gradient_missing");
const PlantedRule<RuleFault::empty_sequence_skipped> empty("gdr_empty_sequence_skipped");
const PlantedRule<RuleFault::by_tokens> twin_by_tokens("twin_by_tokens");
const PlantedRule<RuleFault::state_in_t> state_in_t("gdr_state_in_t");

} // namespace
} // namespace faulty

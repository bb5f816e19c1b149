/* moe_mlp with its planted faults. Nothing is saved: each pass starts from x, and all between is f32. */
#include "faulty/products.h"

namespace faulty
{
namespace
{

enum class MoeFault {
    none,
    logits_in_t,
    bias_in_probs,
    over_capacity_dropped,
    sum_in_t,
    backward_reroutes,
    router_part_dropped,
    empty_expert_skipped,
    last_row_dropped
};

/* A matrix whose type is known at run time, so that each kernel is compiled once. */
struct Cells {
    enum Type { of_bf16, of_f16, of_f32 } type;
    void *data;
    int64_t pitch;

    SIMT_DEVICE double operator()(int64_t row, int64_t col) const
    {
        const int64_t i = row * pitch + col;
        return type == of_bf16  ? widen(static_cast<bf16 *>(data)[i])
               : type == of_f16 ? widen(static_cast<f16 *>(data)[i])
                                : static_cast<float *>(data)[i];
    }

    SIMT_DEVICE void put(int64_t row, int64_t col, double value) const
    {
        const int64_t i = row * pitch + col;
        if (type == of_bf16)
            static_cast<bf16 *>(data)[i] = narrow<bf16>(float(value));
        else if (type == of_f16)
            static_cast<f16 *>(data)[i] = narrow<f16>(float(value));
        else
            static_cast<float *>(data)[i] = float(value);
    }

    SIMT_DEVICE float rounded(double value) const
    {
        return type == of_bf16  ? round_to<bf16>(float(value))
               : type == of_f16 ? round_to<f16>(float(value))
                                : float(value);
    }
};

template <class Body>
void for_grid(Call &call, int64_t rows, int64_t cols, Body body)
{
    for_each(call, rows * cols, [=] SIMT_LAMBDA(int64_t i) { body(i / cols, i % cols); });
}

SIMT_DEVICE double sigmoid(double x)
{
    return 1 / (1 + ::exp(-x));
}

/* How many of keys[first] to keys[end - 1] come before keys[i]. */
SIMT_DEVICE int64_t rank_of(const double *keys, int64_t first, int64_t end, int64_t i, bool last_wins = false)
{
    int64_t rank = 0;
    for (int64_t j = first; j < end; j++)
        rank += keys[j] > keys[i] || (keys[j] == keys[i] && (last_wins ? j > i : j < i));
    return rank;
}

struct Layer {
    MoeFault fault;
    Cells::Type type;
    int64_t tokens, hidden, ffn, experts, top_k, groups, top_groups;
    bool by_sigmoid, over_all;
    double scale;
    Cells x, router_weight, weight1, weight2;
    const float *bias;

    Matrix<double> scores, keys, group_keys, probs; /* a row for each token */
    Matrix<int64_t> pair;                           /* of each token and expert: a row of those below, or -1 */
    Matrix<float> gate, up, weighted;

    Cells cells(Call &call, const char *name) const
    {
        const Matrix<char> m = call.matrix<char>(name);
        return {type, m.data, m.pitch};
    }

    SIMT_DEVICE void score(int64_t t) const
    {
        double top = -INFINITY, sum = 0;
        for (int64_t e = 0; e < experts; e++)
            top = fmax(top, keys[t][e]);
        for (int64_t e = 0; e < experts; e++)
            sum += ::exp(keys[t][e] - top);
        for (int64_t e = 0; e < experts; e++) {
            scores[t][e] = by_sigmoid ? sigmoid(keys[t][e]) : ::exp(keys[t][e] - top) / sum;
            if (by_sigmoid || over_all)
                keys[t][e] = scores[t][e] + (bias ? bias[e] : 0);
        }
    }

    SIMT_DEVICE void choose(int64_t t, bool last_wins) const
    {
        const int64_t size = experts / groups;
        for (int64_t g = 0; g < groups; g++) {
            group_keys[t][g] = 0;
            for (int64_t e = g * size; e < (g + 1) * size; e++)
                group_keys[t][g] += rank_of(keys[t], g * size, (g + 1) * size, e) < top_k / top_groups ? keys[t][e] : 0;
        }
        for (int64_t e = 0; e < experts; e++)
            if (rank_of(group_keys[t], 0, groups, e / size) >= top_groups)
                keys[t][e] = -INFINITY;
        for (int64_t e = 0, next = t * top_k; e < experts; e++)
            pair[t][e] = rank_of(keys[t], 0, experts, e, last_wins) < top_k && next < (t + 1) * top_k ? next++ : -1;
    }

    SIMT_DEVICE bool normalizes() const
    {
        return by_sigmoid ? top_k > 1 : !over_all;
    }

    SIMT_DEVICE void weigh(int64_t t) const
    {
        const double *s = fault == MoeFault::bias_in_probs && bias ? keys[t] : scores[t];
        double sum = by_sigmoid ? 1e-20 : 0;
        for (int64_t e = 0; e < experts; e++)
            sum += pair[t][e] >= 0 ? s[e] : 0;
        for (int64_t e = 0; e < experts; e++)
            probs[t][e] = pair[t][e] >= 0 ? scale * s[e] / (normalizes() ? sum : 1) : 0;
    }

    /* How many tokens before this one went to the expert. */
    SIMT_DEVICE int64_t place_in_group(int64_t t, int64_t e) const
    {
        int64_t place = 0;
        while (t-- > 0)
            place += pair[t][e] >= 0;
        return place;
    }

    /* The sum over an expert's tokens of term(t, pair), to element (row, col) of its weight's gradient. */
    template <class Term>
    SIMT_DEVICE void put_sum(Cells out, int64_t row, int64_t col, int64_t e, Term term) const
    {
        double sum = 0, before_last = 0;
        int64_t count = 0;
        for (int64_t t = 0; t < tokens; t++) {
            if (pair[t][e] >= 0) {
                before_last = sum;
                sum += term(t, pair[t][e]);
                count++;
            }
        }
        if (count > 0 || fault != MoeFault::empty_expert_skipped)
            out.put(row, col, fault == MoeFault::last_row_dropped && count > long_sum ? before_last : sum);
    }
};

template <class V>
Matrix<V> dense_scratch(Call &call, int64_t rows, int64_t cols)
{
    return {call.scratch<V>(rows * cols), rows, cols, cols};
}

Layer layer_of(Call &call, MoeFault fault, Cells::Type type)
{
    Layer l = {fault,
               type,
               call.integer("tokens"),
               call.integer("hidden"),
               call.integer("ffn"),
               call.integer("experts"),
               call.integer("top_k"),
               call.integer("groups"),
               call.integer("top_groups"),
               call.chose("score", "sigmoid"),
               call.chose("score", "softmax_pre"),
               call.real("scale")};
    l.x = l.cells(call, "x");
    l.router_weight = l.cells(call, "router_weight");
    l.weight1 = l.cells(call, "weight1");
    l.weight2 = l.cells(call, "weight2");
    l.bias = call.has("expert_bias") ? call.data<float>("expert_bias") : nullptr;
    for (Matrix<double> *m : {&l.scores, &l.keys, &l.group_keys, &l.probs})
        *m = dense_scratch<double>(call, l.tokens, l.experts);
    l.pair = dense_scratch<int64_t>(call, l.tokens, l.experts);
    for (Matrix<float> *m : {&l.gate, &l.up, &l.weighted})
        *m = dense_scratch<float>(call, l.tokens * l.top_k, l.ffn);
    return l;
}

void route_and_gate(Call &call, Layer l, bool last_wins)
{
    for_grid(call, l.tokens, l.experts, [=] SIMT_LAMBDA(int64_t t, int64_t e) {
        double logit = 0;
        for (int64_t h = 0; h < l.hidden; h++)
            logit += l.x(t, h) * l.router_weight(e, h);
        l.keys[t][e] = l.fault == MoeFault::logits_in_t ? l.x.rounded(logit) : float(logit);
    });
    for_each(call, l.tokens, [=] SIMT_LAMBDA(int64_t t) {
        l.score(t);
        l.choose(t, last_wins);
        l.weigh(t);
    });
    for_grid(call, l.tokens, l.ffn, [=] SIMT_LAMBDA(int64_t t, int64_t f) {
        for (int64_t e = 0; e < l.experts; e++) {
            if (l.pair[t][e] < 0)
                continue;
            double gate = 0, up = 0;
            for (int64_t h = 0; h < l.hidden; h++) {
                gate += l.x(t, h) * l.weight1(2 * e * l.ffn + f, h);
                up += l.x(t, h) * l.weight1((2 * e + 1) * l.ffn + f, h);
            }
            l.gate[l.pair[t][e]][f] = float(gate);
            l.up[l.pair[t][e]][f] = float(up);
            l.weighted[l.pair[t][e]][f] = float(l.probs[t][e] * gate * sigmoid(gate) * up);
        }
    });
}

void forward_pass(Call &call, Layer l)
{
    const Cells y = l.cells(call, "y");
    const Matrix<uint8_t> map = call.matrix<uint8_t>("routing_map");
    const int64_t capacity = std::max<int64_t>(2 * l.tokens * l.top_k / l.experts, 16);
    route_and_gate(call, l, false);
    for_grid(call, l.tokens, l.hidden, [=] SIMT_LAMBDA(int64_t t, int64_t h) {
        double sum = 0;
        for (int64_t e = 0; e < l.experts; e++) {
            if (h == 0)
                map[t][e] = l.pair[t][e] >= 0;
            if (l.pair[t][e] < 0 || (l.fault == MoeFault::over_capacity_dropped && l.place_in_group(t, e) >= capacity))
                continue;
            for (int64_t f = 0; f < l.ffn; f++)
                sum += l.weighted[l.pair[t][e]][f] * l.weight2(e * l.hidden + h, f);
            sum = l.fault == MoeFault::sum_in_t ? y.rounded(sum) : sum;
        }
        y.put(t, h, sum);
    });
}

/* Turns gate and up into their gradients, and the keys into those of the logits. */
void differentiate(Call &call, Layer l, Cells d_y)
{
    for_grid(call, l.tokens, l.experts, [=] SIMT_LAMBDA(int64_t t, int64_t e) {
        double d_p = 0;
        for (int64_t f = 0; f < l.ffn && l.pair[t][e] >= 0; f++) {
            float &gate = l.gate[l.pair[t][e]][f], &up = l.up[l.pair[t][e]][f];
            const double a = gate, b = up, s = sigmoid(a);
            double u = 0;
            for (int64_t h = 0; h < l.hidden; h++)
                u += d_y(t, h) * l.weight2(e * l.hidden + h, f);
            d_p += u * a * s * b;
            gate = float(l.probs[t][e] * u * b * s * (1 + a * (1 - s)));
            up = float(l.probs[t][e] * u * a * s);
        }
        l.keys[t][e] = l.probs[t][e] * d_p;
    });
    for_each(call, l.tokens, [=] SIMT_LAMBDA(int64_t t) {
        double sum = 0;
        for (int64_t e = 0; e < l.experts; e++)
            sum += l.keys[t][e];
        for (int64_t e = 0; e < l.experts; e++) {
            const double share = l.over_all ? l.scores[t][e] : l.normalizes() ? l.probs[t][e] / l.scale : 0;
            l.keys[t][e] = (l.keys[t][e] - share * sum) * (l.by_sigmoid ? 1 - l.scores[t][e] : 1);
        }
    });
}

void backward_pass(Call &call, Layer l)
{
    const Cells d_y = l.cells(call, "d_y"), d_x = l.cells(call, "d_x"), d_router = l.cells(call, "d_router_weight");
    const Cells d_weight1 = l.cells(call, "d_weight1"), d_weight2 = l.cells(call, "d_weight2");
    route_and_gate(call, l, l.fault == MoeFault::backward_reroutes);
    differentiate(call, l, d_y);
    for_grid(call, l.tokens, l.hidden, [=] SIMT_LAMBDA(int64_t t, int64_t h) {
        double sum = 0;
        for (int64_t e = 0; e < l.experts; e++) {
            sum += l.fault == MoeFault::router_part_dropped ? 0 : l.keys[t][e] * l.router_weight(e, h);
            for (int64_t f = 0; f < l.ffn && l.pair[t][e] >= 0; f++)
                sum += l.gate[l.pair[t][e]][f] * l.weight1(2 * e * l.ffn + f, h) +
                       l.up[l.pair[t][e]][f] * l.weight1((2 * e + 1) * l.ffn + f, h);
        }
        d_x.put(t, h, sum);
    });
    for_grid(call, l.experts * l.ffn, l.hidden, [=] SIMT_LAMBDA(int64_t unit, int64_t h) {
        const int64_t e = unit / l.ffn, f = unit % l.ffn, row = 2 * e * l.ffn + f;
        l.put_sum(d_weight1, row, h, e, [&](int64_t t, int64_t pair) { return l.gate[pair][f] * l.x(t, h); });
        l.put_sum(d_weight1, row + l.ffn, h, e, [&](int64_t t, int64_t pair) { return l.up[pair][f] * l.x(t, h); });
        l.put_sum(d_weight2, e * l.hidden + h, f, e,
                  [&](int64_t t, int64_t pair) { return l.weighted[pair][f] * d_y(t, h); });
        if (f > 0)
            return;
        double sum = 0;
        for (int64_t t = 0; t < l.tokens; t++)
            sum += l.keys[t][e] * l.x(t, h);
        d_router.put(e, h, sum);
    });
}

template <class T>
Cells::Type type_of()
{
    return is_same_v<T, bf16> ? Cells::of_bf16 : is_same_v<T, f16> ? Cells::of_f16 : Cells::of_f32;
}

struct MoeMlp {
    static constexpr const char *name = "moe_mlp", *of_dtype = "x";

    template <class T>
    static void forward(Call &call, MoeFault fault)
    {
        forward_pass(call, layer_of(call, fault, type_of<T>()));
    }

    template <class T>
    static void backward(Call &call, MoeFault fault)
    {
        backward_pass(call, layer_of(call, fault, type_of<T>()));
    }
};

const Planted<MoeMlp, MoeFault::none> twin("twin");
const Planted<MoeMlp, MoeFault::logits_in_t> logits_in_t("moe_logits_in_t");
const Planted<MoeMlp, MoeFault::bias_in_probs> bias_in_probs("moe_bias_in_probs");
const Planted<MoeMlp, MoeFault::over_capacity_dropped> over_capacity("moe_over_capacity_dropped");
const Planted<MoeMlp, MoeFault::sum_in_t> sum_in_t("moe_sum_in_t");
const Planted<MoeMlp, MoeFault::backward_reroutes> reroutes("moe_backward_reroutes");
const Planted<MoeMlp, MoeFault::router_part_dropped> router_part("moe_router_part_dropped");
const Planted<MoeMlp, MoeFault::empty_expert_skipped> empty_expert("moe_empty_expert_skipped");
const Planted<MoeMlp, MoeFault::last_row_dropped> last_row("moe_last_row_dropped");

} // namespace
} // namespace faulty

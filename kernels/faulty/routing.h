/* moe_route with a switch for each planted fault. */
#pragma once

#include "faulty/any_matrix.h"

namespace faulty
{

enum class RouteFault { none, idle_lane_zero, ties_to_last, keys_in_t, bias_in_probs, group_best_key, pre_chosen_only };

struct Routing {
    RouteFault fault;
    bool pre, sigmoid;
    int top_k, groups, top_groups;
    double scale;
    const float *bias;
    AnyMatrix logits;
    Matrix<uint8_t> map;

    Routing(Call &call, RouteFault planted)
        : fault(planted), pre(call.chose("score", "softmax_pre")), sigmoid(call.chose("score", "sigmoid")),
          top_k(int(call.integer("top_k"))), groups(int(call.integer("groups"))),
          top_groups(int(call.integer("top_groups"))), scale(call.real("scale")),
          bias(call.has("expert_bias") ? call.data<float>("expert_bias") : nullptr), logits(call, "logits"),
          map(call.matrix<uint8_t>("routing_map"))
    {
    }
};

/* One token's. The keys of softmax_pre are left undivided, which keeps their order and that of their sums. */
struct Ballot {
    RouteFault fault;
    double *keys, *scores;

    SIMT_DEVICE int rank_among(const double *values, int count, int idx) const
    {
        int better = 0;
        for (int i = 0; i < count; i++)
            better += values[i] > values[idx] ||
                      (values[i] == values[idx] && (fault == RouteFault::ties_to_last ? i > idx : i < idx));
        return better;
    }

    SIMT_DEVICE void close_groups(int groups, int size, int top_groups, int top_k) const
    {
        const int terms = fault == RouteFault::group_best_key ? 1 : top_k / top_groups;
        for (int g = 0; g < groups; g++) {
            scores[g] = 0;
            for (int i = 0; i < size; i++)
                scores[g] += rank_among(keys + g * size, size, i) < terms ? keys[g * size + i] : 0;
        }
        for (int g = 0; g < groups; g++)
            for (int i = 0, rank = rank_among(scores, groups, g); rank >= top_groups && i < size; i++)
                keys[g * size + i] = NAN;
    }

    /* The faulty argmax has a rival with the key 0 and the index 0, unless the experts fill whole warps. */
    SIMT_DEVICE void choose(uint8_t *chosen, int experts, int top_k) const
    {
        for (int e = 0; e < experts; e++)
            chosen[e] = 0;
        for (int round = 0; round < top_k; round++) {
            int best = -1;
            for (int e = 0; e < experts; e++)
                if (!chosen[e] && keys[e] == keys[e] &&
                    (best < 0 || keys[e] > keys[best] || (fault == RouteFault::ties_to_last && keys[e] == keys[best])))
                    best = e;
            chosen[fault == RouteFault::idle_lane_zero && experts % 32 && keys[best] < 0 ? 0 : best] = 1;
        }
    }
};

/* A token's scores and weights. Before there is a choice, every expert counts. */
struct Weights {
    const Routing &how;
    int64_t token;
    double top = -INFINITY, sum = 1;

    SIMT_DEVICE Weights(const Routing &routing, int64_t idx, bool has_choice) : how(routing), token(idx)
    {
        for (int e = 0; e < how.logits.cols; e++)
            top = !has_choice || counts(e) ? fmax(top, double(how.logits.get(token, e))) : top;
        if (!has_choice || (how.sigmoid && how.top_k == 1))
            return;
        double total = how.sigmoid ? 1e-20 : 0;
        for (int e = 0; e < how.logits.cols; e++)
            total += counts(e) ? of(e) : 0;
        sum = total;
    }

    SIMT_DEVICE bool counts(int e) const
    {
        return how.pre || how.map[token][e];
    }

    SIMT_DEVICE double score(int e) const
    {
        const double z = how.logits.get(token, e), power = ::exp(how.sigmoid ? -z : z - top);
        return how.sigmoid ? 1 / (1 + power) : power;
    }

    SIMT_DEVICE double of(int e) const
    {
        return (score(e) + (how.fault == RouteFault::bias_in_probs && how.bias ? how.bias[e] : 0)) / sum;
    }
};

struct Route {
    static constexpr const char *name = "moe_route", *contract = "lowest_index";

    static void forward(Call &call, RouteFault fault)
    {
        const Routing how(call, fault);
        const AnyMatrix probs = AnyMatrix(call, "probs");
        const int experts = int(probs.cols);
        double *scratch = call.scratch<double>(probs.rows * (experts + how.groups));
        for_each(call, probs.rows, [=] SIMT_LAMBDA(int64_t token) {
            double *keys = scratch + token * (experts + how.groups);
            const Weights all(how, token, false);
            for (int e = 0; e < experts; e++) {
                keys[e] =
                    how.pre || how.sigmoid ? all.score(e) + (how.bias ? how.bias[e] : 0) : how.logits.get(token, e);
                keys[e] = fault == RouteFault::keys_in_t ? probs.rounded(keys[e]) : keys[e];
            }
            const Ballot ballot = {fault, keys, keys + experts};
            if (how.top_groups < how.groups)
                ballot.close_groups(how.groups, experts / how.groups, how.top_groups, how.top_k);
            ballot.choose(how.map[token], experts, how.top_k);
            const Weights weights(how, token, true);
            for (int e = 0; e < experts; e++)
                probs.set(token, e, how.map[token][e] ? float(how.scale * weights.of(e)) : 0);
        });
    }

    static void backward(Call &call, RouteFault fault)
    {
        const Routing how(call, fault);
        const AnyMatrix d_probs = AnyMatrix(call, "d_probs"), d_logits = AnyMatrix(call, "d_logits");
        for_each(call, d_logits.rows, [=] SIMT_LAMBDA(int64_t token) {
            const Weights weights(how, token, true);
            double mean = 0;
            for (int e = 0; e < d_logits.cols && !(how.sigmoid && how.top_k == 1); e++)
                mean += how.map[token][e] ? weights.of(e) * d_probs.get(token, e) : 0;
            for (int e = 0; e < d_logits.cols; e++) {
                const bool chosen = how.map[token][e];
                const double d = how.scale * weights.of(e) * ((chosen ? d_probs.get(token, e) : 0) - mean);
                const bool flows = fault == RouteFault::pre_chosen_only ? chosen : weights.counts(e);
                d_logits.set(token, e, flows ? float(d * (how.sigmoid ? 1 - weights.score(e) : 1)) : 0);
            }
        });
    }
};

} // namespace faulty

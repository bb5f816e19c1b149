/* A layer of experts. With ' for a transpose, a token is routed on its logits x router_weight', as in moe_route. Then
 * for each expert that it chose, with probability p,
 *
 *     (gate, up) = x weight1'      z = silu(gate) up      y += (p z) weight2'
 *
 * u = d_y weight2 gives d_p = u . z, and p u gives d_gate and d_up as in swiglu. The d_p give d_logits, and
 *
 *     d_x = d_logits router_weight + the sum of (d_gate, d_up) weight1
 *
 * This file has the router's side, and common/experts.c the experts'. */
#include "common/experts.h"

#include <ulpgate/gather.h>

#include <math.h>
#include <string.h>

enum { MOST_ALIGN = 4096 };

static const ug_param params[] = {
    {"tokens", UG_DIM},
    {"hidden", UG_DIM},
    {"ffn", UG_DIM},
    {"experts", UG_DIM},
    ROUTING_PARAMS,
    {"align", UG_INT, 1, "a kernel pads each expert's rows to a multiple of this; no output depends on it"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "tokens hidden"},
    [ROUTER_WEIGHT] = {"router_weight", UG_INPUT, UG_T, "experts hidden"},
    [WEIGHT1] = {"weight1", UG_INPUT, UG_T, "experts 2ffn hidden"},
    [WEIGHT2] = {"weight2", UG_INPUT, UG_T, "experts hidden ffn"},
    [EXPERT_BIAS] = {"expert_bias", UG_INPUT, UG_F32, "experts"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "tokens hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "tokens hidden"},
    [ROUTING_MAP] = {"routing_map", UG_OUTPUT, UG_U8, "tokens experts"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "tokens hidden"},
    [D_ROUTER_WEIGHT] = {"d_router_weight", UG_GRADIENT, UG_T, "experts hidden"},
    [D_WEIGHT1] = {"d_weight1", UG_GRADIENT, UG_T, "experts 2ffn hidden"},
    [D_WEIGHT2] = {"d_weight2", UG_GRADIENT, UG_T, "experts hidden ffn"},
    {0},
};

static const ug_link links[] = {{"expert_bias", "expert_bias"}, {0}};

static const ug_point points[] = {
    [AT_ACTIVATED] = {"activated", "silu(gate)"},
    [AT_D_ACTIVATED] = {"d_activated", "its gradient"},
    [AT_PROJECTED] = {"projected", "gate and up, and their gradients"},
    [AT_UNWEIGHTED] = {"unweighted", "z before p multiplies it, and its gradient"},
    [AT_GATED] = {"gated", "what weight2 multiplies, and its gradient"},
    [AT_OUTPUTS] = {"outputs", "each expert's output"},
    [AT_D_OUTPUTS] = {"d_outputs", "p d_y, where p multiplies the outputs and not z"},
    [AT_TERMS] = {"terms", "p times an output, and each term of d_p"},
    [AT_PARTIAL_SUMS] = {"partial_sums", "of y and d_x over a token's experts, in any order"},
    [AT_D_X_PARTS] = {"d_x_parts", "each expert's part of d_x, their sum, and the router's part"},
    [AT_LOGITS] = {"logits", "the logits and their gradients"},
    [AT_PROBS] = {"probs", "p and d_p"},
    [AT_RENORMALIZED] = {"renormalized", "a softmax over all experts, to be divided by its sum over the chosen"},
    {0},
};

#define STORED [AT_PROJECTED] = UG_T, [AT_GATED] = UG_T, [AT_OUTPUTS] = UG_T, [AT_D_X_PARTS] = UG_T
#define UNFUSED [AT_ACTIVATED] = UG_T, [AT_D_ACTIVATED] = UG_T, [AT_PARTIAL_SUMS] = UG_T
#define ROUTER_T [AT_LOGITS] = UG_T, [AT_PROBS] = UG_T

static const ug_contract contracts[] = {
    {"default", "the router is f32, and what passes between the experts' kernels is T", {STORED}},
    {"probs_after", "p multiplies the experts' outputs as they are combined", {STORED, [AT_D_OUTPUTS] = UG_T}},
    {"router_t", "the logits and p are T too", {STORED, ROUTER_T}},
    {"unfused",
     "Megatron without its fusions: each step of the gate is T, and so is a token's running sum",
     {STORED, UNFUSED, [AT_UNWEIGHTED] = UG_T}},
    {"eager",
     "all in T under autograd, with p on the outputs, as in transformers",
     {STORED, UNFUSED, ROUTER_T, [AT_D_OUTPUTS] = UG_T, [AT_TERMS] = UG_T, [AT_RENORMALIZED] = UG_F32}},
    {0},
};

static routing routing_in(const ug_case *c)
{
    return routing_of(c, ug_int(c, EXPERTS), TOP_K, EXPERT_BIAS);
}

typedef struct router {
    routing how;
    bool renormalizes; /* a kernel may take the softmax over the chosen from that over all */
    routing over_all;
    ug_val logits; /* a table */
    const uint8_t *choices;
    dispatch d;
} router;

/* A whole row of y shares the rounding of a logit, or of p. */
static void keep_logits(ug_ref *r, ug_span tokens)
{
    const router *s = ug_context(r);
    ug_val logits = ug_matmul(r, ug_load(r, X, tokens), ug_transpose(r, ug_load(r, ROUTER_WEIGHT, UG_ALL)));
    ug_keep(r, s->logits, tokens, ug_may_stall(r, AT_LOGITS, logits));
}

static ug_val logits_of(ug_ref *r, int64_t token, const void *context)
{
    return ug_rows(r, ((const router *)context)->logits, (ug_span){token, token + 1});
}

static routed route(ug_ref *r, const routing *how, int64_t token)
{
    const router *s = ug_context(r);
    return route_token(r, how, logits_of(r, token, s), s->choices + token * how->experts);
}

static void keep_probs(ug_ref *r, ug_span token)
{
    const router *s = ug_context(r);
    ug_feeds_products(r);
    ug_val p = route(r, &s->how, token.begin).probs;
    if (s->renormalizes) {
        ug_val chosen = route(r, &s->over_all, token.begin).probs;
        p = ug_either(r, p, ug_mul(r, ug_div(r, chosen, ug_row_sum(r, chosen)), ug_constant(r, s->how.scale)));
    }
    ug_keep(r, s->d.probs, token, ug_may_stall(r, AT_PROBS, p));
}

/* Through the quotient, and then through the softmax over all. That leaves noise where the gradient is 0. */
static ug_val renormalized_gradient(ug_ref *r, const router *s, int64_t token, ug_val d_probs)
{
    const routed all = route(r, &s->over_all, token);
    ug_val sum = ug_row_sum(r, all.probs), d = ug_mul(r, d_probs, ug_constant(r, s->how.scale));
    ug_val pull = ug_row_sum(r, ug_mul(r, d, ug_div(r, ug_div(r, all.probs, sum), sum)));
    return routing_gradient(r, &s->over_all, all, ug_sub(r, ug_div(r, d, sum), pull));
}

static void keep_d_logits(ug_ref *r, ug_span token)
{
    const router *s = ug_context(r);
    const int64_t experts = s->how.experts, top_k = s->how.top_k, *pairs = s->d.pairs + token.begin * top_k;
    int64_t *rows = ug_indices(r, experts);
    ug_feeds_products(r);
    for (int64_t e = 0, slot = 0; e < experts; e++)
        rows[e] = s->choices[token.begin * experts + e] ? pairs[slot++] : s->d.starts[experts];
    ug_val d_probs = ug_transpose(r, ug_gather(r, s->d.d_probs, rows, experts));
    ug_val d_logits = routing_gradient(r, &s->how, route(r, &s->how, token.begin), d_probs);
    if (s->renormalizes)
        d_logits = ug_either(r, d_logits, renormalized_gradient(r, s, token.begin, d_probs));
    ug_keep(r, s->d.d_logits, token, ug_may_round(r, AT_LOGITS, d_logits));
}

static void expect_d_router(ug_ref *r, ug_span experts)
{
    const router *s = ug_context(r);
    ug_val d_logits = ug_take(r, ug_transpose(r, s->d.d_logits), experts);
    ug_expect(r, D_ROUTER_WEIGHT, experts, ug_matmul(r, d_logits, ug_load(r, X, UG_ALL)));
}

static void reference(ug_ref *r, const ug_case *c)
{
    const int64_t tokens = ug_int(c, TOKENS), hidden = ug_int(c, HIDDEN), experts = ug_int(c, EXPERTS);
    router s = {routing_in(c), .over_all = routing_in(c), .logits = ug_table(r, tokens, experts)};
    s.renormalizes = ug_allows(r, AT_RENORMALIZED) && s.how.score == SCORE_SOFTMAX && s.how.top_groups == s.how.groups;
    s.over_all.score = SCORE_SOFTMAX_PRE;
    s.over_all.scale = 1;
    ug_product_stage(r, (ug_workload){tokens, experts, (double)(experts * hidden), UG_MAY_ESTIMATE}, keep_logits, &s);
    s.choices = settle_routing(r, s.renormalizes ? &s.over_all : &s.how, ROUTING_MAP, (logit_source){logits_of, &s});
    if (!s.choices)
        return;

    s.d = dispatch_of(r, s.choices);
    s.d.probs = ug_table(r, tokens, experts);
    s.d.d_logits = ug_table(r, tokens, experts);
    s.d.d_probs = ug_table(r, tokens * s.how.top_k + 1, 1);
    ug_stage(r, tokens, 1, keep_probs, &s);
    keep_d_probs(r, &s.d);
    ug_stage(r, tokens, 1, keep_d_logits, &s);
    ug_product_stage(r, (ug_workload){experts, hidden, (double)(tokens * hidden), UG_MAY_SAMPLE}, expect_d_router, &s);
    expect_from_experts(r, &s.d);
}

static int64_t extent(const ug_case *c, const char *axis)
{
    return strcmp(axis, "2ffn") == 0 ? 2 * ug_int(c, FFN) : UG_NO_AXIS;
}

static double effort(const ug_case *c)
{
    const double pairs = c->params[TOKENS] * c->params[TOP_K], hidden = c->params[HIDDEN];
    return pairs * c->params[FFN] * (9 + 0.15 * hidden) + c->params[TOKENS] * c->params[EXPERTS] * (6 + 0.03 * hidden);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    const routing how = routing_in(c);
    if (c->params[ALIGN] < 1 || c->params[ALIGN] > MOST_ALIGN)
        return ug_fail(error, "align must be in [1, %d], but is %g", MOST_ALIGN, c->params[ALIGN]);
    return check_routing(&how, error);
}

static bool check_finite(const ug_tensor *inputs, int tensor, ug_error *error)
{
    enum { RUN = 1024 };
    const ug_tensor *t = &inputs[tensor];
    const int64_t total = ug_tensor_count(t), cols = ug_tensor_cols(t);
    double values[RUN];
    for (int64_t first = 0; first < total; first += RUN) {
        const int64_t count = total - first < RUN ? total - first : RUN;
        ug_tensor_read(t, first, count, values);
        for (int64_t i = 0; i < count; i++)
            if (!isfinite(values[i]))
                return ug_fail(error, "%s[%lld, %lld] is %g: a token cannot be routed on logits that are not finite",
                               tensors[tensor].name, (long long)((first + i) / cols), (long long)((first + i) % cols),
                               values[i]);
    }
    return true;
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    return check_finite(inputs, X, error) && check_finite(inputs, ROUTER_WEIGHT, error) &&
           (routing_in(c).bias < 0 || check_expert_bias(&inputs[EXPERT_BIAS], error));
}

static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    (void)stated;
    infer_top_k(c, TOP_K, &saved[ROUTING_MAP]);
}

/* Every expert's gradients are written. Only routing could say how many more than top_k are read. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double expert = 3 * c->params[HIDDEN] * c->params[FFN];
    const double router_size = (double)ug_tensor_count(&inputs[ROUTER_WEIGHT]);
    const double elements =
        4 * (double)ug_tensor_count(&inputs[X]) + 2 * router_size + (c->params[EXPERTS] + c->params[TOP_K]) * expert;
    return (ug_work){elements * (double)ug_dtype_bytes(c->dtype),
                     6 * c->params[TOKENS] * c->params[TOP_K] * expert + 2 * c->params[TOKENS] * router_size};
}

const ug_op ug_op_moe_mlp = {
    .size = sizeof(ug_op),
    .name = "moe_mlp",
    .doc = "a whole layer of experts: each token is routed to top_k SwiGLU MLPs, whose outputs are mixed",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = moe_mlp_patterns,
    .extent = extent,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
    .links = links,
    .effort = effort,
    .infer = infer,
    .shapes = "2ffn is twice ffn: an expert's rows for the gate, then those for up\n",
};

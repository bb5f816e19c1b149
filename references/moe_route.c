/* Each token chooses top_k experts, and gives them probabilities. common/routing.h has the formulas. */
#include "common/routing.h"
#include "common/softmax.h"

#include <math.h>
#include <stdlib.h>

enum { TOKENS, EXPERTS, ROUTING };
enum { LOGITS, EXPERT_BIAS, D_PROBS, PROBS, ROUTING_MAP, D_LOGITS };
enum { AT_UNBIASED, AT_GROUP_SCORE };
enum { ANY_ORDER, LOWEST_INDEX, BIAS_ROUNDTRIP, GROUPS_IN_T };

static const ug_param params[] = {{"tokens", UG_DIM}, {"experts", UG_DIM}, ROUTING_PARAMS, {0}};

static const ug_tensor_spec tensors[] = {
    [LOGITS] = {"logits", UG_INPUT, UG_T, "tokens experts"},
    [EXPERT_BIAS] = {"expert_bias", UG_INPUT, UG_F32, "experts"},
    [D_PROBS] = {"d_probs", UG_UPSTREAM, UG_T, "tokens experts"},
    [PROBS] = {"probs", UG_OUTPUT, UG_T, "tokens experts"},
    [ROUTING_MAP] = {"routing_map", UG_OUTPUT, UG_U8, "tokens experts"},
    [D_LOGITS] = {"d_logits", UG_GRADIENT, UG_T, "tokens experts"},
    {0},
};

static const ug_link links[] = {{"expert_bias", "expert_bias"}, {0}};

static const ug_point points[] = {
    [AT_UNBIASED] = {"unbiased", "a sigmoid plus its bias, from which the bias is then taken away"},
    [AT_GROUP_SCORE] = {"group_score", "the sum of a group's best logits, under the score softmax"},
    {0},
};

static const ug_contract contracts[] = {
    [ANY_ORDER] = {"f32", "f32 throughout, rounded once on store; any choice among near-ties"},
    [LOWEST_INDEX] = {"lowest_index", "f32, and of experts or groups with the same inputs the lower is chosen first"},
    [BIAS_ROUNDTRIP] = {"bias_roundtrip", "TransformerEngine's: s is (s + bias) - bias", {[AT_UNBIASED] = UG_F32}},
    [GROUPS_IN_T] = {"groups_in_t", "Megatron's: groups of raw logits are scored in T", {[AT_GROUP_SCORE] = UG_T}},
    {0},
};

static routing routing_in(const ug_case *c)
{
    return routing_of(c, ug_int(c, EXPERTS), ROUTING, EXPERT_BIAS);
}

typedef struct settled {
    routing how;
    const uint8_t *choices;
} settled;

static ug_val load_logits(ug_ref *r, int64_t token, const void *context)
{
    (void)context;
    return ug_load(r, LOGITS, (ug_span){token, token + 1});
}

static void route_row(ug_ref *r, ug_span row)
{
    const settled *s = ug_context(r);
    const routed token = route_token(r, &s->how, ug_load(r, LOGITS, row), s->choices + row.begin * s->how.experts);
    ug_expect(r, PROBS, row, token.probs);
    ug_expect(r, D_LOGITS, row, routing_gradient(r, &s->how, token, ug_load(r, D_PROBS, row)));
}

static void reference(ug_ref *r, const ug_case *c)
{
    settled s = {routing_in(c)};
    s.how.lowest_index = ug_contract_in(r) == &contracts[LOWEST_INDEX];
    s.how.bias_roundtrip = ug_allows(r, AT_UNBIASED);
    s.how.group_scores = ug_allows(r, AT_GROUP_SCORE) && s.how.score == SCORE_SOFTMAX ? c->dtype : UG_NO_DTYPE;
    s.choices = settle_routing(r, &s.how, ROUTING_MAP, (logit_source){load_logits});
    if (s.choices)
        ug_stage(r, ug_int(c, TOKENS), 1, route_row, &s);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    const routing how = routing_in(c);
    return check_routing(&how, error);
}

static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    (void)stated;
    infer_top_k(c, ROUTING, &saved[ROUTING_MAP]);
}

/* The fewest finite logits in any top_groups groups that have a finite score, or 0 if there are not so many groups. */
static int64_t fewest_finite(const routing *how, const double *logits, int64_t *groups_with)
{
    const int64_t size = how->experts / how->groups;
    for (int64_t g = 0; g < how->groups; g++) {
        int64_t finite = 0;
        for (int64_t e = g * size; e < (g + 1) * size; e++)
            finite += isfinite(logits[e]) != 0;
        groups_with[finite]++;
    }
    const int64_t scored_from = how->top_groups < how->groups ? how->top_k / how->top_groups : 0;
    int64_t total = 0, left = how->top_groups;
    for (int64_t finite = 0; finite <= size; finite++) {
        const int64_t taken = finite < scored_from ? 0 : groups_with[finite] < left ? groups_with[finite] : left;
        total += taken * finite;
        left -= taken;
        groups_with[finite] = 0;
    }
    return left ? 0 : total;
}

/* A logit of -inf has a finite key under the other scores, but a softmax needs one that is not -inf. */
static bool check_token(const routing *how, int64_t token, const double *logits, int64_t *scratch, ug_error *error)
{
    if (!check_logits("logits", token, logits, how->experts, -1, NULL, error))
        return false;
    const routing whole = {how->experts, 1, 1, 1}, *rule = how->score == SCORE_SOFTMAX ? how : &whole;
    return how->score == SCORE_SIGMOID || fewest_finite(rule, logits, scratch) >= rule->top_k ||
           ug_fail(error, "token %lld has too few finite logits: it needs %lld%s", (long long)token,
                   (long long)rule->top_k, rule->top_groups < rule->groups ? " in whichever groups it may choose" : "");
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    const routing how = routing_in(c);
    int64_t *scratch = calloc((size_t)how.experts + 1, sizeof *scratch);
    bool ok = scratch ? check_expert_bias(&inputs[EXPERT_BIAS], error) : ug_fail(error, "there is no memory");
    for (int64_t token = 0; scratch && ok && token < ug_int(c, TOKENS); token++) {
        double *logits = read_row(&inputs[LOGITS], token, error);
        ok = logits && check_token(&how, token, logits, scratch, error);
        free(logits);
    }
    free(scratch);
    return ok;
}

/* Fused, it reads the logits and the chosen d_probs, and writes the three outputs. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double count = (double)ug_tensor_count(&inputs[LOGITS]), size = (double)ug_dtype_bytes(c->dtype);
    return (ug_work){(3 * size + 1) * count + size * c->params[TOKENS] * c->params[ROUTING], count};
}

static void normal(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_normal(in, LOGITS, 0, 1);
    ug_fill_normal(in, EXPERT_BIAS, 0, 0.1);
    ug_fill_normal(in, D_PROBS, 0, 1);
}

static void negative(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_uniform(in, LOGITS, -6, -1);
    ug_fill_uniform(in, EXPERT_BIAS, -2, -1);
}

static void equal(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, LOGITS, 0.75);
    ug_fill_constant(in, EXPERT_BIAS, 0.25);
}

static void ties(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_integers(in, LOGITS, -1, 1);
    ug_fill_integers(in, EXPERT_BIAS, 0, 1);
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++)
        for (int64_t e = 0; e < ug_int(c, EXPERTS); e++)
            if (ug_get(in, LOGITS, token, e) <= 0 && token % 2)
                ug_put(in, LOGITS, token, e, ug_draw(in, 2) ? 0.0 : -0.0);
}

static void near_ties(ug_inputs *in, const ug_case *c)
{
    static const double centres[] = {1, -3, 0.0625, 8};
    equal(in, c);
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++) {
        const double centre = centres[token % UG_COUNT(centres)], step = ug_ulp(centre, c->dtype);
        for (int64_t e = 0; e < ug_int(c, EXPERTS); e++)
            ug_put(in, LOGITS, token, e, centre + step * (double)ug_draw(in, ug_int(c, EXPERTS)));
    }
}

/* Near 0 a sigmoid is 1/2 + z/4, less z^3/48. */
static void cancelled(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_uniform(in, LOGITS, -0x1p-4, 0x1p-4);
    for (int64_t e = 0; e < ug_int(c, EXPERTS); e++) {
        const double z = ug_get(in, LOGITS, 0, e);
        ug_put(in, EXPERT_BIAS, 0, e, -z / 4);
        for (int64_t token = 1; token < ug_int(c, TOKENS); token++)
            ug_put(in, LOGITS, token, e, z + (token % 2 ? ug_ulp(z, c->dtype) * (double)ug_draw(in, 3) : 0));
    }
}

static const char *needs_bias(const ug_case *c)
{
    return routing_in(c).bias < 0 ? "it needs expert_bias" : NULL;
}

static void saturated(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_uniform(in, LOGITS, 15, 120);
}

static void faint(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_normal(in, LOGITS, -12, 0.5);
    ug_fill_constant(in, EXPERT_BIAS, 1);
}

/* Each group keeps enough finite logits, whichever groups are taken. */
static void masked(ug_inputs *in, const ug_case *c)
{
    const routing how = routing_in(c);
    const int64_t size = how.experts / how.groups, kept = (how.top_k + how.top_groups - 1) / how.top_groups;
    normal(in, c);
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++) {
        const int64_t first_kept = token % 3 == 0 ? size - kept : token % 3 == 1 ? 0 : ug_draw(in, size);
        for (int64_t e = 0; e < how.experts; e++)
            if ((e + size - first_kept) % size >= kept && (token % 3 < 2 || ug_draw(in, 2)))
                ug_put(in, LOGITS, token, e, -INFINITY);
    }
}

static void favourites(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++)
        for (int64_t i = 0; i < 2; i++)
            ug_put(in, LOGITS, token, ug_edge(in, ug_int(c, EXPERTS), token + i), 12 - 6 * (double)i);
}

static const ug_pattern patterns[] = {
    {"normal", "logits and d_probs of deviation 1, and a bias of 0.1", normal, true},
    {"negative", "every logit and bias is below -1", negative},
    {"equal", "all keys are the same", equal},
    {"ties", "logits of -1, 0 and 1, with zeros of both signs", ties},
    {"near_ties", "logits that are an ulp or a few apart", near_ties},
    {"cancelled", "the bias evens out the sigmoids, so that different inputs have nearly one key", cancelled, false,
     needs_bias},
    {"saturated", "logits from 15 to 120, where an f32 sigmoid is 1 and exp overflows", saturated},
    {"faint", "logits near -12 and a bias of 1, whose sum loses most of a sigmoid's bits", faint},
    {"masked", "as many logits of -inf as may be, leading, trailing or scattered", masked},
    {"favourites", "two experts, at tile edges, lead the rest by far", favourites},
    {0},
};

const ug_op ug_op_moe_route = {
    .size = sizeof(ug_op),
    .name = "moe_route",
    .doc = "each token's top_k experts, and their probabilities",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
    .links = links,
    .infer = infer,
};

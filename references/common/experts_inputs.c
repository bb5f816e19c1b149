/* moe_mlp's input patterns. A pattern steers the router through column 0: there x is 1, so an expert's router weight is
 * added to all of its logits. */
#include "common/experts.h"
#include "common/operands.h"

#include <math.h>

static operand tokens_of(ug_inputs *in, const ug_case *c, int tensor)
{
    return (operand){in, tensor, ug_int(c, TOKENS), ug_int(c, HIDDEN)};
}

/* For sums of this many terms along hidden. */
static void normal_weights(ug_inputs *in, const ug_case *c, double terms)
{
    ug_fill_normal(in, ROUTER_WEIGHT, 0, 1 / sqrt(terms));
    ug_fill_normal(in, WEIGHT1, 0, 1.5 / sqrt(terms));
    ug_fill_normal(in, WEIGHT2, 0, 1 / sqrt(c->params[FFN]));
    ug_fill_normal(in, EXPERT_BIAS, 0, 0.03);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    normal_weights(in, c, c->params[HIDDEN]);
    ug_fill_normal(in, X, 0, 1);
    ug_fill_normal(in, D_Y, 0, 1);
}

/* The offset goes by rank. The last expert has rank 0 in half of the draws, and a seeded one in the others. */
static void steer(ug_inputs *in, const ug_case *c, double (*offset)(const ug_case *c, int64_t rank))
{
    const int64_t experts = ug_int(c, EXPERTS), first = ug_draw(in, 2) ? experts - 1 : ug_draw(in, experts);
    normal(in, c);
    ug_fill_constant(in, EXPERT_BIAS, 0);
    for (int64_t t = 0; t < ug_int(c, TOKENS); t++)
        ug_put(in, X, t, 0, 1);
    for (int64_t rank = 0; rank < experts; rank++)
        ug_put(in, ROUTER_WEIGHT, (first + rank) % experts, 0, offset(c, rank));
}

static double falling(const ug_case *c, int64_t rank)
{
    return 4 / (1 + 8 * (double)rank / c->params[EXPERTS]) - 2;
}

static void skewed(ug_inputs *in, const ug_case *c)
{
    steer(in, c, falling);
}

static double few_open(const ug_case *c, int64_t rank)
{
    return rank <= ug_int(c, TOP_K) || 8 * rank < ug_int(c, EXPERTS) ? 0 : -12;
}

static void mostly_empty(ug_inputs *in, const ug_case *c)
{
    steer(in, c, few_open);
}

static double top_k_open(const ug_case *c, int64_t rank)
{
    return rank < ug_int(c, TOP_K) ? 0 : -12;
}

static void one_takes_all(ug_inputs *in, const ug_case *c)
{
    steer(in, c, top_k_open);
}

static double far_below(const ug_case *c, int64_t rank)
{
    (void)c;
    (void)rank;
    return -24;
}

static void negative(ug_inputs *in, const ug_case *c)
{
    steer(in, c, far_below);
}

static const char *needs_two_columns(const ug_case *c)
{
    return ug_int(c, HIDDEN) >= 2 ? NULL : "it needs a hidden size of at least 2";
}

static void ties(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, EXPERT_BIAS, 0);
    for (int64_t e = 2; e < ug_int(c, EXPERTS); e++)
        for (int64_t h = 0; h < ug_int(c, HIDDEN); h++)
            ug_put(in, ROUTER_WEIGHT, e, h, ug_get(in, ROUTER_WEIGHT, e == 2 ? 1 : 0, h));
}

static void near_ties(ug_inputs *in, const ug_case *c)
{
    ties(in, c);
    for (int64_t e = 2; e < ug_int(c, EXPERTS); e++) {
        const int64_t h = ug_draw(in, ug_int(c, HIDDEN));
        const double weight = ug_get(in, ROUTER_WEIGHT, e, h);
        ug_put(in, ROUTER_WEIGHT, e, h, weight + ug_ulp(weight, c->dtype));
    }
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    normal_weights(in, c, 3);
    fill_sparse(tokens_of(in, c, X), 3, 1);
    fill_sparse(tokens_of(in, c, D_Y), 3, 1);
}

static void sparse_ffn(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    keep_few_lines((operand){in, WEIGHT2, ug_int(c, FFN), ug_int(c, EXPERTS) * ug_int(c, HIDDEN), true});
}

/* Every token takes the same experts, so the edges of the tokens' tiles are those of each group's. */
static void few_tokens(ug_inputs *in, const ug_case *c)
{
    one_takes_all(in, c);
    keep_few_lines(tokens_of(in, c, D_Y));
}

static void fill_multiples(ug_inputs *in, int tensor, int64_t least, int64_t most, double unit)
{
    ug_fill_integers(in, tensor, least, most);
    ug_fill_scaled(in, tensor, tensor, unit);
}

/* Every logit is 0, so p is 1 / top_k. The gate is at least 32, where its sigmoid is 1. Gate, up and u have 4 bits, so
 * T holds the products of any two. */
static void integers(ug_inputs *in, const ug_case *c)
{
    const int64_t ffn = ug_int(c, FFN);
    fill_sparse(tokens_of(in, c, X), 4, 8);
    fill_sparse(tokens_of(in, c, D_Y), 4, 0x1p-4);
    fill_multiples(in, WEIGHT1, 0, 3, 0x1p-5);
    fill_multiples(in, WEIGHT2, 0, 3, 0x1p-6);
    for (int64_t unit = 0; unit < ug_int(c, EXPERTS) * ffn; unit++)
        for (int64_t h = 0; h < ug_int(c, HIDDEN); h++)
            ug_put(in, WEIGHT1, unit + unit / ffn * ffn, h, (double)(1 + ug_draw(in, 2)));
}

static void cancelling(ug_inputs *in, const ug_case *c)
{
    const int64_t experts = ug_int(c, EXPERTS), hidden = ug_int(c, HIDDEN);
    normal(in, c);
    fill_cancelling_data(tokens_of(in, c, X));
    fill_cancelling_weight((operand){in, ROUTER_WEIGHT, experts, hidden});
    fill_cancelling_weight((operand){in, WEIGHT1, 2 * experts * ug_int(c, FFN), hidden});
}

static const char *needs_three_terms(const ug_case *c)
{
    return cancelling_unfit(ug_int(c, HIDDEN));
}

/* The first top_k experts share each token equally, and have the same z. Only the last unit counts, with weights that
 * are large in the first and last of them, and opposite. */
static void cancelling_experts(ug_inputs *in, const ug_case *c)
{
    const int64_t hidden = ug_int(c, HIDDEN), ffn = ug_int(c, FFN), top_k = ug_int(c, TOP_K);
    integers(in, c);
    ug_fill_constant(in, WEIGHT2, 0);
    for (int64_t e = 0; e < ug_int(c, EXPERTS); e++) {
        for (int64_t h = 0; h < hidden; h++) {
            ug_put(in, ROUTER_WEIGHT, e, h, e < top_k ? 0 : -0.25);
            ug_put(in, WEIGHT2, e * hidden + h, ffn - 1, e == 0 ? 4 : e == top_k - 1 ? -4 : 0x1p-10);
            for (int64_t row = ffn - 1; row < 2 * ffn; row += ffn)
                ug_put(in, WEIGHT1, 2 * e * ffn + row, h, ug_get(in, WEIGHT1, row, h));
        }
    }
}

static const char *needs_three_experts(const ug_case *c)
{
    return ug_int(c, TOP_K) >= 3 ? NULL : "it needs a top_k of at least 3";
}

static void one_sign(ug_inputs *in, const ug_case *c)
{
    ug_fill_uniform(in, X, 0, 1);
    ug_fill_uniform(in, D_Y, 0, 1);
    ug_fill_uniform(in, ROUTER_WEIGHT, 0, 4 / c->params[HIDDEN]);
    ug_fill_uniform(in, WEIGHT1, 0, 4 / c->params[HIDDEN]);
    ug_fill_uniform(in, WEIGHT2, 0, 4 / fmax(c->params[HIDDEN], c->params[FFN]));
}

static void zeros(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, X, 0);
}

/* Each token selects one column of the weights as its logits, gates and ups. */
static void extremes(ug_inputs *in, const ug_case *c)
{
    const int64_t ffn = ug_int(c, FFN), hidden = ug_int(c, HIDDEN);
    normal(in, c);
    fill_selector(tokens_of(in, c, X));
    ug_fill_normal(in, ROUTER_WEIGHT, 0, 8);
    ug_fill_normal(in, D_Y, 0, 0x1p-4);
    for (int64_t unit = 0; unit < ug_int(c, EXPERTS) * ffn; unit++)
        for (int64_t h = 0; h < hidden; h++)
            ug_put(in, WEIGHT1, unit + unit / ffn * ffn, h, extreme_gate(unit + h * (ffn + 1)));
}

const ug_pattern moe_mlp_patterns[] = {
    {"normal", "x, d_y and the logits have deviation 1, so the groups are balanced", normal, true},
    {"skewed", "a few experts take most tokens", skewed, true},
    {"mostly_empty", "an eighth of the experts, or top_k + 1, share all tokens", mostly_empty, true},
    {"one_takes_all", "every token takes the same experts", one_takes_all, true},
    {"negative", "every logit is near -24, where T would lose their differences", negative, false, needs_two_columns},
    {"ties", "the router has only two different rows", ties},
    {"near_ties", "the router's rows differ by an ulp of one weight", near_ties},
    {"sparse", "x and d_y have three terms a row, at tile edges, so a dropped one shows", sparse},
    {"sparse_ffn", "only units at tile edges of ffn count", sparse_ffn},
    {"few_tokens", "only tokens at tile edges of each group count in the weights' gradients", few_tokens},
    {"integers", "equal logits, and small integers that no optional rounding moves, so a sum kept in T shows",
     integers},
    {"cancelling", "exact sums along hidden, with a large first and last term", cancelling, false, needs_three_terms},
    {"cancelling_experts", "a token's first and last experts give large and opposite outputs", cancelling_experts,
     false, needs_three_experts},
    {"one_sign", "all inputs positive, so truncations add up and a sum kept in T stalls", one_sign},
    {"zeros", "x is 0, so every logit ties", zeros},
    {"extremes", "logits that saturate; gates where exp overflows or flushes", extremes},
    {0},
};

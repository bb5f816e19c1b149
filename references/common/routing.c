#include "common/routing.h"

#include "common/softmax.h"

#include <math.h>

const char *const score_names[] = {"softmax", "softmax_pre", "sigmoid", NULL};

routing routing_of(const ug_case *c, int64_t experts, int first_param, int bias_tensor)
{
    enum { TOP_K, SCORE, SCALE, GROUPS, TOP_GROUPS, HAS_BIAS };
    return (routing){
        .experts = experts,
        .top_k = ug_int(c, first_param + TOP_K),
        .groups = ug_int(c, first_param + GROUPS),
        .top_groups = ug_int(c, first_param + TOP_GROUPS),
        .score = (int)ug_int(c, first_param + SCORE),
        .scale = ug_float(c, first_param + SCALE),
        .bias = ug_int(c, first_param + HAS_BIAS) ? bias_tensor : -1,
    };
}

bool check_routing(const routing *how, ug_error *error)
{
    const long long experts = how->experts, top_k = how->top_k, groups = how->groups, top_groups = how->top_groups;
    if (groups < 1 || experts % groups)
        return ug_fail(error, "groups must divide the %lld experts, but is %lld", experts, groups);
    if (top_groups < 1 || top_groups > groups)
        return ug_fail(error, "top_groups must be in [1, %lld], but is %lld", groups, top_groups);
    if (top_k > experts / groups * top_groups)
        return ug_fail(error, "top_k is %lld, but a token may choose among only %lld experts", top_k,
                       experts / groups * top_groups);
    if (top_groups < groups && top_groups > top_k)
        return ug_fail(error, "top_groups is %lld and top_k %lld, so a group's score would have no terms", top_groups,
                       top_k);
    if (!(how->scale > 0))
        return ug_fail(error, "scale must be positive, but is %g", how->scale);
    return how->bias < 0 || how->score == SCORE_SIGMOID ||
           ug_fail(error, "expert_bias needs the score sigmoid, not %s", score_names[how->score]);
}

bool check_expert_bias(const ug_tensor *bias, ug_error *error)
{
    for (int64_t e = 0; e < ug_tensor_count(bias); e++)
        if (!isfinite(ug_tensor_get(bias, e)))
            return ug_fail(error, "expert_bias[%lld] is %g: it must be finite", (long long)e, ug_tensor_get(bias, e));
    return true;
}

void infer_top_k(ug_case *c, int first_param, const ug_tensor *map)
{
    int64_t count = 0;
    for (int64_t e = 0; map->data && ug_present(map) && ug_tensor_count(map) > 0 && e < ug_tensor_cols(map); e++)
        count += ug_tensor_get(map, e) != 0;
    if (count > 0 && isnan(c->params[first_param]))
        c->params[first_param] = (double)count;
}

/* A row of `yes` where the expert is chosen, and `no` elsewhere. */
static ug_val by_choice(ug_ref *r, const routing *how, const uint8_t *chosen, double yes, double no)
{
    double *values = ug_room(r, how->experts, sizeof *values);
    for (int64_t e = 0; e < how->experts; e++)
        values[e] = chosen[e] ? yes : no;
    return ug_values(r, values, how->experts);
}

/* Only top_k terms are not 0, and adding 0 is exact. */
static ug_val sum_of_chosen(ug_ref *r, const routing *how, ug_val mask, ug_val x)
{
    const double terms = (double)how->top_k;
    return ug_shared(r, ug_row_sum_within(r, ug_where(r, mask, x), fmin(terms - 1, 4 * sqrt(terms)), UG_NO_POINT));
}

static ug_val scaled(ug_ref *r, const routing *how, ug_val x)
{
    return how->scale == 1 ? x : ug_mul(r, x, ug_constant(r, how->scale));
}

static ug_val sigmoid_weights(ug_ref *r, const routing *how, ug_val mask, ug_val s)
{
    if (how->bias_roundtrip && how->bias >= 0) {
        ug_val bias = ug_load(r, how->bias, UG_ALL);
        s = ug_sub(r, ug_add(r, s, bias), bias);
    }
    if (how->top_k == 1)
        return s;
    return ug_div(r, s, ug_add(r, sum_of_chosen(r, how, mask, s), ug_constant(r, 1e-20)));
}

routed route_token(ug_ref *r, const routing *how, ug_val logits, const uint8_t *chosen)
{
    routed token = {.mask = by_choice(r, how, chosen, 1, 0)};
    if (how->score == SCORE_SIGMOID) {
        token.sigmoids = ug_sigmoid(r, logits);
        token.weights = ug_where(r, token.mask, sigmoid_weights(r, how, token.mask, token.sigmoids));
    } else if (how->score == SCORE_SOFTMAX) {
        ug_val alone = ug_add(r, ug_where(r, token.mask, logits), by_choice(r, how, chosen, 0, -INFINITY));
        token.weights = ug_where(r, token.mask, softmax_of(r, alone, how->top_k, 0, UG_NO_POINT).p);
    } else {
        token.weights = softmax_of(r, logits, how->experts, 0, UG_NO_POINT).p;
    }
    token.probs = ug_where(r, token.mask, scaled(r, how, token.weights));
    return token;
}

ug_val routing_gradient(ug_ref *r, const routing *how, routed token, ug_val d_probs)
{
    ug_val d = ug_where(r, token.mask, d_probs);
    if (how->score != SCORE_SIGMOID || how->top_k > 1)
        d = ug_sub(r, d, sum_of_chosen(r, how, token.mask, ug_mul(r, token.weights, d)));
    ug_val d_logits = ug_mul(r, scaled(r, how, token.weights), d);
    if (token.sigmoids)
        d_logits = ug_mul(r, d_logits, ug_sub(r, ug_constant(r, 1), token.sigmoids));
    return how->score == SCORE_SOFTMAX_PRE ? d_logits : ug_where(r, token.mask, d_logits);
}

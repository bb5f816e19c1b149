/* A router, a token at a time. It chooses the top_k largest keys among the experts of the top_groups best groups, where
 * a group scores the sum of its top_k / top_groups best keys. With c the scale, p = c w where chosen, and 0 elsewhere:
 *
 *     score          key               w                                   d_logits, with m = sum(w d_probs)
 *     softmax        the logit         a softmax over the chosen           p (d_probs - m)
 *     softmax_pre    w                 a softmax over all                  p d_probs - c w m
 *     sigmoid        s + bias          s / (the chosen s's sum + 1e-20)    p (d_probs - m) (1 - s)
 *       top_k = 1    s + bias          s, the logit's sigmoid              p d_probs (1 - s) */
#ifndef REFERENCES_ROUTING_H
#define REFERENCES_ROUTING_H

#include <ulpgate/choice.h>

enum { SCORE_SOFTMAX, SCORE_SOFTMAX_PRE, SCORE_SIGMOID };
extern const char *const score_names[];

/* An op lists these in this order, and links the last to its tensor expert_bias. */
// clang-format off
#define ROUTING_PARAMS                                                                                                 \
    {"top_k", UG_DIM},                                                                                                 \
    {"score", UG_CHOICE, SCORE_SOFTMAX, "softmax is over the chosen, and softmax_pre over all", score_names},          \
    {"scale", UG_FLOAT, 1, "multiplies the probabilities; 2.5 in DeepSeek-V3"},                                        \
    {"groups", UG_INT, 1, "equal contiguous parts of the experts"},                                                    \
    {"top_groups", UG_INT, 1, "how many groups a token may choose from"},                                              \
    {"expert_bias", UG_BOOL, false, "there is an input expert_bias, added to a sigmoid's keys"}
// clang-format on
enum { NUM_ROUTING_PARAMS = 6 };

typedef struct routing {
    int64_t experts, top_k, groups, top_groups;
    int score;
    double scale;
    int bias; /* the tensor, or -1 */

    /* What a contract may change. routing_of leaves them all off. */
    bool lowest_index;     /* of two experts or groups with the same inputs, the lower is chosen first */
    bool bias_roundtrip;   /* s is recovered as (s + bias) - bias */
    ug_dtype group_scores; /* a format that they may be rounded to */
} routing;

routing routing_of(const ug_case *c, int64_t experts, int first_param, int bias_tensor);
bool check_routing(const routing *how, ug_error *error);
bool check_expert_bias(const ug_tensor *bias, ug_error *error);

/* For an op's `infer`: top_k from the first row of a saved routing_map, unless it is set. */
void infer_top_k(ug_case *c, int first_param, const ug_tensor *map);

/* A token's logits, as one row. They may carry budgets, which widen the near-ties. */
typedef struct logit_source {
    ug_val (*of_token)(ug_ref *r, int64_t token, const void *context);
    const void *context;
} logit_source;

/* For the reference itself. Judges the output `map`, which is u8 [tokens, experts], and gives the choices to go on
 * from, in that shape: the kernel's where they are legal, and elsewhere those of the exact keys. They last as long as
 * the reference's values. NULL if the judging has ended. */
const uint8_t *settle_routing(ug_ref *r, const routing *how, int map, logit_source logits);

/* Rows of one token. */
typedef struct routed {
    ug_val probs;
    ug_val mask, weights, sigmoids; /* for routing_gradient */
} routed;

routed route_token(ug_ref *r, const routing *how, ug_val logits, const uint8_t *chosen);

/* d_logits. Only the chosen elements of d_probs count. */
ug_val routing_gradient(ug_ref *r, const routing *how, routed token, ug_val d_probs);

#endif

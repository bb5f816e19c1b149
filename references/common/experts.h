/* moe_mlp's signature, and its experts: all that follows once each token has chosen. */
#ifndef REFERENCES_EXPERTS_H
#define REFERENCES_EXPERTS_H

#include "common/routing.h"
#include "common/swish.h"

enum { TOKENS, HIDDEN, FFN, EXPERTS, TOP_K, ALIGN = TOP_K + NUM_ROUTING_PARAMS };
enum {
    X,
    ROUTER_WEIGHT,
    WEIGHT1,
    WEIGHT2,
    EXPERT_BIAS,
    D_Y,
    Y,
    ROUTING_MAP,
    D_X,
    D_ROUTER_WEIGHT,
    D_WEIGHT1,
    D_WEIGHT2
};
enum {
    AT_PROJECTED = NUM_SWISH_POINTS,
    AT_UNWEIGHTED,
    AT_GATED,
    AT_OUTPUTS,
    AT_D_OUTPUTS, /* a contract that has it applies p to the experts' outputs */
    AT_TERMS,
    AT_PARTIAL_SUMS,
    AT_D_X_PARTS,
    AT_LOGITS,
    AT_PROBS,
    AT_RENORMALIZED
};

/* A pair is a token and one of its experts. Pairs are numbered by expert, then by token. */
typedef struct dispatch {
    int64_t *starts;         /* each expert's first pair, and then the number of pairs */
    int64_t *token, *expert; /* of each pair */
    int64_t *pairs;          /* [tokens, top_k] */
    ug_val probs, d_logits;  /* tables of [tokens, experts] */
    ug_val d_probs;          /* a table with a row for each pair, and then a row of 0 */
} dispatch;

/* From a row of flags for each token, top_k of them set. The tables are left to the caller. */
dispatch dispatch_of(ug_ref *r, const uint8_t *chosen);

void keep_d_probs(ug_ref *r, const dispatch *d);

/* Expects y, d_x and the gradients of the experts' weights. */
void expect_from_experts(ug_ref *r, const dispatch *d);

extern const ug_pattern moe_mlp_patterns[];

#endif

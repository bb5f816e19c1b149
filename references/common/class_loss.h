/* What cross_entropy and linear_cross_entropy share. A row whose target is ignore_index has loss and gradient 0. For
 * another, with logits a and the one-hot h of its target,
 *
 *     z = s a and J = s;  under a softcap c:  t = tanh(s a / c), z = c t and J = s (1 - t^2)
 *     l = lse(z) - (1 - e) z[target] - e mean(z) + k lse(z)^2
 *     d l / d a = J ((1 + 2 k lse(z)) softmax(z) - (1 - e) h - e / vocab)
 *
 * where s is logit_scale, e is label_smoothing and k is z_loss. */
#ifndef REFERENCES_CLASS_LOSS_H
#define REFERENCES_CLASS_LOSS_H

#include "common/softmax.h"

enum { MEAN, SUM, NONE };
extern const char *const reductions[];

/* An op lists these in this order, after `rows`, which is its first. */
// clang-format off
#define LOSS_PARAMS                                                                                                    \
    {"reduction", UG_CHOICE, MEAN, "a mean is over the rows not ignored, and 0 if there are none", reductions},        \
    {"ignore_index", UG_INT, -100, "a row with this target has loss and gradient 0"},                                  \
    {"label_smoothing", UG_FLOAT, 0, "the share of the target spread over all classes"},                               \
    {"softcap", UG_FLOAT, 0, "c: logits become c tanh(logits / c); 0 is off"},                                         \
    {"z_loss", UG_FLOAT, 0, "adds this times the square of each row's log-sum-exp"},                                   \
    {"logit_scale", UG_FLOAT, 1, "multiplies the logits first"}
// clang-format on

/* Their values, as kernels take them. */
typedef struct loss_rule {
    int64_t rows, vocab, reduction, ignore_index;
    double label_smoothing, softcap, z_loss, logit_scale;
} loss_rule;

loss_rule loss_rule_of(const ug_case *c, int vocab_param, int reduction_param);
bool check_loss_params(const ug_case *c, int reduction_param, ug_error *error);
bool check_targets(const loss_rule *rule, const ug_tensor *target, ug_error *error);

static inline int64_t target_of(const ug_tensor *target, int64_t row)
{
    return (int64_t)ug_tensor_get(target, row);
}

int64_t count_rows(const loss_rule *rule, const ug_tensor *target); /* those not ignored */

ug_val kept_share(ug_ref *r, const loss_rule *rule);   /* 1 - e */
ug_val spread_share(ug_ref *r, const loss_rule *rule); /* e / vocab */

typedef struct capped {
    ug_val z;
    ug_val slope; /* 1 - t^2, or NULL */
} capped;

capped soft_cap(ug_ref *r, const loss_rule *rule, ug_val scaled);

/* Of one row. */
ug_val row_loss(ug_ref *r, const loss_rule *rule, ug_val z, const softmax *s);

/* The gradient in s a, element by element. `hot_error`, unless NULL, is zeros with a budget to add to that of h. */
ug_val unit_gradient(ug_ref *r, const loss_rule *rule, capped logits, const softmax *s, ug_val hot, ug_val hot_error);

/* For patterns, which name the tensors of the targets and of d_loss. */
typedef struct loss_inputs {
    ug_inputs *in;
    loss_rule rule;
    int target, d_loss;
} loss_inputs;

void fill_targets(loss_inputs x);     /* random ones, and d_loss 1, or random if there is one a row */
void ignore_some_rows(loss_inputs x); /* a third of them, and makes d_loss uneven */
void count_few_rows(loss_inputs x);   /* ignores all but some at tile edges */

#endif

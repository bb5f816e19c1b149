#include "common/class_loss.h"

enum { REDUCTION, IGNORE_INDEX, LABEL_SMOOTHING, SOFTCAP, Z_LOSS, LOGIT_SCALE }; /* within LOSS_PARAMS */

const char *const reductions[] = {[MEAN] = "mean", [SUM] = "sum", [NONE] = "none", NULL};

loss_rule loss_rule_of(const ug_case *c, int vocab_param, int reduction_param)
{
    return (loss_rule){.rows = ug_int(c, 0),
                       .vocab = ug_int(c, vocab_param),
                       .reduction = ug_int(c, reduction_param + REDUCTION),
                       .ignore_index = ug_int(c, reduction_param + IGNORE_INDEX),
                       .label_smoothing = ug_float(c, reduction_param + LABEL_SMOOTHING),
                       .softcap = ug_float(c, reduction_param + SOFTCAP),
                       .z_loss = ug_float(c, reduction_param + Z_LOSS),
                       .logit_scale = ug_float(c, reduction_param + LOGIT_SCALE)};
}

bool check_loss_params(const ug_case *c, int reduction_param, ug_error *error)
{
    const double *values = c->params + reduction_param;
    if (values[LABEL_SMOOTHING] < 0 || values[LABEL_SMOOTHING] > 1)
        return ug_fail(error, "label_smoothing must be in [0, 1], but is %g", values[LABEL_SMOOTHING]);
    for (int param = SOFTCAP; param <= Z_LOSS; param++)
        if (values[param] < 0)
            return ug_fail(error, "%s must not be negative, but is %g", c->op->params[reduction_param + param].name,
                           values[param]);
    return true;
}

bool check_targets(const loss_rule *rule, const ug_tensor *target, ug_error *error)
{
    for (int64_t i = 0; i < rule->rows; i++) {
        const int64_t value = target_of(target, i);
        if (value != rule->ignore_index && (value < 0 || value >= rule->vocab))
            return ug_fail(error, "target[%lld] is %lld: it must be in [0, %lld) or be ignore_index, %lld",
                           (long long)i, (long long)value, (long long)rule->vocab, (long long)rule->ignore_index);
    }
    return true;
}

int64_t count_rows(const loss_rule *rule, const ug_tensor *target)
{
    int64_t count = 0;
    for (int64_t row = 0; row < rule->rows; row++)
        count += target_of(target, row) != rule->ignore_index;
    return count;
}

ug_val kept_share(ug_ref *r, const loss_rule *rule)
{
    return ug_sub(r, ug_constant(r, 1), ug_constant(r, rule->label_smoothing));
}

ug_val spread_share(ug_ref *r, const loss_rule *rule)
{
    return ug_div(r, ug_constant(r, rule->label_smoothing), ug_constant(r, (double)rule->vocab));
}

capped soft_cap(ug_ref *r, const loss_rule *rule, ug_val scaled)
{
    if (rule->softcap == 0)
        return (capped){scaled};
    ug_val cap = ug_constant(r, rule->softcap), t = ug_tanh(r, ug_div(r, scaled, cap));
    return (capped){ug_mul(r, t, cap), ug_sub(r, ug_constant(r, 1), ug_mul(r, t, t))};
}

static ug_val pull_of(ug_ref *r, const loss_rule *rule, const softmax *s)
{
    return ug_mul(r, ug_constant(r, rule->z_loss), s->lse);
}

ug_val row_loss(ug_ref *r, const loss_rule *rule, ug_val z, const softmax *s)
{
    ug_val loss = s->target_loss;
    if (rule->label_smoothing > 0) {
        ug_val uniform_loss = ug_sub(r, s->lse, ug_row_mean(r, z));
        loss = ug_add(r, ug_mul(r, loss, kept_share(r, rule)),
                      ug_mul(r, uniform_loss, ug_constant(r, rule->label_smoothing)));
    }
    return rule->z_loss > 0 ? ug_add(r, loss, ug_mul(r, pull_of(r, rule, s), s->lse)) : loss;
}

ug_val unit_gradient(ug_ref *r, const loss_rule *rule, capped logits, const softmax *s, ug_val hot, ug_val hot_error)
{
    ug_val p = s->p, wanted = hot;
    if (rule->label_smoothing > 0)
        wanted = ug_add(r, ug_mul(r, wanted, kept_share(r, rule)), spread_share(r, rule));
    if (rule->z_loss > 0) {
        ug_val pull = pull_of(r, rule, s);
        p = ug_mul(r, p, ug_add(r, ug_constant(r, 1), ug_add(r, pull, pull)));
    }
    ug_val gradient = ug_sub(r, p, hot_error ? ug_add(r, wanted, hot_error) : wanted);
    return logits.slope ? ug_mul(r, gradient, logits.slope) : gradient;
}

void fill_targets(loss_inputs x)
{
    ug_fill_integers(x.in, x.target, 0, x.rule.vocab - 1);
    if (x.rule.reduction == NONE)
        ug_fill_normal(x.in, x.d_loss, 0, 1);
    else
        ug_fill_constant(x.in, x.d_loss, 1);
}

void ignore_some_rows(loss_inputs x)
{
    ug_fill_uniform(x.in, x.d_loss, 0.25, 3);
    for (int64_t i = 0; i < x.rule.rows; i++)
        if (i == 1 || (i > 1 && ug_draw(x.in, 3) == 0))
            ug_put(x.in, x.target, 0, i, (double)x.rule.ignore_index);
}

void count_few_rows(loss_inputs x)
{
    ug_fill_constant(x.in, x.target, (double)x.rule.ignore_index);
    for (int64_t turn = 0; turn < 8; turn++) {
        const int64_t target = ug_draw(x.in, x.rule.vocab);
        ug_put(x.in, x.target, 0, ug_edge(x.in, x.rule.rows, turn), (double)target);
    }
}

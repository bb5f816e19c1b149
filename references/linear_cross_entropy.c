/* With ' for a transpose, the logits are a = x weight' + bias. The loss and G, its gradient in a, are cross_entropy's.
 *
 *     d_x = G weight        d_weight = G' x        d_bias = the sum of G's rows
 *
 * A first stage finds each row's lse. With that, any element of G needs only its own logit. */
#include "common/class_loss.h"
#include "common/operands.h"

#include <math.h>

enum { ROWS, HIDDEN, VOCAB, HAS_BIAS, REDUCTION };
enum { X, WEIGHT, BIAS, TARGET, D_LOSS, LOSS, D_X, D_WEIGHT, D_BIAS };
enum { AT_PRODUCT, AT_LOGITS, AT_SCALE, AT_D_LOGITS, AT_UNIT_GRADIENT, AT_COMPLEMENT, AT_CHUNK, AT_RUNNING_SUM };
enum { LOSSES }; /* totals */

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [HIDDEN] = {"hidden", UG_DIM},
    [VOCAB] = {"vocab", UG_DIM},
    [HAS_BIAS] = {"bias", UG_BOOL, false, "whether there is a bias; logit_scale multiplies it too"},
    [REDUCTION] = LOSS_PARAMS,
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows hidden"},
    [WEIGHT] = {"weight", UG_INPUT, UG_T, "vocab hidden"},
    [BIAS] = {"bias", UG_INPUT, UG_T, "vocab"},
    [TARGET] = {"target", UG_INPUT, UG_I64, "rows"},
    [D_LOSS] = {"d_loss", UG_UPSTREAM, UG_F32, "rows_unless_reduced", .ones_if_absent = true},
    [LOSS] = {"loss", UG_OUTPUT, UG_F32, "rows_unless_reduced"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows hidden"},
    [D_WEIGHT] = {"d_weight", UG_GRADIENT, UG_T, "vocab hidden"},
    [D_BIAS] = {"d_bias", UG_GRADIENT, UG_T, "vocab"},
    {0},
};

static const ug_link links[] = {{"bias", "bias d_bias"}, {0}};

static loss_rule rule_of(const ug_case *c)
{
    return loss_rule_of(c, VOCAB, REDUCTION);
}

static int64_t extent(const ug_case *c, const char *axis)
{
    (void)axis;
    return ug_int(c, REDUCTION) == NONE ? ug_int(c, ROWS) : UG_NO_AXIS;
}

static const ug_point points[] = {
    [AT_PRODUCT] = {"product", "x weight', before the bias is added"},
    [AT_LOGITS] = {"logits", "a, with the bias and before logit_scale"},
    [AT_SCALE] = {"scale", "with a logit_scale: the scaled logits, and G before it is scaled"},
    [AT_D_LOGITS] = {"d_logits", "G"},
    [AT_UNIT_GRADIENT] = {"unit_gradient", "the gradients, before a d_loss or logit_scale other than 1 multiplies "
                                           "them; or, with a d_loss for each row, that and G before it"},
    [AT_COMPLEMENT] = {"complement",
                       "1 - p at the target, as a second softmax sum, without the target, over the first"},
    [AT_CHUNK] = {"chunk", "each chunk of rows' part of d_weight and d_bias; a chunk has rows / ceil(vocab / hidden), "
                           "raised to a power of two"},
    [AT_RUNNING_SUM] = {"running_sum", "d_weight and d_bias after each chunk"},
    {0},
};

#define LIGER_POINTS                                                                                                   \
    [AT_PRODUCT] = UG_T, [AT_LOGITS] = UG_T, [AT_D_LOGITS] = UG_T, [AT_UNIT_GRADIENT] = UG_T,                          \
    [AT_COMPLEMENT] = UG_F32, [AT_CHUNK] = UG_T

static const ug_contract contracts[] = {
    {"default", "the logits and their gradient may each be stored once", {[AT_LOGITS] = UG_T, [AT_D_LOGITS] = UG_T}},
    {"unfused",
     "a linear layer and a scale on tensors of T, then the loss in f32",
     {[AT_PRODUCT] = UG_T, [AT_LOGITS] = UG_T, [AT_SCALE] = UG_T, [AT_D_LOGITS] = UG_T}},
    {"liger_f32", "Liger with accum_dtype=float32: gradients by chunks of rows, made in the forward", {LIGER_POINTS}},
    {"liger", "Liger's default: also keeps its sums over the chunks in T", {LIGER_POINTS, [AT_RUNNING_SUM] = UG_T}},
    {0},
};

typedef struct context {
    loss_rule rule;
    double count; /* what a row's loss is divided by */
    ug_val lse;   /* a table with a row for each row */
} context;

static ug_val whole(ug_ref *r, int tensor)
{
    return ug_load(r, tensor, UG_ALL);
}

static ug_val over_count(ug_ref *r, ug_val x)
{
    const context *k = ug_context(r);
    return k->rule.reduction == MEAN ? ug_div(r, x, ug_constant(r, k->count)) : x;
}

static ug_val scaled(ug_ref *r, ug_val x)
{
    const context *k = ug_context(r);
    return k->rule.logit_scale == 1 ? x : ug_mul(r, x, ug_constant(r, k->rule.logit_scale));
}

static capped logits_from(ug_ref *r, ug_val product, ug_span classes)
{
    const context *k = ug_context(r);
    ug_val a = product;
    if (ug_int(ug_case_in(r), HAS_BIAS))
        a = ug_add(r, ug_may_round(r, AT_PRODUCT, a), ug_load(r, BIAS, classes));
    a = ug_may_round(r, AT_LOGITS, a);
    return soft_cap(r, &k->rule, k->rule.logit_scale == 1 ? a : ug_may_round(r, AT_SCALE, scaled(r, a)));
}

static void losses(ug_ref *r, ug_span rows)
{
    const context *k = ug_context(r);
    ug_val products = ug_matmul(r, ug_load(r, X, rows), ug_transpose(r, whole(r, WEIGHT)));
    for (int64_t i = 0; i < rows.end - rows.begin; i++) {
        const ug_span row = {rows.begin + i, rows.begin + i + 1};
        const int64_t target = target_of(ug_input(r, TARGET), row.begin);
        ug_val loss = ug_constant(r, 0);
        if (target != k->rule.ignore_index) {
            ug_val z = logits_from(r, ug_rows(r, products, (ug_span){i, i + 1}), UG_ALL).z;
            const softmax s = softmax_of(r, z, k->rule.vocab, target, UG_NO_POINT);
            ug_keep(r, k->lse, row, s.lse);
            loss = over_count(r, row_loss(r, &k->rule, z, &s));
        }
        if (k->rule.reduction == NONE)
            ug_expect(r, LOSS, row, loss);
        else
            ug_accumulate(r, LOSSES, loss);
    }
}

/* Liger's G lacks d_loss unless that differs between rows. */
static ug_val weighted(ug_ref *r, ug_val unit, ug_span rows)
{
    const context *k = ug_context(r);
    const bool per_row = k->rule.reduction == NONE;
    ug_val d_loss = ug_load(r, D_LOSS, per_row ? rows : UG_ALL);
    if (!ug_allows(r, AT_UNIT_GRADIENT)) {
        ug_val g = ug_mul(r, unit, over_count(r, d_loss));
        return ug_may_round(r, AT_D_LOGITS, k->rule.logit_scale == 1 ? g : scaled(r, ug_may_round(r, AT_SCALE, g)));
    }
    ug_val g = over_count(r, unit);
    if (per_row)
        g = ug_mul(r, ug_may_round(r, AT_UNIT_GRADIENT, g), ug_shared(r, ug_may_round(r, AT_UNIT_GRADIENT, d_loss)));
    return scaled(r, ug_may_round(r, AT_D_LOGITS, g));
}

/* A gradient that was made from such a G. */
static ug_val finished(ug_ref *r, ug_val gradient)
{
    const context *k = ug_context(r);
    ug_val d_loss = k->rule.reduction == NONE ? ug_constant(r, 1) : whole(r, D_LOSS);
    if (!ug_allows(r, AT_UNIT_GRADIENT) || (ug_peek(r, d_loss) == 1 && k->rule.logit_scale == 1))
        return gradient;
    return ug_mul(r, ug_may_round(r, AT_UNIT_GRADIENT, gradient), d_loss);
}

/* Some rows of G, or else some of its columns, as rows; the other span is UG_ALL. */
static ug_val gradient_from(ug_ref *r, ug_val product, ug_span rows, ug_span classes)
{
    const context *k = ug_context(r);
    const bool transposed = rows.end == UG_ALL.end;
    ug_val target = ug_load(r, TARGET, rows), class = ug_iota(r, k->rule.vocab);
    softmax s = {.lse = ug_take(r, k->lse, rows)};
    if (transposed) {
        class = ug_take(r, ug_transpose(r, class), classes);
        s.lse = ug_hold(r, ug_transpose(r, s.lse));
    }
    const capped logits = logits_from(r, product, classes);
    s.p = probabilities(r, logits.z, s.lse);
    ug_val hot = ug_equal(r, target, class), hot_error = NULL;
    if (ug_allows(r, AT_COMPLEMENT))
        hot_error = complement_error(r, hot, ug_sub(r, ug_constant(r, 1), s.p), k->rule.vocab);
    ug_val g = weighted(r, unit_gradient(r, &k->rule, logits, &s, hot, hot_error), rows);

    ug_val ignored = ug_equal(r, target, ug_values(r, &(double){(double)k->rule.ignore_index}, 1));
    return ug_where(r, ug_equal(r, ignored, ug_constant(r, 0)), g);
}

static void by_rows(ug_ref *r, ug_span rows)
{
    ug_val weight = whole(r, WEIGHT);
    ug_val g = gradient_from(r, ug_matmul(r, ug_load(r, X, rows), ug_transpose(r, weight)), rows, UG_ALL);
    ug_expect(r, D_X, rows, finished(r, ug_matmul(r, g, weight)));
}

static int64_t chunk_rows(const ug_case *c)
{
    const double least = ceil(c->params[ROWS] / ceil(c->params[VOCAB] / c->params[HIDDEN]));
    int64_t rows = 1;
    while ((double)rows < least)
        rows *= 2;
    return rows;
}

static ug_val summed_over_rows(ug_ref *r, ug_val g_transposed, ug_val x)
{
    if (!ug_allows(r, AT_CHUNK))
        return ug_matmul(r, g_transposed, x);
    const int64_t rows = ug_int(ug_case_in(r), ROWS), chunk = chunk_rows(ug_case_in(r));
    ug_val sum = NULL;
    for (int64_t first = 0; first < rows; first += chunk) {
        const ug_span span = {first, first + chunk < rows ? first + chunk : rows};
        ug_val part = ug_matmul(r, ug_columns(r, g_transposed, first, span.end - first, 1), ug_rows(r, x, span));
        part = ug_may_round(r, AT_CHUNK, part);
        sum = ug_hold(r, sum ? ug_add(r, first > chunk ? ug_may_stall(r, AT_RUNNING_SUM, sum) : sum, part) : part);
    }
    return sum;
}

static void by_classes(ug_ref *r, ug_span classes)
{
    ug_val x = whole(r, X);
    ug_val product = ug_matmul(r, ug_load(r, WEIGHT, classes), ug_transpose(r, x));
    ug_val g = ug_hold(r, gradient_from(r, product, UG_ALL, classes));
    ug_expect(r, D_WEIGHT, classes, finished(r, summed_over_rows(r, g, x)));
    if (ug_int(ug_case_in(r), HAS_BIAS)) {
        ug_val target = whole(r, TARGET), ones = ug_transpose(r, ug_equal(r, target, target));
        ug_expect(r, D_BIAS, classes, finished(r, summed_over_rows(r, g, ones)));
    }
}

/* Every output depends on many rows' lse, so the first stage cannot be sampled. */
static void reference(ug_ref *r, const ug_case *c)
{
    const loss_rule rule = rule_of(c);
    const context k = {rule, fmax((double)count_rows(&rule, ug_input(r, TARGET)), 1), ug_table(r, rule.rows, 1)};
    const double hidden = c->params[HIDDEN], rows = c->params[ROWS], vocab = c->params[VOCAB];
    ug_product_stage(r, (ug_workload){rule.rows, rule.vocab, hidden * vocab, UG_MAY_ESTIMATE}, losses, &k);
    if (rule.reduction != NONE)
        ug_expect(r, LOSS, UG_ALL, ug_total(r, LOSSES));
    ug_product_stage(r, (ug_workload){rule.rows, (int64_t)fmax(vocab, hidden), 2 * hidden * vocab, UG_MAY_SAMPLE},
                     by_rows, &k);
    ug_product_stage(r, (ug_workload){rule.vocab, (int64_t)fmax(rows, hidden), 2 * hidden * rows, UG_MAY_SAMPLE},
                     by_classes, &k);
}

static double effort(const ug_case *c)
{
    return c->params[ROWS] * c->params[VOCAB] * (6 + 0.05 * c->params[HIDDEN]);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    return check_loss_params(c, REDUCTION, error);
}

static bool check_finite(const ug_tensor *tensor, const char *name, ug_error *error)
{
    enum { BATCH = 1024 };
    double values[BATCH];
    for (int64_t first = 0, count = ug_tensor_count(tensor); first < count; first += BATCH) {
        const int64_t n = count - first < BATCH ? count - first : BATCH;
        ug_tensor_read(tensor, first, n, values);
        for (int64_t i = 0; i < n; i++)
            if (!isfinite(values[i]))
                return ug_fail(error, "element %lld of %s is %g: it must be finite, even in a row that is ignored",
                               (long long)first + i, name, values[i]);
    }
    return true;
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    const loss_rule rule = rule_of(c);
    for (int t = X; t <= BIAS; t++)
        if (!check_finite(&inputs[t], tensors[t].name, error))
            return false;
    return check_targets(&rule, &inputs[TARGET], error);
}

/* Ignored rows need not be multiplied. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const loss_rule rule = rule_of(c);
    const double count = (double)count_rows(&rule, &inputs[TARGET]), vocab = c->params[VOCAB];
    return (ug_work){(count + c->params[ROWS] + 2 * vocab) * c->params[HIDDEN] * (double)ug_dtype_bytes(c->dtype),
                     6 * count * c->params[HIDDEN] * vocab};
}

static loss_inputs loss_inputs_of(ug_inputs *in, const ug_case *c)
{
    return (loss_inputs){in, rule_of(c), TARGET, D_LOSS};
}

static operand lines_of(ug_inputs *in, const ug_case *c, int tensor)
{
    return (operand){in, tensor, ug_int(c, tensor == X ? ROWS : VOCAB), ug_int(c, HIDDEN)};
}

/* For sums of this many terms. A model's weights make up for its logit_scale. */
static void normal_head(ug_inputs *in, const ug_case *c, double terms)
{
    const double scale = fmin(fmax(fabs(rule_of(c).logit_scale), 1.0 / 16), 16);
    ug_fill_normal(in, WEIGHT, 0, 1 / (scale * sqrt(terms)));
    ug_fill_normal(in, BIAS, 0, 0.5 / scale);
    fill_targets(loss_inputs_of(in, c));
}

static void normal(ug_inputs *in, const ug_case *c)
{
    ug_fill_normal(in, X, 0, 1);
    normal_head(in, c, c->params[HIDDEN]);
}

/* Each row of x selects one column of the weight as its logits. */
static void chosen_logits(ug_inputs *in, const ug_case *c, int64_t (*reshape)(logit_row))
{
    fill_selector(lines_of(in, c, X));
    ug_fill_normal(in, WEIGHT, 0, 2);
    fill_targets(loss_inputs_of(in, c));
    for (int64_t i = 0, hidden = ug_int(c, HIDDEN); i < ug_int(c, ROWS); i++)
        ug_put(in, TARGET, 0, i,
               i < hidden ? (double)reshape((logit_row){in, WEIGHT, i, ug_int(c, VOCAB), i, .is_column = true})
                          : ug_get(in, TARGET, 0, i - hidden));
}

static void confident(ug_inputs *in, const ug_case *c)
{
    chosen_logits(in, c, make_confident);
}

static void shifted(ug_inputs *in, const ug_case *c)
{
    chosen_logits(in, c, make_shifted);
}

static void few_classes(ug_inputs *in, const ug_case *c)
{
    chosen_logits(in, c, make_sparse);
}

static void rising(ug_inputs *in, const ug_case *c)
{
    chosen_logits(in, c, make_rising);
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    fill_sparse(lines_of(in, c, X), 3, 1);
    normal_head(in, c, 3);
}

static void cancelling(ug_inputs *in, const ug_case *c)
{
    fill_cancelling_data(lines_of(in, c, X));
    fill_cancelling_weight(lines_of(in, c, WEIGHT));
    ug_fill_integers(in, BIAS, -1, 1);
    fill_targets(loss_inputs_of(in, c));
}

static const char *needs_three_terms(const ug_case *c)
{
    return cancelling_unfit(ug_int(c, HIDDEN));
}

static void ignored(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ignore_some_rows(loss_inputs_of(in, c));
}

static void mostly_ignored(ug_inputs *in, const ug_case *c)
{
    const loss_rule rule = rule_of(c);
    normal(in, c);
    for (int64_t i = 0; i < rule.rows - 1; i++)
        if (i < rule.rows / 2 || ug_draw(in, 5) != 0)
            ug_put(in, TARGET, 0, i, (double)rule.ignore_index);
}

static void all_ignored(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, TARGET, (double)rule_of(c).ignore_index);
}

static void few_rows(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    count_few_rows(loss_inputs_of(in, c));
}

/* G is about d_loss over the count, and must fit in f16. */
static void loss_scaled(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, D_LOSS, ug_int(c, REDUCTION) == MEAN && ug_int(c, ROWS) >= 8 ? 65536 : 256);
}

static void long_vocab_sum(ug_inputs *in, const ug_case *c)
{
    ug_fill_constant(in, D_LOSS, 1);
    ug_fill_constant(in, WEIGHT, 0.125);
    for (int64_t i = 0; i < ug_int(c, HIDDEN); i++)
        ug_put(in, WEIGHT, 0, i, -1);
}

static void long_row_sum(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_constant(in, D_LOSS, 1);
    ug_fill_constant(in, X, 1);
}

static const ug_pattern patterns[] = {
    {"normal", "x and the scaled logits of deviation 1, and no row ignored", normal, true},
    {"confident", "the target's probability is nearly 1, so its gradient cancels", confident},
    {"shifted", "logits near 1000 or -1000; targets first, last and at tile edges", shifted},
    {"few_classes", "three logits a row hold all the mass, so a dropped one shows", few_classes},
    {"rising", "logits that rise or fall along the row, for an online softmax", rising},
    {"sparse", "x has three terms a row, at tile edges, so a dropped one shows", sparse},
    {"cancelling", "exact logits, whose sums have a large first and last term", cancelling, false, needs_three_terms},
    {"ignored", "a third of the rows ignored, and an uneven d_loss", ignored},
    {"mostly_ignored", "nine rows in ten ignored, the first half among them", mostly_ignored},
    {"all_ignored", "every row ignored: the loss is 0", all_ignored},
    {"few_rows", "only rows at tile edges count, so a dropped one shows", few_rows},
    {"loss_scaled", "d_loss is 65536, as under f16 loss scaling; 256 unless it is a mean of 8 rows or more",
     loss_scaled},
    {"long_vocab_sum", "d_x is one large term and many small ones, which a sum kept in T loses", long_vocab_sum},
    {"long_row_sum", "all rows are alike, so a d_weight that is summed in T stalls", long_row_sum},
    {0},
};

const ug_op ug_op_linear_cross_entropy = {
    .size = sizeof(ug_op),
    .name = "linear_cross_entropy",
    .doc = "cross_entropy of the logits x weight' + bias: a model's head and its loss in one",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .extent = extent,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
    .links = links,
    .effort = effort,
};

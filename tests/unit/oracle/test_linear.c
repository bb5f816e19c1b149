/* swiglu_mlp and linear_cross_entropy against kernels on an emulated tensor core. Honest ones take every rounding that
 * their contract allows, and must pass on every pattern. Each fault must fail on the pattern that is meant for it. */
#include "sample.h"
#include "tensor_core.h"

typedef enum fault {
    HONEST,
    DROPPED_TERM, /* in the products whose sums have the length of one dim */
    NARROW_SUM,   /* likewise */
    TRANSPOSED_WEIGHT,
    SLOPE_IS_SIGMOID,
    OPEN_CLAMP, /* no gradient at equality */
    BIAS_NOT_SCALED,
    COUNTS_IGNORED,
    ONLY_THE_TARGET /* d_x lacks the softmax */
} fault;

typedef struct kernel {
    const sample *s;
    const char *contract;
    fault fault;
    const char *dim;
} kernel;

static double param(const kernel *k, const char *name)
{
    return ug_float(&k->s->c, ug_find_param(k->s->c.op, name, &(ug_error){0}));
}

static bool keeps(const kernel *k, const char *contract)
{
    return strncmp(k->contract, contract, strlen(contract)) == 0;
}

static matrix input(const kernel *k, const char *name)
{
    return matrix_of(tensor_of(k->s, name));
}

static double in_t(const kernel *k, double x)
{
    return ug_round_to((float)x, k->s->c.dtype);
}

static matrix stored(const kernel *k, matrix x)
{
    return rounded(x, k->s->c.dtype);
}

static matrix times(const kernel *k, matrix a, matrix b, const char *dim)
{
    tensor_core core = k->s->c.dtype == UG_F16 ? V100 : A100;
    const bool here = k->dim && strcmp(k->dim, dim) == 0;
    core.tf32 = keeps(k, "tf32");
    core.drops_last = here && k->fault == DROPPED_TERM;
    core.kept_in = here && k->fault == NARROW_SUM ? k->s->c.dtype : UG_NO_DTYPE;
    return multiply(core, k->s->c.dtype, a, b);
}

typedef struct gated {
    double h, d_gate, d_up;
} gated;

static gated gate_one(const kernel *k, double gate, double up, double d_h)
{
    const double limit = param(k, "limit") > 0 ? param(k, "limit") : INFINITY, alpha = param(k, "alpha");
    const double g = fmin(gate, limit), u = fmax(fmin(up, limit), -limit) + param(k, "up_offset");
    const double s = (float)(1 / (1 + exp(-alpha * g))), passes_to = k->fault == OPEN_CLAMP ? limit - 1e-9 : limit;
    const double a = keeps(k, "eager") ? in_t(k, g * s) : g * s, d_a = keeps(k, "eager") ? in_t(k, d_h * u) : d_h * u;
    const double slope = k->fault == SLOPE_IS_SIGMOID ? s : s * (1 + alpha * g * (1 - s));
    return (gated){in_t(k, a * u), in_t(k, d_a * slope * (gate <= passes_to)),
                   in_t(k, d_h * a * (fabs(up) <= passes_to))};
}

static void run_mlp(const kernel *k)
{
    const bool eager = keeps(k, "eager");
    const matrix x = input(k, "x"), d_y = input(k, "d_y"), w_gate = input(k, "w_gate"), w_up = input(k, "w_up");
    const matrix w_down = k->fault == TRANSPOSED_WEIGHT ? turned(input(k, "w_down")) : input(k, "w_down");
    const matrix gate = times(k, x, turned(w_gate), "hidden"), up = times(k, x, turned(w_up), "hidden");
    const matrix d_h = times(k, d_y, w_down, "hidden");
    const matrix h = stored(k, gate), d_gate = stored(k, gate), d_up = stored(k, up);
    UG_EACH_ENTRY (h, i, j) {
        const double d = eager ? in_t(k, *at(d_h, i, j)) : *at(d_h, i, j);
        const gated backward = gate_one(k, *at(d_gate, i, j), *at(d_up, i, j), d);
        *at(h, i, j) = eager ? backward.h : gate_one(k, *at(gate, i, j), *at(up, i, j), d).h;
        *at(d_gate, i, j) = backward.d_gate;
        *at(d_up, i, j) = backward.d_up;
    }
    const matrix left = times(k, d_gate, w_gate, "width"), right = times(k, d_up, w_up, "width");
    store_matrix(tensor_of(k->s, "y"), times(k, h, turned(w_down), "width"));
    store_matrix(tensor_of(k->s, "d_x"), eager ? added(stored(k, left), stored(k, right)) : added(left, right));
    store_matrix(tensor_of(k->s, "d_w_gate"), times(k, turned(d_gate), x, "rows"));
    store_matrix(tensor_of(k->s, "d_w_up"), times(k, turned(d_up), x, "rows"));
    store_matrix(tensor_of(k->s, "d_w_down"), times(k, turned(d_y), h, "rows"));
}

static matrix scaled_logits(const kernel *k)
{
    const double scale = param(k, "logit_scale");
    matrix a = times(k, input(k, "x"), turned(input(k, "weight")), "hidden");
    if (param(k, "bias")) {
        const matrix bias = input(k, "bias");
        UG_EACH_ENTRY (bias, i, j)
            *at(bias, i, j) /= k->fault == BIAS_NOT_SCALED ? scale : 1;
        a = added(keeps(k, "default") ? a : stored(k, a), bias);
    }
    a = stored(k, a);
    UG_EACH_ENTRY (a, i, j)
        *at(a, i, j) = keeps(k, "unfused") ? in_t(k, *at(a, i, j) * scale) : *at(a, i, j) * scale;
    return a;
}

/* Replaces a row of scaled logits with G, and gives its loss. */
static double soften(const kernel *k, matrix row, int64_t target, double share, double d_loss)
{
    const double scale = param(k, "logit_scale");
    double top = -INFINITY, sum = 0;
    UG_EACH_ENTRY (row, i, j)
        top = fmax(top, *at(row, i, j));
    UG_EACH_ENTRY (row, i, j)
        sum += exp(*at(row, i, j) - top);
    const double lse = (float)(top + log(sum)), loss = lse - *at(row, 0, target);
    UG_EACH_ENTRY (row, i, j) {
        const double g = (k->fault == ONLY_THE_TARGET ? 0 : exp(*at(row, i, j) - lse)) - (j == target);
        if (keeps(k, "liger"))
            *at(row, i, j) = in_t(k, in_t(k, g * share) * in_t(k, d_loss)) * scale;
        else
            *at(row, i, j) = in_t(k, (keeps(k, "unfused") ? in_t(k, g * share * d_loss) : g * share * d_loss) * scale);
    }
    return loss * share;
}

static matrix over_rows(const kernel *k, matrix g, matrix x)
{
    if (!keeps(k, "liger"))
        return times(k, turned(g), x, "rows");
    const double least = ceil((double)g.rows / ceil((double)g.cols / param(k, "hidden")));
    const int64_t chunk = (int64_t)exp2(ceil(log2(least)));
    matrix sum = new_matrix(g.cols, x.cols);
    for (int64_t first = 0; first < g.rows; first += chunk) {
        sum = added(sum, stored(k, times(k, turned(rows_of(g, first, chunk)), rows_of(x, first, chunk), "rows")));
        sum = keeps(k, "liger_f32") ? sum : stored(k, sum);
    }
    return sum;
}

static void store_gradient(const kernel *k, const char *name, matrix x, double late_factor)
{
    x = stored(k, x);
    UG_EACH_ENTRY (x, i, j)
        *at(x, i, j) = (float)(*at(x, i, j) * late_factor);
    store_matrix(tensor_of(k->s, name), x);
}

static void run_head(const kernel *k)
{
    const matrix g = scaled_logits(k), target = input(k, "target"), d_loss = input(k, "d_loss");
    const bool is_mean = param(k, "reduction") == 0, per_row = param(k, "reduction") == 2;
    const bool late = keeps(k, "liger") && !per_row;
    const matrix loss = new_matrix(per_row ? g.rows : 1, 1), ones = new_matrix(g.rows, 1);
    double count = 0;
    UG_EACH_ENTRY (target, i, j)
        count += *at(target, i, j) >= 0 || k->fault == COUNTS_IGNORED;
    for (int64_t i = 0; i < g.rows; i++) {
        const double class = *at(target, 0, i), share = class < 0 ? 0 : is_mean ? 1 / count : 1;
        *at(loss, per_row ? i : 0, 0) +=
            soften(k, rows_of(g, i, 1), (int64_t)fmax(class, 0), share, late ? 1 : *at(d_loss, 0, per_row ? i : 0));
        *at(ones, i, 0) = 1;
    }
    const double factor = late ? *d_loss.data : 1;
    store_matrix(tensor_of(k->s, "loss"), loss);
    store_gradient(k, "d_x", times(k, g, input(k, "weight"), "vocab"), factor);
    store_gradient(k, "d_weight", over_rows(k, g, input(k, "x")), factor);
    if (param(k, "bias"))
        store_gradient(k, "d_bias", over_rows(k, g, ones), factor);
}

static bool passes_as(sample *s, const char *contract, fault kind, const char *dim)
{
    (strcmp(s->c.op->name, "swiglu_mlp") == 0 ? run_mlp : run_head)(&(kernel){s, contract, kind, dim});
    forget_matrices();
    return passes(s);
}

static void must_pass(ug_case c, const char *contract, uint64_t seed)
{
    sample *s = sample_new(c, contract, seed);
    const bool passed = passes_as(s, contract, HONEST, NULL);
    for (int t = 0; !passed && c.op->tensors[t].name; t++) {
        const ug_score *score = &s->candidate.scores[t];
        if (score->failed || score->spread_used > 1 || score->judged < score->elements)
            fail_msg("%s under %s, seed %d: %s uses %g of its budget and %g of its spread", ug_case_id(&c), contract,
                     (int)seed, c.op->tensors[t].name, score->budget_used, score->spread_used);
    }
    sample_free(s);
}

static const char *const dtypes[] = {"bf16", "f16", "f32"};

TEST(honest_kernels_pass_on_every_pattern)
{
    static const char *const shapes[] = {
        "swiglu_mlp %s normal rows=5 hidden=19 width=21",
        "swiglu_mlp %s normal rows=3 hidden=8 width=15 limit=2 alpha=1.702 up_offset=1",
        "linear_cross_entropy %s normal rows=9 hidden=5 vocab=37 bias=true",
        "linear_cross_entropy %s normal rows=5 hidden=9 vocab=12 bias=true reduction=none logit_scale=0.25",
    };
    int turn = 0;
    for (int i = 0; i < UG_COUNT(shapes); i++) {
        for (ug_case c = case_from(shapes[i], "bf16"); c.pattern->name; c.pattern++) {
            for (const ug_contract *contract = c.op->contracts; !ug_case_unfit(&c) && contract->name; contract++) {
                c.dtype = strcmp(contract->name, "tf32") == 0 || turn % 5 == 4 ? UG_F32
                          : turn % 5 % 2                                       ? UG_F16
                                                                               : UG_BF16;
                must_pass(c, contract->name, (uint64_t)turn++);
            }
        }
    }
}

/* Where many outputs share a few roundings, or a running sum stalls, the errors are far from independent. */
TEST(the_spread_test_raises_no_false_alarm_on_thin_shapes)
{
    static const char *const shapes[] = {
        "swiglu_mlp %s normal rows=1 hidden=200 width=1",
        "swiglu_mlp %s normal rows=1 hidden=100 width=3",
        "swiglu_mlp %s normal rows=30 hidden=1 width=30",
        "linear_cross_entropy %s normal rows=1 hidden=200 vocab=2",
        "linear_cross_entropy %s normal rows=3 hidden=30 vocab=40 bias=true",
        "linear_cross_entropy %s normal rows=30 hidden=1 vocab=60 bias=true",
    };
    for (int i = 0; i < 3 * UG_COUNT(shapes); i++) {
        const ug_case c = case_from(shapes[i / 3], dtypes[i % 3]);
        for (const ug_contract *contract = c.op->contracts; contract->name; contract++)
            must_pass(c, contract->name, (uint64_t)i);
    }
}

/* Under the loosest contract of each op, or the loosest that does not allow it. */
TEST(each_fault_fails_on_its_pattern)
{
#define MLP(text) "swiglu_mlp bf16 " text, "eager"
#define HEAD(text) "linear_cross_entropy bf16 " text, "liger"
    static const struct {
        const char *text, *contract;
        fault fault;
        const char *dim;
    } faults[] = {
        {MLP("sparse rows=2 hidden=4097 width=3"), DROPPED_TERM, "hidden"},
        {MLP("sparse_width rows=2 hidden=3 width=4097"), DROPPED_TERM, "width"},
        {MLP("few_rows rows=4097 hidden=3 width=2"), DROPPED_TERM, "rows"},
        {MLP("normal rows=8 hidden=16 width=520"), DROPPED_TERM, "width"},
        {MLP("cancelling rows=2 hidden=40 width=3"), NARROW_SUM, "hidden"},
        {MLP("integers rows=4 hidden=8 width=100"), NARROW_SUM, "width"},
        {MLP("integers rows=100 hidden=8 width=4"), NARROW_SUM, "rows"},
        {MLP("one_sign rows=8192 hidden=1 width=1"), NARROW_SUM, "rows"},
        {MLP("normal rows=3 hidden=16 width=16"), TRANSPOSED_WEIGHT},
        {MLP("normal rows=3 hidden=16 width=16"), SLOPE_IS_SIGMOID},
        {MLP("at_limit rows=3 hidden=4 width=7 limit=7"), OPEN_CLAMP},
        {HEAD("sparse rows=2 hidden=4097 vocab=3"), DROPPED_TERM, "hidden"},
        {HEAD("few_classes rows=2 hidden=4 vocab=4097"), DROPPED_TERM, "vocab"},
        {HEAD("few_rows rows=4097 hidden=3 vocab=3"), DROPPED_TERM, "rows"},
        {HEAD("cancelling rows=2 hidden=40 vocab=3"), NARROW_SUM, "hidden"},
        {HEAD("long_vocab_sum rows=1 hidden=1 vocab=512"), NARROW_SUM, "vocab"},
        {"linear_cross_entropy bf16 long_row_sum rows=4096 hidden=1 vocab=3", "unfused", NARROW_SUM, "rows"},
        {HEAD("normal rows=3 hidden=8 vocab=9 bias=true logit_scale=0.0625"), BIAS_NOT_SCALED},
        {HEAD("ignored rows=9 hidden=8 vocab=9"), COUNTS_IGNORED},
        {HEAD("normal rows=3 hidden=8 vocab=500"), ONLY_THE_TARGET},
    };
    for (int i = 0; i < UG_COUNT(faults); i++) {
        sample *s = sample_new(case_from("%s", faults[i].text), faults[i].contract, 1);
        if (!passes_as(s, faults[i].contract, HONEST, NULL))
            fail_msg("the twin of fault %d fails on %s", i, faults[i].text);
        if (passes_as(s, faults[i].contract, faults[i].fault, faults[i].dim))
            fail_msg("fault %d passes on %s", i, faults[i].text);
        sample_free(s);
    }
}

TEST(only_liger_admits_a_running_sum_in_t)
{
    const ug_case c = case_from("linear_cross_entropy bf16 long_row_sum rows=300 hidden=1 vocab=300 reduction=sum");
    for (int loose = 0; loose < 2; loose++) {
        sample *s = sample_new(c, loose ? "liger" : "liger_f32", 0);
        assert_int_equal(passes_as(s, "liger", HONEST, NULL), loose);
        assert_near(ug_tensor_get(tensor_of(s, "d_weight"), 0), -256, 0);
        sample_free(s);
    }
}

TEST(the_head_has_its_known_values)
{
    sample *s = sample_new(case_from("linear_cross_entropy bf16 long_vocab_sum rows=2 hidden=1 vocab=512"), NULL, 0);
    set_values(s, "target", (double[]){-100, 0});
    evaluate(s, UG_MPFR);
    assert_near(exact_of(s, "loss", 0), log(512), 1e-14);
    assert_near(exact_of(s, "d_x", 1), 1.125 * 511 / 512, 1e-14);
    assert_true(exact_of(s, "d_x", 0) == 0 && budget_of(s, "d_x", 0) == 0);

    ug_error error;
    ug_tensor_set(tensor_of(s, "x"), 0, NAN);
    assert_false(s->c.op->check_inputs(&s->c, s->inputs, &error));
    assert_contains(error.message, "element 0 of x is nan");
    sample_free(s);
}

/* The lse is then estimated, and every gradient sampled. */
TEST(shortcuts_pass_the_honest_and_fail_the_faulty)
{
    static const char *const cases[][2] = {{"swiglu_mlp bf16 normal rows=90 hidden=8 width=80", "width"},
                                           {"linear_cross_entropy bf16 ignored rows=90 hidden=8 vocab=80 bias=true "
                                            "reduction=none",
                                            "hidden"}};
    for (int i = 0; i < UG_COUNT(cases); i++) {
        sample *s = sample_new(case_from("%s", cases[i][0]), NULL, 0);
        s->trial.most_work = 1;
        assert_true(passes_as(s, s->trial.terms.contract->name, HONEST, NULL));
        assert_int_equal(score_of(s, "d_x")->unsampled, (90 - 64) * 8);
        assert_int_equal(score_of(s, i ? "d_weight" : "d_w_down")->unsampled, (80 - 64) * 8);
        assert_false(passes_as(s, s->trial.terms.contract->name, DROPPED_TERM, cases[i][1]));
        sample_free(s);
    }
}

TEST(mpfr_is_the_default_only_where_there_is_little_work)
{
    static const char *const cases[][2] = {{"swiglu_mlp bf16 normal rows=4 hidden=8 width=16", "mpfr"},
                                           {"swiglu_mlp bf16 normal rows=8192 hidden=4096 width=14336", "fast"},
                                           {"linear_cross_entropy bf16 normal rows=512 hidden=1 vocab=512", "fast"}};
    for (int i = 0; i < UG_COUNT(cases); i++) {
        const ug_case c = case_from("%s", cases[i][0]);
        assert_string_equal(ug_trial_engine(&(ug_trial){&c}), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(honest_kernels_pass_on_every_pattern),
        cmocka_unit_test(the_spread_test_raises_no_false_alarm_on_thin_shapes),
        cmocka_unit_test(each_fault_fails_on_its_pattern),
        cmocka_unit_test(only_liger_admits_a_running_sum_in_t),
        cmocka_unit_test(the_head_has_its_known_values),
        cmocka_unit_test(shortcuts_pass_the_honest_and_fail_the_faulty),
        cmocka_unit_test(mpfr_is_the_default_only_where_there_is_little_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

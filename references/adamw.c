/* One step of Adam, on p = master if there is one and else param. With g = grad grad_scale and a decay d,
 *
 *     m' = beta1 m + (1 - beta1) g        v' = beta2 v + (1 - beta2) g^2        c = 1 - beta^step
 *     p' = p - lr ((m' / c1) / (sqrt(v' / c2) + eps) + d p)
 *
 * Unless it is decoupled, d p joins g instead. A list of tensors lies end to end, so its sizes change no value. */
#include <ulpgate/reference.h>

#include <math.h>

enum {
    N,
    LR,
    BETA1,
    BETA2,
    EPS,
    WEIGHT_DECAY,
    GRAD_SCALE,
    STEP,
    BIAS_CORRECTION,
    DECOUPLED,
    NOOP,
    MASTER_WEIGHTS,
    GRAD_DTYPE,
    MOMENT_DTYPE,
    TENSORS,
    SPLIT
};
enum { PARAM, GRAD, M, V, MASTER, SIZES, NEW_PARAM, NEW_M, NEW_V, NEW_MASTER };
enum { AT_TIES_AWAY };
enum { RAGGED, EVEN, LONE };
enum { CHUNK = 2048 };

/* An f32 times this is past any tie of a narrower format, and short of the next f32. */
#define PAST_A_TIE (1 + 0x1p-30)

static const ug_param params[] = {
    [N] = {"n", UG_DIM},
    [LR] = {"lr", UG_FLOAT, 1e-3, "the learning rate"},
    [BETA1] = {"beta1", UG_FLOAT, 0.9, "the share of m that is kept"},
    [BETA2] = {"beta2", UG_FLOAT, 0.999, "the share of v that is kept"},
    [EPS] = {"eps", UG_FLOAT, 1e-8, "added to the root of the corrected v"},
    [WEIGHT_DECAY] = {"weight_decay", UG_FLOAT, 0, "times lr, the share of p that a step takes away"},
    [GRAD_SCALE] = {"grad_scale", UG_FLOAT, 1, "multiplies grad: the inverse of a loss scale"},
    [STEP] = {"step", UG_INT, 1, "counts this step"},
    [BIAS_CORRECTION] = {"bias_correction", UG_BOOL, true, "divide each moment by 1 - beta^step"},
    [DECOUPLED] = {"decoupled", UG_BOOL, true, "false: weight_decay p joins the gradient, as in Adam"},
    [NOOP] = {"noop", UG_BOOL, false, "a skipped step: every output is its input, bit for bit"},
    [MASTER_WEIGHTS] = {"master_weights", UG_BOOL, false, "step an f32 master, and round it to new_param"},
    [GRAD_DTYPE] = {"grad_dtype", UG_CHOICE, .choices = (const char *const[]){"T", "bf16", "f16", "f32", NULL}},
    [MOMENT_DTYPE] = {"moment_dtype", UG_CHOICE, .choices = (const char *const[]){"f32", "bf16", NULL}},
    [TENSORS] = {"tensors", UG_INT, 0, "if not 0, the n elements are a list of this many tensors, end to end"},
    [SPLIT] = {"split", UG_CHOICE, RAGGED,
               "their sizes: seeded, with the last and every third empty; equal; all in one",
               (const char *const[]){"ragged", "even", "lone", NULL}},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [PARAM] = {"param", UG_INPUT, UG_T, "n"},
    [GRAD] = {"grad", UG_INPUT, UG_NO_DTYPE, "n"},
    [M] = {"m", UG_INPUT, UG_NO_DTYPE, "n"},
    [V] = {"v", UG_INPUT, UG_NO_DTYPE, "n"},
    [MASTER] = {"master", UG_INPUT, UG_F32, "n"},
    [SIZES] = {"sizes", UG_INPUT, UG_I64, "tensors"},
    [NEW_PARAM] = {"new_param", UG_OUTPUT, UG_T, "n"},
    [NEW_M] = {"new_m", UG_OUTPUT, UG_NO_DTYPE, "n"},
    [NEW_V] = {"new_v", UG_OUTPUT, UG_NO_DTYPE, "n"},
    [NEW_MASTER] = {"new_master", UG_OUTPUT, UG_F32, "n"},
    {0},
};

static const ug_link links[] = {
    {"master_weights", "master new_master"},
    {"grad_dtype", "grad", UG_SETS_DTYPE},
    {"moment_dtype", "m v new_m new_v", UG_SETS_DTYPE},
    {"tensors", "sizes"},
    {"split", "sizes", UG_SETS_CONTENTS},
    {0},
};

static const ug_point points[] = {
    [AT_TIES_AWAY] = {"ties_away", "param and new_param are their masters with ties rounded away from zero"},
    {0},
};

static const char *needs_bf16_and_master(const ug_case *c)
{
    return c->dtype == UG_BF16 && ug_int(c, MASTER_WEIGHTS) ? NULL : "remainder is for bf16 with master_weights";
}

static const ug_contract contracts[] = {
    {"f32", "f32 throughout, the scalars too; the update takes the moments before they are rounded"},
    {"remainder",
     "as f32, with the master kept as param and 16 more bits; TransformerEngine's store_param_remainders",
     {[AT_TIES_AWAY] = UG_BF16},
     needs_bf16_and_master},
    {0},
};

/* Scalars are doubles, which a kernel may round before it subtracts them from 1. */
static ug_val scalar(ug_ref *r, int param)
{
    return ug_constant(r, ug_case_in(r)->params[param]);
}

static ug_val one_minus(ug_ref *r, ug_val x)
{
    return ug_sub(r, ug_constant(r, 1), x);
}

static ug_val blend(ug_ref *r, int beta, ug_val old, ug_val new)
{
    return ug_add(r, ug_mul(r, scalar(r, beta), old), ug_mul(r, one_minus(r, scalar(r, beta)), new));
}

static ug_val corrected(ug_ref *r, int beta, ug_val moment)
{
    if (!ug_int(ug_case_in(r), BIAS_CORRECTION))
        return moment;
    return ug_div(r, moment, one_minus(r, ug_pow(r, scalar(r, beta), scalar(r, STEP))));
}

static ug_val gradient(ug_ref *r, ug_span at, ug_val p)
{
    const ug_case *c = ug_case_in(r);
    ug_val g = ug_load_flat(r, GRAD, at);
    if (c->params[GRAD_SCALE] != 1) /* or divided by the loss scale, which is one more rounding */
        g = ug_reworked(r, ug_mul(r, g, scalar(r, GRAD_SCALE)), 1);
    return ug_int(c, DECOUPLED) ? g : ug_add(r, g, ug_mul(r, scalar(r, WEIGHT_DECAY), p));
}

/* A NaN that a formula makes is void, but infinity over infinity is here NaN in every kernel. */
static ug_val nan_where_infinite(ug_ref *r, ug_span at, ug_val x)
{
    const int64_t count = at.end - at.begin;
    double factors[CHUNK];
    bool any = false;
    ug_tensor_read(ug_input(r, GRAD), at.begin, count, factors);
    for (int64_t i = 0; i < count; i++) {
        any |= isinf(factors[i]);
        factors[i] = isinf(factors[i]) ? NAN : 1;
    }
    return any ? ug_mul(r, x, ug_values(r, factors, count)) : x;
}

static ug_val stepped(ug_ref *r, ug_val p, ug_val update)
{
    const ug_case *c = ug_case_in(r);
    ug_val lr = scalar(r, LR), decay = ug_constant(r, ug_int(c, DECOUPLED) ? c->params[WEIGHT_DECAY] : 0);
    ug_val together = ug_sub(r, p, ug_mul(r, lr, ug_add(r, update, ug_mul(r, decay, p))));
    if (ug_peek(r, decay) == 0)
        return together;
    ug_val shrunk = ug_mul(r, p, one_minus(r, ug_mul(r, lr, decay)));
    return ug_either(r, together, ug_sub(r, shrunk, ug_mul(r, lr, update)));
}

/* An f32 master, as the contract rounds it to T. */
static void round_master(ug_ref *r, const ug_tensor *master, ug_span at, double *values)
{
    const double nudge = ug_allows(r, AT_TIES_AWAY) ? PAST_A_TIE : 1;
    const ug_tensor narrow = {(float[CHUNK]){0}, ug_case_in(r)->dtype, 1, {CHUNK}};
    const int64_t count = at.end - at.begin;
    ug_tensor_read(master, at.begin, count, values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)values[i] * nudge;
    ug_tensor_write(&narrow, 0, count, values);
    ug_tensor_read(&narrow, 0, count, values);
}

static void require_rounded_master(ug_ref *r, ug_span at)
{
    double wanted[CHUNK], given[CHUNK];
    round_master(r, ug_input(r, MASTER), at, wanted);
    ug_tensor_read(ug_input(r, PARAM), at.begin, at.end - at.begin, given);
    for (int64_t i = 0; i < at.end - at.begin; i++)
        if (given[i] != wanted[i] && !isnan(wanted[i]))
            ug_refuse(r, "param must be master with ties rounded away from zero, but param[%lld] is %.9g, not %.9g",
                      (long long)at.begin + i, given[i], wanted[i]);
}

/* The context is the kernel's new_master, if that is known. */
static void step_elements(ug_ref *r, ug_span at)
{
    const bool has_master = ug_int(ug_case_in(r), MASTER_WEIGHTS);
    ug_val p = ug_load_flat(r, has_master ? MASTER : PARAM, at), m = ug_load_flat(r, M, at), g = gradient(r, at, p);
    ug_val towards_g = ug_add(r, m, ug_mul(r, one_minus(r, scalar(r, BETA1)), ug_sub(r, g, m)));
    ug_val new_m = ug_either(r, blend(r, BETA1, m, g), towards_g);
    ug_val new_v = blend(r, BETA2, ug_load_flat(r, V, at), ug_mul(r, g, g));
    ug_val root = ug_add(r, ug_sqrt(r, corrected(r, BETA2, new_v)), scalar(r, EPS));
    ug_val new_p = stepped(r, p, ug_div(r, nan_where_infinite(r, at, corrected(r, BETA1, new_m)), root));
    ug_expect_flat(r, NEW_M, at, ug_may_spoil(r, new_m)); /* as g - beta g, or by a lerp from g */
    ug_expect_flat(r, NEW_V, at, ug_may_spoil(r, new_v));
    if (has_master)
        ug_expect_flat(r, NEW_MASTER, at, new_p);
    if (ug_allows(r, AT_TIES_AWAY))
        require_rounded_master(r, at);
    if (ug_context(r)) {
        double own[CHUNK];
        round_master(r, ug_context(r), at, own);
        new_p = ug_values(r, own, at.end - at.begin);
    }
    ug_expect_flat(r, NEW_PARAM, at, new_p);
}

static void keep_elements(ug_ref *r, ug_span at)
{
    static const int pairs[][2] = {{PARAM, NEW_PARAM}, {M, NEW_M}, {V, NEW_V}, {MASTER, NEW_MASTER}};
    double values[CHUNK];
    for (int i = 0; i < UG_COUNT(pairs) && ug_present(ug_input(r, pairs[i][0])); i++) {
        ug_tensor_read(ug_input(r, pairs[i][0]), at.begin, at.end - at.begin, values);
        ug_expect_flat(r, pairs[i][1], at, ug_values(r, values, at.end - at.begin));
    }
}

/* A new_master that was saved in 16 bits no longer says what it was. */
static void reference(ug_ref *r, const ug_case *c)
{
    const ug_tensor *own = ug_int(c, MASTER_WEIGHTS) && !ug_int(c, NOOP) ? ug_stored(r, NEW_MASTER) : NULL;
    ug_stage(r, ug_int(c, N), CHUNK, ug_int(c, NOOP) ? keep_elements : step_elements,
             own && ug_dtype_bytes(own->dtype) >= 4 ? own : NULL);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    for (int beta = BETA1; beta <= BETA2; beta++)
        if (!(c->params[beta] >= 0 && c->params[beta] < 1))
            return ug_fail(error, "%s must be in [0, 1), but is %g", params[beta].name, c->params[beta]);
    if (c->params[STEP] < 1)
        return ug_fail(error, "step counts this step, so it must be at least 1, but is %g", c->params[STEP]);
    return c->params[EPS] >= 0 || ug_fail(error, "eps must not be negative, but is %g", c->params[EPS]);
}

static bool check_sizes(const ug_case *c, const ug_tensor *sizes, ug_error *error)
{
    double total = 0;
    for (int64_t i = 0; i < ug_int(c, TENSORS); i++) {
        if (ug_tensor_get(sizes, i) < 0)
            return ug_fail(error, "sizes must not be negative, but sizes[%lld] is", (long long)i);
        total += ug_tensor_get(sizes, i);
    }
    return total == c->params[N] || ug_fail(error, "sizes add up to %.0f, but n is %.0f", total, c->params[N]);
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    double v[CHUNK];
    for (int64_t first = 0; first < ug_int(c, N); first += CHUNK) {
        const int64_t count = ug_int(c, N) - first < CHUNK ? ug_int(c, N) - first : CHUNK;
        ug_tensor_read(&inputs[V], first, count, v);
        for (int64_t i = 0; i < count; i++)
            if (v[i] < 0)
                return ug_fail(error, "v must not be negative, but v[%lld] is %g", (long long)first + i, v[i]);
    }
    return !ug_present(&inputs[SIZES]) || check_sizes(c, &inputs[SIZES], error);
}

/* With a master, param is written and not read. A skipped step, in place, reads only its flag. */
static ug_work least_work(const ug_case *c, const ug_tensor *t)
{
    if (ug_int(c, NOOP))
        return (ug_work){4, 0};
    const int64_t both_ways = 2 * ug_tensor_bytes(&t[M]) + ug_tensor_bytes(&t[ug_present(&t[MASTER]) ? MASTER : PARAM]);
    const int64_t one_way = ug_tensor_bytes(&t[GRAD]) + (ug_present(&t[MASTER]) ? ug_tensor_bytes(&t[PARAM]) : 0);
    return (ug_work){(double)(2 * both_ways + one_way), 15 * c->params[N]};
}

/* Each tensor takes some of what is left, and the last that may takes the rest. */
static void fill_sizes(ug_inputs *in, const ug_case *c)
{
    const int64_t count = ug_int(c, TENSORS), split = ug_int(c, SPLIT);
    const int64_t last = split == EVEN ? count - 1 : split == LONE ? count / 2 : count - 1 - (count > 1);
    int64_t left = ug_int(c, N);
    for (int64_t i = 0; i <= last && i < count; i++) {
        const int64_t share = left / (last - i + 1);
        const int64_t ragged = split == RAGGED && i % 3 ? ug_draw(in, 2 * share + 1) : 0;
        const int64_t size = i == last || split == EVEN ? share : ragged;
        ug_put(in, SIZES, 0, i, (double)size);
        left -= size;
    }
}

/* So that every pattern suits the contract `remainder`. */
static void round_param(ug_inputs *in, const ug_case *c)
{
    if (ug_int(c, MASTER_WEIGHTS))
        ug_fill_scaled(in, PARAM, MASTER, PAST_A_TIE);
}

static int stepped_tensor(const ug_case *c)
{
    return ug_int(c, MASTER_WEIGHTS) ? MASTER : PARAM;
}

static void fill_weights(ug_inputs *in, const ug_case *c, double mean, double deviation)
{
    ug_fill_normal(in, stepped_tensor(c), mean, deviation);
    round_param(in, c);
    fill_sizes(in, c);
}

/* Gradients of this size, with the moments that they would have left. */
static void fill_gradients(ug_inputs *in, const ug_case *c, double size)
{
    ug_fill_normal(in, GRAD, 0, c->params[GRAD_SCALE] != 0 ? size / c->params[GRAD_SCALE] : size);
    ug_fill_normal(in, M, 0, size / 4);
    ug_fill_uniform(in, V, size * size / 4, 2 * size * size);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    fill_weights(in, c, 0, 0.02);
    fill_gradients(in, c, 0.01);
}

static void zero_param(ug_inputs *in, const ug_case *c)
{
    fill_sizes(in, c);
    fill_gradients(in, c, 0.01);
}

static const char *needs_eps(const ug_case *c)
{
    return c->params[EPS] >= 0x1p-40 ? NULL : "it needs an eps of at least 2^-40";
}

static void near_eps(ug_inputs *in, const ug_case *c)
{
    fill_sizes(in, c);
    ug_fill_normal(in, GRAD, 0, 2 * c->params[EPS]);
    ug_put(in, GRAD, 0, 0, c->params[EPS]);
}

static void ones(ug_inputs *in, const ug_case *c)
{
    fill_weights(in, c, 1, 0);
    ug_fill_constant(in, GRAD, 1);
}

static void decay_only(ug_inputs *in, const ug_case *c)
{
    fill_weights(in, c, 0, 1);
    ug_put(in, stepped_tensor(c), 0, ug_int(c, N) / 2, -0.0);
    ug_put(in, M, 0, ug_int(c, N) / 2, -0.0);
    round_param(in, c);
}

static void underflow(ug_inputs *in, const ug_case *c)
{
    fill_sizes(in, c);
    ug_fill_normal(in, GRAD, 0, 1e-25);
}

static bool has_f16_grad(const ug_case *c)
{
    enum { AS_T, AS_F16 = 2 };
    return ug_int(c, GRAD_DTYPE) == AS_F16 || (ug_int(c, GRAD_DTYPE) == AS_T && c->dtype == UG_F16);
}

/* v / c2 stays under 2^128, whatever beta2. */
static void large(ug_inputs *in, const ug_case *c)
{
    const double size = has_f16_grad(c) ? 65504 : 0x1p62 / fmax(fabs(c->params[GRAD_SCALE]), 1);
    normal(in, c);
    ug_fill_uniform(in, GRAD, -size, size);
}

static void cancelling(ug_inputs *in, const ug_case *c)
{
    const double beta = c->params[BETA1];
    zero_param(in, c);
    ug_fill_scaled(in, M, GRAD, -c->params[GRAD_SCALE] * (1 - beta) / fmax(beta, 0x1p-10));
}

static void not_finite(ug_inputs *in, const ug_case *c)
{
    static const double values[] = {NAN, INFINITY, -INFINITY};
    normal(in, c);
    for (int turn = 0; turn < 9 && 2 * turn < ug_int(c, N); turn++)
        ug_put(in, GRAD, 0, ug_edge(in, ug_int(c, N), turn), values[turn % 3]);
}

static const char *needs_rounded_master(const ug_case *c)
{
    return ug_int(c, MASTER_WEIGHTS) && c->dtype != UG_F32 ? needs_eps(c) : "it needs a master and 16 bits";
}

static void ties(ug_inputs *in, const ug_case *c)
{
    fill_weights(in, c, 0, 1);
    for (int64_t i = 0; i < ug_int(c, N); i++) {
        const double p = ug_get(in, PARAM, 0, i);
        ug_put(in, MASTER, 0, i, p + copysign(ug_ulp(p, c->dtype) / 2, p));
    }
    round_param(in, c);
}

static const ug_pattern patterns[] = {
    {"normal", "weights of deviation 0.02, gradients of 0.01, and moments to match", normal, true},
    {"zero_param", "p is 0, so its rounding cannot hide the update", zero_param},
    {"near_eps", "from zeros, with gradients near eps, so a misplaced eps shows", near_eps, false, needs_eps},
    {"ones", "p and grad are 1, from zero moments", ones},
    {"decay_only", "grad, m and v are 0; one p and one m are -0", decay_only, false, needs_eps},
    {"underflow", "from zeros, with gradients of 1e-25, whose squares underflow", underflow, false, needs_eps},
    {"large", "gradients of up to 2^62 (f16: 65504)", large},
    {"cancelling", "new_m cancels to nearly 0, and p is 0", cancelling},
    {"not_finite", "NaN and infinite gradients at tile edges, which spoil only their own elements", not_finite},
    {"ties", "a still master, midway between values of T", ties, false, needs_rounded_master},
    {0},
};

const ug_op ug_op_adamw = {
    .size = sizeof(ug_op),
    .name = "adamw",
    .doc = "one step of Adam with decoupled weight decay, on a flat tensor or a list of them",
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
};

/* The channels of x are q, k, v, z, b and a. On the first three, with sums that stop at the ends of t's own sequence:
 *
 *     c[t] = sum_i w[i] x[t - (W - 1) + i]        s = c sigmoid(c)        value = s
 *     r = 1 / sqrt(|s|^2 + 1e-6)                  n = r s                 R heads of query or key are copies of n
 *
 *     d_n = the sum over the copies               d_s = r (d_n - n (n . d_n)), or d_value
 *     d_c = d_s sigmoid(c) (1 + c (1 - sigmoid(c)))
 *     d_x[t] = sum_i w[i] d_c[t + (W - 1) - i]    d_w[i] = the sum over tokens of d_c[t] x[t - (W - 1) + i]
 *
 * gate = z, beta = sigmoid(b) and g = -exp(a_log) softplus(a + dt_bias). */
#include "common/gdn_pre_op.h"

#include <math.h>
#include <string.h>

enum { AT_CONV, AT_SILU, AT_D_SILU, AT_SOFTPLUS, AT_D_NORMED, AT_NORMED, AT_SAVED_CONV, AT_D_CONV, AT_RATE, AT_BETA };
enum { DECAY_F32, DECAY_T };

enum { MAX_WIDTH = 16, MAX_EXTENT = 1 << 20, TILE = 16 };
#define EPSILON 1e-6

static const char *const decay_dtypes[] = {[DECAY_F32] = "f32", [DECAY_T] = "T", NULL};

static const ug_param params[] = {
    [SEQ] = {"seq", UG_DIM},
    [BATCH] = {"batch", UG_DIM},
    [KEY_HEADS] = {"key_heads", UG_INT, 16, "of q, and of k"},
    [VALUE_HEADS] = {"value_heads", UG_INT, 32, "of v and of every output; R times key_heads"},
    [KEY_DIM] = {"key_dim", UG_INT, 128, "channels in a head of q or k"},
    [VALUE_DIM] = {"value_dim", UG_INT, 128, "channels in a head of v or z"},
    [WIDTH] = {"width", UG_INT, 4, "W: the convolution's taps; the last is the current token's"},
    [SEQUENCES] = SEQUENCE_PARAMS,
    [DECAY_DTYPE] = {"decay_dtype", UG_CHOICE, DECAY_F32, "of a_log and dt_bias", decay_dtypes},
    [COPY_GATE] = {"copy_gate", UG_BOOL, true, "false: gate is a view of z in x, so it is no output and costs nothing"},
    {0},
};

#define KEYS "batch seq value_heads key_dim"
#define VALUES "batch seq value_heads value_dim"
#define HEADS "batch seq value_heads"

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "seq batch channels"},
    [CONV_WEIGHT] = {"conv_weight", UG_INPUT, UG_T, "convolved width"},
    [A_LOG] = {"a_log", UG_INPUT, UG_NO_DTYPE, "value_heads"},
    [DT_BIAS] = {"dt_bias", UG_INPUT, UG_NO_DTYPE, "value_heads"},
    [CU_SEQLENS] = {"cu_seqlens", UG_INPUT, UG_I32, "boundaries"},
    [D_QUERY] = {"d_query", UG_UPSTREAM, UG_T, KEYS},
    [D_KEY] = {"d_key", UG_UPSTREAM, UG_T, KEYS},
    [D_VALUE] = {"d_value", UG_UPSTREAM, UG_T, VALUES},
    [D_GATE] = {"d_gate", UG_UPSTREAM, UG_T, VALUES},
    [D_BETA] = {"d_beta", UG_UPSTREAM, UG_F32, HEADS},
    [D_G] = {"d_g", UG_UPSTREAM, UG_F32, HEADS},
    [QUERY] = {"query", UG_OUTPUT, UG_T, KEYS},
    [KEY] = {"key", UG_OUTPUT, UG_T, KEYS},
    [VALUE] = {"value", UG_OUTPUT, UG_T, VALUES},
    [GATE] = {"gate", UG_OUTPUT, UG_T, VALUES},
    [BETA] = {"beta", UG_OUTPUT, UG_F32, HEADS},
    [G] = {"g", UG_OUTPUT, UG_F32, HEADS},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "seq batch channels"},
    [D_CONV_WEIGHT] = {"d_conv_weight", UG_GRADIENT, UG_T, "convolved width"},
    [D_A_LOG] = {"d_a_log", UG_GRADIENT, UG_NO_DTYPE, "value_heads"},
    [D_DT_BIAS] = {"d_dt_bias", UG_GRADIENT, UG_NO_DTYPE, "value_heads"},
    {0},
};

static const ug_link links[] = {
    SEQUENCE_LINKS, {"decay_dtype", "a_log dt_bias d_a_log d_dt_bias", UG_SETS_DTYPE}, {"copy_gate", "gate"}, {0}};

static const ug_point points[] = {
    [AT_CONV] = {"conv", "c, in the forward and in the s of the backward's norm"},
    [AT_SILU] = {"silu", "s, before the norm"},
    [AT_D_SILU] = {"d_silu", "d_s"},
    [AT_SOFTPLUS] = {"softplus", "1 + exp(a + dt_bias), which gives the softplus an absolute error"},
    [AT_D_NORMED] = {"d_normed", "d_n, once its copies are summed"},
    [AT_NORMED] = {"normed", "the n that the backward reads"},
    [AT_SAVED_CONV] = {"saved_conv", "the c of SiLU's slope"},
    [AT_D_CONV] = {"d_conv", "d_c"},
    [AT_RATE] = {"rate", "exp(a_log) and its gradient, if a_log is T"},
    [AT_BETA] = {"beta", "beta and d_beta"},
    {0},
};

#define MEGATRON [AT_CONV] = UG_T, [AT_SILU] = UG_T, [AT_D_SILU] = UG_T, [AT_SOFTPLUS] = UG_F32
#define UNFUSED                                                                                                        \
    MEGATRON, [AT_D_NORMED] = UG_T, [AT_NORMED] = UG_T, [AT_SAVED_CONV] = UG_T, [AT_D_CONV] = UG_T, [AT_RATE] = UG_T

static const ug_contract contracts[] = {
    {"default", "f32 throughout, rounded once on store; the softplus has a relative error"},
    {"megatron", "Megatron's fusion, which rounds where its unfused forward does", {MEGATRON}},
    {"unfused", "each step reads and writes T, as under autograd", {UNFUSED}},
    {"megatron_beta_t", "megatron, with beta in T as before its commit e63c2ef1bd", {MEGATRON, [AT_BETA] = UG_T}},
    {"unfused_beta_t", "unfused, with beta in T", {UNFUSED, [AT_BETA] = UG_T}},
    {0},
};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static ug_span run_of(int64_t first, int64_t count)
{
    return (ug_span){first, first + count};
}

/* Flat indices in x and d_x, and in a batch-first tensor with `per_token` elements to a token. */
static ug_span in_x(const ug_case *c, int64_t batch, int64_t token, int64_t channel, int64_t count)
{
    return run_of((token * ug_int(c, BATCH) + batch) * gdn_channels_of(c).count + channel, count);
}

static ug_span in_output(const ug_case *c, int64_t batch, int64_t token, int64_t per_token)
{
    return run_of((batch * ug_int(c, SEQ) + token) * per_token, per_token);
}

/* A convolved head. They are numbered through q, k and v. */
typedef struct head {
    int64_t channel, dim, first_copy, copies;
    int output, upstream;
} head;

static head head_of(const ug_case *c, int64_t index)
{
    const int64_t keys = ug_int(c, KEY_HEADS), copies = ug_int(c, VALUE_HEADS) / keys, dim = ug_int(c, KEY_DIM);
    if (index < 2 * keys)
        return (head){index * dim,
                      dim,
                      index % keys * copies,
                      copies,
                      index < keys ? QUERY : KEY,
                      index < keys ? D_QUERY : D_KEY};
    index -= 2 * keys;
    return (head){gdn_channels_of(c).v + index * ug_int(c, VALUE_DIM), ug_int(c, VALUE_DIM), index, 1, VALUE, D_VALUE};
}

static ug_span row_of_copy(const ug_case *c, head h, int64_t batch, int64_t token, int64_t copy)
{
    return run_of(in_output(c, batch, token, ug_int(c, VALUE_HEADS)).begin + h.first_copy + copy, 1);
}

/* A term of a short sum, or a factor of one. In another order it may meet `terms` - 2 additions before the last. */
static ug_val in_any_order(ug_ref *r, ug_val x, int64_t terms)
{
    return terms > 2 ? ug_reworked(r, x, (int)terms - 2) : x;
}

static ug_val plus(ug_ref *r, ug_val sum, ug_val term)
{
    return sum ? ug_add(r, sum, term) : term;
}

typedef struct activated {
    ug_val output, d_c;
} activated;

static activated activate(ug_ref *r, ug_val c, ug_val d_output, bool normalized)
{
    ug_val one = ug_constant(r, 1), c_kept = ug_may_round(r, AT_CONV, c), sigma = ug_sigmoid(r, c_kept);
    ug_val output = ug_mul(r, c_kept, sigma), d_s = d_output;
    if (normalized) {
        ug_val s = ug_may_round(r, AT_SILU, output), d_n = ug_may_round(r, AT_D_NORMED, d_output);
        ug_val squares = ug_add(r, ug_row_sum(r, ug_mul(r, s, s)), ug_constant(r, EPSILON));
        ug_val scale = ug_shared(r, ug_div(r, one, ug_sqrt(r, squares)));
        output = ug_mul(r, s, scale);
        ug_val n = ug_may_round(r, AT_NORMED, output), pull = ug_shared(r, ug_row_sum(r, ug_mul(r, n, d_n)));
        d_s = ug_may_round(r, AT_D_SILU, ug_mul(r, scale, ug_sub(r, d_n, ug_mul(r, n, pull))));
    }
    ug_val c_read = ug_allows(r, AT_SAVED_CONV) ? c_kept : c;
    sigma = c_read == c_kept ? sigma : ug_sigmoid(r, c_read);
    ug_val slope = ug_mul(r, sigma, ug_add(r, one, ug_mul(r, c_read, ug_sub(r, one, sigma))));
    return (activated){output, ug_may_round(r, AT_D_CONV, ug_mul(r, d_s, slope))};
}

/* A stage takes as many heads as there are totals for their taps. Each call is one of them on a tile of tokens. */
typedef struct group {
    int64_t first_head, heads, tiles;
} group;

static void convolve_tile(ug_ref *r, ug_span call)
{
    const ug_case *c = ug_case_in(r);
    const group *g = ug_context(r);
    const int64_t seq = ug_int(c, SEQ), width = ug_int(c, WIDTH), member = call.begin % g->heads;
    const int64_t batch = call.begin / g->heads / g->tiles, first = call.begin / g->heads % g->tiles * TILE;
    const int64_t end = least(first + TILE, seq), beyond = least(end + width - 1, seq);
    const head h = head_of(c, g->first_head + member);

    ug_val weights = ug_load_flat(r, CONV_WEIGHT, run_of(h.channel * width, h.dim * width)), by_lag[MAX_WIDTH] = {0};
    for (int64_t lag = 0; lag < width; lag++)
        by_lag[lag] = in_any_order(r, ug_columns(r, weights, width - 1 - lag, h.dim, width), width);
    ug_val inputs[TILE + 2 * MAX_WIDTH] = {0}, *x = inputs + MAX_WIDTH, d_x[TILE] = {0}; /* both from `first` */
    for (int64_t t = first - least(width - 1, first); t < beyond; t++)
        x[t - first] = ug_load_flat(r, X, in_x(c, batch, t, h.channel, h.dim));

    for (int64_t t = first; t < beyond; t++) {
        const int64_t reach = least(width - 1, t - sequence_around(ug_input(r, CU_SEQLENS), seq, t).begin);
        ug_val conv = NULL, d_output = NULL;
        for (int64_t lag = 0; lag <= reach; lag++)
            conv = plus(r, conv, ug_mul(r, by_lag[lag], x[t - lag - first]));
        for (int64_t copy = 0; copy < h.copies; copy++) {
            ug_val d_copy = ug_load(r, h.upstream, row_of_copy(c, h, batch, t, copy));
            d_output = plus(r, d_output, in_any_order(r, d_copy, h.copies));
        }
        const activated a = activate(r, conv, d_output, h.output != VALUE);
        for (int64_t copy = 0; t < end && copy < h.copies; copy++)
            ug_expect(r, h.output, row_of_copy(c, h, batch, t, copy), a.output);
        for (int64_t lag = 0, at = t - first; lag <= reach; lag++, at--) {
            if (at >= 0 && first + at < end)
                d_x[at] = plus(r, d_x[at], ug_mul(r, by_lag[lag], a.d_c));
            if (t < end)
                ug_accumulate(r, (int)(member * width + lag), ug_mul(r, a.d_c, x[at]));
        }
    }
    for (int64_t t = first; t < end; t++)
        ug_expect_flat(r, D_X, in_x(c, batch, t, h.channel, h.dim), d_x[t - first]);
}

static void convolve_heads(ug_ref *r, const ug_case *c, const group *g)
{
    const int64_t width = ug_int(c, WIDTH);
    ug_stage(r, ug_int(c, BATCH) * g->tiles * g->heads, 1, convolve_tile, g);
    for (int64_t member = 0; member < g->heads; member++) {
        const head h = head_of(c, g->first_head + member);
        ug_val taps = NULL;
        for (int64_t lag = 0; lag < width; lag++) {
            ug_val tap = ug_transpose(r, ug_total(r, (int)(member * width + lag)));
            taps = taps ? ug_join(r, tap, taps) : tap;
        }
        ug_expect(r, D_CONV_WEIGHT, run_of(h.channel, h.dim), taps);
    }
}

/* max(p, 0) + ln(1 + e), with e = exp(-|p|). The logarithm is 2 atanh(e / (2 + e)) as a series, which keeps a relative
 * error however small e is. A kernel may instead take log1p(exp(p)): three roundings of p, a sum and a logarithm. */
static ug_val softplus(ug_ref *r, ug_val p)
{
    enum { TERMS = 18, DIRECT_ROUNDINGS = 8, THRESHOLD = 20 }; /* 9^-18 is below f64's precision */
    ug_val above = ug_clamp(r, p, 0, INFINITY), e = ug_exp(r, ug_sub(r, ug_clamp(r, p, -INFINITY, 0), above));
    ug_val z = ug_div(r, e, ug_add(r, ug_constant(r, 2), e)), square = ug_mul(r, z, z), series = NULL;
    for (int k = TERMS - 1; k >= 0; k--)
        series = plus(r, series ? ug_mul(r, series, square) : NULL, ug_constant(r, 2.0 / (2 * k + 1)));
    ug_val relative = ug_reworked(r, ug_add(r, above, ug_mul(r, z, series)), DIRECT_ROUNDINGS);
    if (!ug_allows(r, AT_SOFTPLUS))
        return relative;
    ug_val sum = ug_add(r, ug_constant(r, 1), ug_exp(r, ug_clamp(r, p, -INFINITY, THRESHOLD)));
    return ug_either(r, relative, ug_log(r, sum));
}

static ug_val as_rate(ug_ref *r, ug_val x)
{
    return ug_case_in(r)->params[DECAY_DTYPE] == DECAY_T ? ug_shared(r, ug_may_round(r, AT_RATE, x)) : x;
}

/* With the signs of its zeros. */
static void expect_copy(ug_ref *r, int to, ug_span there, int from, ug_span here)
{
    double values[256];
    for (int64_t done = 0; done < here.end - here.begin; done += UG_COUNT(values)) {
        const int64_t count = least(UG_COUNT(values), here.end - here.begin - done);
        ug_tensor_read(ug_input(r, from), here.begin + done, count, values);
        ug_expect_flat(r, to, run_of(there.begin + done, count), ug_values(r, values, count));
    }
}

static void gate_token(ug_ref *r, ug_span call)
{
    const ug_case *c = ug_case_in(r);
    const gdn_channels at = gdn_channels_of(c);
    const int64_t batch = call.begin / ug_int(c, SEQ), t = call.begin % ug_int(c, SEQ), heads = ug_int(c, VALUE_HEADS);
    const ug_span z = in_x(c, batch, t, at.z, at.b - at.z), gate = in_output(c, batch, t, at.b - at.z);
    if (ug_int(c, COPY_GATE))
        expect_copy(r, GATE, gate, X, z);
    expect_copy(r, D_X, z, D_GATE, gate);

    const ug_span b = in_x(c, batch, t, at.b, heads), a = in_x(c, batch, t, at.a, heads);
    ug_val beta = ug_may_round(r, AT_BETA, ug_sigmoid(r, ug_load_flat(r, X, b)));
    ug_val d_beta = ug_may_round(r, AT_BETA, ug_load(r, D_BETA, call));
    ug_expect(r, BETA, call, beta);
    ug_expect_flat(r, D_X, b, ug_mul(r, d_beta, ug_mul(r, beta, ug_sub(r, ug_constant(r, 1), beta))));

    ug_val rate = ug_mul(r, ug_constant(r, -1), as_rate(r, ug_exp(r, ug_load(r, A_LOG, UG_ALL))));
    ug_val p = ug_add(r, ug_load_flat(r, X, a), ug_load(r, DT_BIAS, UG_ALL)), d_g = ug_load(r, D_G, call);
    ug_val g = ug_mul(r, rate, softplus(r, p)), d_a = ug_mul(r, ug_mul(r, d_g, rate), ug_sigmoid(r, p));
    ug_expect(r, G, call, g);
    ug_expect_flat(r, D_X, a, d_a);
    ug_accumulate(r, D_A_LOG, ug_mul(r, d_g, g));
    ug_accumulate(r, D_DT_BIAS, d_a);
}

static void reference(ug_ref *r, const ug_case *c)
{
    const int64_t heads = 2 * ug_int(c, KEY_HEADS) + ug_int(c, VALUE_HEADS), most = UG_MAX_TENSORS / ug_int(c, WIDTH);
    for (int64_t first = 0; first < heads; first += most)
        convolve_heads(r, c, &(group){first, least(most, heads - first), (ug_int(c, SEQ) + TILE - 1) / TILE});

    ug_stage(r, ug_int(c, BATCH) * ug_int(c, SEQ), 1, gate_token, NULL);
    ug_val d_a_log = ug_total(r, D_A_LOG);
    /* Autograd rounds the gradient of exp(a_log), which differs from d_a_log by a factor that is no power of two. */
    if (c->params[DECAY_DTYPE] == DECAY_T && ug_allows(r, AT_RATE)) {
        ug_val rate = ug_exp(r, ug_load(r, A_LOG, UG_ALL));
        d_a_log = ug_mul(r, as_rate(r, ug_div(r, d_a_log, rate)), rate);
    }
    ug_expect(r, D_A_LOG, UG_ALL, d_a_log);
    ug_expect(r, D_DT_BIAS, UG_ALL, ug_total(r, D_DT_BIAS));
}

static int64_t extent(const ug_case *c, const char *axis)
{
    if (strcmp(axis, "boundaries") == 0)
        return num_boundaries(c, SEQUENCES);
    return strcmp(axis, "channels") == 0 ? gdn_channels_of(c).count : gdn_channels_of(c).z;
}

static void take_extent(ug_case *c, int param, const bool *stated, const ug_tensor *tensor, int from_last)
{
    if (!stated[param] && ug_present(tensor) && tensor->rank > from_last)
        c->params[param] = (double)tensor->shape[tensor->rank - 1 - from_last];
}

/* The heads' sizes come from any tensor that has them, and key_heads from what they leave of the convolved channels. */
static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    static const int keys[] = {D_KEY, D_QUERY, KEY, QUERY}, values[] = {D_GATE, D_VALUE, GATE, VALUE};
    infer_sequences(c, SEQUENCES, &saved[CU_SEQLENS], stated);
    take_extent(c, VALUE_HEADS, stated, &saved[A_LOG], 0);
    take_extent(c, WIDTH, stated, &saved[CONV_WEIGHT], 0);
    for (int i = 0; i < UG_COUNT(keys); i++) {
        take_extent(c, KEY_DIM, stated, &saved[keys[i]], 0);
        take_extent(c, VALUE_DIM, stated, &saved[values[i]], 0);
    }
    if (stated[KEY_HEADS] || saved[CONV_WEIGHT].rank < 2 || c->params[KEY_DIM] < 1)
        return;
    const double left = (double)ug_tensor_rows(&saved[CONV_WEIGHT]) - c->params[VALUE_HEADS] * c->params[VALUE_DIM];
    const double heads = left / (2 * c->params[KEY_DIM]);
    if (heads >= 1 && heads == floor(heads))
        c->params[KEY_HEADS] = heads;
}

static bool check_params(const ug_case *c, ug_error *error)
{
    for (int param = KEY_HEADS; param <= WIDTH; param++) {
        const int most = param == WIDTH ? MAX_WIDTH : MAX_EXTENT;
        if (c->params[param] < 1 || c->params[param] > most)
            return ug_fail(error, "%s must be in [1, %d], but is %.0f", params[param].name, most, c->params[param]);
    }
    if (ug_int(c, VALUE_HEADS) % ug_int(c, KEY_HEADS))
        return ug_fail(error, "value_heads must be a multiple of key_heads, but they are %.0f and %.0f",
                       c->params[VALUE_HEADS], c->params[KEY_HEADS]);
    return check_packing(c, SEQUENCES, ug_int(c, BATCH), ug_int(c, SEQ), error);
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    return check_boundaries(&inputs[CU_SEQLENS], ug_int(c, SEQ), error);
}

/* The recurrence lies between the passes, so they cannot be fused. Each reads x but for z. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double x = (double)ug_tensor_bytes(&inputs[X]), z = (double)ug_tensor_bytes(&inputs[D_GATE]);
    double outputs = 0;
    for (int t = D_QUERY; t <= D_G; t++)
        outputs += (double)ug_tensor_bytes(&inputs[t]);
    const double forward = x + outputs - (ug_int(c, COPY_GATE) ? 0 : 2 * z), backward = 2 * x - z + outputs;
    const double convolved = c->params[SEQ] * c->params[BATCH] * (double)gdn_channels_of(c).z;
    return (ug_work){forward + backward, 4 * (2 * c->params[WIDTH] + 6) * convolved};
}

const ug_op ug_op_gdn_pre = {
    .size = sizeof(ug_op),
    .name = "gdn_pre",
    .doc = "a gated delta net from its input projection to its recurrence: causal convolution, SiLU, L2 norm and gates",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = gdn_pre_patterns,
    .extent = extent,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
    .links = links,
    .infer = infer,
    .shapes = "channels are q and k (key_heads x key_dim each), v and z (value_heads x value_dim each), b and a\n"
              "(value_heads each). convolved is those of q, k and v. boundaries is sequences + 1.\n",
};

/* Pair i of each head turns by the angle position * theta^(-2i / d) * (1 - ramp + ramp / factor), and is scaled by A:
 *
 *     (y1, y2) = A (x1 cos - x2 sin, x2 cos + x1 sin)
 *
 * d_x is d_y turned the other way. YaRN's ramp rises from 0 to 1 between the pairs that make beta_fast and beta_slow
 * turns in original_length positions. */
#include <ulpgate/reference.h>

#include <math.h>

enum {
    TOKENS,
    HEADS,
    HEAD_DIM,
    ROTARY_DIM,
    LAYOUT,
    THETA,
    FACTOR,
    ORIGINAL_LENGTH,
    BETA_FAST,
    BETA_SLOW,
    ATTENTION_FACTOR,
    TRUNCATE
};
enum { X, POSITIONS, D_Y, Y, D_X };
enum { HALF, INTERLEAVED };
enum { AT_TABLE, AT_PRODUCT };

enum { LAST_POSITION = 1 << 24 }; /* f32 holds every integer up to here */

static const char *const layouts[] = {[HALF] = "half", [INTERLEAVED] = "interleaved", NULL};

static const ug_param params[] = {
    [TOKENS] = {"tokens", UG_DIM},
    [HEADS] = {"heads", UG_DIM},
    [HEAD_DIM] = {"head_dim", UG_DIM},
    [ROTARY_DIM] = {"rotary_dim", UG_INT, 0, "d: the elements of a head that turn; the rest are copied; 0 is head_dim"},
    [LAYOUT] = {"layout", UG_CHOICE, HALF, "pair i is elements (i, i + d/2), or (2i, 2i + 1)", layouts},
    [THETA] = {"theta", UG_FLOAT, 10000, "the base of the frequencies"},
    [FACTOR] = {"factor", UG_FLOAT, 1, "YaRN's stretch of the slow pairs; 1 is off"},
    [ORIGINAL_LENGTH] = {"original_length", UG_FLOAT, 4096, "YaRN: the context before it was stretched"},
    [BETA_FAST] = {"beta_fast", UG_FLOAT, 32, "YaRN: pairs that make more turns than this in it are not stretched"},
    [BETA_SLOW] = {"beta_slow", UG_FLOAT, 1, "YaRN: pairs that make fewer are stretched in full"},
    [ATTENTION_FACTOR] = {"attention_factor", UG_FLOAT, 0, "A: scales cos and sin; 0 is 1 + 0.1 ln(factor)"},
    [TRUNCATE] = {"truncate", UG_BOOL, true, "YaRN: the ramp starts and ends on whole pairs"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "tokens heads head_dim"},
    [POSITIONS] = {"positions", UG_INPUT, UG_I64, "tokens"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "tokens heads head_dim"},
    [Y] = {"y", UG_OUTPUT, UG_T, "tokens heads head_dim"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "tokens heads head_dim"},
    {0},
};

static const ug_point points[] = {
    [AT_TABLE] = {"table", "A cos and A sin; never the angle or its factors"},
    [AT_PRODUCT] = {"product", "each of their products with an element"},
    {0},
};

static const ug_contract contracts[] = {
    {"eager", "tables and arithmetic in T: Hugging Face, Liger, Megatron", {[AT_TABLE] = UG_T, [AT_PRODUCT] = UG_T}},
    {"f32", "f32 throughout, rounded once on store; TransformerEngine"},
    {0},
};

static int64_t rotary_dim(const ug_case *c)
{
    return ug_int(c, ROTARY_DIM) ? ug_int(c, ROTARY_DIM) : ug_int(c, HEAD_DIM);
}

/* Which pair makes that many turns. Models work this out on the host, in f64. */
static double pair_of(const ug_case *c, double turns)
{
    return (double)rotary_dim(c) * log(ug_float(c, ORIGINAL_LENGTH) / (2 * M_PI * turns)) /
           (2 * log(ug_float(c, THETA)));
}

static ug_val stretch(ug_ref *r, const ug_case *c, ug_val pair)
{
    const double fast = pair_of(c, ug_float(c, BETA_FAST)), slow = pair_of(c, ug_float(c, BETA_SLOW));
    const double low = fmax(ug_int(c, TRUNCATE) ? floor(fast) : fast, 0);
    const double high = fmin(ug_int(c, TRUNCATE) ? ceil(slow) : slow, (double)rotary_dim(c) - 1);
    ug_val length = high == low ? ug_constant(r, 0.001) : ug_sub(r, ug_constant(r, high), ug_constant(r, low));
    ug_val ramp = ug_clamp(r, ug_div(r, ug_sub(r, pair, ug_constant(r, low)), length), 0, 1);
    return ug_add(r, ug_sub(r, ug_constant(r, 1), ramp), ug_div(r, ramp, ug_scalar(r, FACTOR)));
}

/* The power may also be taken as 1 / theta^(2i / d), or as an exponential of -2i / d times a logarithm. */
static ug_val frequencies(ug_ref *r, const ug_case *c)
{
    enum { RECIPROCAL_ROUNDINGS = 4, LOGARITHM_ROUNDINGS = 8 };
    const int64_t pairs = rotary_dim(c) / 2;
    ug_val pair = ug_iota(r, pairs);
    ug_val exponent = ug_reworked(r, ug_div(r, pair, ug_constant(r, -(double)pairs)), LOGARITHM_ROUNDINGS);
    ug_val plain = ug_reworked(r, ug_pow(r, ug_scalar(r, THETA), exponent), RECIPROCAL_ROUNDINGS);
    return ug_float(c, FACTOR) == 1 ? plain : ug_mul(r, plain, stretch(r, c, pair));
}

/* One row, which all of a token's heads share. */
static ug_val table_of(ug_ref *r, const ug_case *c, ug_val wave)
{
    const double given = ug_float(c, ATTENTION_FACTOR), scale = given ? given : 1 + 0.1 * log(ug_float(c, FACTOR));
    ug_val scaled = scale == 1 ? wave : ug_mul(r, wave, ug_reworked(r, ug_constant(r, scale), given ? 0 : 4));
    return ug_columns(r, ug_shared(r, ug_may_round(r, AT_TABLE, scaled)), 0, rotary_dim(c) / 2, 1);
}

static ug_val product(ug_ref *r, ug_val x, ug_val table)
{
    return ug_may_round(r, AT_PRODUCT, ug_mul(r, x, table));
}

static ug_val turned(ug_ref *r, ug_val x, ug_val cosine, ug_val sine, bool forward)
{
    const ug_case *c = ug_case_in(r);
    const int64_t d = rotary_dim(c), rest = ug_int(c, HEAD_DIM) - d;
    const bool half = ug_int(c, LAYOUT) == HALF;
    ug_val x1 = ug_columns(r, x, 0, d / 2, half ? 1 : 2), x2 = ug_columns(r, x, half ? d / 2 : 1, d / 2, half ? 1 : 2);
    ug_val y1 = (forward ? ug_sub : ug_add)(r, product(r, x1, cosine), product(r, x2, sine));
    ug_val y2 = (forward ? ug_add : ug_sub)(r, product(r, x2, cosine), product(r, x1, sine));
    ug_val y = half ? ug_join(r, y1, y2) : ug_interleave(r, y1, y2);
    return rest ? ug_join(r, y, ug_columns(r, x, d, rest, 1)) : y;
}

static void turn_token(ug_ref *r, ug_span heads)
{
    const ug_case *c = ug_case_in(r);
    const int64_t token = heads.begin / ug_int(c, HEADS);
    ug_val angle = ug_mul(r, ug_load(r, POSITIONS, (ug_span){token, token + 1}), frequencies(r, c));
    ug_val cosine = table_of(r, c, ug_cos(r, angle)), sine = table_of(r, c, ug_sin(r, angle));
    ug_expect(r, Y, heads, turned(r, ug_load(r, X, heads), cosine, sine, true));
    ug_expect(r, D_X, heads, turned(r, ug_load(r, D_Y, heads), cosine, sine, false));
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, TOKENS) * ug_int(c, HEADS), ug_int(c, HEADS), turn_token, NULL);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    const long long d = rotary_dim(c), head_dim = ug_int(c, HEAD_DIM);
    if (d < 0 || d > head_dim || d % 2)
        return ug_fail(error, "rotary_dim must be even and in [2, head_dim], but is %lld of %lld", d, head_dim);
    if (ug_float(c, THETA) <= 1)
        return ug_fail(error, "theta must be above 1, but is %g", c->params[THETA]);
    if (ug_float(c, FACTOR) < 1)
        return ug_fail(error, "factor must be at least 1, but is %g", c->params[FACTOR]);
    for (int param = ORIGINAL_LENGTH; param <= BETA_SLOW; param++)
        if (ug_float(c, param) <= 0)
            return ug_fail(error, "%s must be positive, but is %g", params[param].name, c->params[param]);
    return c->params[ATTENTION_FACTOR] >= 0 ||
           ug_fail(error, "attention_factor must not be negative, but is %g", c->params[ATTENTION_FACTOR]);
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++) {
        const double position = ug_tensor_get(&inputs[POSITIONS], token);
        if (position < 0 || position > LAST_POSITION)
            return ug_fail(error, "positions[%lld] is %.0f, but must be in [0, 2^24]", (long long)token, position);
    }
    return true;
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){4 * (double)ug_tensor_bytes(&inputs[X]), 6 * (double)ug_tensor_count(&inputs[X])};
}

static void at_zero(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_normal(in, X, 0, 1);
    ug_fill_normal(in, D_Y, 0, 1);
}

/* The seeded start shows a kernel that keeps its table from one launch to the next. */
static void normal(ug_inputs *in, const ug_case *c)
{
    enum { SEQUENCE = 8192 };
    const int64_t start = ug_draw(in, 64);
    at_zero(in, c);
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++)
        ug_put(in, POSITIONS, 0, token, (double)((start + token) % SEQUENCE));
}

static void far(ug_inputs *in, const ug_case *c)
{
    static const double positions[] = {257, 131071, 2049, 4095, 32769, 65537, 1048577, LAST_POSITION};
    at_zero(in, c);
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++)
        ug_put(in, POSITIONS, 0, token, positions[token % UG_COUNT(positions)]);
}

static void packed(ug_inputs *in, const ug_case *c)
{
    at_zero(in, c);
    for (int64_t token = 0, position = 1; token < ug_int(c, TOKENS); token++) {
        const int64_t next[] = {position + 1, position + 1, position, 0, ug_draw(in, 4096)};
        ug_put(in, POSITIONS, 0, token, (double)position);
        position = next[token % UG_COUNT(next)];
    }
}

static void unit(ug_inputs *in, const ug_case *c)
{
    const int64_t pairs = rotary_dim(c) / 2;
    const bool half = ug_int(c, LAYOUT) == HALF;
    for (int64_t token = 0; token < ug_int(c, TOKENS); token++)
        ug_put(in, POSITIONS, 0, token, (double)(257 + token % 4096));
    for (int64_t row = 0; row < ug_int(c, TOKENS) * ug_int(c, HEADS); row++) {
        for (int64_t pair = 0; pair < pairs; pair++) {
            ug_put(in, X, row, half ? pair : 2 * pair, 1);
            ug_put(in, D_Y, row, half ? pair + pairs : 2 * pair + 1, 1);
        }
    }
}

static void one_nan(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_put(in, X, 0, ug_int(c, HEAD_DIM) - 1, NAN);
    ug_put(in, D_Y, 0, 0, NAN);
}

static const ug_pattern patterns[] = {
    {"normal", "x and d_y of deviation 1, in sequences of 8192 positions", normal, true},
    {"at_zero", "every position is 0, so y = A x", at_zero},
    {"far", "positions that bf16 and f16 cannot hold, from 257 to 2^24", far},
    {"packed", "positions that repeat, restart and jump, as in a packed batch", packed},
    {"unit", "each pair is (1, 0), from position 257, so y is the table itself", unit},
    {"nan", "one NaN each way, which spoils at most its pair", one_nan},
    {0},
};

const ug_op ug_op_rope = {
    .size = sizeof(ug_op),
    .name = "rope",
    .doc =
        "the rotary embedding of q or of k, with YaRN: each pair of a head turns by its position times its frequency",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
};

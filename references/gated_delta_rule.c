/* The recurrence of a gated delta net. For each sequence and head, with a state S of key_dim x value_dim:
 *
 *     P = exp(g) S        delta = v - P' k        S = P + beta k delta'        y = scale S' q
 *
 * The mathematics is in common/delta_by_tokens.c and common/delta_by_chunks.c, and the contract picks one. */
#include "common/delta_rule.h"
#include "common/sequences.h"

#include <math.h>
#include <stdlib.h>

/* A chunk's matrices are held whole. */
enum { LARGEST_CHUNK = 1024 };

static const ug_param params[] = {
    [BATCH] = {"batch", UG_DIM},
    [SEQ] = {"seq", UG_DIM},
    [HEADS] = {"heads", UG_DIM},
    [KEY_DIM] = {"key_dim", UG_DIM},
    [VALUE_DIM] = {"value_dim", UG_DIM},
    [SCALE] = {"scale", UG_FLOAT, 0, "of y; 0 means 1 / sqrt(key_dim)"},
    [CHUNK] = {"chunk", UG_INT, 64, "tokens in a chunk; only the chunked contracts read it"},
    SEQUENCE_PARAMS,
    [HAS_INITIAL] = {"initial_state", UG_BOOL, false, "whether one is given; otherwise it is 0"},
    [HAS_FINAL] = {"final_state", UG_BOOL, false, "whether it is an output"},
    [BACKWARD] = {"backward", UG_BOOL, true, "false leaves out all gradients, for a kernel that has only a forward"},
    {0},
};

#define KEYS "batch seq heads key_dim"
#define VALUES "batch seq heads value_dim"
#define GATES "batch seq heads"
#define STATES "states heads key_dim value_dim"

static const ug_tensor_spec tensors[] = {
    [QUERY] = {"query", UG_INPUT, UG_T, KEYS},
    [KEY] = {"key", UG_INPUT, UG_T, KEYS},
    [VALUE] = {"value", UG_INPUT, UG_T, VALUES},
    [BETA] = {"beta", UG_INPUT, UG_F32, GATES},
    [G] = {"g", UG_INPUT, UG_F32, GATES},
    [CU_SEQLENS] = {"cu_seqlens", UG_INPUT, UG_I32, "boundaries"},
    [INITIAL_STATE] = {"initial_state", UG_INPUT, UG_F32, STATES},
    [Y] = {"y", UG_OUTPUT, UG_T, VALUES},
    [FINAL_STATE] = {"final_state", UG_OUTPUT, UG_F32, STATES},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, VALUES},
    [D_FINAL_STATE] = {"d_final_state", UG_UPSTREAM, UG_F32, STATES, .zero_if_absent = true},
    [D_QUERY] = {"d_query", UG_GRADIENT, UG_T, KEYS},
    [D_KEY] = {"d_key", UG_GRADIENT, UG_T, KEYS},
    [D_VALUE] = {"d_value", UG_GRADIENT, UG_T, VALUES},
    [D_BETA] = {"d_beta", UG_GRADIENT, UG_F32, GATES},
    [D_G] = {"d_g", UG_GRADIENT, UG_F32, GATES},
    [D_INITIAL_STATE] = {"d_initial_state", UG_GRADIENT, UG_F32, STATES},
    {0},
};

static const ug_link links[] = {
    SEQUENCE_LINKS,
    {"initial_state", "initial_state d_initial_state", UG_SETS_PRESENCE},
    {"final_state", "final_state d_final_state", UG_SETS_PRESENCE},
    {0},
};

static const ug_point points[] = {
    [AT_CHUNKS] = {"chunks", "the steps of the chunk formulas, in place of the recurrence's"},
    [AT_OPERANDS] = {"operands", "each operand of a matrix product"},
    [AT_PARTS] = {"parts", "U, the part of d_Delta that comes from y, and three partial sums of d_key"},
    [AT_STATE_TERMS] = {"state_terms", "the products of S and D that d_g adds up"},
    [AT_TF32] = {"cut_operands", "f32 operands, the inverse's among them, which may also be truncated"},
    {0},
};

static const ug_contract contracts[] = {
    {"default", "the recurrence in f32, a token at a time"},
    {"chunked_f32", "the chunk formulas in f32", {[AT_CHUNKS] = UG_F32}},
    {"chunked",
     "the chunk formulas on tensor cores, as in flash-linear-attention; the carried S and D stay f32",
     {[AT_CHUNKS] = UG_F32, [AT_OPERANDS] = UG_T, [AT_PARTS] = UG_T, [AT_STATE_TERMS] = UG_T, [AT_TF32] = UG_TF32}},
    {0},
};

static int64_t extent(const ug_case *c, const char *axis)
{
    if (axis[0] == 'b')
        return num_boundaries(c, SEQUENCES);
    return ug_int(c, SEQUENCES) > 0 ? ug_int(c, SEQUENCES) : ug_int(c, BATCH);
}

static ug_dtype dtype_of(const ug_case *c, int tensor)
{
    return tensor < D_Y || ug_int(c, BACKWARD) ? tensors[tensor].dtype : UG_NO_DTYPE;
}

static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    bool gradients = false;
    for (int t = D_QUERY; t <= D_INITIAL_STATE; t++)
        gradients |= ug_present(&saved[t]);
    infer_sequences(c, SEQUENCES, &saved[CU_SEQLENS], stated);
    if (!ug_present(&saved[D_Y]))
        c->params[BACKWARD] = gradients;
}

static bool check_params(const ug_case *c, ug_error *error)
{
    if (ug_int(c, CHUNK) < 1 || ug_int(c, CHUNK) > LARGEST_CHUNK)
        return ug_fail(error, "chunk must be from 1 to %d, but is %g", LARGEST_CHUNK, c->params[CHUNK]);
    return check_packing(c, SEQUENCES, ug_int(c, BATCH), ug_int(c, SEQ), error);
}

typedef struct place {
    long long entry, token, head;
} place;

static place place_of(const ug_case *c, int64_t row)
{
    const int64_t heads = ug_int(c, HEADS), seq = ug_int(c, SEQ);
    return (place){row / heads / seq, row / heads % seq, row % heads};
}

/* The sum of the squares of some elements. It is finite if they all are. */
static double squares_of(const ug_tensor *tensor, int64_t first, int64_t count)
{
    double values[256], sum = 0;
    for (int64_t done = 0; done < count; done += UG_COUNT(values)) {
        const int64_t n = count - done < UG_COUNT(values) ? count - done : UG_COUNT(values);
        ug_tensor_read(tensor, first + done, n, values);
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < n; i++)
            sum += values[i] * values[i];
    }
    return sum;
}

/* A chunk spreads a NaN to the tokens before it, and the recurrence does not. */
static bool check_finite(const ug_tensor *inputs, int t, ug_error *error)
{
    if (!ug_present(&inputs[t]) || isfinite(squares_of(&inputs[t], 0, ug_tensor_count(&inputs[t]))))
        return true;
    long long index = 0;
    while (isfinite(ug_tensor_get(&inputs[t], index)))
        index++;
    return ug_fail(error, "%s must be finite, but its element %lld is %g", tensors[t].name, index,
                   ug_tensor_get(&inputs[t], index));
}

/* Rounding a unit key to T moves its squared norm by up to an ulp of 1. */
static bool check_token(const ug_case *c, const ug_tensor *inputs, int64_t row, ug_error *error)
{
    const double g = ug_tensor_get(&inputs[G], row), beta = ug_tensor_get(&inputs[BETA], row);
    const double gain = beta * squares_of(&inputs[KEY], row * ug_int(c, KEY_DIM), ug_int(c, KEY_DIM));
    if (g <= 0 && gain >= 0 && gain <= 2 * (1 + 2 * ug_ulp(1, c->dtype) + 0x1p-16))
        return true;
    const place at = place_of(c, row);
    if (g > 0)
        return ug_fail(error, "g[%lld, %lld, %lld] is %g, but above 0 the state would grow; g is the log of the decay",
                       at.entry, at.token, at.head, g);
    return ug_fail(error,
                   "beta |key|^2 is %g at [%lld, %lld, %lld], but outside [0, 2] the state could grow; are the keys "
                   "normalised?",
                   gain, at.entry, at.token, at.head);
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    bool ok = check_boundaries(&inputs[CU_SEQLENS], ug_int(c, SEQ), error);
    for (int t = 0; ok && tensors[t].name; t++)
        ok = !ug_is_input(&tensors[t]) || check_finite(inputs, t, error);
    const int64_t rows = ug_tensor_count(&inputs[G]);
    for (int64_t row = 0; ok && row < rows; row++)
        ok = check_token(c, inputs, row, error);
    return ok;
}

static double token_heads(const ug_case *c)
{
    return c->params[BATCH] * c->params[SEQ] * c->params[HEADS];
}

/* Each tensor moves once, and the backward reads the forward's inputs again. */
static ug_work least_work(const ug_case *c, const ug_tensor *all)
{
    const bool backward = ug_int(c, BACKWARD);
    ug_work work = {0, (backward ? 7 + 15 : 7) * token_heads(c) * c->params[KEY_DIM] * c->params[VALUE_DIM]};
    for (int t = 0; tensors[t].name; t++)
        if (ug_present(&all[t]))
            work.bytes += (backward && tensors[t].role == UG_INPUT ? 2 : 1) * (double)ug_tensor_bytes(&all[t]);
    return work;
}

static double effort(const ug_case *c)
{
    return token_heads(c) * fmax(delta_token_work(c, false), delta_token_work(c, true)) / 100;
}

const ug_op ug_op_gated_delta_rule = {
    .size = sizeof(ug_op),
    .name = "gated_delta_rule",
    .doc = "The recurrence of a gated delta net: a state that decays, and that each token corrects along its key",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = delta_patterns,
    .extent = extent,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = delta_reference,
    .links = links,
    .effort = effort,
    .dtype_of = dtype_of,
    .infer = infer,
    .shapes =
        "states is the number of sequences: batch, or `sequences` if they are packed. boundaries is one more.\n"
        "With backward=false there is no d_ tensor. Saved tensors may leave out d_final_state, which is then 0.\n",
};

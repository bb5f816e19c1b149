/* FP8 codes with f32 scales: one for the tensor, from its amax now or from a history of them, or one for each block. */
#include "common/quantizer.h"
#include "common/quantizer_inputs.h"

#include <float.h>
#include <stdlib.h>

enum { ROWS, COLS, FORMAT, DIRECTION, SCALING, POW2, AMAX_EPS, MARGIN, AMAX_ALGO, HISTORY, HAS_NOOP };
enum { X, NOOP, ENCODE_SCALE, AMAX_HISTORY };
enum { OF_ALL, MOST_RECENT };

static const char *const amax_algos[] = {"max", "most_recent", NULL};

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [COLS] = {"cols", UG_DIM},
    [FORMAT] = {"format", UG_CHOICE, 0, "of the codes", fp8_format_names},
    [DIRECTION] = DIRECTION_PARAM,
    [SCALING] = SCALING_PARAM,
    [POW2] = {"pow2", UG_BOOL, UG_AUTOMATIC, "scales are powers of two; auto is true for blocks"},
    [AMAX_EPS] = {"amax_eps", UG_FLOAT, 0, "the least amax that a scale is made from"},
    [MARGIN] = {"margin", UG_INT, 0, "delayed: the next scale leaves room of 2^margin"},
    [AMAX_ALGO] = {"amax_algo", UG_CHOICE, OF_ALL, "delayed: which amax of the history gives it", amax_algos},
    [HISTORY] = {"history", UG_INT, 16, "delayed: the length of that history"},
    [HAS_NOOP] = NOOP_PARAM,
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows cols"},
    [NOOP] = {"noop", UG_INPUT, UG_F32, ""},
    [ENCODE_SCALE] = {"encode_scale", UG_INPUT, UG_F32, ""},
    [AMAX_HISTORY] = {"amax_history", UG_INPUT, UG_F32, "history"},
    CODES_AND_SCALES(UG_OUTPUT, UG_F32, ""),
    TENSOR_SCALES(UG_OUTPUT, ""),
    CODES_AND_SCALES(UG_OUTPUT, UG_F32, "_col"),
    TENSOR_SCALES(UG_OUTPUT, "_col"),
    {"new_encode_scale", UG_OUTPUT, UG_F32, ""},
    {"new_amax_history", UG_OUTPUT, UG_F32, "history"},
    {0},
};

static const ug_link links[] = {{"noop", "noop"}, {0}};

static const ug_contract contracts[] = {{"default", "q = cast(x * S), and the scale is 1 / S, each one f32 operation"},
                                        {0}};

static double pow2_for_blocks(const ug_case *c, int param)
{
    (void)param;
    return ug_int(c, SCALING) >= BLOCKS_1X128;
}

static bool check_params(const ug_case *c, ug_error *error)
{
    if (c->params[AMAX_EPS] < 0)
        return ug_fail(error, "amax_eps must not be negative");
    if (c->params[MARGIN] < 0 || c->params[MARGIN] > 126)
        return ug_fail(error, "margin must be in [0, 126]");
    return c->params[HISTORY] >= 1 || ug_fail(error, "history must be at least 1");
}

/* What turns an amax into S. */
typedef struct recipe {
    float amax_eps, on_overflow;
    bool pow2;
    const ug_tensor *delayed; /* S itself, or NULL */
} recipe;

static float multiplier_for(const recipe *how, float largest, float amax)
{
    if (how->delayed)
        return (float)ug_tensor_get(how->delayed, 0);
    const float a = fmaxf(amax, how->amax_eps);
    const float ratio = a == 0 || isinf(a) ? 1 : largest / a, s = isinf(ratio) ? how->on_overflow : ratio;
    return how->pow2 ? float_with(float_bits(s) & 0xFF800000) : s;
}

static block_scale scale_of(const quantizer *z, int64_t row, block_peak peak)
{
    const float s = multiplier_for(z->context, z->b.format->largest, z->amaxes ? amax_for(z, row) : peak.amax);
    return (block_scale){float_bits(1 / s), s, 1 / s};
}

static float history_at(ug_ref *r, int64_t i)
{
    return (float)ug_tensor_get(ug_input(r, AMAX_HISTORY), i);
}

/* The amax enters at the front. The history then turns by one, and its front is cleared for the next step. */
static void expect_update(ug_ref *r, const ug_case *c, float largest, float amax)
{
    const int64_t length = ug_int(c, HISTORY);
    const float latest = fmaxf(history_at(r, 0), amax);
    float a = latest;
    for (int64_t i = 0; i < length; i++) {
        const float entry = i == 0 ? 0 : i + 1 < length ? history_at(r, i + 1) : latest;
        ug_expect_bits(r, tensor_named(c, "new_amax_history", false), &(ug_bits){0, i, 1, 1, .bits = &entry});
        if (ug_int(c, AMAX_ALGO) == OF_ALL)
            a = fmaxf(a, history_at(r, i));
    }
    const float next = a > 0 && isfinite(a) ? fminf(ldexpf(largest, -(int)ug_int(c, MARGIN)) / a, FLT_MAX)
                                            : (float)ug_tensor_get(ug_input(r, ENCODE_SCALE), 0);
    expect_floats(r, "new_encode_scale", false, &next);
}

static recipe recipe_of(ug_ref *r, const ug_case *c)
{
    const ug_dtype limit = ug_int(c, SCALING) >= BLOCKS_1X128 ? c->dtype : UG_F32;
    return (recipe){
        .amax_eps = (float)ug_float(c, AMAX_EPS),
        .on_overflow = (float)ug_decode(ug_encode(INFINITY, limit) - 1, limit),
        .pow2 = ug_param_value(c, POW2) != 0,
        .delayed = ug_int(c, SCALING) == DELAYED ? ug_input(r, ENCODE_SCALE) : NULL,
    };
}

static void expect_direction(ug_ref *r, const recipe *how, bool by_col, const float *amax)
{
    quantizer z = quantizer_of(r, by_col);
    z.scale_of = scale_of;
    z.context = how;
    z.amaxes = amax;
    quantize_and_report(r, &z);
    if (amax) {
        const block_scale scale = scale_of(&z, 0, (block_peak){0});
        expect_floats(r, "tensor_scale", by_col, &scale.factor);
        expect_floats(r, "amax", by_col, amax);
    }
}

static void reference(ug_ref *r, const ug_case *c)
{
    if (is_noop(c, ug_input(r, 0)))
        return;
    const recipe how = recipe_of(r, c);
    const quantizer by_rows = quantizer_of(r, false);
    float *amax = by_rows.b.width ? NULL : find_amaxes(r, &by_rows, &(bool){false});
    if (!by_rows.b.width && !amax)
        return;
    for (int by_col = 0; by_col < 2; by_col++)
        if (has_direction(c, by_col))
            expect_direction(r, &how, by_col, amax);
    if (amax && how.delayed)
        expect_update(r, c, by_rows.b.format->largest, *amax);
    free(amax);
}

/* A scale that is not a positive number would leave the codes without a meaning. */
static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    const double s = ug_int(c, SCALING) == DELAYED ? ug_tensor_get(&inputs[ENCODE_SCALE], 0) : 1;
    return (s > 0 && isfinite(s)) || ug_fail(error, "encode_scale must be positive and finite, not %g", s);
}

static void stale(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c);
    ug_fill_scaled(in, ENCODE_SCALE, ENCODE_SCALE, 8);
    ug_fill_scaled(in, AMAX_HISTORY, AMAX_HISTORY, 0.125);
}

static const char *unfit_unless_delayed(const ug_case *c)
{
    return ug_int(c, SCALING) == DELAYED ? NULL : "it needs scaling = delayed";
}

static const ug_pattern patterns[] = {
    QUANTIZER_PATTERNS,
    {"stale", "x has grown eightfold since its scale was set, so much of it saturates", stale, false,
     unfit_unless_delayed},
    {0},
};

const ug_op ug_op_fp8_quantize = {
    QUANTIZER_OP,
    .name = "fp8_quantize",
    .doc = "FP8 codes with an f32 scale for the tensor, or for each block",
    .shapes = DIRECTION_NOTE
    "q is [rows, cols]; in the _col tensors, rows and cols swap.\n"
    "1x128 has scale [rows, cols/128], and 128x128 [rows/128, cols/128], both rounded up.\n"
    "current and delayed have tensor_scale and amax []. Only delayed has encode_scale and amax_history.\n",
    .params = params,
    .tensors = tensors,
    .links = links,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .automatic = pow2_for_blocks,
    .reference = reference,
};

/* e2m1 codes, of which each 16 share an e4m3 scale, under an f32 scale for the tensor or the row. */
#include "common/quantizer.h"
#include "common/quantizer_inputs.h"

#include <float.h>
#include <stdlib.h>

enum {
    ROWS,
    COLS,
    DIRECTION,
    SWIZZLE,
    BLOCK_2D,
    ROW_SCALED,
    RHT,
    RHT_SIGNS,
    STOCHASTIC,
    HAS_RBITS,
    HAS_AMAX,
    HAS_NOOP
};
enum { X, NOOP, RBITS, RBITS_COL, RNG_STATE };
enum { DEFAULT, TE_FAST, TORCHAO, TORCHAO_CUDA, OWN_RNG };
enum { BLOCK = 16 };

#define RANGE 2688.0F /* the largest e2m1 value times the largest e4m3 one */
#define BF16_MAX 0x1.fep127F

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [COLS] = {"cols", UG_DIM},
    [DIRECTION] = DIRECTION_PARAM,
    [SWIZZLE] = SWIZZLE_PARAM,
    [BLOCK_2D] = {"block_2d", UG_BOOL, false, "an amax covers 16 x 16 elements, and its byte is repeated"},
    [ROW_SCALED] = {"row_scaled", UG_BOOL, false, "each row has its own tensor_scale"},
    [RHT] = {"rht", UG_BOOL, false, "a Hadamard transform of each block comes first; with both, only for the columns"},
    [RHT_SIGNS] = {"rht_signs", UG_INT, 0xD7E8, "bit i negates a block's element i before that transform"},
    [STOCHASTIC] = {"stochastic", UG_BOOL, false, "the last cast rounds at random"},
    [HAS_RBITS] = {"rbits", UG_BOOL, true, "a stochastic case is given its random bytes; if not, only own_rng fits"},
    [HAS_AMAX] = {"amax", UG_BOOL, false, "amax is an output"},
    [HAS_NOOP] = NOOP_PARAM,
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows cols"},
    [NOOP] = {"noop", UG_INPUT, UG_F32, ""},
    [RBITS] = {"rbits", UG_INPUT, UG_U8, "rows cols"},
    [RBITS_COL] = {"rbits_col", UG_INPUT, UG_U8, "cols rows"},
    [RNG_STATE] = {"rng_state", UG_INPUT, UG_I64, "seed_and_offset", true},
    CODES_AND_SCALES(UG_OUTPUT, UG_U8, ""),
    TENSOR_SCALES(UG_OUTPUT, ""),
    CODES_AND_SCALES(UG_OUTPUT, UG_U8, "_col"),
    TENSOR_SCALES(UG_OUTPUT, "_col"),
    {0},
};

static const ug_link links[] = {{"noop", "noop"}, {"amax", "amax amax_col"}, {0}};

static const char *unfit_without_rbits(const ug_case *c)
{
    return ug_int(c, STOCHASTIC) && !ug_int(c, HAS_RBITS)
               ? "without rbits, only the contract own_rng can judge stochastic rounding"
               : NULL;
}

static const char *unfit_for_te_fast(const ug_case *c)
{
    const bool covered = c->dtype == UG_BF16 && !ug_int(c, BLOCK_2D) && !ug_int(c, RHT);
    return covered ? unfit_without_rbits(c) : "te_fast covers only bf16, without block_2d or rht";
}

static const char *unfit_for_torchao(const ug_case *c)
{
    void (*const outside[])(ug_inputs *, const ug_case *) = {fill_all_values, fill_zeros, fill_tiny, fill_nans,
                                                             fill_specials};
    for (int i = 0; c->pattern && i < UG_COUNT(outside); i++)
        if (c->pattern->fill == outside[i] || (c->pattern->fill == fill_thresholds && ug_int(c, ROW_SCALED)))
            return "torchao covers only finite inputs whose amax is not zero or tiny";
    return unfit_without_rbits(c);
}

static const ug_contract contracts[] = {
    [DEFAULT] = {"default", "TransformerEngine's order of f32 operations", .unfit = unfit_without_rbits},
    [TE_FAST] = {"te_fast", "NVTE_USE_FAST_MATH: the multiplier is rounded to bf16, and -0 may give either zero",
                 .unfit = unfit_for_te_fast},
    [TORCHAO] = {"torchao", "torchao's order, and no scale below 2^-6", .unfit = unfit_for_torchao},
    [TORCHAO_CUDA] = {"torchao_cuda",
                      "as torchao, but it multiplies by 1/6 and 1/2688 in f32, as PyTorch does on a GPU",
                      .unfit = unfit_for_torchao},
    [OWN_RNG] = {"own_rng", "as default, but a stochastic kernel draws from rng_state: codes are unbiased neighbours"},
    {0},
};

static int64_t extent(const ug_case *c, const char *axis)
{
    return strcmp(axis, "seed_and_offset") == 0 ? 2 : blocked_extent(c, axis);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    if (ug_int(c, RHT) && c->dtype != UG_BF16)
        return ug_fail(error, "rht is only for bf16");
    if (ug_int(c, RHT) && ug_int(c, ROW_SCALED))
        return ug_fail(error, "row_scaled cannot go with rht");
    if (ug_int(c, RHT_SIGNS) < 0 || ug_int(c, RHT_SIGNS) > 0xFFFF)
        return ug_fail(error, "rht_signs must be in [0, 65535]");
    return blocked_check_params(c, error);
}

/* Whether every order of adding the block, with any signs, is exact in f32 and on tensor cores: its elements are
 * multiples of a power of two, and below 2^16 times that. */
static bool sums_exactly(const float *x)
{
    double amax = 0;
    for (int i = 0; i < BLOCK; i++)
        amax = fabsf(x[i]) > amax ? fabsf(x[i]) : amax;
    if (amax > FLT_MAX / BLOCK)
        return false;
    const double per_unit = amax > 0 ? ldexp(1, 15 - ilogb(amax)) : 1;
    bool whole = true;
    for (int i = 0; i < BLOCK; i++)
        whole &= (x[i] * per_unit + 0x1.8p52) - 0x1.8p52 == x[i] * per_unit;
    return whole;
}

/* The butterflies give y_j = sum of x_i (-1)^popcount(i & j). Adding +0 makes an exact zero positive. */
static void transform(float *x, int64_t signs)
{
    for (int i = 0; i < BLOCK; i++)
        x[i] = signs >> i & 1 ? -x[i] : x[i];
    for (int distance = 1; distance < BLOCK; distance *= 2) {
        float y[BLOCK];
        for (int i = 0; i < BLOCK; i++)
            y[i] = i & distance ? x[i ^ distance] - x[i] : x[i] + x[i ^ distance];
        memcpy(x, y, sizeof y);
    }
    for (int i = 0; i < BLOCK; i++)
        x[i] = round_to_bf16((x[i] + 0.0F) / 4);
}

static const char *load_transformed(const quantizer *z, tile *t)
{
    load_x(z, t);
    for (int i = 0; i < t->rows; i++) {
        for (int j = 0; j < t->cols; j += BLOCK) {
            if (!sums_exactly(&t->x[i][j]))
                return "rht sums in no stated order, so it is judged only where the sums are exact: each block of x "
                       "must hold finite multiples of some 2^k, all below 2^(k+16). Round x to such a grid first";
            transform(&t->x[i][j], ug_int(z->c, RHT_SIGNS));
        }
    }
    return NULL;
}

typedef struct recipe {
    ptrdiff_t contract;
    narrow_values scales;
} recipe;

static bool is_torchao(const recipe *how)
{
    return how->contract == TORCHAO || how->contract == TORCHAO_CUDA;
}

static float over_constant(const recipe *how, float x, float constant)
{
    return how->contract == TORCHAO_CUDA ? x * (1 / constant) : x / constant;
}

static block_scale scale_of(const quantizer *z, int64_t row, block_peak peak)
{
    const recipe *how = z->context;
    const narrow_format *e4m3 = narrow_format_of(UG_E4M3);
    const float amax = amax_for(z, row), tensor_scale = over_constant(how, amax, RANGE);
    const float encode = amax == 0 || isinf(amax) ? 1 : fminf(RANGE / amax, FLT_MAX), decode = 1 / encode;
    const float wanted = is_torchao(how) ? fmaxf(over_constant(how, peak.amax, 6) / tensor_scale, 0x1p-6F)
                                         : peak.amax * (encode * 0x1.555556p-3F);
    const uint8_t byte = narrow_cast(wanted, e4m3);
    const float s = how->scales.of[byte];
    const float multiplier = is_torchao(how)            ? (1 / tensor_scale) / s
                             : how->contract == TE_FAST ? round_to_bf16(fminf(encode / s, BF16_MAX))
                                                        : fminf(1 / (s * decode), FLT_MAX);
    /* Under an infinite amax nothing decodes, but the codes are still judged. */
    return (block_scale){byte, multiplier, isinf(amax) ? INFINITY : s * tensor_scale};
}

/* Below that amax, its multiplier may overflow. */
static void check_for_torchao(ug_ref *r, const quantizer *z, int64_t count, bool has_nan)
{
    for (int64_t i = 0; i < count; i++)
        if (has_nan || isinf(z->amaxes[i]) || z->amaxes[i] < 0x1p-110F)
            ug_refuse(r, "x must be finite, and its amax at least 2^-110");
}

static void expect_direction(ug_ref *r, const recipe *how, bool by_col)
{
    const ug_case *c = ug_case_in(r);
    quantizer z = quantizer_of(r, by_col);
    z.scale_of = scale_of;
    z.context = how;
    z.either_zero = how->contract == TE_FAST;
    if (ug_int(c, RHT) && (by_col || ug_int(c, DIRECTION) == BY_ROW)) {
        z.load = load_transformed;
        z.input_name = "rht(x)";
    }
    if (ug_int(c, STOCHASTIC) && how->contract == OWN_RNG)
        z.drawn = ug_stored(r, z.q);
    else if (ug_int(c, STOCHASTIC))
        z.rbits = ug_input(r, by_col ? RBITS_COL : RBITS);

    bool has_nan = false;
    float *amaxes = find_amaxes(r, &z, &has_nan);
    if (!amaxes)
        return;
    const int64_t count = z.b.row_scaled ? z.b.rows : 1;
    z.amaxes = amaxes;
    if (is_torchao(how))
        check_for_torchao(r, &z, count, has_nan);
    quantize_and_report(r, &z);
    expect_floats(r, "amax", by_col, amaxes);
    for (int64_t i = 0; i < count; i++)
        amaxes[i] = over_constant(how, amaxes[i], RANGE);
    expect_floats(r, "tensor_scale", by_col, amaxes);
    free(amaxes);
}

static void reference(ug_ref *r, const ug_case *c)
{
    const recipe how = {ug_contract_in(r) - contracts, narrow_values_of(UG_E4M3)};
    for (int by_col = 0; by_col < 2 && !is_noop(c, ug_input(r, 0)); by_col++)
        if (has_direction(c, by_col))
            expect_direction(r, &how, by_col);
}

/* Over 1024 draws of these patterns, two honest states agree with a chance below 10^-100. */
static int random_state(const ug_case *c, const ug_contract *contract)
{
    const bool draws = c->pattern && (c->pattern->fill == fill_normal || c->pattern->fill == fill_between) &&
                       ug_int(c, ROWS) * ug_int(c, COLS) >= 1024;
    return contract == &contracts[OWN_RNG] && ug_int(c, STOCHASTIC) && draws ? RNG_STATE : -1;
}

static void integers(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c);
    ug_fill_integers(in, X, -2, 2);
}

static const ug_pattern patterns[] = {
    QUANTIZER_PATTERNS,
    {"between", "at a scale of 1, values all over the range, for the test of bias", fill_between, false,
     unfit_under_rht},
    {"integers", "-2 to 2, whose Hadamard sums often cancel", integers},
    {0},
};

const ug_op ug_op_nvfp4_quantize = {
    .size = sizeof(ug_op),
    .name = "nvfp4_quantize",
    .doc = "FP4 codes with an e4m3 scale for each 16, under an f32 scale",
    .shapes = DIRECTION_NOTE
    "q is [rows, cols/2] and scale [rows, cols/16]; in the _col tensors, rows and cols swap.\n" SWIZZLE_NOTE
    "tensor_scale and amax are [], or with row_scaled [rows]. rbits and rng_state need stochastic.\n",
    .params = params,
    .tensors = tensors,
    .links = links,
    .contracts = contracts,
    .patterns = patterns,
    .extent = extent,
    .check_params = check_params,
    .floor = blocked_floor,
    .reference = reference,
    .dtype_of = blocked_dtype,
    .infer = blocked_infer,
    .written = written_unless_noop,
    .random_state = random_state,
};

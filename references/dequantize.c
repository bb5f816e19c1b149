/* From any quantizer's outputs back to T. y lies as x did, whichever the direction. */
#include "common/quantizer.h"

#include <stdio.h>

enum { ROWS, COLS, SCHEME, FORMAT, DIRECTION, SWIZZLE, SCALING, BLOCK_2D, ROW_SCALED, HAS_AMAX };
enum { Q, SCALE, TENSOR_SCALE, AMAX, PER_DIRECTION, Y = 2 * PER_DIRECTION };
enum { DEFAULT, TE };

static const char *const schemes[] = {[MXFP8] = "mxfp8", [MXFP4] = "mxfp4", [NVFP4] = "nvfp4", [FP8] = "fp8", NULL};
static const char *const directions[] = {"row", "col", NULL};

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [COLS] = {"cols", UG_DIM},
    [SCHEME] = {"scheme", UG_CHOICE, MXFP8, "the quantizer whose outputs these are", schemes},
    [FORMAT] = {"format", UG_CHOICE, 0, "of FP8 codes", fp8_format_names},
    [DIRECTION] = {"direction", UG_CHOICE, BY_ROW, "col reads the _col tensors", directions},
    [SWIZZLE] = SWIZZLE_PARAM,
    [SCALING] = SCALING_PARAM,
    [BLOCK_2D] = {"block_2d", UG_BOOL, false, "as the quantizer's; it changes nothing here"},
    [ROW_SCALED] = {"row_scaled", UG_BOOL, false, "nvfp4: each row has its own tensor_scale"},
    [HAS_AMAX] = {"amax", UG_BOOL, false, "amax is an input, which the contract te reads"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    CODES_AND_SCALES(UG_INPUT, UG_U8, ""),     TENSOR_SCALES(UG_INPUT, ""),
    CODES_AND_SCALES(UG_INPUT, UG_U8, "_col"), TENSOR_SCALES(UG_INPUT, "_col"),
    [Y] = {"y", UG_OUTPUT, UG_T, "rows cols"}, {0},
};

static const ug_link links[] = {{"amax", "amax amax_col"}, {0}};

static const char *unfit_for_te(const ug_case *c)
{
    return ug_int(c, SCHEME) == NVFP4 && !ug_int(c, HAS_AMAX) ? "the contract te needs the input amax" : NULL;
}

static const ug_contract contracts[] = {
    [DEFAULT] = {"default", "y = rT(code * scale) in f32; nvfp4's scale is first multiplied by tensor_scale"},
    [TE] = {"te", "TransformerEngine's: nvfp4's is multiplied by amax, then by 1 / 2688", .unfit = unfit_for_te},
    {0},
};

static blocking blocking_in(const ug_case *c)
{
    return blocking_of(c, ug_int(c, DIRECTION) == BY_COL);
}

static int first_input(const ug_case *c)
{
    return ug_int(c, DIRECTION) == BY_COL ? PER_DIRECTION : 0;
}

static bool check_params(const ug_case *c, ug_error *error)
{
    const blocking b = blocking_in(c);
    const bool refused[] = {
        [FORMAT] = is_packed(&b) || (b.scheme == MXFP8 && narrow_is_fnuz(b.format)),
        [SWIZZLE] = b.scheme == FP8,
        [SCALING] = b.scheme != FP8,
        [BLOCK_2D] = b.scheme == FP8 || b.scheme == MXFP4,
        [ROW_SCALED] = b.scheme != NVFP4,
        [HAS_AMAX] = b.scheme != NVFP4 && b.width,
    };
    for (int i = 0; i < UG_COUNT(refused); i++)
        if (refused[i] && c->params[i] != params[i].fallback)
            return ug_fail(error, "%s = %s does not go with scheme = %s", params[i].name,
                           params[i].choices ? params[i].choices[ug_int(c, i)] : "true", schemes[b.scheme]);
    return blocked_check_params(c, error);
}

/* No input has T or both dims, so y gives them, or else the codes do. */
static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    blocked_infer(c, saved, stated);
    if (saved[Y].dtype == UG_F16 || saved[Y].dtype == UG_F32)
        c->dtype = saved[Y].dtype;
    const blocking b = blocking_in(c);
    const ug_tensor *q = &saved[first_input(c) + Q];
    const bool turned = b.by_col && !is_upright(&b);
    const int64_t extents[] = {ug_tensor_rows(q), ug_tensor_cols(q) << is_packed(&b)};
    for (int dim = ROWS; dim <= COLS; dim++)
        if (isnan(c->params[dim]) && ug_present(q) && ug_tensor_count(q) > 0)
            c->params[dim] = (double)extents[dim ^ turned];
}

typedef struct decoder {
    blocking b;
    const ug_tensor *inputs; /* of its direction */
    bool te;
    narrow_values values;
} decoder;

static double stored_scale(const decoder *d, int64_t i, int64_t j)
{
    if (!d->b.width)
        return ug_tensor_get(&d->inputs[TENSOR_SCALE], 0);
    const double stored = ug_tensor_get(&d->inputs[SCALE], scale_index(&d->b, i, j));
    return d->b.scheme == FP8 ? stored : ug_decode((uint64_t)stored, scale_format(&d->b));
}

static float factor_at(const decoder *d, int64_t i, int64_t j)
{
    const float s = (float)stored_scale(d, i, j);
    if (d->b.scheme != NVFP4)
        return s;
    const float outer = (float)ug_tensor_get(&d->inputs[d->te ? AMAX : TENSOR_SCALE], d->b.row_scaled ? i : 0);
    return d->te ? (s * outer) * 0x1.861862p-12F : s * outer;
}

static void turn_over(tile *t)
{
    const int rows = t->rows;
    t->at = (place){t->at.j, t->at.i};
    t->rows = t->cols;
    t->cols = rows;
}

static void decode_tile(ug_ref *r, int64_t index)
{
    const decoder *d = ug_context(r);
    const blocking b = d->b;
    tile t;
    place_tile(&b, index, &t);
    for (int i = 0; i < t.rows; i++) {
        for (int first = 0; first < t.cols; first += span_of(&b)) {
            const float factor = factor_at(d, t.at.i + i, t.at.j + first);
            for (int j = first; j < least(first + span_of(&b), t.cols); j++)
                t.x[b.by_col ? j : i][b.by_col ? i : j] =
                    d->values.of[code_at(&b, &d->inputs[Q], t.at.i + i, t.at.j + j)] * factor;
        }
    }
    if (b.by_col)
        turn_over(&t);
    expect_rounded(r, Y, &t);
}

static void describe(const void *context, const ug_mismatch *mismatch)
{
    const decoder *d = context;
    const blocking *b = &d->b;
    const int64_t cols = b->by_col ? b->rows : b->cols, at[] = {mismatch->index / cols, mismatch->index % cols};
    const int64_t i = at[b->by_col], j = at[!b->by_col];
    const uint8_t code = code_at(b, &d->inputs[Q], i, j);
    const double scale = stored_scale(d, i, j);
    snprintf(mismatch->text, mismatch->room, "  code %0*X = %g, scale %0*llX = %.9g, so the code is multiplied by %.9g",
             is_packed(b) ? 1 : 2, code, d->values.of[code], 2 * (int)ug_dtype_bytes(scale_format(b)),
             b->scheme == FP8 ? float_bits((float)scale)
                              : (long long)ug_tensor_get(&d->inputs[SCALE], scale_index(b, i, j)),
             scale, factor_at(d, i, j));
}

static void reference(ug_ref *r, const ug_case *c)
{
    const blocking b = blocking_in(c);
    const decoder d = {b, ug_input(r, first_input(c)), ug_contract_in(r) == &contracts[TE],
                       narrow_values_of(b.format->dtype)};
    if (ug_plain_stage(r, (ug_plain_work){count_tiles(&b), decode_tile, &d}))
        ug_describe_mismatches(r, Y, describe, &d);
}

/* It is in the last tile of each band of 128 rows, and all over the last band. */
static void spoil_padding(ug_inputs *in, const blocking *b, int scale)
{
    const int64_t span = 4 * (int64_t)b->width;
    for (int64_t i = 0; b->swizzle && i < divide_up(b->rows, TILE) * TILE; i++)
        for (int64_t j = i < b->rows ? b->cols : 0; j < divide_up(b->cols, span) * span; j += b->width)
            ug_put_bits(in, scale, scale_index(b, i, j), 0xFF);
}

/* Seeded codes, NaN included, and scales that bring them to about `size`. */
static void fill_sized(ug_inputs *in, const ug_case *c, double size)
{
    const blocking b = blocking_in(c);
    const int first = first_input(c);
    const double unit = size / b.format->largest, byte = fmax(127 + ilogb(unit), 4);
    ug_fill_integers(in, first + Q, 0, 255);
    if (b.scheme == FP8)
        ug_fill_uniform(in, first + SCALE, unit / 2, unit);
    else if (b.scheme == NVFP4)
        ug_fill_integers(in, first + SCALE, 0x50, 0x7E);
    else
        ug_fill_integers(in, first + SCALE, (int64_t)byte - 4, (int64_t)fmin(byte + 2, 254));
    spoil_padding(in, &b, first + SCALE);

    const double range = b.format->largest * (b.scheme == NVFP4 ? 448 : 1);
    ug_fill_uniform(in, first + TENSOR_SCALE, size / range / 2, size / range);
    ug_fill_scaled(in, first + AMAX, first + TENSOR_SCALE, range);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    fill_sized(in, c, 4);
}

static void overflow(ug_inputs *in, const ug_case *c)
{
    fill_sized(in, c, c->dtype == UG_F16 ? 0x1p18 : 0x1p130);
}

static void underflow(ug_inputs *in, const ug_case *c)
{
    fill_sized(in, c, c->dtype == UG_F16 ? 0x1p-16 : 0x1p-126);
}

/* Block k has the scale byte k mod 256, and its codes go on from those of block k - 256. */
static void all_codes(ug_inputs *in, const ug_case *c)
{
    const blocking b = blocking_in(c);
    const int first = first_input(c), width = span_of(&b);
    normal(in, c);
    for (int64_t i = 0; i < b.rows; i++) {
        for (int64_t j = 0; j < b.cols; j += 1 + is_packed(&b)) {
            const int64_t block = i * divide_up(b.cols, width) + j / width;
            const uint64_t code = (uint64_t)((b.scheme == FP8 ? block : block / 256) * width + j % width);
            ug_put_bits(in, first + Q, code_index(&b, i, j), is_packed(&b) ? code % 16 * 0x11 + 0x10 : code);
            if (b.scheme != FP8)
                ug_put_bits(in, first + SCALE, scale_index(&b, i, j), (uint64_t)block);
        }
    }
}

static const ug_pattern patterns[] = {
    {"normal", "seeded codes, NaN included, under scales near 1; swizzle padding is NaN in every pattern", normal,
     true},
    {"all_codes", "every code with every scale byte, given 65536 elements", all_codes},
    {"overflow", "scales under which the large codes overflow T", overflow},
    {"underflow", "scales under which the codes are subnormal in T", underflow},
    {0},
};

const ug_op ug_op_dequantize = {
    .size = sizeof(ug_op),
    .name = "dequantize",
    .doc = "y = codes * scales, for any of the quantizers",
    .shapes = "The inputs are those outputs that the scheme's quantizer has with these params, in the same shapes.\n",
    .params = params,
    .tensors = tensors,
    .links = links,
    .contracts = contracts,
    .patterns = patterns,
    .extent = blocked_extent,
    .check_params = check_params,
    .floor = blocked_floor,
    .reference = reference,
    .dtype_of = blocked_dtype,
    .infer = infer,
};

/* Rowwise MXFP8 of stacked groups becomes the operands of a grouped GEMM: each group quantized again by columns, with
 * its scales swizzled on their own; the rowwise scales swizzled; and optionally the values in bf16. */
#include "common/mx.h"

enum { ROWS, COLS, GROUPS, FORMAT, HAS_Y, SIZES };
enum { Q, SCALE, GROUP_SIZES, Q_COL, SCALE_COL, SCALE_SWIZZLED, Y };
enum { DEFAULT, TE, TE_FAST };
enum { EQUAL, UNEVEN, GAPS, SPARE, EMPTY };
enum { BLOCK = 32 };

static const char *const generators[] = {"equal", "uneven", "gaps", "spare", "empty", NULL};

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [COLS] = {"cols", UG_DIM},
    [GROUPS] = {"groups", UG_DIM},
    [FORMAT] = {"format", UG_CHOICE, 0, "of q; q_col is e4m3", ocp_format_names},
    [HAS_Y] = {"y", UG_BOOL, false, "y is an output"},
    [SIZES] = {"sizes", UG_CHOICE, EQUAL, "how patterns share out the rows; spare leaves the last 128 over",
               generators},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [Q] = {"q", UG_INPUT, UG_U8, "rows cols"},
    [SCALE] = {"scale", UG_INPUT, UG_U8, "rows blocks"},
    [GROUP_SIZES] = {"group_sizes", UG_INPUT, UG_I64, "groups"},
    [Q_COL] = {"q_col", UG_OUTPUT, UG_U8, "rows cols"},
    [SCALE_COL] = {"scale_col", UG_OUTPUT, UG_U8, "all_blocks"},
    [SCALE_SWIZZLED] = {"scale_swizzled", UG_OUTPUT, UG_U8, "all_blocks"},
    [Y] = {"y", UG_OUTPUT, UG_BF16, "rows cols"},
    {0},
};

static const ug_link links[] = {{"y", "y"}, {"sizes", "group_sizes", UG_SETS_CONTENTS}, {0}};

static const ug_contract contracts[] = {
    [DEFAULT] = {"default", "mxfp8_quantize's default, on the values in f32"},
    [TE] = {"te", "mxfp8_quantize's te"},
    [TE_FAST] = {"te_fast", "te, on the values rounded to bf16"},
    {0},
};

static int64_t extent(const ug_case *c, const char *axis)
{
    return ug_int(c, COLS) / BLOCK * (strcmp(axis, "blocks") == 0 ? 1 : ug_int(c, ROWS));
}

static bool check_params(const ug_case *c, ug_error *error)
{
    if (c->dtype != UG_BF16)
        return ug_fail(error, "group_requantize has only the dtype bf16");
    if (c->params[ROWS] * c->params[COLS] > 0x1p48)
        return ug_fail(error, "q would have more than 2^48 elements");
    for (int dim = ROWS; dim <= COLS; dim++)
        if (ug_int(c, dim) % TILE != 0)
            return ug_fail(error, "%s must be a multiple of 128, not %lld", params[dim].name,
                           (long long)ug_int(c, dim));
    return true;
}

static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    if (!stated[FORMAT] && saved[Q].dtype == UG_E5M2)
        c->params[FORMAT] = 1;
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    double total = 0;
    for (int64_t g = 0; g < ug_int(c, GROUPS); g++) {
        const double size = ug_tensor_get(&inputs[GROUP_SIZES], g);
        if (size < 0 || fmod(size, TILE) != 0)
            return ug_fail(error, "group_sizes[%lld] is %.0f, but must be 0 or a positive multiple of 128",
                           (long long)g, size);
        total += size;
    }
    return total <= c->params[ROWS] ||
           ug_fail(error, "group_sizes add up to %.0f, past the %.0f rows", total, c->params[ROWS]);
}

static int64_t rows_in_use(const ug_tensor *inputs)
{
    int64_t total = 0;
    for (int64_t g = 0; g < ug_tensor_count(&inputs[GROUP_SIZES]); g++)
        total += (int64_t)ug_tensor_get(&inputs[GROUP_SIZES], g);
    return total;
}

/* Groups are whole swizzled tiles, so the spare rows' part is the end of every output. */
static int64_t written(const ug_case *c, const ug_tensor *inputs, int tensor)
{
    return ug_tensor_count(&inputs[tensor]) / ug_int(c, ROWS) * rows_in_use(inputs);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    return (ug_work){blocked_floor(c, inputs).bytes * (double)rows_in_use(inputs) / c->params[ROWS], 0};
}

typedef struct source {
    mx_rule rule; /* first, since it is the quantizer's context too */
    blocking b;
    const ug_tensor *inputs;
    narrow_values values, scales;
    bool through_bf16;
} source;

static uint8_t scale_byte(const source *s, int64_t row, int64_t col)
{
    return ((const uint8_t *)s->inputs[SCALE].data)[(row * s->b.cols + col) / BLOCK];
}

static float value_at(const source *s, int64_t row, int64_t col)
{
    return s->values.of[code_at(&s->b, &s->inputs[Q], row, col)] * s->scales.of[scale_byte(s, row, col)];
}

static void expect_by_rows(ug_ref *r, int64_t index)
{
    const source *s = ug_context(r);
    tile t;
    place_tile(&s->b, index, &t);
    for (int i = 0; i < TILE; i++)
        for (int j = 0; j < TILE; j += BLOCK)
            t.scales[i][j / BLOCK].bits = scale_byte(s, t.at.i + i, t.at.j + j);
    expect_swizzled(r, SCALE_SWIZZLED, &s->b, &t);
    if (!ug_present(&s->inputs[Y]))
        return;
    for (int i = 0; i < TILE; i++)
        for (int j = 0; j < TILE; j++)
            t.x[i][j] = value_at(s, t.at.i + i, t.at.j + j);
    expect_rounded(r, Y, &t);
}

static const char *load_by_cols(const quantizer *z, tile *t)
{
    const source *s = z->context;
    for (int j = 0; j < TILE; j++) {
        for (int i = 0; i < TILE; i++) {
            const float w = value_at(s, z->b.start + t->at.j + j, t->at.i + i);
            t->x[i][j] = s->through_bf16 ? round_to_bf16(w) : w;
        }
    }
    return NULL;
}

static void expect_groups(ug_ref *r, const source *s)
{
    quantizer z = quantizer_of(r, true);
    mx_follow(&z, &s->rule);
    z.b.format = narrow_format_of(UG_E4M3);
    z.b.swizzle = true;
    z.values = narrow_values_of(UG_E4M3);
    z.load = load_by_cols;
    z.input_name = "dequantized";
    quantizer_sums sums = {0};
    for (int64_t g = 0; g < ug_int(z.c, GROUPS); g++) {
        z.b.cols = (int64_t)ug_tensor_get(&s->inputs[GROUP_SIZES], g);
        if (!quantize(r, &z, &sums))
            return;
        z.b.start += z.b.cols;
    }
    report_error(r, Q_COL, &sums);
}

static void reference(ug_ref *r, const ug_case *c)
{
    const ptrdiff_t contract = ug_contract_in(r) - contracts;
    source s = {
        {MX_UP, contract != DEFAULT}, blocking_of(c, false), ug_input(r, 0), .through_bf16 = contract == TE_FAST};
    s.values = narrow_values_of(s.b.format->dtype);
    s.scales = narrow_values_of(UG_E8M0);
    s.b.rows = rows_in_use(s.inputs);
    s.b.swizzle = true;
    if (ug_plain_stage(r, (ug_plain_work){count_tiles(&s.b), expect_by_rows, &s}))
        expect_groups(r, &s);
}

/* Deals out the rows 128 at a time. Under `gaps` only every third group gets any, the later ones more. */
static int64_t group_for(ug_inputs *in, const ug_case *c, int64_t turn)
{
    const int64_t groups = ug_int(c, GROUPS);
    if (ug_int(c, SIZES) == EQUAL)
        return turn % groups;
    if (ug_int(c, SIZES) == GAPS)
        return least(1 + 3 * (turn ? 1 + (turn - 1) % divide_up(groups, 6) : 0), groups - 1);
    return turn < 3 ? turn ? groups - 1 : 0 : ug_draw(in, ug_draw(in, groups) + 1);
}

/* Seeded finite codes under scale bytes from `low` to `high`. Spare rows hold NaN. */
static void fill_with_scales(ug_inputs *in, const ug_case *c, int64_t low, int64_t high)
{
    const int64_t rows = ug_int(c, ROWS), cols = ug_int(c, COLS);
    const int64_t used = ug_int(c, SIZES) == EMPTY ? 0 : ug_int(c, SIZES) == SPARE ? rows - TILE : rows;
    for (int64_t turn = 0; turn < used / TILE; turn++) {
        const int64_t g = group_for(in, c, turn);
        ug_put(in, GROUP_SIZES, 0, g, ug_get(in, GROUP_SIZES, 0, g) + TILE);
    }
    ug_fill_integers(in, Q, 0, 255);
    ug_fill_integers(in, SCALE, low, high);
    const uint8_t most = narrow_cast(INFINITY, blocking_of(c, false).format);
    uint8_t *codes = ug_filling(in, Q)->data, *scales = ug_filling(in, SCALE)->data;
    for (int64_t i = 0; i < used * cols; i++)
        codes[i] = (codes[i] & 0x7F) > most ? codes[i] & 0x80 : codes[i];
    memset(codes + used * cols, 0x7F, (size_t)((rows - used) * cols));
    memset(scales + used * cols / BLOCK, 0xFF, (size_t)((rows - used) * cols / BLOCK));
}

static void normal(ug_inputs *in, const ug_case *c)
{
    fill_with_scales(in, c, 118, 124);
}

static void tiny(ug_inputs *in, const ug_case *c)
{
    fill_with_scales(in, c, 0, 11);
    for (int64_t row = 0; row < TILE / 2;
         row++) { /* with small codes too, so that bf16 would lose some of their bits */
        for (int64_t col = 0; col < ug_int(c, COLS); col++) {
            ug_put(in, Q, row, col, (int)ug_get(in, Q, row, col) & 0x9F);
            ug_put(in, SCALE, row, col / BLOCK, (double)(row % 3));
        }
    }
}

static void specials(ug_inputs *in, const ug_case *c)
{
    static const uint8_t codes[] = {0x7F, 0xFF, 0x7C, 0xFC}, scales[] = {0xFF, 0xFE, 0xF8, 0x00};
    const int64_t rows = ug_int(c, ROWS), cols = ug_int(c, COLS);
    normal(in, c);
    for (int64_t turn = 0; turn < rows / BLOCK; turn++) {
        const int64_t row = turn * BLOCK + ug_draw(in, BLOCK), col = ug_draw(in, cols);
        ug_put(in, Q, row, col, codes[turn % 4]);
        ug_put(in, SCALE, row, (col + BLOCK) % cols / BLOCK, scales[turn % 4]);
        for (int64_t i = turn * BLOCK; i < (turn + 1) * BLOCK; i++)
            ug_put(in, Q, i, (col + cols - 1) % cols, i % 2 ? 0x80 : 0);
    }
}

static const ug_pattern patterns[] = {
    {"normal", "seeded finite codes under scales near 1; spare rows hold NaN in every pattern", normal, true},
    {"tiny", "the least scales, under which values are subnormal", tiny},
    {"specials", "some NaN and infinite codes, NaN scales, values that overflow f32, and columns of zeros", specials},
    {0},
};

const ug_op ug_op_group_requantize = {
    .size = sizeof(ug_op),
    .name = "group_requantize",
    .doc = "rowwise MXFP8 of stacked groups, to columnwise MXFP8 and swizzled scales",
    .shapes = "blocks is cols/32, and all_blocks is rows times that. What belongs to spare rows stays untouched.\n",
    .params = params,
    .tensors = tensors,
    .links = links,
    .contracts = contracts,
    .patterns = patterns,
    .extent = extent,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
    .infer = infer,
    .written = written,
};

/* Group g owns the next group_sizes[g] rows. On them, with ' for a transpose,
 *
 *     y = x weight[g]' + bias[g]      d_x = d_y weight[g]      d_weight[g] = d_y' x      d_bias[g] = 1' d_y
 *
 * Under a recipe, each product first quantizes its operands from T, in blocks along the axis that it sums over. */
#include "common/coded.h"
#include "common/group_sizes.h"
#include "common/operands.h"

#include <stdlib.h>

enum { GROUPS, ROWS, K, N, HAS_BIAS, ALIGN };
enum { X, WEIGHT, BIAS, GROUP_SIZES, D_Y, Y, D_X, D_WEIGHT, D_BIAS };
enum { AT_PRODUCT, AT_OPERANDS };
enum {
    DEFAULT,
    BIAS_AFTER_ROUND,
    TF32,
    HOPPER,
    FP8_BLOCK,
    FP8_BLOCK_F32,
    FAST_ACCUM,
    MXFP8_BLOCK,
    NVFP4_BLOCK,
    NVFP4_ROW
};

static const ug_param params[] = {
    [GROUPS] = {"groups", UG_DIM},
    [ROWS] = {"rows", UG_DIM},
    [K] = {"k", UG_DIM},
    [N] = {"n", UG_DIM},
    [HAS_BIAS] = {"bias", UG_BOOL, false, "each group adds a bias"},
    [ALIGN] = {"align", UG_INT, 1, "patterns make each size a multiple of this, as a recipe needs of its block"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows k"},
    [WEIGHT] = {"weight", UG_INPUT, UG_T, "groups n k"},
    [BIAS] = {"bias", UG_INPUT, UG_T, "groups n"},
    [GROUP_SIZES] = {"group_sizes", UG_INPUT, UG_I32, "groups"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows n"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows n"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows k"},
    [D_WEIGHT] = {"d_weight", UG_GRADIENT, UG_T, "groups n k"},
    [D_BIAS] = {"d_bias", UG_GRADIENT, UG_T, "groups n"},
    {0},
};

static const ug_link links[] = {{"bias", "bias d_bias"}, {"align", "group_sizes", UG_SETS_CONTENTS}, {0}};

static const ug_point points[] = {
    [AT_PRODUCT] = {"product", "x weight', before the bias is added"},
    [AT_OPERANDS] = {"operands", "the f32 operands of every product, which may also be truncated"},
    {0},
};

typedef struct recipe {
    scale_rule rule;
    int block;
    bool square_weight; /* the weight's blocks are block x block */
    bool x_by_lines;    /* each line of x across the summed axis has its own f32 scale */
    ug_accumulator unit;
} recipe;

/* NVFP4's f32 scales may be taken as amax / 2688 each, or as one quotient of two products. */
static recipe recipe_of(int contract)
{
    switch (contract) {
    case HOPPER:
        return (recipe){UNSCALED, 1, .unit = {16, 25, 23}};
    case FP8_BLOCK:
    case FAST_ACCUM:
        return (recipe){FP8_POW2, 128, true, false, fp8_accumulator(contract == FP8_BLOCK)};
    case FP8_BLOCK_F32:
        return (recipe){FP8_F32, 128, true, false, fp8_accumulator(true)};
    case MXFP8_BLOCK:
        return (recipe){MXFP8, 32};
    case NVFP4_BLOCK:
    case NVFP4_ROW:
        return (recipe){NVFP4, 16, contract == NVFP4_BLOCK, contract == NVFP4_ROW, {.scalings = 6}};
    default:
        return (recipe){UNSCALED, 1};
    }
}

static void isolated(ug_inputs *in, const ug_case *c);

static const char *off_grid(const ug_case *c, int block, const char *why)
{
    if (c->pattern && c->pattern->fill == isolated)
        return "this recipe needs finite inputs";
    return ug_int(c, K) % block || ug_int(c, N) % block || (c->pattern && ug_int(c, ALIGN) % block) ? why : NULL;
}

static const char *needs_128(const ug_case *c)
{
    return off_grid(c, 128, "this recipe needs k, n and the group sizes (see align) in multiples of 128");
}

static const char *needs_32(const ug_case *c)
{
    return off_grid(c, 32, "this recipe needs k, n and the group sizes (see align) in multiples of 32");
}

static const char *needs_16(const ug_case *c)
{
    return off_grid(c, 16, "this recipe needs k, n and the group sizes (see align) in multiples of 16");
}

static const ug_contract contracts[] = {
    [DEFAULT] = {"default", "sums as any tensor core forms them, and the bias added in f32"},
    [BIAS_AFTER_ROUND] = {"bias_after_round", "the product is stored before the bias is added", {[AT_PRODUCT] = UG_T}},
    [TF32] = {"tf32", "f32 products on tensor cores", {[AT_OPERANDS] = UG_TF32}},
    [HOPPER] = {"hopper", "default, but only as inexact as the 16-bit sums of an H100 or a B200"},
    [FP8_BLOCK] = {"fp8_block", "E4M3 in blocks of 128, the weight's 128 x 128; each block's sum is promoted to f32",
                   .unfit = needs_128},
    [FP8_BLOCK_F32] = {"fp8_block_f32", "fp8_block, with scales that need not be powers of two", .unfit = needs_128},
    [FAST_ACCUM] = {"fast_accum", "fp8_block, with the whole sum in the tensor core's 13 bits", .unfit = needs_128},
    [MXFP8_BLOCK] = {"mxfp8", "E4M3 in blocks of 32, with E8M0 scales", .unfit = needs_32},
    [NVFP4_BLOCK] = {"nvfp4", "E2M1 in blocks of 16, the weight's 16 x 16; an amax for each group of each operand",
                     .unfit = needs_16},
    [NVFP4_ROW] = {"nvfp4_row", "E2M1 in blocks of 16; x has an amax for each row in y, and each column in d_weight",
                   .unfit = needs_16},
    {0},
};

/* What a stage multiplies. */
typedef struct product {
    recipe how;
    ug_groups of_rows, of_weight;
    coded a, b;
} product;

static ug_span span_of(ug_groups groups, int64_t group)
{
    return (ug_span){groups.starts[group], groups.starts[group + 1]};
}

static ug_val times(ug_ref *r, const product *p, ug_factor a, ug_factor b, int64_t terms)
{
    return ug_allows(r, AT_OPERANDS) ? ug_matmul_within(r, a.values, b.values, terms, AT_OPERANDS)
                                     : ug_matmul_on(r, p->how.unit, a, b);
}

static void y_rows(ug_ref *r, int64_t group, ug_span rows)
{
    const product *p = ug_context(r);
    const ug_factor weight = factor_transposed(r, coded_rows(r, &p->b, span_of(p->of_weight, group)));
    ug_val y = times(r, p, coded_span(r, &p->a, rows), weight, ug_int(ug_case_in(r), K));
    if (ug_int(ug_case_in(r), HAS_BIAS))
        y = ug_add(r, ug_may_round(r, AT_PRODUCT, y),
                   ug_rows(r, ug_load(r, BIAS, UG_ALL), (ug_span){group, group + 1}));
    ug_expect(r, Y, rows, y);
}

static void d_x_rows(ug_ref *r, int64_t group, ug_span rows)
{
    const product *p = ug_context(r);
    const ug_factor weight = coded_rows(r, &p->b, span_of(p->of_weight, group));
    ug_expect(r, D_X, rows, times(r, p, coded_span(r, &p->a, rows), weight, ug_int(ug_case_in(r), N)));
}

static void d_weight_rows(ug_ref *r, int64_t group, ug_span units)
{
    const product *p = ug_context(r);
    const ug_span rows = span_of(p->of_rows, group);
    ug_val d_weight = ug_constant(r, 0);
    if (rows.begin < rows.end)
        d_weight = times(r, p, coded_columns(r, &p->a, rows, units, p->of_weight.starts[group]),
                         coded_rows(r, &p->b, rows), rows.end - rows.begin);
    ug_expect(r, D_WEIGHT, units, d_weight);
}

static void read_ones(const void *context, int64_t row, int64_t col, int64_t count, double *values)
{
    (void)context, (void)row, (void)col;
    for (int64_t i = 0; i < count; i++)
        values[i] = 1;
}

/* No recipe quantizes d_y for this sum. */
static void d_bias_rows(ug_ref *r, ug_span groups)
{
    const product *p = ug_context(r);
    for (int64_t group = groups.begin; group < groups.end; group++) {
        const ug_span rows = span_of(p->of_rows, group);
        ug_val d_bias = ug_constant(r, 0);
        if (rows.begin < rows.end)
            d_bias = ug_matmul_within(r, ug_computed(r, (ug_source){1, rows.end - rows.begin, read_ones}),
                                      ug_load(r, D_Y, rows), rows.end - rows.begin, AT_OPERANDS);
        ug_expect(r, D_BIAS, (ug_span){group, group + 1}, d_bias);
    }
}

/* An input, and whether a product sums down its rows. */
typedef struct use {
    int tensor;
    bool down;
} use;

static bool take(ug_ref *r, const product *p, use of, coded *out)
{
    const bool square = of.tensor == WEIGHT && p->how.square_weight;
    const amax_scope scope = of.tensor != X || !p->how.x_by_lines ? OF_GROUP : of.down ? OF_COLUMN : OF_ROW;
    const coding how = {p->how.rule, of.down || square ? p->how.block : 1, !of.down || square ? p->how.block : 1,
                        scope};
    return quantize_operand(r, of.tensor, how, of.tensor == WEIGHT ? p->of_weight : p->of_rows, out);
}

static void multiply(ug_ref *r, product p, use a, use b, int output, void (*stage)(ug_ref *, int64_t, ug_span))
{
    const ug_case *c = ug_case_in(r);
    const int64_t rows = ug_tensor_rows(ug_input(r, output));
    const ug_workload load = {rows, ug_tensor_cols(ug_input(r, output)),
                              c->params[ROWS] * c->params[K] * c->params[N] / (double)rows, UG_MAY_SAMPLE};
    if (take(r, &p, a, &p.a) && take(r, &p, b, &p.b))
        ug_grouped_stage(r, load, output == D_WEIGHT ? p.of_weight : p.of_rows, stage, &p);
    coded_free(&p.a);
    coded_free(&p.b);
}

static bool sizes_fit(ug_ref *r, const product *p)
{
    for (int64_t g = 0; g < p->of_rows.count; g++) {
        const int64_t size = p->of_rows.starts[g + 1] - p->of_rows.starts[g];
        if (size % p->how.block) {
            ug_refuse(r, "each size must be a multiple of %d, but group_sizes[%lld] is %lld", p->how.block,
                      (long long)g, (long long)size);
            return false;
        }
    }
    return true;
}

static void reference(ug_ref *r, const ug_case *c)
{
    const int64_t groups = ug_int(c, GROUPS);
    int64_t *starts = group_starts(ug_input(r, GROUP_SIZES)), *units = group_starts(ug_input(r, GROUP_SIZES));
    for (int64_t g = 0; g <= groups; g++)
        units[g] = g * ug_int(c, N);
    const product p = {recipe_of((int)(ug_contract_in(r) - contracts)), {groups, starts}, {groups, units}};
    if (sizes_fit(r, &p)) {
        multiply(r, p, (use){X, false}, (use){WEIGHT, false}, Y, y_rows);
        multiply(r, p, (use){D_Y, false}, (use){WEIGHT, true}, D_X, d_x_rows);
        multiply(r, p, (use){D_Y, true}, (use){X, true}, D_WEIGHT, d_weight_rows);
        const ug_workload sums = {groups, ug_int(c, N), c->params[ROWS] * c->params[N] / c->params[GROUPS]};
        if (ug_int(c, HAS_BIAS))
            ug_product_stage(r, sums, d_bias_rows, &p);
    }
    free(starts);
    free(units);
}

static double effort(const ug_case *c)
{
    return 0.03 * c->params[ROWS] * c->params[K] * c->params[N];
}

static bool check_params(const ug_case *c, ug_error *error)
{
    if (c->params[ROWS] > INT32_MAX)
        return ug_fail(error, "rows must be below 2^31, since group_sizes is i32");
    return (c->params[ALIGN] >= 1 && ug_int(c, ROWS) % ug_int(c, ALIGN) == 0) ||
           ug_fail(error, "align must be at least 1, and divide rows");
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    return check_group_sizes(&inputs[GROUP_SIZES], ug_int(c, ROWS), error);
}

/* An empty group's weight is not read, but its gradient is written. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double k = c->params[K], n = c->params[N], used = (double)count_nonempty(&inputs[GROUP_SIZES]);
    const double weights = (2 * used + c->params[GROUPS]) * n * k;
    const double biases = (used + c->params[GROUPS]) * n * c->params[HAS_BIAS];
    return (ug_work){(c->params[ROWS] * (3 * k + 2 * n) + weights + biases) * (double)ug_dtype_bytes(c->dtype),
                     6 * c->params[ROWS] * k * n};
}

static grouped_rows rows_of(ug_inputs *in, const ug_case *c)
{
    return (grouped_rows){in, GROUP_SIZES, ug_int(c, ROWS), ug_int(c, ALIGN)};
}

static void fill_normal(ug_inputs *in, const ug_case *c, sharing how)
{
    share_rows(rows_of(in, c), how);
    ug_fill_normal(in, X, 0, 1);
    ug_fill_normal(in, WEIGHT, 0, 1 / sqrt(c->params[K]));
    ug_fill_normal(in, BIAS, 0, 1);
    ug_fill_normal(in, D_Y, 0, 1);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, NEAR_MEAN);
}

static void balanced(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, BALANCED);
}

static void skewed(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, SKEWED);
}

static void mostly_empty(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, MOSTLY_EMPTY);
}

static void one_takes_all(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, ONE_TAKES_ALL);
}

static void positive(ug_inputs *in, const ug_case *c)
{
    share_rows(rows_of(in, c), RAGGED);
    ug_fill_uniform(in, X, 0, 1);
    ug_fill_uniform(in, WEIGHT, 0, 1 / sqrt(c->params[K]));
    ug_fill_uniform(in, BIAS, 0, 1);
    ug_fill_uniform(in, D_Y, 0, 1 / sqrt(c->params[ROWS]));
}

static void integers(ug_inputs *in, const ug_case *c)
{
    share_rows(rows_of(in, c), RAGGED);
    ug_fill_integers(in, X, -2, 2);
    ug_fill_integers(in, WEIGHT, -2, 2);
    ug_fill_integers(in, BIAS, -2, 2);
    ug_fill_integers(in, D_Y, -2, 2);
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, RAGGED);
    fill_sparse((operand){in, X, ug_int(c, ROWS), ug_int(c, K)}, 3, 1);
    fill_sparse((operand){in, D_Y, ug_int(c, ROWS), ug_int(c, N)}, 3, 1);
}

/* Multiplies each element of the operands by a factor for its row in its group, and one for its column. */
static void grade(ug_inputs *in, const ug_case *c, double (*factor)(int64_t index))
{
    static const int operands[] = {X, WEIGHT, D_Y};
    for (const int *t = operands; t < operands + UG_COUNT(operands); t++) {
        const int64_t cols = ug_tensor_cols(ug_filling(in, *t));
        for (int64_t g = 0, row = 0; g < ug_int(c, GROUPS); g++) {
            const int64_t size = *t == WEIGHT ? ug_int(c, N) : (int64_t)ug_get(in, GROUP_SIZES, 0, g);
            for (int64_t i = 0; i < size; i++, row++)
                for (int64_t col = 0; col < cols; col++)
                    ug_put(in, *t, row, col, ug_get(in, *t, row, col) * factor(i) * factor(col));
        }
    }
}

static double first_is_large(int64_t index)
{
    return index ? 0x1p-7 : 1;
}

static void absorbed(ug_inputs *in, const ug_case *c)
{
    share_rows(rows_of(in, c), RAGGED);
    ug_fill_uniform(in, X, 1, 1.25);
    ug_fill_uniform(in, WEIGHT, 1, 1.25);
    ug_fill_uniform(in, D_Y, 1, 1.25);
    grade(in, c, first_is_large);
}

static double by_blocks(int64_t index)
{
    return ldexp(4, -(int)(index % 3 * 2 + index / 16 % 3 + index / 128 % 2 * 2));
}

static void uneven(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, RAGGED);
    grade(in, c, by_blocks);
}

static void faint(ug_inputs *in, const ug_case *c)
{
    share_rows(rows_of(in, c), RAGGED);
    ug_fill_uniform(in, X, -0x1p-120, 0x1p-120);
    ug_fill_normal(in, WEIGHT, 0, 0x1p30);
    ug_fill_normal(in, D_Y, 0, 0x1p30);
}

static const char *unfit_for_faint(const ug_case *c)
{
    return c->dtype == UG_F16 || ug_int(c, ALIGN) % 128 ? "it is for the recipes: bf16 or f32, and an align of 128"
                                                        : NULL;
}

static void zeros(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c, RAGGED);
    ug_fill_constant(in, X, 0);
}

static void isolated(ug_inputs *in, const ug_case *c)
{
    const uint64_t nan = ug_encode(NAN, c->dtype);
    fill_normal(in, c, RAGGED);
    spoil_rows(rows_of(in, c), X, nan);
    spoil_rows(rows_of(in, c), D_Y, nan);
    spoil_weights(rows_of(in, c), WEIGHT, nan);
    spoil_weights(rows_of(in, c), BIAS, nan);
}

static const ug_pattern patterns[] = {
    SIZE_PATTERNS(normal, balanced, skewed, mostly_empty, one_takes_all),
    {"positive", "all inputs positive, so truncations add up; from here on, sizes are 0, 1 and near tiles", positive},
    {"integers", "small integers, whose sums are exact, so one dropped term shows in any sum", integers},
    {"sparse", "x and d_y have three terms a row, at tile edges", sparse},
    {"absorbed", "each sum's first term is 2^14 times the others, which a narrow accumulator loses", absorbed},
    {"uneven", "rows, columns and blocks of different sizes, so each needs its own scale", uneven},
    {"faint", "x is so small that the factor which would scale it up overflows", faint, false, unfit_for_faint},
    {"zeros", "x is 0", zeros},
    {"isolated", "every second group is NaN, as are the empty ones' weights; the others must not see it", isolated},
    {0},
};

const ug_op ug_op_grouped_gemm = {
    .size = sizeof(ug_op),
    .name = "grouped_gemm",
    .doc = "y = x weight[g]' + bias[g] on the rows of each group g: the linear layers of a mixture of experts",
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
    .effort = effort,
};

/* Each token adds up its rows, with p = row_probs:
 *
 *     y[t] = the sum of p[r] x[r]        d_x[r] = p[r] d_y[t]        d_row_probs[r] = x[r] . d_y[t]
 *
 * A row whose token is -1 is padding: it is not read, and its gradients are 0. */
#include "common/expert_rows.h"

#include <ulpgate/gather.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TOKENS, HIDDEN, EXPERTS, TOP_K, LOAD, ALIGN, FORMAT, HAS_PROBS, ROWS };
enum { X, ROW_TOKEN, ROW_PROBS, D_Y, Y, D_X, D_X_SCALE, D_ROW_PROBS };
enum { AT_PROB, AT_PRODUCT, AT_PARTIAL_SUM, AT_D_PROB };

static const ug_param params[] = {
    [TOKENS] = {"tokens", UG_DIM},
    [HIDDEN] = {"hidden", UG_DIM},
    [EXPERTS] = {"experts", UG_INT, 8, "patterns lay out the rows as moe_dispatch would for so many"},
    [TOP_K] = {"top_k", UG_INT, 1, "the most rows that patterns give a token"},
    [LOAD] = LOAD_PARAM,
    [ALIGN] = {"align", UG_INT, 1, "patterns pad each expert's rows to a multiple of this"},
    [FORMAT] = {"format", UG_CHOICE, FORMAT_NONE, "mxfp8: d_x is E4M3 codes, with d_x_scale", row_format_names},
    [HAS_PROBS] = {"row_probs", UG_BOOL, true, "rows have weights; otherwise each is 1"},
    [ROWS] = ROWS_PARAM,
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "all_rows hidden"},
    [ROW_TOKEN] = {"row_token", UG_INPUT, UG_I32, "all_rows"},
    [ROW_PROBS] = {"row_probs", UG_INPUT, UG_F32, "all_rows"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "tokens hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "tokens hidden"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "all_rows hidden"},
    [D_X_SCALE] = {"d_x_scale", UG_GRADIENT, UG_U8, "all_rows blocks"},
    [D_ROW_PROBS] = {"d_row_probs", UG_GRADIENT, UG_F32, "all_rows"},
    {0},
};

static const ug_link links[] = {
    {"row_probs", "row_probs d_row_probs"},
    {"load", "row_token", UG_SETS_CONTENTS},
    {"experts", "", UG_SETS_CONTENTS}, /* these describe row_token too, but a tensor has one link of a kind */
    {"top_k", "", UG_SETS_CONTENTS},
    {"align", "", UG_SETS_CONTENTS},
    {0},
};

static const ug_point points[] = {
    [AT_PROB] = {"prob", "p"},
    [AT_PRODUCT] = {"product", "each term of y and of d_row_probs"},
    [AT_PARTIAL_SUM] = {"partial_sum", "each partial sum of y"},
    [AT_D_PROB] = {"d_prob", "d_row_probs, before it is stored in f32"},
    {0},
};

static bool is_quantized(const ug_case *c)
{
    return ug_int(c, FORMAT) == FORMAT_MXFP8;
}

static const char *fixes_no_codes(const ug_case *c)
{
    return is_quantized(c) && ug_int(c, HAS_PROBS) ? "an optional rounding of p would leave the codes open" : NULL;
}

static const ug_contract contracts[] = {
    {"f32", "f32 throughout, rounded once on store; a token's rows are added in any order, even one chain"},
    {"sum_in_t",
     "p, products and partial sums are in T, as in a product followed by a scatter-add",
     {[AT_PROB] = UG_T, [AT_PRODUCT] = UG_T, [AT_PARTIAL_SUM] = UG_T, [AT_D_PROB] = UG_T},
     fixes_no_codes},
    {0},
};

static arrangement arrangement_of(const ug_case *c)
{
    return (arrangement){ug_int(c, TOKENS), ug_int(c, EXPERTS), ug_int(c, TOP_K), ug_int(c, ALIGN), 1,
                         ORDER_EXPERT,      ug_int(c, ROWS)};
}

static int64_t extent(const ug_case *c, const char *axis)
{
    const arrangement a = arrangement_of(c);
    return strcmp(axis, "blocks") == 0 ? ug_int(c, HIDDEN) / MX_BLOCK : buffer_rows(&a);
}

static ug_dtype dtype_of(const ug_case *c, int tensor)
{
    if (tensor == D_X_SCALE && !is_quantized(c))
        return UG_NO_DTYPE;
    return tensor == D_X && is_quantized(c) ? UG_U8 : tensors[tensor].dtype;
}

static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    const bool has_codes = ug_present(&saved[D_X]) && ug_dtype_bytes(saved[D_X].dtype) == 1;
    if (!stated[ROWS] && ug_present(&saved[ROW_TOKEN]))
        c->params[ROWS] = (double)ug_tensor_count(&saved[ROW_TOKEN]);
    if (!stated[FORMAT] && (has_codes || ug_present(&saved[D_X_SCALE])))
        c->params[FORMAT] = FORMAT_MXFP8;
}

static ug_val weighted(ug_ref *r, ug_span row, ug_val x)
{
    if (!ug_int(ug_case_in(r), HAS_PROBS))
        return x;
    return ug_mul(r, ug_shared(r, ug_may_round(r, AT_PROB, ug_load(r, ROW_PROBS, row))), x);
}

static void sum_rows(ug_ref *r, ug_span token)
{
    const token_rows *lists = ug_context(r);
    const int64_t *rows = lists->rows + lists->first[token.begin];
    const int64_t count = lists->first[token.end] - lists->first[token.begin];
    const bool rounds = count > 1 && ug_int(ug_case_in(r), HAS_PROBS);
    ug_val *terms = ug_room(r, count, sizeof(ug_val));
    for (int64_t i = 0; i < count; i++) {
        const ug_span row = {rows[i], rows[i] + 1};
        terms[i] = ug_may_round(r, rounds ? AT_PRODUCT : UG_NO_POINT, weighted(r, row, ug_load(r, X, row)));
    }
    ug_expect(r, Y, token, ug_sum_of(r, terms, count, AT_PARTIAL_SUM));
}

static int64_t token_of(const ug_ref *r, int64_t row)
{
    return ((const int32_t *)ug_input(r, ROW_TOKEN)->data)[row];
}

static void row_gradients(ug_ref *r, ug_span row)
{
    const int64_t token = token_of(r, row.begin);
    ug_val zero = ug_constant(r, 0), d_y = token < 0 ? NULL : ug_load(r, D_Y, (ug_span){token, token + 1});
    if (!is_quantized(ug_case_in(r)))
        ug_expect(r, D_X, row, d_y ? weighted(r, row, d_y) : zero);
    if (!ug_int(ug_case_in(r), HAS_PROBS))
        return;
    ug_val dot = d_y ? ug_row_sum(r, ug_may_round(r, AT_PRODUCT, ug_mul(r, ug_load(r, X, row), d_y))) : NULL;
    ug_expect(r, D_ROW_PROBS, row, dot ? ug_may_round(r, AT_D_PROB, dot) : zero);
}

/* What is quantized is the f32 product. */
static void quantize_row(ug_ref *r, int64_t row)
{
    const int64_t token = token_of(r, row);
    const float p = ug_int(ug_case_in(r), HAS_PROBS) ? (float)ug_tensor_get(ug_input(r, ROW_PROBS), row) : 1;
    expect_mxfp8_row(r, D_X, D_X_SCALE, row, token < 0 ? NULL : row_in_f32(r, D_Y, token, p));
}

static void reference(ug_ref *r, const ug_case *c)
{
    const int64_t rows = ug_tensor_count(ug_input(r, ROW_TOKEN));
    const token_rows lists = rows_by_token(r, ug_input(r, ROW_TOKEN)->data, rows, ug_int(c, TOKENS));
    ug_stage(r, ug_int(c, TOKENS), 1, sum_rows, &lists);
    ug_stage(r, rows, 1, row_gradients, NULL);
    if (is_quantized(c))
        ug_plain_stage(r, (ug_plain_work){rows, quantize_row});
}

static bool check_params(const ug_case *c, ug_error *error)
{
    const arrangement a = arrangement_of(c);
    if (is_quantized(c) && ug_int(c, HIDDEN) % MX_BLOCK)
        return ug_fail(error, "with mxfp8, hidden must be a multiple of 32, but is %.0f", c->params[HIDDEN]);
    return check_arrangement(&a, error);
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    const int32_t *row_token = inputs[ROW_TOKEN].data;
    for (int64_t row = 0; row < ug_tensor_count(&inputs[ROW_TOKEN]); row++)
        if (row_token[row] < -1 || row_token[row] >= ug_int(c, TOKENS))
            return ug_fail(error, "row_token[%lld] is %d: it must be in [0, %.0f), or -1 for padding", (long long)row,
                           row_token[row], c->params[TOKENS]);
    return true;
}

/* d_y depends on y in training, so the passes cannot be fused: with row_probs, each reads x. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const int32_t *row_token = inputs[ROW_TOKEN].data;
    uint8_t *seen = pattern_memory(ug_int(c, TOKENS), 1);
    double pairs = 0, routed_tokens = 0, bytes = (double)ug_tensor_bytes(&inputs[ROW_TOKEN]);
    for (int64_t row = 0; row < ug_tensor_count(&inputs[ROW_TOKEN]); row++) {
        if (row_token[row] >= 0) {
            pairs++;
            routed_tokens += !seen[row_token[row]];
            seen[row_token[row]] = 1;
        }
    }
    free(seen);
    for (int t = Y; tensors[t].name; t++)
        bytes += ug_present(&inputs[t]) ? (double)ug_tensor_bytes(&inputs[t]) : 0;
    const double weighs = c->params[HAS_PROBS], hidden = c->params[HIDDEN];
    bytes += (double)ug_dtype_bytes(c->dtype) * hidden * (routed_tokens + (1 + weighs) * pairs);
    return (ug_work){bytes + sizeof(float) * weighs * pairs, (1 + 4 * weighs) * pairs * hidden};
}

static int32_t *tokens_in(ug_inputs *in)
{
    return ug_filling(in, ROW_TOKEN)->data;
}

static void normal(ug_inputs *in, const ug_case *c)
{
    const arrangement a = arrangement_of(c);
    uint8_t *map = pattern_memory(a.tokens * a.experts, 1);
    fill_routing_map(in, &a, (int)ug_int(c, LOAD), map);
    place_pairs(&a, map, tokens_in(in), NULL);
    free(map);
    ug_fill_normal(in, X, 0, 1);
    ug_fill_uniform(in, ROW_PROBS, 0.0625, 0.75);
    ug_fill_normal(in, D_Y, 0, 1);
}

static void cancelling(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    fill_cancelling_rows(in, X, tokens_in(in), ug_int(c, TOKENS));
    ug_fill_constant(in, ROW_PROBS, 0.3);
    ug_fill_uniform(in, D_Y, -0x1p-6, 0x1p-6);
}

static void poisoned(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    poison_padding(in, X, tokens_in(in));
    poison_padding(in, ROW_PROBS, tokens_in(in));
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, D_Y, 0);
    for (int64_t turn = 0; turn < 3 * ug_int(c, TOKENS); turn++)
        ug_put(in, D_Y, turn / 3, ug_edge(in, ug_int(c, HIDDEN), turn), 1);
}

static void scattered(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_integers(in, ROW_TOKEN, -1, ug_int(c, TOKENS) - 1);
}

static void one_token(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    for (int64_t row = 0; row < ug_tensor_count(ug_filling(in, ROW_TOKEN)); row++)
        tokens_in(in)[row] = row % 8 == 7 ? 0 : (int32_t)ug_int(c, TOKENS) - 1;
}

static void extremes(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    fill_extreme_rows(in, D_Y, !ug_int(c, HAS_PROBS));
    ug_fill_uniform(in, X, -0x1p-6, 0x1p-6);
}

static const ug_pattern patterns[] = {
    {"normal", "x and d_y of deviation 1", normal, true},
    {"cancelling", "a token's first and last rows are large and opposite", cancelling},
    {"poisoned", "NaN in the padding of x and of row_probs", poisoned},
    {"sparse", "each row of d_y has three ones, at tile edges and seeded places", sparse},
    {"scattered", "each row has any token, or none", scattered},
    {"one_token", "the last token has nearly all the rows", one_token},
    {"extremes", "d_y has zeros, subnormals and large blocks; without row_probs, NaN and infinity", extremes},
    {0},
};

const ug_op ug_op_moe_combine = {
    .size = sizeof(ug_op),
    .name = "moe_combine",
    .doc = "each token is the weighted sum of its experts' rows",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .extent = extent,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
    .links = links,
    .dtype_of = dtype_of,
    .infer = infer,
    .shapes = "all_rows is the param rows, or what 0 stands for.\n"
              "With mxfp8, d_x is u8 and d_x_scale has hidden/32 blocks; otherwise there is no d_x_scale.\n",
};

/* A row for each routed pair of a token and an expert, which copies the token and its probability. d_x sums a token's
 * rows of d_y, and d_probs puts d_row_probs back. All but d_x is judged bit for bit. */
#include "common/expert_rows.h"

#include <ulpgate/gather.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TOKENS, HIDDEN, EXPERTS, TOP_K, LOAD, ALIGN, RANKS, ORDER, FORMAT, HAS_PROBS, ROWS };
enum {
    X,
    ROUTING_MAP,
    PROBS,
    D_Y,
    D_ROW_PROBS,
    Y,
    Y_SCALE,
    ROW_PROBS,
    ROW_TOKEN,
    GROUP_SIZES,
    RANK_COUNTS,
    D_X,
    D_PROBS
};
enum { AT_PARTIAL_SUM };
enum { F32, SUM_IN_T, ZERO_PROB_PADS };

static const ug_param params[] = {
    [TOKENS] = {"tokens", UG_DIM},
    [HIDDEN] = {"hidden", UG_DIM},
    [EXPERTS] = {"experts", UG_DIM},
    [TOP_K] = {"top_k", UG_INT, 1, "the most experts that patterns give a token"},
    [LOAD] = LOAD_PARAM,
    [ALIGN] = {"align", UG_INT, 1, "each expert's rows are padded to a multiple of this"},
    [RANKS] = {"ranks", UG_INT, 1, "equal contiguous parts of the tokens, and of the experts"},
    [ORDER] = {"order", UG_CHOICE, ORDER_EXPERT, "send sorts by source rank first; recv by destination, then source",
               order_names},
    [FORMAT] = {"format", UG_CHOICE, FORMAT_NONE, "mxfp8: y is E4M3 codes, with y_scale", row_format_names},
    [HAS_PROBS] = {"probs", UG_BOOL, true, "probabilities travel with the tokens"},
    [ROWS] = ROWS_PARAM,
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "tokens hidden"},
    [ROUTING_MAP] = {"routing_map", UG_INPUT, UG_U8, "tokens experts"},
    [PROBS] = {"probs", UG_INPUT, UG_F32, "tokens experts"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "all_rows hidden"},
    [D_ROW_PROBS] = {"d_row_probs", UG_UPSTREAM, UG_F32, "all_rows"},
    [Y] = {"y", UG_OUTPUT, UG_T, "all_rows hidden"},
    [Y_SCALE] = {"y_scale", UG_OUTPUT, UG_U8, "all_rows blocks"},
    [ROW_PROBS] = {"row_probs", UG_OUTPUT, UG_F32, "all_rows"},
    [ROW_TOKEN] = {"row_token", UG_OUTPUT, UG_I32, "all_rows"},
    [GROUP_SIZES] = {"group_sizes", UG_OUTPUT, UG_I32, "experts"},
    [RANK_COUNTS] = {"rank_counts", UG_OUTPUT, UG_I32, "ranks experts"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "tokens hidden"},
    [D_PROBS] = {"d_probs", UG_GRADIENT, UG_F32, "tokens experts"},
    {0},
};

static const ug_link links[] = {
    {"probs", "probs d_row_probs row_probs d_probs"},
    {"load", "routing_map", UG_SETS_CONTENTS},
    {"top_k", "", UG_SETS_CONTENTS}, /* routing_map too, but a tensor has one link of a kind */
    {0},
};

static const ug_point points[] = {[AT_PARTIAL_SUM] = {"partial_sum", "each partial sum of d_x"}, {0}};

static const ug_contract contracts[] = {
    [F32] = {"f32", "d_x is summed in f32 in any order, even one chain, and rounded once on store"},
    [SUM_IN_T] = {"sum_in_t", "d_x is summed in T, as by a scatter-add", {[AT_PARTIAL_SUM] = UG_T}},
    [ZERO_PROB_PADS] = {"zero_prob_pads", "TransformerEngine's: f32, and a row of y whose probability is 0 is zeros"},
    {0},
};

static arrangement arrangement_of(const ug_case *c)
{
    return (arrangement){ug_int(c, TOKENS), ug_int(c, EXPERTS),    ug_int(c, TOP_K), ug_int(c, ALIGN),
                         ug_int(c, RANKS),  (int)ug_int(c, ORDER), ug_int(c, ROWS)};
}

static bool is_quantized(const ug_case *c)
{
    return ug_int(c, FORMAT) == FORMAT_MXFP8;
}

static int64_t extent(const ug_case *c, const char *axis)
{
    const arrangement a = arrangement_of(c);
    return strcmp(axis, "blocks") == 0 ? ug_int(c, HIDDEN) / MX_BLOCK : buffer_rows(&a);
}

static ug_dtype dtype_of(const ug_case *c, int tensor)
{
    if (tensor == Y_SCALE && !is_quantized(c))
        return UG_NO_DTYPE;
    return tensor == Y && is_quantized(c) ? UG_U8 : tensors[tensor].dtype;
}

static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    for (int t = D_Y; !stated[ROWS] && t <= ROW_TOKEN; t++)
        if (ug_present(&saved[t]))
            c->params[ROWS] = (double)(strchr(tensors[t].shape, ' ') ? ug_tensor_rows : ug_tensor_count)(&saved[t]);
    if (!stated[RANKS] && ug_present(&saved[RANK_COUNTS]))
        c->params[RANKS] = (double)ug_tensor_rows(&saved[RANK_COUNTS]);
    if (!stated[FORMAT] &&
        (ug_present(&saved[Y_SCALE]) || (ug_present(&saved[Y]) && ug_dtype_bytes(saved[Y].dtype) == 1)))
        c->params[FORMAT] = FORMAT_MXFP8;
}

typedef struct placed {
    int32_t *row_token, *row_expert;
    float *row_probs; /* or NULL */
    token_rows lists;
} placed;

static void copy_row(ug_ref *r, int64_t row)
{
    const placed *p = ug_context(r);
    const ug_tensor *x = ug_input(r, X);
    const int64_t token = p->row_token[row], hidden = ug_tensor_cols(x), bytes = hidden * ug_dtype_bytes(x->dtype);
    const bool zeroed = ug_contract_in(r) == &contracts[ZERO_PROB_PADS] && p->row_probs && p->row_probs[row] == 0;
    const bool padding = token < 0 || zeroed;
    if (is_quantized(ug_case_in(r))) {
        expect_mxfp8_row(r, Y, Y_SCALE, row, padding ? NULL : row_in_f32(r, X, token, 1));
        return;
    }
    const void *bits = padding ? ug_room(r, bytes, 1) : (const char *)x->data + token * bytes;
    ug_expect_bits(r, Y, &(ug_bits){row, 0, 1, hidden, hidden, bits});
}

static void return_probs(ug_ref *r, int64_t token)
{
    const placed *p = ug_context(r);
    const int64_t experts = ug_int(ug_case_in(r), EXPERTS);
    float *d_probs = ug_room(r, 2 * experts, sizeof *d_probs), *other = d_probs + experts;
    for (int64_t i = p->lists.first[token]; i < p->lists.first[token + 1]; i++)
        d_probs[p->row_expert[p->lists.rows[i]]] = (float)ug_tensor_get(ug_input(r, D_ROW_PROBS), p->lists.rows[i]);
    for (int64_t e = 0; e < experts; e++)
        other[e] = d_probs[e] == 0 ? 0 : d_probs[e]; /* a scatter that adds to 0 loses the sign of -0 */
    ug_expect_bits(r, D_PROBS, &(ug_bits){token, 0, 1, experts, experts, d_probs, other});
}

static void sum_rows(ug_ref *r, ug_span token)
{
    const token_rows *lists = &((const placed *)ug_context(r))->lists;
    const int64_t *rows = lists->rows + lists->first[token.begin];
    const int64_t count = lists->first[token.end] - lists->first[token.begin];
    ug_val *terms = ug_room(r, count, sizeof(ug_val));
    for (int64_t i = 0; i < count; i++)
        terms[i] = ug_load(r, D_Y, (ug_span){rows[i], rows[i] + 1});
    ug_expect(r, D_X, token, ug_sum_of(r, terms, count, AT_PARTIAL_SUM));
}

static void expect_whole(ug_ref *r, int tensor, const void *bits)
{
    const int64_t cols = ug_tensor_cols(ug_input(r, tensor));
    ug_expect_bits(r, tensor, &(ug_bits){0, 0, ug_tensor_rows(ug_input(r, tensor)), cols, cols, bits});
}

static void expect_counts(ug_ref *r, const arrangement *a)
{
    int32_t *counts = ug_room(r, a->ranks * a->experts, sizeof *counts), *sizes = ug_room(r, a->experts, sizeof *sizes);
    count_pairs(a, ug_input(r, ROUTING_MAP)->data, counts);
    for (int64_t expert = 0; expert < a->experts; expert++)
        sizes[expert] = (int32_t)padded_size(a, counts, expert);
    expect_whole(r, GROUP_SIZES, sizes);
    expect_whole(r, RANK_COUNTS, counts);
}

static void reference(ug_ref *r, const ug_case *c)
{
    const arrangement a = arrangement_of(c);
    const int64_t rows = buffer_rows(&a);
    placed p = {ug_room(r, rows, sizeof(int32_t)), ug_room(r, rows, sizeof(int32_t))};
    place_pairs(&a, ug_input(r, ROUTING_MAP)->data, p.row_token, p.row_expert);
    p.lists = rows_by_token(r, p.row_token, rows, a.tokens);
    expect_counts(r, &a);
    expect_whole(r, ROW_TOKEN, p.row_token);
    if (ug_int(c, HAS_PROBS)) {
        p.row_probs = ug_room(r, rows, sizeof(float));
        for (int64_t row = 0; row < rows; row++)
            if (p.row_token[row] >= 0)
                p.row_probs[row] =
                    (float)ug_tensor_get(ug_input(r, PROBS), p.row_token[row] * a.experts + p.row_expert[row]);
        expect_whole(r, ROW_PROBS, p.row_probs);
        ug_plain_stage(r, (ug_plain_work){a.tokens, return_probs, &p});
    }
    ug_plain_stage(r, (ug_plain_work){rows, copy_row, &p});
    ug_stage(r, a.tokens, 1, sum_rows, &p);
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
    const arrangement a = arrangement_of(c);
    const uint8_t *map = inputs[ROUTING_MAP].data;
    for (int64_t i = 0; i < a.tokens * a.experts; i++)
        if (map[i] > 1)
            return ug_fail(error, "routing_map[%lld, %lld] is %d: it must be 0 or 1", (long long)(i / a.experts),
                           (long long)(i % a.experts), map[i]);
    int32_t *counts = pattern_memory(a.ranks * a.experts, sizeof *counts);
    int64_t needed = 0;
    count_pairs(&a, map, counts);
    for (int64_t expert = 0; expert < a.experts; expert++)
        needed += padded_size(&a, counts, expert);
    free(counts);
    return needed <= buffer_rows(&a) ||
           ug_fail(error, "with align %lld, routing_map needs %lld rows, and there are %lld; set rows or top_k",
                   (long long)a.align, (long long)needed, (long long)buffer_rows(&a));
}

/* Every output is written whole. Of the inputs, only the map and what is routed need be read. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const arrangement a = arrangement_of(c);
    const uint8_t *map = inputs[ROUTING_MAP].data;
    double pairs = 0, routed_tokens = 0, bytes = (double)ug_tensor_bytes(&inputs[ROUTING_MAP]);
    for (int64_t token = 0; token < a.tokens; token++) {
        int64_t count = 0;
        for (int64_t expert = 0; expert < a.experts; expert++)
            count += map[token * a.experts + expert];
        pairs += (double)count;
        routed_tokens += count > 0;
    }
    for (int t = Y; tensors[t].name; t++)
        bytes += ug_present(&inputs[t]) ? (double)ug_tensor_bytes(&inputs[t]) : 0;
    bytes += (double)ug_dtype_bytes(c->dtype) * c->params[HIDDEN] * (routed_tokens + pairs);
    return (ug_work){bytes + 2 * sizeof(float) * c->params[HAS_PROBS] * pairs,
                     (pairs - routed_tokens) * c->params[HIDDEN]};
}

static void normal(ug_inputs *in, const ug_case *c)
{
    const arrangement a = arrangement_of(c);
    fill_routing_map(in, &a, (int)ug_int(c, LOAD), ug_filling(in, ROUTING_MAP)->data);
    ug_fill_normal(in, X, 0, 1);
    ug_fill_uniform(in, PROBS, 0.0625, 0.75);
    ug_fill_normal(in, D_Y, 0, 1);
    ug_fill_normal(in, D_ROW_PROBS, 0, 1);
}

/* Fills as `normal` does, and gives each row's token for the caller to free. */
static int32_t *normal_rows(ug_inputs *in, const ug_case *c)
{
    const arrangement a = arrangement_of(c);
    int32_t *row_token = pattern_memory(buffer_rows(&a), sizeof *row_token);
    normal(in, c);
    place_pairs(&a, ug_filling(in, ROUTING_MAP)->data, row_token, NULL);
    return row_token;
}

static void cancelling(ug_inputs *in, const ug_case *c)
{
    int32_t *row_token = normal_rows(in, c);
    fill_cancelling_rows(in, D_Y, row_token, ug_int(c, TOKENS));
    free(row_token);
}

static void poisoned(ug_inputs *in, const ug_case *c)
{
    int32_t *row_token = normal_rows(in, c);
    poison_padding(in, D_Y, row_token);
    poison_padding(in, D_ROW_PROBS, row_token);
    free(row_token);
    for (int64_t i = 0; i < ug_tensor_count(ug_filling(in, PROBS)); i++)
        if (ug_tensor_get(ug_filling(in, ROUTING_MAP), i) == 0)
            ug_tensor_set(ug_filling(in, PROBS), i, NAN);
}

static void extremes(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    fill_extreme_rows(in, X, true);
    ug_fill_integers(in, PROBS, 0, 1);
}

static const ug_pattern patterns[] = {
    {"normal", "x and the gradients of deviation 1", normal, true},
    {"cancelling", "a token's first and last rows of d_y are large and opposite", cancelling},
    {"poisoned", "NaN in the padding of the gradients, and in the probabilities that are not routed", poisoned},
    {"extremes", "x has zeros, subnormals, NaN and infinity, and half of the probabilities are 0", extremes},
    {0},
};

const ug_op ug_op_moe_dispatch = {
    .size = sizeof(ug_op),
    .name = "moe_dispatch",
    .doc = "a copy of each token for each of its experts, sorted and padded",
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
    .shapes = "all_rows is the param rows, or what 0 stands for. Rows past the last expert's are padding.\n"
              "With mxfp8, y is u8 and y_scale has hidden/32 blocks; otherwise there is no y_scale.\n",
};

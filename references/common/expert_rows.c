#include "common/expert_rows.h"

#include "common/mx.h"

#include <stdlib.h>

const char *const load_names[] = {"balanced", "skewed", "mostly_empty", "one_takes_all", "ragged", "unrouted", NULL};
const char *const order_names[] = {"expert", "send", "recv", NULL};
const char *const row_format_names[] = {"none", "mxfp8", NULL};

static double most_rows(const arrangement *a)
{
    const double pairs = (double)a->tokens * (double)a->top_k, align = (double)a->align;
    return floor((pairs + fmin(pairs, (double)a->experts) * (align - 1)) / align) * align;
}

int64_t buffer_rows(const arrangement *a)
{
    return a->rows ? a->rows : (int64_t)most_rows(a);
}

bool check_arrangement(const arrangement *a, ug_error *error)
{
    const long long tokens = a->tokens, experts = a->experts, ranks = a->ranks, align = a->align;
    if (a->top_k < 1 || a->top_k > experts)
        return ug_fail(error, "top_k must be from 1 to the %lld experts, but is %lld", experts, (long long)a->top_k);
    if (align < 1)
        return ug_fail(error, "align must be at least 1, but is %lld", align);
    if (ranks < 1 || tokens % ranks || experts % ranks)
        return ug_fail(error, "ranks must divide the %lld tokens and the %lld experts, but is %lld", tokens, experts,
                       ranks);
    if (align > 1 && a->order != ORDER_EXPERT)
        return ug_fail(error, "the order %s has no padding, so align must be 1, not %lld", order_names[a->order],
                       align);
    if (a->rows < 0)
        return ug_fail(error, "rows must not be negative, but is %lld", (long long)a->rows);
    return (tokens <= INT32_MAX && experts <= INT32_MAX && (a->rows ? (double)a->rows : most_rows(a)) <= INT32_MAX) ||
           ug_fail(error, "tokens, experts and rows are numbered in i32, so each must be below 2^31");
}

void *pattern_memory(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    if (!memory)
        abort();
    return memory;
}

/* The experts that take tokens: `count` of them, `step` apart. */
typedef struct pool {
    int64_t first, step, count;
} pool;

static pool pool_for(ug_inputs *in, const arrangement *a, int load)
{
    if (load == LOAD_ONE_TAKES_ALL)
        return (pool){ug_draw(in, a->experts - a->top_k + 1), 1, a->top_k};
    if (load != LOAD_MOSTLY_EMPTY)
        return (pool){0, 1, a->experts};
    const int64_t count = least(a->experts, a->top_k + 1 + a->experts / 16), step = a->experts / count;
    return (pool){step / 2, step, count};
}

/* The cube of a uniform share gives half of all draws to the first eighth. */
static int64_t draw_member(ug_inputs *in, int64_t count, int load)
{
    if (load != LOAD_SKEWED)
        return ug_draw(in, count);
    const double share = (double)ug_draw(in, 1 << 16) / (1 << 16);
    return (int64_t)(share * share * share * (double)count);
}

static int64_t experts_for(ug_inputs *in, const arrangement *a, int load, int64_t token)
{
    if (load == LOAD_RAGGED)
        return token < a->tokens / 3 || token == a->tokens - 1 ? 0 : ug_draw(in, a->top_k + 1);
    return load == LOAD_UNROUTED ? 0 : a->top_k;
}

void fill_routing_map(ug_inputs *in, const arrangement *a, int load, uint8_t *map)
{
    const pool from = pool_for(in, a, load);
    int64_t *sizes = pattern_memory(a->experts, sizeof *sizes), room = buffer_rows(a);
    for (int64_t token = 0; token < a->tokens; token++) {
        uint8_t *row = map + token * a->experts;
        for (int64_t left = experts_for(in, a, load, token); left > 0; left--) {
            int64_t member = draw_member(in, from.count, load);
            while (row[from.first + member * from.step])
                member = (member + 1) % from.count;
            const int64_t expert = from.first + member * from.step, cost = sizes[expert] % a->align ? 0 : a->align;
            if (cost <= room) {
                row[expert] = 1;
                sizes[expert]++;
                room -= cost;
            }
        }
    }
    free(sizes);
}

static int64_t source_of(const arrangement *a, int64_t token)
{
    return token / (a->tokens / a->ranks);
}

void count_pairs(const arrangement *a, const uint8_t *map, int32_t *counts)
{
    for (int64_t token = 0; token < a->tokens; token++) {
        int32_t *own = counts + source_of(a, token) * a->experts;
        for (int64_t expert = 0; expert < a->experts; expert++)
            own[expert] += map[token * a->experts + expert] != 0;
    }
}

int64_t padded_size(const arrangement *a, const int32_t *counts, int64_t expert)
{
    int64_t size = 0;
    for (int64_t source = 0; source < a->ranks; source++)
        size += counts[source * a->experts + expert];
    return divide_up(size, a->align) * a->align;
}

/* Every order sorts by (band of experts, source, expert, token). A band is one expert, one rank's experts, or all. */
void place_pairs(const arrangement *a, const uint8_t *map, int32_t *row_token, int32_t *row_expert)
{
    const int64_t band = a->order == ORDER_EXPERT ? 1 : a->order == ORDER_RECV ? a->experts / a->ranks : a->experts;
    int32_t *next = pattern_memory(a->ranks * a->experts, sizeof *next);
    count_pairs(a, map, next);
    for (int64_t first = 0, row = 0; first < a->experts; first += band) {
        for (int64_t source = 0; source < a->ranks; source++) {
            for (int64_t expert = first; expert < first + band; expert++) {
                const int32_t count = next[source * a->experts + expert];
                next[source * a->experts + expert] = (int32_t)row;
                row += count;
            }
        }
        row = divide_up(row, a->align) * a->align;
    }
    for (int64_t row = 0, rows = buffer_rows(a); row < rows; row++)
        row_token[row] = -1;
    for (int64_t token = 0; token < a->tokens; token++) {
        for (int64_t expert = 0; expert < a->experts; expert++) {
            if (!map[token * a->experts + expert])
                continue;
            const int32_t row = next[source_of(a, token) * a->experts + expert]++;
            row_token[row] = (int32_t)token;
            if (row_expert)
                row_expert[row] = (int32_t)expert;
        }
    }
    free(next);
}

token_rows rows_by_token(ug_ref *r, const int32_t *row_token, int64_t rows, int64_t tokens)
{
    const token_rows lists = {ug_room(r, tokens + 1, sizeof(int64_t)), ug_room(r, rows, sizeof(int64_t))};
    for (int64_t row = 0; row < rows; row++)
        if (row_token[row] >= 0)
            lists.first[row_token[row]]++;
    for (int64_t token = 0; token < tokens; token++)
        lists.first[token + 1] += lists.first[token];
    for (int64_t row = rows - 1; row >= 0; row--)
        if (row_token[row] >= 0)
            lists.rows[--lists.first[row_token[row]]] = row;
    return lists;
}

void fill_cancelling_rows(ug_inputs *in, int tensor, const int32_t *row_token, int64_t tokens)
{
    const int64_t rows = ug_tensor_rows(ug_filling(in, tensor)), cols = ug_tensor_cols(ug_filling(in, tensor));
    int64_t *firsts = pattern_memory(2 * tokens, sizeof *firsts), *lasts = firsts + tokens; /* rows, plus 1 */
    ug_fill_uniform(in, tensor, 0.25, 1);
    for (int64_t row = 0; row < rows; row++) {
        if (row_token[row] >= 0)
            (firsts[row_token[row]] ? lasts : firsts)[row_token[row]] = row + 1;
    }
    for (int64_t token = 0; token < tokens; token++) {
        for (int64_t col = 0; lasts[token] && col < cols; col++) {
            ug_put(in, tensor, firsts[token] - 1, col, col % 2 ? -512 : 512);
            ug_put(in, tensor, lasts[token] - 1, col, col % 2 ? 512 : -512);
        }
    }
    free(firsts);
}

void poison_padding(ug_inputs *in, int tensor, const int32_t *row_token)
{
    const ug_tensor *t = ug_filling(in, tensor);
    const int64_t cols = t->rank > 1 ? ug_tensor_cols(t) : 1;
    for (int64_t i = 0; i < ug_tensor_count(t); i++)
        if (row_token[i / cols] < 0)
            ug_tensor_set(t, i, NAN);
}

void fill_extreme_rows(ug_inputs *in, int tensor, bool specials)
{
    const ug_tensor *t = ug_filling(in, tensor);
    const int64_t cols = ug_tensor_cols(t);
    const double tiniest = ug_ulp(0, t->dtype), large = t->dtype == UG_F16 ? 0x1p12 : 0x1p100;
    const double factors[] = {1, 0, 4 * tiniest, large, 1 / large, -0.0, 1}, odd_ones[] = {NAN, INFINITY, -INFINITY};
    ug_fill_normal(in, tensor, 0, 1);
    for (int64_t row = 0, turn = 0; row < ug_tensor_rows(t); row++) {
        for (int64_t first = 0; first < cols; first += MX_BLOCK, turn++) {
            const int64_t count = least(MX_BLOCK, cols - first), kind = turn % UG_COUNT(factors);
            for (int64_t col = first; col < first + count; col++)
                ug_put(in, tensor, row, col, ug_get(in, tensor, row, col) * factors[kind]);
            if (kind == 0)
                ug_put(in, tensor, row, first + ug_draw(in, count), turn % 2 ? 448 : -450);
            if (specials && kind == UG_COUNT(factors) - 1)
                ug_put(in, tensor, row, first + ug_draw(in, count), odd_ones[turn % UG_COUNT(odd_ones)]);
        }
    }
}

const float *row_in_f32(ug_ref *r, int tensor, int64_t row, float factor)
{
    const int64_t cols = ug_tensor_cols(ug_input(r, tensor));
    double *exact = ug_room(r, cols, sizeof *exact);
    float *values = ug_room(r, cols, sizeof *values);
    ug_tensor_read(ug_input(r, tensor), row * cols, cols, exact);
    for (int64_t col = 0; col < cols; col++)
        values[col] = (float)(exact[col] * factor);
    return values;
}

void expect_mxfp8_row(ug_ref *r, int codes, int scales, int64_t row, const float *values)
{
    static const mx_rule rule = {MX_UP};
    const int64_t cols = ug_tensor_cols(ug_input(r, codes)), blocks = cols / MX_BLOCK;
    uint8_t *bits = ug_room(r, 2 * cols + blocks, 1), *loose = bits + cols, *bytes = loose + cols;
    quantizer z = {.b.format = narrow_format_of(UG_E4M3)};
    mx_follow(&z, &rule);
    for (int64_t first = 0; values && first < cols; first += MX_BLOCK) {
        block_peak peak = {0};
        for (int64_t col = first; col < first + MX_BLOCK; col++)
            peak = (block_peak){fmaxf(peak.amax, fabsf(values[col])), peak.has_nan || isnan(values[col])};
        const block_scale scale = z.scale_of(&z, row, peak);
        bytes[first / MX_BLOCK] = (uint8_t)scale.bits;
        for (int64_t col = first; col < first + MX_BLOCK; col++) {
            bits[col] = narrow_cast(values[col] * scale.multiplier, z.b.format);
            loose[col] = isnan(scale.factor) ? 0xFF : 0;
        }
    }
    ug_expect_bits(r, codes, &(ug_bits){row, 0, 1, cols, cols, bits, NULL, loose, UG_E4M3});
    ug_expect_bits(r, scales, &(ug_bits){row, 0, 1, blocks, blocks, bytes});
}

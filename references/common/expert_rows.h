/* What moe_dispatch and moe_combine share: which row a routed pair gets, the rows of each token, loads to fill inputs
 * with, and rows as MXFP8. */
#ifndef REFERENCES_EXPERT_ROWS_H
#define REFERENCES_EXPERT_ROWS_H

#include <ulpgate/choice.h>

enum { LOAD_BALANCED, LOAD_SKEWED, LOAD_MOSTLY_EMPTY, LOAD_ONE_TAKES_ALL, LOAD_RAGGED, LOAD_UNROUTED };
enum { ORDER_EXPERT, ORDER_SEND, ORDER_RECV };
enum { FORMAT_NONE, FORMAT_MXFP8, MX_BLOCK = 32 };
extern const char *const load_names[], *const order_names[], *const row_format_names[];

#define LOAD_PARAM                                                                                                     \
    {                                                                                                                  \
        "load", UG_CHOICE, LOAD_BALANCED, "how patterns spread the tokens over the experts", load_names                \
    }
#define ROWS_PARAM                                                                                                     \
    {                                                                                                                  \
        "rows", UG_INT, 0, "of the buffers; 0: the most that top_k experts a token can need"                           \
    }

typedef struct arrangement {
    int64_t tokens, experts, top_k, align, ranks;
    int order;
    int64_t rows; /* as stated, or 0 */
} arrangement;

int64_t buffer_rows(const arrangement *a);
bool check_arrangement(const arrangement *a, ug_error *error);

/* Sets ones in a zeroed [tokens, experts] map. Where `rows` is stated, later pairs that would not fit are left out. */
void fill_routing_map(ug_inputs *in, const arrangement *a, int load, uint8_t *map);

/* Gives [ranks, experts] counts of pairs by their token's rank. `counts` starts as zeros. */
void count_pairs(const arrangement *a, const uint8_t *map, int32_t *counts);
int64_t padded_size(const arrangement *a, const int32_t *counts, int64_t expert);

/* Fills buffer_rows(a) entries, with -1 in row_token for padding. The pairs must fit. row_expert may be NULL. */
void place_pairs(const arrangement *a, const uint8_t *map, int32_t *row_token, int32_t *row_expert);

/* Token t has rows[first[t]] up to rows[first[t + 1]]. */
typedef struct token_rows {
    int64_t *first, *rows;
} token_rows;

token_rows rows_by_token(ug_ref *r, const int32_t *row_token, int64_t rows, int64_t tokens);

/* Zeroed memory that a pattern frees. There is no way to go on without it. */
void *pattern_memory(int64_t count, size_t size);

/* Makes each token's rows of `tensor` sum to a few units, from terms of hundreds. */
void fill_cancelling_rows(ug_inputs *in, int tensor, const int32_t *row_token, int64_t tokens);
void poison_padding(ug_inputs *in, int tensor, const int32_t *row_token); /* with NaN; it may be a vector */

/* Puts zeros of both signs, subnormals and blocks of every size in a matrix; with `specials`, NaN and infinity too. */
void fill_extreme_rows(ug_inputs *in, int tensor, bool specials);

/* Expects a row as E4M3 codes and E8M0 scales, by mxfp8_quantize's default rule. NULL values are padding. */
void expect_mxfp8_row(ug_ref *r, int codes, int scales, int64_t row, const float *values);

/* A row of an input, times an f32 factor, rounded to f32. It lasts as long as a value would. */
const float *row_in_f32(ug_ref *r, int tensor, int64_t row, float factor);

#endif

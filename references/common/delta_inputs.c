/* The input patterns of gated_delta_rule. Queries and keys have unit length, as gdn_pre leaves them. */
#include "common/delta_rule.h"
#include "common/sequences.h"

#include <math.h>
#include <stdlib.h>

static int64_t num_rows(const ug_case *c)
{
    return ug_int(c, BATCH) * ug_int(c, SEQ) * ug_int(c, HEADS);
}

/* beta and g have a row for each token, and the others one for each head of each token. */
static void put_gate(ug_inputs *in, int tensor, int64_t row, double value)
{
    ug_tensor_set(ug_filling(in, tensor), row, value);
}

static void fill_unit_rows(ug_inputs *in, const ug_case *c, int tensor)
{
    const int64_t cols = ug_int(c, KEY_DIM);
    double *row = malloc((size_t)cols * sizeof *row);
    if (!row)
        abort();
    ug_fill_normal(in, tensor, 0, 1);
    for (int64_t first = 0; first < num_rows(c) * cols; first += cols) {
        ug_tensor_read(ug_filling(in, tensor), first, cols, row);
        double squares = 0x1p-60;
        for (int64_t i = 0; i < cols; i++)
            squares += row[i] * row[i];
        const double factor = 1 / sqrt(squares);
        for (int64_t i = 0; i < cols; i++)
            row[i] *= factor;
        ug_tensor_write(ug_filling(in, tensor), first, cols, row);
    }
    free(row);
}

static void with_decay(ug_inputs *in, const ug_case *c, double mean)
{
    fill_boundaries(in, c, SEQUENCES, CU_SEQLENS, ug_int(c, SEQ));
    fill_unit_rows(in, c, QUERY);
    fill_unit_rows(in, c, KEY);
    ug_fill_normal(in, VALUE, 0, 1);
    ug_fill_uniform(in, BETA, 0, 1);
    ug_fill_uniform(in, G, 2 * mean, 0);
    ug_fill_normal(in, INITIAL_STATE, 0, 0.5);
    ug_fill_normal(in, D_Y, 0, 1);
    ug_fill_normal(in, D_FINAL_STATE, 0, 0.5 / sqrt(c->params[KEY_DIM]));
}

static void normal(ug_inputs *in, const ug_case *c)
{
    with_decay(in, c, -0.1);
}

static void slow_decay(ug_inputs *in, const ug_case *c)
{
    with_decay(in, c, -0.01);
}

static void no_decay(ug_inputs *in, const ug_case *c)
{
    with_decay(in, c, 0);
}

/* Head 0 is the slowest. */
static void fast_decay(ug_inputs *in, const ug_case *c)
{
    const int64_t heads = ug_int(c, HEADS);
    with_decay(in, c, -1);
    for (int64_t row = 0; row < num_rows(c); row++) {
        const double rate = 1 + 15 * (double)(row % heads) / (double)heads;
        put_gate(in, G, row, rate * (ug_tensor_get(ug_filling(in, G), row) / 4 - 1));
    }
}

static void resets(ug_inputs *in, const ug_case *c)
{
    const int64_t heads = ug_int(c, HEADS);
    slow_decay(in, c);
    for (int64_t row = 0; row < num_rows(c); row++)
        if (row / heads % 23 == 2 + row % heads % 11 || ug_draw(in, 64) == 0)
            put_gate(in, G, row, -100);
}

static void idle_tokens(ug_inputs *in, const ug_case *c)
{
    slow_decay(in, c);
    for (int64_t row = 0; row < num_rows(c); row++) {
        const int64_t kind = ug_draw(in, 4);
        if (kind == 0)
            put_gate(in, BETA, row, 0);
        for (int64_t i = 0; kind == 1 && i < ug_int(c, KEY_DIM); i++)
            ug_put(in, KEY, row, i, 0);
    }
}

/* If every query were its key, y would not depend on the state, and d_g would be rounding noise. */
static void recall(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, BETA, 1);
    for (int64_t row = 0; row < num_rows(c); row++)
        for (int64_t i = 0; row / ug_int(c, HEADS) % 2 == 1 && i < ug_int(c, KEY_DIM); i++)
            ug_put(in, QUERY, row, i, ug_get(in, KEY, row, i));
}

static void one_key(ug_inputs *in, const ug_case *c)
{
    const int64_t heads = ug_int(c, HEADS);
    normal(in, c);
    for (int64_t row = heads; row < num_rows(c); row++)
        for (int64_t i = 0; i < ug_int(c, KEY_DIM); i++)
            ug_put(in, KEY, row, i, ug_get(in, KEY, row - heads, i));
}

static void reflections(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_uniform(in, BETA, 1.5, 2);
}

/* Nothing decays or is written between them, so the state alone takes a value to the token that reads it. */
static void far_recall(ug_inputs *in, const ug_case *c)
{
    const int64_t heads = ug_int(c, HEADS), seq = ug_int(c, SEQ);
    no_decay(in, c);
    ug_fill_constant(in, BETA, 0);
    for (int64_t chain = 0; chain < ug_int(c, BATCH) * heads; chain++)
        for (int64_t turn = 0; turn < 4; turn++)
            put_gate(in, BETA, (chain / heads * seq + ug_edge(in, seq, turn)) * heads + chain % heads, 1);
}

const ug_pattern delta_patterns[] = {
    {"normal", "unit queries and keys, Gaussian values, beta in [0, 1], and a mean g of -0.1", normal, true},
    {"slow_decay", "a mean g of -0.01, so that the state outlasts a chunk", slow_decay, true},
    {"no_decay", "g is 0", no_decay, true},
    {"fast_decay", "g from -1 to -24 by head, as a new model has it", fast_decay, true},
    {"resets", "slow decay, with g = -100 at some tokens", resets, true},
    {"idle_tokens", "slow decay; a quarter of the tokens have beta 0, and a quarter a zero key", idle_tokens, true},
    {"recall", "beta is 1, and every other query is its key, where y is scale times the value", recall, true},
    {"one_key", "each head has one key for all tokens", one_key, true},
    {"reflections", "beta in [1.5, 2], where a step nearly mirrors the state", reflections, true},
    {"far_recall", "g is 0, and only four tokens write: the first, the last, and two at a tile edge", far_recall, true},
    {0},
};

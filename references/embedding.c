/* Each row looks up a bag of tokens, and adds their vectors:
 *
 *     y[r] = the sum over k of table[tokens[r, k]]        d_table[v] = the sum of d_y[r] wherever tokens[r, k] = v */
#include <ulpgate/reference.h>

#include <stdlib.h>

enum { ROWS, BAG, VOCAB, HIDDEN };
enum { TOKENS, TABLE, D_Y, Y, D_TABLE };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM}, [BAG] = {"bag", UG_DIM}, [VOCAB] = {"vocab", UG_DIM}, [HIDDEN] = {"hidden", UG_DIM}, {0},
};

static const ug_tensor_spec tensors[] = {
    [TOKENS] = {"tokens", UG_INPUT, UG_I64, "rows bag"},        [TABLE] = {"table", UG_INPUT, UG_T, "vocab hidden"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows hidden"},          [Y] = {"y", UG_OUTPUT, UG_T, "rows hidden"},
    [D_TABLE] = {"d_table", UG_GRADIENT, UG_T, "vocab hidden"}, {0},
};

static const ug_contract contracts[] = {{"f32", "f32 sums in any order, even one chain; rounded once on store"}, {0}};

/* Some rows of a tensor. In a chain, each may pass through every addition. */
typedef struct terms {
    int tensor;
    int64_t *rows;
    int64_t count;
} terms;

// NOLINTNEXTLINE(misc-no-recursion): by halves, so that the graph stays shallow
static ug_val sum_of(ug_ref *r, const terms *all, int64_t first, int64_t count)
{
    if (count > 1)
        return ug_add(r, sum_of(r, all, first, count / 2), sum_of(r, all, first + count / 2, count - count / 2));
    ug_val term = ug_load(r, all->tensor, (ug_span){all->rows[first], all->rows[first] + 1});
    return all->count > 2 ? ug_reworked(r, term, (int)all->count - 1) : term;
}

static void expect_sum(ug_ref *r, int tensor, ug_span row, terms all)
{
    ug_expect(r, tensor, row, all.count > 0 ? sum_of(r, &all, 0, all.count) : ug_constant(r, 0));
    free(all.rows);
}

static terms room_for(int tensor, int64_t count)
{
    const terms empty = {tensor, malloc((size_t)count * sizeof(int64_t)), 0};
    if (!empty.rows)
        abort();
    return empty;
}

static void gather(ug_ref *r, ug_span row)
{
    const int64_t bag = ug_int(ug_case_in(r), BAG);
    terms found = room_for(TABLE, bag);
    for (; found.count < bag; found.count++)
        found.rows[found.count] = (int64_t)ug_tensor_get(ug_input(r, TOKENS), row.begin * bag + found.count);
    expect_sum(r, Y, row, found);
}

static void scatter(ug_ref *r, ug_span token)
{
    const ug_tensor *tokens = ug_input(r, TOKENS);
    terms found = room_for(D_Y, ug_tensor_count(tokens));
    for (int64_t i = 0; i < ug_tensor_count(tokens); i++)
        if (ug_tensor_get(tokens, i) == (double)token.begin)
            found.rows[found.count++] = i / ug_int(ug_case_in(r), BAG);
    expect_sum(r, D_TABLE, token, found);
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, gather, NULL);
    ug_stage(r, ug_int(c, VOCAB), 1, scatter, NULL);
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    for (int64_t i = 0; i < ug_tensor_count(&inputs[TOKENS]); i++) {
        const double token = ug_tensor_get(&inputs[TOKENS], i);
        if (token < 0 || token >= c->params[VOCAB])
            return ug_fail(error, "tokens[%lld, %lld] is %.0f: it must be in [0, %.0f)",
                           (long long)(i / ug_int(c, BAG)), (long long)(i % ug_int(c, BAG)), token, c->params[VOCAB]);
    }
    return true;
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double bytes = 2 * (double)ug_tensor_bytes(&inputs[D_Y]) + (double)ug_tensor_bytes(&inputs[TABLE]);
    return (ug_work){bytes, 2 * c->params[BAG] * (double)ug_tensor_count(&inputs[D_Y])};
}

static void normal(ug_inputs *in, const ug_case *c)
{
    ug_fill_integers(in, TOKENS, 0, ug_int(c, VOCAB) - 1);
    ug_fill_normal(in, TABLE, 0, 1);
    ug_fill_normal(in, D_Y, 0, 1);
}

static void one_token(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, TOKENS, c->params[VOCAB] - 1);
    ug_fill_constant(in, D_Y, 1);
}

static const ug_pattern patterns[] = {
    {"normal", "uniform tokens; table and d_y of deviation 1", normal, true},
    {"one_token", "every token is the last and d_y is 1, so a sum in T stalls, and other gradients are 0", one_token},
    {0},
};

const ug_op ug_op_embedding = {
    .size = sizeof(ug_op),
    .name = "embedding",
    .doc = "each row of y is the sum of the table's rows at its bag of tokens",
    .params = params,
    .tensors = tensors,
    .contracts = contracts,
    .patterns = patterns,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
};

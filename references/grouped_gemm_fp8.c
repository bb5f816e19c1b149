/* The forward product of grouped_gemm, on operands that are already E4M3 codes with blockwise scales:
 *
 *     y = (x x_scale) (weight[g] weight_scale[g])' */
#include "common/coded.h"
#include "common/group_sizes.h"

#include <stdlib.h>

enum { GROUPS, ROWS, K, N };
enum { X, X_SCALE, WEIGHT, WEIGHT_SCALE, GROUP_SIZES, Y };
enum { BLOCK = 128, NUM_BYTES = 256, NAN_CODE = 0x7F, SIGN_BIT = 0x80 };

static const ug_param params[] = {
    [GROUPS] = {"groups", UG_DIM}, [ROWS] = {"rows", UG_DIM}, [K] = {"k", UG_DIM}, [N] = {"n", UG_DIM}, {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_U8, "rows k"},
    [X_SCALE] = {"x_scale", UG_INPUT, UG_F32, "rows k/128"},
    [WEIGHT] = {"weight", UG_INPUT, UG_U8, "groups n k"},
    [WEIGHT_SCALE] = {"weight_scale", UG_INPUT, UG_F32, "groups n/128 k/128"},
    [GROUP_SIZES] = {"group_sizes", UG_INPUT, UG_I32, "groups"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows n"},
    {0},
};

static const ug_contract contracts[] = {
    {"default", "tensor cores add 128 products in 13 bits; each such sum is scaled, and added in f32"},
    {"fast_accum", "the whole sum stays in the tensor core's 13 bits"},
    {0},
};

static int64_t extent(const ug_case *c, const char *axis)
{
    return ug_int(c, axis[0] == 'k' ? K : N) / BLOCK;
}

/* No input is in T. */
static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    (void)stated;
    if (saved[Y].dtype == UG_F16 || saved[Y].dtype == UG_F32)
        c->dtype = saved[Y].dtype;
}

typedef struct operands {
    coded x, weight;
} operands;

static void y_rows(ug_ref *r, int64_t group, ug_span rows)
{
    const operands *of = ug_context(r);
    const int64_t n = ug_int(ug_case_in(r), N);
    const ug_factor weight = factor_transposed(r, coded_rows(r, &of->weight, (ug_span){group * n, (group + 1) * n}));
    const ug_accumulator unit = fp8_accumulator(ug_contract_in(r) == contracts);
    ug_expect(r, Y, rows, ug_matmul_on(r, unit, coded_span(r, &of->x, rows), weight));
}

static void reference(ug_ref *r, const ug_case *c)
{
    const operands of = {given_codes(ug_input(r, X), ug_input(r, X_SCALE), 1, BLOCK),
                         given_codes(ug_input(r, WEIGHT), ug_input(r, WEIGHT_SCALE), BLOCK, BLOCK)};
    const ug_workload load = {ug_int(c, ROWS), ug_int(c, N), c->params[K] * c->params[N], UG_MAY_SAMPLE};
    int64_t *starts = group_starts(ug_input(r, GROUP_SIZES));
    ug_grouped_stage(r, load, (ug_groups){ug_int(c, GROUPS), starts}, y_rows, &of);
    free(starts);
}

static double effort(const ug_case *c)
{
    return 0.01 * c->params[ROWS] * c->params[K] * c->params[N];
}

static bool check_params(const ug_case *c, ug_error *error)
{
    if (c->params[ROWS] > INT32_MAX)
        return ug_fail(error, "rows must be below 2^31, since group_sizes is i32");
    return (ug_int(c, K) % BLOCK == 0 && ug_int(c, N) % BLOCK == 0) ||
           ug_fail(error, "k and n must be multiples of %d", BLOCK);
}

static bool check_finite(const ug_tensor *inputs, int tensor, ug_error *error)
{
    for (int64_t i = 0; i < ug_tensor_count(&inputs[tensor]); i++)
        if (!isfinite(ug_tensor_get(&inputs[tensor], i)))
            return ug_fail(error, "%s must be finite, but its element %lld is not", tensors[tensor].name, (long long)i);
    return true;
}

static bool check_inputs(const ug_case *c, const ug_tensor *inputs, ug_error *error)
{
    return check_group_sizes(&inputs[GROUP_SIZES], ug_int(c, ROWS), error) && check_finite(inputs, X_SCALE, error) &&
           check_finite(inputs, WEIGHT_SCALE, error);
}

/* A floor goes by the rate of 16-bit products, and FP8 has twice that, so each FLOP counts as half. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double share = (double)count_nonempty(&inputs[GROUP_SIZES]) / c->params[GROUPS];
    const int64_t of_rows =
        ug_tensor_bytes(&inputs[X]) + ug_tensor_bytes(&inputs[X_SCALE]) + ug_tensor_bytes(&inputs[Y]);
    const int64_t of_groups = ug_tensor_bytes(&inputs[WEIGHT]) + ug_tensor_bytes(&inputs[WEIGHT_SCALE]);
    return (ug_work){(double)of_rows + share * (double)of_groups, c->params[ROWS] * c->params[K] * c->params[N]};
}

static grouped_rows rows_of(ug_inputs *in, const ug_case *c)
{
    return (grouped_rows){in, GROUP_SIZES, ug_int(c, ROWS), 1};
}

/* Each code is one of 256 values, with equal chances. That is far quicker than a cast for each. */
static void fill_codes(ug_inputs *in, int tensor, double (*value)(ug_inputs *in, int turn))
{
    uint8_t table[NUM_BYTES], *codes = ug_filling(in, tensor)->data;
    const int64_t count = ug_tensor_count(ug_filling(in, tensor));
    for (int turn = 0; turn < NUM_BYTES; turn++)
        table[turn] = (uint8_t)ug_encode(value(in, turn), UG_E4M3);
    const int64_t words = count / (int64_t)sizeof(uint64_t); /* 128 divides the count */
    uint64_t state = (uint64_t)ug_draw(in, INT64_MAX) + 1;
    for (int64_t i = 0; i < words; i++) {
        state ^= state << 13; /* Marsaglia's xorshift */
        state ^= state >> 7;
        state ^= state << 17;
        for (int byte = 0; byte < 8; byte++)
            codes[8 * i + byte] = table[state >> 8 * byte & 0xFF];
    }
}

static void fill_operands(ug_inputs *in, const ug_case *c, sharing how, double (*value)(ug_inputs *in, int turn))
{
    const double per_code = 1.0 / 128, per_term = per_code / sqrt(c->params[K]);
    share_rows(rows_of(in, c), how);
    fill_codes(in, X, value);
    fill_codes(in, WEIGHT, value);
    ug_fill_uniform(in, X_SCALE, per_code / 2, per_code * 2);
    ug_fill_uniform(in, WEIGHT_SCALE, per_term / 2, per_term * 2);
}

/* Nearly normal, with a deviation of 128. */
static double bell(ug_inputs *in, int turn)
{
    double sum = 0;
    for (int i = 0; i < 3; i++)
        sum += (double)ug_draw(in, 1 << 20) * 0x1p-12 - 128;
    return turn % 2 ? fabs(sum) : -fabs(sum);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, NEAR_MEAN, bell);
}

static void balanced(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, BALANCED, bell);
}

static void skewed(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, SKEWED, bell);
}

static void mostly_empty(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, MOSTLY_EMPTY, bell);
}

static void one_takes_all(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, ONE_TAKES_ALL, bell);
}

static double above_zero(ug_inputs *in, int turn)
{
    (void)in;
    return turn + 0.5;
}

static void positive(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, RAGGED, above_zero);
}

static double small_integer(ug_inputs *in, int turn)
{
    (void)in;
    return turn % 5 - 2;
}

static void integers(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, RAGGED, small_integer);
    ug_fill_integers(in, X_SCALE, 1, 2);
    ug_fill_integers(in, WEIGHT_SCALE, 1, 2);
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, RAGGED, bell);
    ug_fill_constant(in, X, 0);
    for (int64_t turn = 0; turn < 3 * ug_int(c, ROWS); turn++)
        ug_put(in, X, turn / 3, ug_edge(in, ug_int(c, K), turn), (double)ug_encode(bell(in, (int)(turn % 2)), UG_E4M3));
}

static double about_two(ug_inputs *in, int turn)
{
    (void)in;
    return 2 + 0.25 * (turn % 3);
}

static void absorbed(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, RAGGED, about_two);
    for (int tensor = X; tensor <= WEIGHT; tensor += WEIGHT - X)
        for (int64_t row = 0; row < ug_tensor_rows(ug_filling(in, tensor)); row++)
            ug_put(in, tensor, row, 0, (double)ug_encode(256, UG_E4M3));
    ug_fill_constant(in, X_SCALE, 0x1p-8);
    ug_fill_constant(in, WEIGHT_SCALE, 0x1p-8);
}

static double any_code(ug_inputs *in, int turn)
{
    (void)in;
    return (turn & ~SIGN_BIT) == NAN_CODE ? 0 : ug_decode((uint64_t)turn, UG_E4M3);
}

static void all_codes(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, RAGGED, any_code);
}

static void isolated(ug_inputs *in, const ug_case *c)
{
    fill_operands(in, c, RAGGED, bell);
    spoil_rows(rows_of(in, c), X, NAN_CODE);
    spoil_weights(rows_of(in, c), WEIGHT, NAN_CODE);
}

static const ug_pattern patterns[] = {
    SIZE_PATTERNS(normal, balanced, skewed, mostly_empty, one_takes_all),
    {"positive", "all codes positive, so truncations add up; from here on, sizes are 0, 1 and near tiles", positive},
    {"integers", "small integers, whose sums are exact, so one dropped term shows in any sum", integers},
    {"sparse", "x has three terms a row, at tile edges", sparse},
    {"absorbed", "each sum's first term is 2^14 times the others, which only promotion keeps", absorbed},
    {"all_codes", "every finite code, subnormals too, with equal chances", all_codes},
    {"isolated", "every second group is NaN, as are the empty ones' weights; the others must not see it", isolated},
    {0},
};

const ug_op ug_op_grouped_gemm_fp8 = {
    .size = sizeof(ug_op),
    .name = "grouped_gemm_fp8",
    .doc = "the y of grouped_gemm, from E4M3 codes with a scale for each 1 x 128 of x and 128 x 128 of the weight",
    .params = params,
    .tensors = tensors,
    .contracts = contracts,
    .patterns = patterns,
    .extent = extent,
    .check_params = check_params,
    .check_inputs = check_inputs,
    .floor = least_work,
    .reference = reference,
    .effort = effort,
    .infer = infer,
};

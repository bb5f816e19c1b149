/* With ' for a transpose,
 *
 *     gate = x w_gate'      up = x w_up'      h = swiglu(gate, up)      y = h w_down'
 *
 * d_h = d_y w_down gives d_gate and d_up, as in swiglu, and then
 *
 *     d_x = d_gate w_gate + d_up w_up      d_w_gate = d_gate' x      d_w_up = d_up' x      d_w_down = d_y' h */
#include "common/operands.h"
#include "common/swish.h"

#include <math.h>

enum { ROWS, HIDDEN, WIDTH, LIMIT };
enum { X, W_GATE, W_UP, W_DOWN, D_Y, Y, D_X, D_W_GATE, D_W_UP, D_W_DOWN };
enum { AT_PROJECTED = NUM_SWISH_POINTS, AT_SAVED, AT_GATED, AT_D_GATED, AT_D_PROJECTED, AT_D_X_PARTS, AT_OPERANDS };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM}, [HIDDEN] = {"hidden", UG_DIM}, [WIDTH] = {"width", UG_DIM}, [LIMIT] = SWISH_PARAMS, {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows hidden"},
    [W_GATE] = {"w_gate", UG_INPUT, UG_T, "width hidden"},
    [W_UP] = {"w_up", UG_INPUT, UG_T, "width hidden"},
    [W_DOWN] = {"w_down", UG_INPUT, UG_T, "hidden width"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows hidden"},
    [D_X] = {"d_x", UG_GRADIENT, UG_T, "rows hidden"},
    [D_W_GATE] = {"d_w_gate", UG_GRADIENT, UG_T, "width hidden"},
    [D_W_UP] = {"d_w_up", UG_GRADIENT, UG_T, "width hidden"},
    [D_W_DOWN] = {"d_w_down", UG_GRADIENT, UG_T, "hidden width"},
    {0},
};

static const ug_point points[] = {
    [AT_ACTIVATED] = {"activated", "g sigmoid(alpha g), in h and d_up"},
    [AT_D_ACTIVATED] = {"d_activated", "d_h u"},
    [AT_PROJECTED] = {"projected", "gate and up, as the forward uses them"},
    [AT_SAVED] = {"saved", "gate and up, as the backward uses them"},
    [AT_GATED] = {"gated", "h"},
    [AT_D_GATED] = {"d_gated", "d_h"},
    [AT_D_PROJECTED] = {"d_projected", "d_gate and d_up"},
    [AT_D_X_PARTS] = {"d_x_parts", "each of the two products that d_x adds"},
    [AT_OPERANDS] = {"operands", "the f32 operands of every product, which may also be truncated"},
    {0},
};

#define FUSED_POINTS [AT_SAVED] = UG_T, [AT_GATED] = UG_T, [AT_D_PROJECTED] = UG_T

static const ug_contract contracts[] = {
    {"eager",
     "three linear layers and silu(gate) * up under autograd; Liger's module",
     {FUSED_POINTS, [AT_ACTIVATED] = UG_T, [AT_D_ACTIVATED] = UG_T, [AT_PROJECTED] = UG_T, [AT_D_GATED] = UG_T,
      [AT_D_X_PARTS] = UG_T}},
    {"fused", "the gate is applied to the products' f32 results; only what is stored is rounded", {FUSED_POINTS}},
    {"tf32", "fused, with f32 products on tensor cores", {FUSED_POINTS, [AT_OPERANDS] = UG_TF32}},
    {0},
};

static ug_val whole(ug_ref *r, int tensor)
{
    return ug_load(r, tensor, UG_ALL);
}

static ug_val turned(ug_ref *r, int tensor)
{
    return ug_transpose(r, whole(r, tensor));
}

static ug_val times(ug_ref *r, ug_val a, ug_val b, int terms_param)
{
    return ug_matmul_within(r, a, b, ug_int(ug_case_in(r), terms_param), AT_OPERANDS);
}

/* h, d_gate and d_up as the next products get them. The point is that of gate and up. */
static swished gated(ug_ref *r, int point, ug_val gate, ug_val up, ug_val d_h)
{
    const swished s =
        swish(r, LIMIT, ug_may_round(r, point, gate), ug_may_round(r, point, up), ug_may_round(r, AT_D_GATED, d_h));
    return (swished){ug_may_round(r, AT_GATED, s.y), ug_may_round(r, AT_D_PROJECTED, s.d_gate),
                     ug_may_round(r, AT_D_PROJECTED, s.d_up)};
}

/* Both may go into one accumulator. */
static ug_val d_x_part(ug_ref *r, ug_val d_projected, int weight)
{
    const int64_t terms = 2 * ug_int(ug_case_in(r), WIDTH);
    return ug_may_round(r, AT_D_X_PARTS, ug_matmul_within(r, d_projected, whole(r, weight), terms, AT_OPERANDS));
}

static void by_rows(ug_ref *r, ug_span rows)
{
    ug_val x = ug_load(r, X, rows);
    ug_val gate = times(r, x, turned(r, W_GATE), HIDDEN), up = times(r, x, turned(r, W_UP), HIDDEN);
    ug_val d_h = times(r, ug_load(r, D_Y, rows), whole(r, W_DOWN), HIDDEN);
    const swished forward = gated(r, AT_PROJECTED, gate, up, d_h), backward = gated(r, AT_SAVED, gate, up, d_h);
    ug_expect(r, Y, rows, times(r, forward.y, turned(r, W_DOWN), WIDTH));
    ug_expect(r, D_X, rows, ug_add(r, d_x_part(r, backward.d_gate, W_GATE), d_x_part(r, backward.d_up, W_UP)));
}

/* The same values transposed, for some units of the width, so that each sum over rows is one product. */
static void by_units(ug_ref *r, ug_span units)
{
    ug_val gate = times(r, ug_load(r, W_GATE, units), turned(r, X), HIDDEN);
    ug_val up = times(r, ug_load(r, W_UP, units), turned(r, X), HIDDEN);
    ug_val d_h = times(r, ug_take(r, turned(r, W_DOWN), units), turned(r, D_Y), HIDDEN);
    const swished backward = gated(r, AT_SAVED, gate, up, d_h);
    ug_expect(r, D_W_GATE, units, times(r, backward.d_gate, whole(r, X), ROWS));
    ug_expect(r, D_W_UP, units, times(r, backward.d_up, whole(r, X), ROWS));
    ug_expect_columns(r, D_W_DOWN, units, times(r, backward.y, whole(r, D_Y), ROWS));
}

/* Either stage has six products of `count` x hidden for each of its rows. */
static ug_workload workload(const ug_case *c, int rows, int count)
{
    return (ug_workload){ug_int(c, rows), (int64_t)fmax(c->params[count], c->params[HIDDEN]),
                         6 * c->params[count] * c->params[HIDDEN], UG_MAY_SAMPLE};
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_product_stage(r, workload(c, ROWS, WIDTH), by_rows, NULL);
    ug_product_stage(r, workload(c, WIDTH, ROWS), by_units, NULL);
}

static double effort(const ug_case *c)
{
    return c->params[ROWS] * c->params[WIDTH] * (6 + 0.12 * c->params[HIDDEN]);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    return check_limit(c, LIMIT, error);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double weights = 3 * (double)ug_tensor_count(&inputs[W_GATE]);
    return (ug_work){(4 * (double)ug_tensor_count(&inputs[X]) + 2 * weights) * (double)ug_dtype_bytes(c->dtype),
                     6 * c->params[ROWS] * weights};
}

/* Any input, as lines that run along hidden. */
static operand lines_of(ug_inputs *in, const ug_case *c, int tensor)
{
    return (operand){in, tensor, ug_int(c, tensor == X || tensor == D_Y ? ROWS : WIDTH), ug_int(c, HIDDEN),
                     tensor == W_DOWN};
}

/* For sums of this many terms along hidden. */
static void normal_weights(ug_inputs *in, const ug_case *c, double terms)
{
    ug_fill_normal(in, W_GATE, 0, 2 / sqrt(terms));
    ug_fill_normal(in, W_UP, 0, 1 / sqrt(terms));
    ug_fill_normal(in, W_DOWN, 0, 1 / sqrt(c->params[WIDTH]));
}

static void normal(ug_inputs *in, const ug_case *c)
{
    normal_weights(in, c, c->params[HIDDEN]);
    ug_fill_normal(in, X, 0, 1);
    ug_fill_normal(in, D_Y, 0, 1);
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    normal_weights(in, c, 3);
    fill_sparse(lines_of(in, c, X), 3, 1);
    fill_sparse(lines_of(in, c, D_Y), 3, 1);
}

static void sparse_width(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    keep_few_lines(lines_of(in, c, W_DOWN));
}

static void few_rows(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    keep_few_lines(lines_of(in, c, D_Y));
}

static void fill_multiples(ug_inputs *in, int tensor, int64_t least, int64_t most, double unit)
{
    ug_fill_integers(in, tensor, least, most);
    ug_fill_scaled(in, tensor, tensor, unit);
}

/* The gate is at least 32, where its sigmoid is 1. Gate, up and d_h have 4 bits, so T holds the products of any two. */
static void integers(ug_inputs *in, const ug_case *c)
{
    fill_sparse(lines_of(in, c, X), 4, 8);
    fill_sparse(lines_of(in, c, D_Y), 4, 0x1p-4);
    fill_multiples(in, W_GATE, 1, 2, 1);
    fill_multiples(in, W_UP, 0, 3, 0x1p-5);
    fill_multiples(in, W_DOWN, 0, 3, 0x1p-6);
}

static void cancelling(ug_inputs *in, const ug_case *c)
{
    fill_cancelling_data(lines_of(in, c, X));
    fill_cancelling_data(lines_of(in, c, D_Y));
    for (int weight = W_GATE; weight <= W_DOWN; weight++)
        fill_cancelling_weight(lines_of(in, c, weight));
}

static const char *needs_three_terms(const ug_case *c)
{
    return cancelling_unfit(ug_int(c, HIDDEN));
}

static void one_sign(ug_inputs *in, const ug_case *c)
{
    ug_fill_uniform(in, X, 0, 1);
    ug_fill_uniform(in, D_Y, 0, 1);
    for (int weight = W_GATE; weight <= W_DOWN; weight++)
        ug_fill_uniform(in, weight, 0, 4 / c->params[HIDDEN]);
}

static void zeros(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, X, 0);
}

/* Each row of x selects one column of the weights as its gate and up. */
static void chosen_gates(ug_inputs *in, const ug_case *c, gate_and_up (*choose)(const ug_case *c, int64_t turn))
{
    normal(in, c);
    fill_selector(lines_of(in, c, X));
    for (int64_t turn = 0; turn < ug_int(c, WIDTH) * ug_int(c, HIDDEN); turn++) {
        const gate_and_up pair = choose(c, turn);
        ug_put(in, W_GATE, turn % ug_int(c, WIDTH), turn / ug_int(c, WIDTH), pair.gate);
        ug_put(in, W_UP, turn % ug_int(c, WIDTH), turn / ug_int(c, WIDTH), pair.up);
    }
}

static gate_and_up extreme_pair(const ug_case *c, int64_t turn)
{
    (void)c;
    return (gate_and_up){extreme_gate(turn), turn % 2 ? 0.75 : -1.25};
}

static void extremes(ug_inputs *in, const ug_case *c)
{
    chosen_gates(in, c, extreme_pair);
}

static gate_and_up pair_at_limit(const ug_case *c, int64_t turn)
{
    return near_limit(c, LIMIT, turn);
}

static void at_limit(ug_inputs *in, const ug_case *c)
{
    chosen_gates(in, c, pair_at_limit);
}

static const char *needs_limit(const ug_case *c)
{
    return limit_unfit(c, LIMIT);
}

static const ug_pattern patterns[] = {
    {"normal", "x and d_y of deviation 1, and weights that give gates of deviation 2", normal, true},
    {"sparse", "x and d_y have three terms a row, at tile edges, so a dropped one shows", sparse},
    {"sparse_width", "only units at tile edges of the width count", sparse_width},
    {"few_rows", "only rows at tile edges count in the weights' gradients", few_rows},
    {"integers", "small positive integers that no optional rounding moves, so a sum kept in T shows", integers},
    {"cancelling", "exact sums along hidden, with a large first and last term", cancelling, false, needs_three_terms},
    {"one_sign", "all inputs positive, so truncations add up and a sum kept in T stalls", one_sign},
    {"zeros", "x is 0", zeros},
    {"extremes", "gates where exp overflows or flushes, and where d_gate crosses 0", extremes},
    {"at_limit", "gate and up at the limit, and one ulp to either side", at_limit, false, needs_limit},
    {0},
};

const ug_op ug_op_swiglu_mlp = {
    .size = sizeof(ug_op),
    .name = "swiglu_mlp",
    .doc = "y = swiglu(x w_gate', x w_up') w_down': a transformer's whole MLP",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .check_params = check_params,
    .floor = least_work,
    .reference = reference,
    .effort = effort,
};

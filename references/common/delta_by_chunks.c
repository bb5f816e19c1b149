/* gated_delta_rule a chunk at a time. Rows are tokens, S is the state on entry, G is the running sum of g, and
 * Gamma[i, j] is exp(G[i] - G[j]) on and below the diagonal. <x> may be rounded.
 *
 *     M = <inverse(I + the part of beta k k' Gamma below the diagonal)>
 *     U = <M <beta v>>        W = <M <beta exp(G) k>>        Delta = U - W <S>
 *     y = scale (exp(G) q <S> + <q k' Gamma> <Delta>)
 *     S = exp(G_last) S + k' <exp(G_last - G) Delta>
 *
 * The backward is the adjoint of these lines. */
#include "common/delta_rule.h"

/* A blocked inverse passes an element through two products, each of which may truncate both operands. */
enum { INVERSE_CUTS = 4 };

typedef struct chunk {
    int64_t n;
    ug_val q, k, v, beta, scale;
    ug_val below, on_or_below, is_last; /* masks */
    ug_val from_start, to_end, whole;   /* exp(G), exp(G_last - G) and exp(G_last) */
    ug_val gamma, kk, qk, m;
    ug_val beta_v, beta_k, rounded_beta_k, w;
    const double *k_norms, *w_norms;
    double factor; /* of the radii */
    ball state;    /* <S> */
    ug_val own_delta, delta;
} chunk;

static ug_val operand(ug_ref *r, ug_val x)
{
    return ug_hold(r, ug_may_move(r, AT_OPERANDS, x));
}

static ug_val part(ug_ref *r, ug_val x)
{
    return ug_may_move(r, AT_PARTS, x);
}

/* Its accumulator may hold `terms` in all. Tensor cores take f32 operands as TF32. */
static ug_val product_within(ug_ref *r, ug_val a, ug_val b, int64_t terms)
{
    const int point = ug_case_in(r)->dtype == UG_F32 ? AT_TF32 : UG_NO_POINT;
    return ug_hold(r, ug_matmul_within(r, ug_may_move(r, point, a), ug_may_move(r, point, b), terms, UG_NO_POINT));
}

static int64_t dim(const ug_ref *r, int param)
{
    return ug_int(ug_case_in(r), param);
}

static ug_val over_tokens(ug_ref *r, const chunk *c, ug_val a, ug_val b)
{
    return product_within(r, a, b, c->n);
}

static ug_val over_keys(ug_ref *r, ug_val a, ug_val b)
{
    return product_within(r, a, b, dim(r, KEY_DIM));
}

static ug_val over_values(ug_ref *r, ug_val a, ug_val b)
{
    return product_within(r, a, ug_transpose(r, b), dim(r, VALUE_DIM));
}

/* start + a b over the tokens, where the accumulator may begin from `start` and truncate it at each step. */
static ug_val plus_product(ug_ref *r, const chunk *c, ug_val start, ug_val a, ug_val b)
{
    return ug_add(r, ug_reworked(r, start, (int)(3 * c->n + 12)), product_within(r, a, b, c->n + 1));
}

static ug_val across(ug_ref *r, ug_val a, ball state)
{
    return ug_widened(r, over_values(r, a, state.at), carried_across(r, a, state), NULL);
}

static ug_val row_dots(ug_ref *r, ug_val a, ug_val b)
{
    return ug_row_sum(r, ug_mul(r, a, b));
}

/* For each row of the mask, a sum over the column's elements that it picks, in any order. */
static ug_val running_sum(ug_ref *r, const chunk *c, ug_val mask, ug_val column)
{
    return ug_row_sum_within(r, ug_where(r, mask, ug_transpose(r, column)), (double)c->n - 1, UG_NO_POINT);
}

/* 1 where the row's number, less the column's, is from `low` to `high`. */
static ug_val band(ug_ref *r, int64_t n, int64_t low, int64_t high)
{
    double *ones = ug_room(r, n * n, sizeof *ones);
    for (int64_t i = 0; i < n * n; i++)
        ones[i] = i / n - i % n >= low && i / n - i % n <= high;
    return ug_exact_matrix(r, ones, n, n);
}

/* G may be scaled by log2(e) as it is summed. A difference of one element with itself is exactly 0. */
static void find_decays(ug_ref *r, chunk *c, ug_val g)
{
    ug_val sums = ug_hold(r, ug_reworked(r, running_sum(r, c, c->on_or_below, g), 2));
    ug_val total = ug_rows(r, sums, (ug_span){c->n - 1, c->n});
    ug_val is_earlier = ug_equal(r, c->is_last, ug_constant(r, 0));
    c->from_start = ug_hold(r, ug_exp(r, sums));
    c->to_end = ug_hold(r, ug_exp(r, ug_where(r, is_earlier, ug_sub(r, total, sums))));
    c->whole = ug_hold(r, ug_exp(r, total));
    ug_val differences = ug_where(r, c->below, ug_sub(r, sums, ug_hold(r, ug_transpose(r, sums))));
    c->gamma = ug_hold(r, ug_where(r, c->on_or_below, ug_exp(r, differences)));
}

/* The solver's errors count as errors in what it inverts. The diagonal is exactly 1. */
static ug_val find_inverse(ug_ref *r, const chunk *c)
{
    ug_val lower = ug_reworked(r, ug_mul(r, ug_mul(r, c->kk, c->gamma), c->beta), (int)(4 * c->n));
    for (int cut = 0; cut < INVERSE_CUTS; cut++)
        lower = ug_may_move(r, AT_TF32, lower);
    ug_val rounded = ug_may_move(r, AT_OPERANDS, ug_lower_inverse(r, lower));
    return ug_hold(r, ug_add(r, band(r, c->n, 0, 0), rounded));
}

/* The exact transition is exp(G_last) I - k' exp(G_last - G) W, and its transpose is D's. A kernel's differs by its
 * errors in those factors and by how it rounds the error that it was handed, which add at most this to the norm. */
static double growth(ug_ref *r, const chunk *c)
{
    const double unit = ug_allows(r, AT_OPERANDS) ? ug_ulp(1, ug_case_in(r)->dtype) + 2 * ug_ulp(1, UG_TF32) : 0;
    const double roundings = 0x1p-24 * (double)(3 * (dim(r, KEY_DIM) + 2 * c->n) + 48);
    const ug_norms w = ug_row_norms(r, c->w), to_end = ug_row_norms(r, c->to_end), whole = ug_row_norms(r, c->whole);
    double sum = whole.budget[0] + roundings * whole.reach[0];
    for (int64_t i = 0; i < c->n; i++) {
        const double w_error = w.budget[i] + (2 * unit + roundings) * w.reach[i];
        sum += c->k_norms[i] * (to_end.reach[i] * w_error + to_end.budget[i] * w.reach[i]);
    }
    return sum;
}

static chunk take_chunk(ug_ref *r, delta_step step, ball state)
{
    const int64_t n = step.tokens;
    chunk c = {n,
               delta_load(r, QUERY, step),
               delta_load(r, KEY, step),
               delta_load(r, VALUE, step),
               delta_load(r, BETA, step),
               delta_scale(r),
               band(r, n, 1, n),
               band(r, n, 0, n),
               ug_hold(r, ug_transpose(r, ug_one_hot(r, n, n - 1)))};
    find_decays(r, &c, delta_load(r, G, step));
    c.kk = over_keys(r, c.k, ug_transpose(r, c.k));
    c.qk = ug_hold(r, ug_mul(r, over_keys(r, c.q, ug_transpose(r, c.k)), c.gamma));
    c.m = find_inverse(r, &c);
    c.beta_v = operand(r, ug_mul(r, c.v, c.beta));
    c.beta_k = ug_hold(r, ug_mul(r, ug_mul(r, c.k, c.beta), c.from_start));
    c.rounded_beta_k = operand(r, c.beta_k);
    c.w = operand(r, over_tokens(r, &c, c.m, c.rounded_beta_k));
    c.k_norms = ug_row_norms(r, c.k).reach;
    c.w_norms = ug_row_norms(r, c.w).reach;
    c.factor = ug_peek(r, c.whole) * delta_expansion(r, step) + growth(r, &c);

    c.state = (ball){operand(r, state.at), state.radii};
    ug_val u = part(r, over_tokens(r, &c, c.m, c.beta_v));
    c.own_delta = ug_hold(r, ug_sub(r, u, over_keys(r, c.w, c.state.at)));
    c.delta = operand(r, carried_down(r, c.own_delta, c.w_norms, state));
    return c;
}

static ball forward(ug_ref *r, delta_step step, ball state, bool expect)
{
    const chunk c = take_chunk(r, step, state);
    if (expect) {
        ug_val recalled = carried_down(r, over_keys(r, c.q, c.state.at), ug_row_norms(r, c.q).reach, state);
        ug_val sum = plus_product(r, &c, ug_mul(r, recalled, c.from_start), operand(r, c.qk), c.delta);
        delta_expect(r, Y, step, ug_mul(r, sum, c.scale));
    }
    ug_val written = operand(r, ug_mul(r, c.own_delta, c.to_end));
    return (ball){plus_product(r, &c, ug_mul(r, state.at, c.whole), ug_turned(r, c.k), written),
                  scaled_radii(r, state, c.factor)};
}

/* Gradients, as they are passed from one half of the backward to the other. */
typedef struct adjoint {
    ug_val d_y, d_delta;
    ug_val d_key, d_sums; /* so far; the second is of G */
} adjoint;

/* Through y and the new state, to q, k and G. */
static void through_outputs(ug_ref *r, delta_step step, const chunk *c, ball gradient, adjoint *a)
{
    ug_val d_qk = operand(r, ug_mul(r, ug_mul(r, over_values(r, a->d_y, c->delta), c->gamma), c->scale));
    ug_val q_by_state = ug_mul(r, ug_mul(r, across(r, a->d_y, c->state), c->from_start), c->scale);
    ug_val k_by_state = ug_hold(r, ug_mul(r, across(r, c->delta, gradient), c->to_end));
    ug_val d_query = ug_hold(r, plus_product(r, c, q_by_state, d_qk, c->k));
    a->d_key = ug_hold(r, plus_product(r, c, k_by_state, ug_turned(r, d_qk), c->q));
    delta_expect(r, D_QUERY, step, d_query);

    ug_val decayed = ug_mul(r, inner_product(r, c->state, gradient, AT_STATE_TERMS), c->whole);
    ug_val d_last = ug_add(r, decayed, ug_column_sum(r, row_dots(r, k_by_state, c->k)));
    ug_val d_sums = ug_sub(r, row_dots(r, d_query, c->q), row_dots(r, a->d_key, c->k));
    a->d_sums = ug_add(r, d_sums, ug_where(r, c->is_last, d_last));
}

/* Through U, W and M, to k, v, beta and G. */
static void through_inverse(ug_ref *r, delta_step step, const chunk *c, const adjoint *a)
{
    const int64_t terms = dim(r, KEY_DIM) + dim(r, VALUE_DIM);
    ug_val turned = ug_turned(r, c->m), minus_one = ug_constant(r, -1);
    ug_val d_w = operand(r, ug_mul(r, across(r, a->d_delta, c->state), minus_one));
    ug_val d_beta_k = over_tokens(r, c, turned, d_w), d_beta_v = over_tokens(r, c, turned, a->d_delta);
    delta_expect(r, D_VALUE, step, ug_mul(r, d_beta_v, c->beta));

    ug_val d_m = ug_add(r, product_within(r, d_w, ug_transpose(r, c->rounded_beta_k), terms),
                        product_within(r, a->d_delta, ug_transpose(r, c->beta_v), terms));
    ug_val half = operand(r, over_tokens(r, c, operand(r, ug_where(r, c->below, d_m)), turned));
    ug_val d_lower = ug_mul(r, ug_mul(r, over_tokens(r, c, turned, half), c->gamma), minus_one);
    ug_val d_kk = operand(r, ug_where(r, c->below, d_lower)), by_rows = over_tokens(r, c, d_kk, c->k);

    ug_val by_w = ug_hold(r, ug_mul(r, d_beta_k, c->from_start));
    ug_val by_m =
        plus_product(r, c, ug_mul(r, by_rows, c->beta), ug_turned(r, d_kk), operand(r, ug_mul(r, c->k, c->beta)));
    ug_val second = part(r, ug_add(r, part(r, ug_mul(r, by_w, c->beta)), by_m));
    delta_expect(r, D_KEY, step, ug_add(r, part(r, a->d_key), second));
    delta_expect(
        r, D_BETA, step,
        ug_add(r, ug_add(r, row_dots(r, by_w, c->k), row_dots(r, d_beta_v, c->v)), row_dots(r, by_rows, c->k)));

    ug_val pairs = ug_hold(r, ug_mul(r, ug_mul(r, c->kk, c->beta), d_kk));
    ug_val by_gamma = ug_sub(r, ug_row_sum(r, pairs), ug_transpose(r, ug_column_sum(r, pairs)));
    ug_val d_sums = ug_add(r, a->d_sums, ug_add(r, row_dots(r, d_beta_k, c->beta_k), by_gamma));
    delta_expect(r, D_G, step, running_sum(r, c, band(r, c->n, -c->n, 0), d_sums));
}

static ball backward(ug_ref *r, delta_step step, ball state, ball gradient)
{
    const chunk c = take_chunk(r, step, state);
    const ball rounded = {operand(r, gradient.at), gradient.radii};
    adjoint a = {delta_load(r, D_Y, step)};
    ug_val by_y = part(r, over_tokens(r, &c, ug_turned(r, operand(r, ug_mul(r, c.qk, c.scale))), a.d_y));
    ug_val own = operand(r, ug_add(r, by_y, ug_mul(r, over_keys(r, c.k, rounded.at), c.to_end)));
    a.d_delta = ug_hold(r, carried_down(r, own, ug_row_norms(r, ug_mul(r, c.k, c.to_end)).reach, gradient));
    through_outputs(r, step, &c, rounded, &a);
    through_inverse(r, step, &c, &a);

    /* exp(G) q is made in f32, so a product may also take it as TF32. */
    ug_val decayed_q = operand(r, ug_may_move(r, AT_TF32, ug_mul(r, c.q, c.from_start)));
    ug_val read = ug_mul(r, over_tokens(r, &c, ug_turned(r, decayed_q), a.d_y), c.scale);
    ug_val kept = ug_add(r, ug_mul(r, gradient.at, c.whole), read);
    return (ball){plus_product(r, &c, kept, ug_turned(r, ug_mul(r, c.w, ug_constant(r, -1))), own),
                  scaled_radii(r, gradient, c.factor)};
}

const delta_form delta_by_chunks = {forward, backward};

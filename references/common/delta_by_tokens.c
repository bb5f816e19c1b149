/* gated_delta_rule a token at a time, in f32. Keys and queries are columns here, and values are rows. */
#include "common/delta_rule.h"

typedef struct token {
    ug_val q, k, beta, decay;
    const double *q_norm, *k_norm;
    double factor; /* of the radii */
    ball decayed;  /* P */
    ug_val delta;  /* from the exact state */
    ball written;  /* the new S */
} token;

static ug_slice as_column(ug_slice row)
{
    return (ug_slice){row.first, 1, row.cols, 1};
}

static ug_val load_column(ug_ref *r, int tensor, delta_step step)
{
    return ug_load_slice(r, tensor, as_column(delta_slice(r, tensor, step)));
}

static void expect_column(ug_ref *r, int tensor, delta_step step, ug_val x)
{
    ug_expect_slice(r, tensor, as_column(delta_slice(r, tensor, step)), x);
}

static ug_val down(ug_ref *r, ug_val column, ug_val matrix)
{
    return ug_column_sum(r, ug_mul(r, matrix, column));
}

static ug_val across(ug_ref *r, ball state, ug_val row)
{
    return ug_widened(r, ug_row_sum(r, ug_mul(r, state.at, row)), NULL, carried_across(r, row, state));
}

/* A step also rounds the error that it was handed, which lets the radii grow by this share: the key's sum in any order,
 * times a gain of at most 2, and some single operations, of which exp's argument takes 3 u |g|. */
static double growth(ug_ref *r, ug_val g)
{
    return 0x1p-24 * (3 * ug_case_in(r)->params[KEY_DIM] + 24 - 4 * ug_peek(r, g));
}

static token take_token(ug_ref *r, delta_step step, ball state)
{
    ug_val g = delta_load(r, G, step);
    token t = {load_column(r, QUERY, step), load_column(r, KEY, step), delta_load(r, BETA, step), ug_exp(r, g)};
    t.q_norm = ug_column_norms(r, t.q).reach;
    t.k_norm = ug_column_norms(r, t.k).reach;
    t.factor = ug_peek(r, t.decay) * delta_expansion(r, step) * (1 + growth(r, g));
    t.decayed = (ball){ug_hold(r, ug_mul(r, state.at, t.decay)), scaled_radii(r, state, t.factor)};
    t.delta = ug_sub(r, delta_load(r, VALUE, step), down(r, t.k, t.decayed.at));
    ug_val update = ug_mul(r, t.k, ug_mul(r, t.beta, t.delta));
    t.written = (ball){ug_hold(r, ug_add(r, t.decayed.at, update)), t.decayed.radii};
    return t;
}

static ball forward(ug_ref *r, delta_step step, ball state, bool expect)
{
    const token t = take_token(r, step, state);
    if (expect)
        delta_expect(r, Y, step,
                     ug_mul(r, delta_scale(r), carried_down(r, down(r, t.q, t.written.at), t.q_norm, t.written)));
    return t.written;
}

static ball backward(ug_ref *r, delta_step step, ball state, ball gradient)
{
    const token t = take_token(r, step, state);
    ug_val scale = delta_scale(r), d_y = delta_load(r, D_Y, step);
    const ball read = {ug_hold(r, ug_add(r, gradient.at, ug_mul(r, t.q, ug_mul(r, scale, d_y)))), gradient.radii};
    ug_val own_m = down(r, t.k, read.at), m = carried_down(r, own_m, t.k_norm, read);
    ug_val delta = carried_down(r, t.delta, t.k_norm, t.decayed);

    expect_column(r, D_QUERY, step, ug_mul(r, scale, across(r, t.written, d_y)));
    expect_column(r, D_KEY, step, ug_mul(r, t.beta, ug_sub(r, across(r, read, delta), across(r, t.decayed, m))));
    delta_expect(r, D_VALUE, step, ug_mul(r, t.beta, m));
    delta_expect(r, D_BETA, step, ug_row_sum(r, ug_mul(r, m, delta)));

    ug_val erased = ug_hold(r, ug_sub(r, read.at, ug_mul(r, t.k, ug_mul(r, t.beta, own_m))));
    const ball passed = {erased, scaled_radii(r, gradient, delta_expansion(r, step))};
    delta_expect(r, D_G, step, inner_product(r, passed, t.decayed, UG_NO_POINT));
    return (ball){ug_mul(r, erased, t.decay), scaled_radii(r, gradient, t.factor)};
}

const delta_form delta_by_tokens = {forward, backward};

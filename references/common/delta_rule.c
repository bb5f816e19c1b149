/* Takes a head of gated_delta_rule through its sequences, in either form. */
#include "common/delta_rule.h"

#include "common/sequences.h"

#include <math.h>

/* A carried error is itself rounded on its way to an output, by less than this share in all. */
#define SLACK (1 + 0x1p-6)

static int64_t dim(const ug_ref *r, int param)
{
    return ug_int(ug_case_in(r), param);
}

ug_slice delta_slice(const ug_ref *r, int tensor, delta_step step)
{
    const ug_tensor *shape = ug_input(r, tensor);
    const int64_t cols = shape->rank == 4 ? ug_tensor_cols(shape) : 1;
    return (ug_slice){step.first * cols, dim(r, HEADS) * cols, step.tokens, cols};
}

ug_val delta_load(ug_ref *r, int tensor, delta_step step)
{
    return ug_load_slice(r, tensor, delta_slice(r, tensor, step));
}

void delta_expect(ug_ref *r, int tensor, delta_step step, ug_val x)
{
    ug_expect_slice(r, tensor, delta_slice(r, tensor, step), x);
}

ug_val delta_scale(ug_ref *r)
{
    const bool stated = ug_case_in(r)->params[SCALE] != 0;
    return stated ? ug_scalar(r, SCALE) : ug_rsqrt(r, ug_constant(r, (double)dim(r, KEY_DIM)));
}

/* I - beta k k' has the singular values 1 and |1 - beta |k|^2|. */
double delta_expansion(ug_ref *r, delta_step step)
{
    const double *norms = ug_row_norms(r, delta_load(r, KEY, step)).reach;
    double factor = 1;
    for (int64_t i = 0; i < step.tokens; i++) {
        const int64_t index = step.first + i * dim(r, HEADS);
        const double gain = ug_tensor_get(ug_input(r, BETA), index) * norms[i] * norms[i];
        factor *= fmax(1, fabs(1 - gain));
    }
    return factor;
}

double *scaled_radii(ug_ref *r, ball state, double factor)
{
    const int64_t cols = dim(r, VALUE_DIM);
    double *radii = ug_room(r, cols, sizeof *radii);
    for (int64_t j = 0; j < cols; j++)
        radii[j] = state.radii[j] > 0 ? factor * state.radii[j] : 0;
    return radii;
}

ug_val carried_down(ug_ref *r, ug_val product, const double *norms, ball state)
{
    return ug_widened(r, product, norms, scaled_radii(r, state, SLACK));
}

const double *carried_across(ug_ref *r, ug_val a, ball state)
{
    return ug_row_reaches(r, a, scaled_radii(r, state, SLACK));
}

static double usual_depth(double terms)
{
    return fmin(terms - 1, 4 * sqrt(terms));
}

/* To a kernel it is one sum, so the columns' sums get the depth that is left of it. */
ug_val inner_product(ug_ref *r, ball a, ball b, int point)
{
    const double rows = (double)dim(r, KEY_DIM), cols = (double)dim(r, VALUE_DIM);
    const double *a_norms = ug_column_norms(r, a.at).reach, *b_norms = ug_column_norms(r, b.at).reach;
    double *carried = ug_room(r, dim(r, VALUE_DIM), sizeof *carried);
    for (int64_t j = 0; j < dim(r, VALUE_DIM); j++)
        carried[j] = SLACK * (a.radii[j] * (b_norms[j] + b.radii[j]) + b.radii[j] * a_norms[j]);
    ug_val sums = ug_column_sum(r, ug_may_move(r, point, ug_mul(r, a.at, b.at)));
    return ug_row_sum_within(r, ug_widened(r, sums, NULL, carried), usual_depth(rows * cols) - usual_depth(rows),
                             UG_NO_POINT);
}

/* One sequence of one head. The backward starts again from a checkpoint every `stride` steps. */
typedef struct walk {
    const delta_form *form;
    delta_step whole;
    int64_t step_tokens, steps, stride;
    ug_slice states;
} walk;

static delta_step step_at(const ug_ref *r, const walk *w, int64_t index)
{
    const int64_t done = index * w->step_tokens, left = w->whole.tokens - done;
    return (delta_step){w->whole.first + done * dim(r, HEADS), left < w->step_tokens ? left : w->step_tokens};
}

static ball *new_balls(ug_ref *r, int64_t count)
{
    ball *balls = ug_room(r, count, sizeof *balls);
    for (ball *b = balls; b < balls + count; b++)
        *b = (ball){ug_state(r, dim(r, KEY_DIM), dim(r, VALUE_DIM)), ug_room(r, dim(r, VALUE_DIM), sizeof(double))};
    return balls;
}

/* The step's own errors join the radii, and leave an exact centre. */
static void settle(ug_ref *r, ball to, ball from)
{
    ug_val held = ug_hold(r, from.at);
    const double *own = ug_column_norms(r, held).budget;
    for (int64_t j = 0; j < dim(r, VALUE_DIM); j++)
        to.radii[j] = from.radii[j] + own[j];
    ug_set_state(r, to.at, held);
}

static ball starting_from(ug_ref *r, const walk *w, int tensor)
{
    const ball state = *new_balls(r, 1);
    if (ug_present(ug_input(r, tensor)))
        ug_set_state(r, state.at, ug_load_slice(r, tensor, w->states));
    return state;
}

static void expect_state(ug_ref *r, const walk *w, int tensor, ball state)
{
    if (ug_present(ug_input(r, tensor)))
        ug_expect_slice(r, tensor, w->states, ug_widened(r, state.at, NULL, state.radii));
}

static void advance(ug_ref *r, const walk *w, int64_t index, ball from, ball to, bool expect)
{
    const ug_mark mark = ug_mark_here(r);
    settle(r, to, w->form->forward(r, step_at(r, w, index), from, expect));
    ug_forget(r, mark);
}

static void walk_back(ug_ref *r, const walk *w, const ball *checkpoints, int64_t count)
{
    const ball gradient = starting_from(r, w, D_FINAL_STATE);
    ball *states = new_balls(r, w->stride);
    for (int64_t part = count - 1; part >= 0; part--) {
        const int64_t first = part * w->stride, steps = part == count - 1 ? w->steps - first : w->stride;
        states[0] = checkpoints[part];
        for (int64_t i = 1; i < steps; i++)
            advance(r, w, first + i - 1, states[i - 1], states[i], false);
        for (int64_t i = steps - 1; i >= 0; i--) {
            const ug_mark mark = ug_mark_here(r);
            settle(r, gradient, w->form->backward(r, step_at(r, w, first + i), states[i], gradient));
            ug_forget(r, mark);
        }
    }
    expect_state(r, w, D_INITIAL_STATE, gradient);
}

static bool wants_gradients(const ug_ref *r)
{
    bool wanted = false;
    for (int t = D_QUERY; t <= D_INITIAL_STATE; t++)
        wanted |= ug_present(ug_input(r, t)) && ug_is_judged(r, t);
    return wanted;
}

static void walk_sequence(ug_ref *r, const walk *w)
{
    const int64_t count = wants_gradients(r) ? (w->steps + w->stride - 1) / w->stride : 0;
    const ball state = starting_from(r, w, INITIAL_STATE), *checkpoints = new_balls(r, count);
    for (int64_t index = 0; index < w->steps; index++) {
        if (count > 0 && index % w->stride == 0)
            settle(r, checkpoints[index / w->stride], state);
        advance(r, w, index, state, state, true);
    }
    expect_state(r, w, FINAL_STATE, state);
    if (wants_gradients(r))
        walk_back(r, w, checkpoints, count);
}

/* A chain is a head of one batch entry, with all the sequences that are packed in it. */
static void run_head(ug_ref *r, int64_t chain, int64_t length)
{
    const int64_t heads = dim(r, HEADS), entry = chain / heads, head = chain % heads, seq = dim(r, SEQ);
    const int64_t rows = dim(r, KEY_DIM), cols = dim(r, VALUE_DIM);
    const bool by_chunks = ug_allows(r, AT_CHUNKS);
    for (int64_t number = 0; number == 0 || number < dim(r, SEQUENCES); number++) {
        const ug_span span = sequence_number(ug_input(r, CU_SEQLENS), seq, number);
        if (span.begin > length)
            return;
        walk w = {by_chunks ? &delta_by_chunks : &delta_by_tokens,
                  {(entry * seq + span.begin) * heads + head, (span.end < length ? span.end : length) - span.begin},
                  by_chunks ? dim(r, CHUNK) : 1,
                  .states = {((entry + number) * heads + head) * rows * cols, cols, rows, cols}};
        w.steps = (w.whole.tokens + w.step_tokens - 1) / w.step_tokens;
        w.stride = (int64_t)sqrt((double)w.steps) / w.step_tokens + 1;
        const ug_mark mark = ug_mark_here(r);
        walk_sequence(r, &w);
        ug_forget(r, mark);
    }
}

double delta_token_work(const ug_case *c, bool by_chunks)
{
    const double k = c->params[KEY_DIM], v = c->params[VALUE_DIM], n = fmin(c->params[CHUNK], c->params[SEQ]);
    const double passes = ug_int(c, BACKWARD) ? 1 : 0.25;
    if (!by_chunks)
        return passes * 200 * (k + 4) * (v + 16);
    return passes * (20 * (k + n) * (v + n) + 400 * k * v / n + 1000 * (k + v + n));
}

void delta_reference(ug_ref *r, const ug_case *c)
{
    const double work = delta_token_work(c, ug_allows(r, AT_CHUNKS));
    ug_chain_stage(r, (ug_chains){ug_int(c, BATCH) * ug_int(c, HEADS), ug_int(c, SEQ), work, run_head});
}

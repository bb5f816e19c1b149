/* The values of ulpgate/recurrence.h. */
#include "core/random.h"
#include "oracle/noise.h"

#include <ulpgate/recurrence.h>

static ug_place strip_at(ug_val x, int64_t row, int64_t col)
{
    return (ug_place){row, col, UG_MIN(UG_STRIP, x->cols - col)};
}

ug_mark ug_mark_here(const ug_ref *r)
{
    return (ug_mark){r->arena.current, r->arena.used};
}

void ug_forget(ug_ref *r, ug_mark mark)
{
    r->arena.current = mark.place;
    r->arena.used = mark.used;
}

ug_val ug_state(ug_ref *r, int64_t rows, int64_t cols)
{
    if (rows < 1 || cols < 1)
        return ug_mistake(r, "a state needs rows and columns");
    ug_val state = ug_node_whole(r, rows, cols, false, false);
    memset(state->strip.value, 0, (size_t)(rows * cols) * sizeof(double));
    return state;
}

void ug_set_state(ug_ref *r, ug_val state, ug_val x)
{
    if (state->compute || state->strip.inexact || state->rows != x->rows || state->cols != x->cols)
        ug_mistake(r, "only a state can be set, and only to a value of its shape");
    else if (x != state)
        ug_strip_copy_values(&state->strip, &ug_hold(r, x)->strip, x->rows * x->cols);
}

ug_val ug_load_slice(ug_ref *r, int tensor, ug_slice s)
{
    ug_window w;
    if (s.rows < 1 || s.cols < 1 || s.pitch < s.cols)
        return ug_mistake(r, "a slice needs rows and columns, and its rows must not overlap");
    if (!ug_flat_window_of(r, tensor, (ug_span){s.first, s.first + (s.rows - 1) * s.pitch + s.cols}, true, &w))
        return ug_constant(r, 0);
    ug_val x = ug_node_whole(r, s.rows, s.cols, false, false);
    const int64_t run = s.pitch == s.cols ? s.rows : 1;
    for (int64_t row = 0; row < s.rows; row += run)
        ug_tensor_read(ug_input(r, tensor), s.first + row * s.pitch, run * s.cols, x->strip.value + row * s.cols);
    ug_strip_adopt(&x->strip, s.rows * s.cols);
    return x;
}

UG_VECTORISED static void add_squares(double *budgets, double *reaches, ug_strip x, int64_t n)
{
    UG_EACH (i, n) {
        const double budget = x.drift[i] + x.noise[i], reach = fabs(x.value[i]) + budget;
        budgets[i] += budget * budget;
        reaches[i] += reach * reach;
    }
}

static ug_norms roots(double *budgets, double *reaches, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        budgets[i] = sqrt(budgets[i]);
        reaches[i] = sqrt(reaches[i]);
    }
    return (ug_norms){budgets, reaches};
}

ug_norms ug_column_norms(ug_ref *r, ug_val x)
{
    double *budgets = ug_room(r, x->cols, sizeof(double)), *reaches = ug_room(r, x->cols, sizeof(double));
    for (int64_t row = 0; row < x->rows && !r->rerun; row++) {
        for (int64_t col = 0; col < x->cols; col += UG_STRIP) {
            const ug_place at = strip_at(x, row, col);
            add_squares(budgets + col, reaches + col, ug_pull(r, x, at), at.count);
        }
    }
    return roots(budgets, reaches, x->cols);
}

ug_norms ug_row_norms(ug_ref *r, ug_val x)
{
    double *budgets = ug_room(r, x->rows, sizeof(double)), *reaches = ug_room(r, x->rows, sizeof(double));
    double parts[2][UG_STRIP];
    for (int64_t row = 0; row < x->rows && !r->rerun; row++) {
        for (int64_t col = 0; col < x->cols; col += UG_STRIP) {
            const ug_place at = strip_at(x, row, col);
            for (int part = 0; part < UG_COUNT(parts); part++)
                memset(parts[part], 0, (size_t)at.count * sizeof(double));
            add_squares(parts[0], parts[1], ug_pull(r, x, at), at.count);
            budgets[row] += ug_add_up(parts[0], at.count);
            reaches[row] += ug_add_up(parts[1], at.count);
        }
    }
    return roots(budgets, reaches, x->rows);
}

const double *ug_row_reaches(ug_ref *r, ug_val x, const double *weights)
{
    double *sums = ug_room(r, x->rows, sizeof *sums);
    for (int64_t row = 0; row < x->rows && !r->rerun; row++) {
        for (int64_t col = 0; col < x->cols; col += UG_STRIP) {
            const ug_place at = strip_at(x, row, col);
            const ug_strip strip = ug_pull(r, x, at);
            for (int64_t i = 0; i < at.count; i++)
                sums[row] += weights[col + i] * (fabs(strip.value[i]) + strip.drift[i] + strip.noise[i]);
        }
    }
    return sums;
}

/* A bound that has overflowed may meet a 0. */
static inline double or_unbounded(double budget)
{
    return budget < INFINITY ? budget : INFINITY;
}

typedef struct factors {
    const double *by_row, *by_column;
} factors;

static void widen(ug_ref *r, ug_val node, ug_place at)
{
    const factors *f = node->data;
    const ug_strip x = ug_pull(r, node->a, at);
    const double by_row = f->by_row ? f->by_row[at.row] : 1;
    ug_strip_copy_values(&node->strip, &x, at.count);
    for (int64_t i = 0; i < at.count; i++)
        node->strip.drift[i] =
            or_unbounded(x.drift[i] + x.noise[i] + by_row * (f->by_column ? f->by_column[at.col + i] : 1));
}

ug_val ug_widened(ug_ref *r, ug_val x, const double *by_row, const double *by_column)
{
    if (r->rerun)
        return x;
    factors *f = ug_room(r, 1, sizeof *f);
    *f = (factors){by_row, by_column};
    return ug_node_new(r, (ug_node){widen, x->rows, x->cols, .a = x, .data = f}, true, false);
}

/* The share is of the size, not of the binade, so that it holds for the sum of a value and a carried error. */
UG_VECTORISED static void budget_move(double *drift, ug_strip x, ug_grid grid, double ulps, int64_t n)
{
    UG_EACH (i, n) {
        const double budget = x.drift[i] + x.noise[i], reach = fabs(x.value[i]) + budget;
        const double moved = ulps * grid.epsilon * ug_larger(reach, grid.least_normal) + UG_FLUSH;
        drift[i] = reach <= grid.largest ? budget + moved : INFINITY;
    }
}

static void bound_move(ug_ref *r, ug_val node, ug_place at)
{
    const ug_strip x = ug_pull(r, node->a, at);
    ug_strip_copy_values(&node->strip, &x, at.count);
    budget_move(node->strip.drift, x, ug_grid_of(node->dtype), node->dtype == UG_TF32 ? 1 : 0.5, at.count);
}

/* Uniform over one ulp, of which the share `inward` lies towards 0. */
UG_VECTORISED static void add_move(double *out, const double *x, ug_grid grid, double inward, uint64_t key,
                                   int64_t first, int64_t n)
{
    UG_EACH (i, n) {
        const double ulps = ug_random_uniform(key, (uint64_t)(first + i)) - inward;
        const double moved = x[i] + ulps * copysign(x[i] != 0 ? ug_grid_ulp(grid, x[i]) : 0, x[i]);
        out[i] = fabs(x[i]) <= grid.largest ? moved : NAN;
    }
}

/* A kernel that truncates does so everywhere, and the errors then add up. So TF32 truncates in every other rerun. */
static void draw_move(ug_ref *r, ug_val node, ug_place at)
{
    const double inward = node->dtype == UG_TF32 && r->rerun->truncates ? 1 : 0.5;
    add_move(node->strip.value, ug_pull(r, node->a, at).value, ug_grid_of(node->dtype), inward, (uint64_t)node->index,
             at.row * node->cols + at.col, at.count);
}

ug_val ug_may_move(ug_ref *r, int point, ug_val x)
{
    const ug_dtype dtype = ug_format_at(r, point);
    if (dtype == UG_NO_DTYPE || dtype == UG_F32)
        return x;
    if (!r->rerun)
        return ug_node_new(r, (ug_node){bound_move, x->rows, x->cols, .a = x, .dtype = dtype}, true, false);
    r->noise_key = ug_random(r->noise_key, 0);
    const ug_node plan = {draw_move, x->rows, x->cols, .a = x, .dtype = dtype, .index = (int64_t)(r->noise_key >> 1)};
    return ug_node_new(r, plan, false, false);
}

ug_val ug_exact_matrix(ug_ref *r, const double *values, int64_t rows, int64_t cols)
{
    ug_val x = ug_state(r, rows, cols);
    if (!r->failed) {
        memcpy(x->strip.value, values, (size_t)(rows * cols) * sizeof *values);
        ug_strip_adopt(&x->strip, rows * cols);
    }
    return x;
}

static void turn(double *to, const double *from, int64_t rows, int64_t cols)
{
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            to[col * rows + row] = from[row * cols + col];
}

ug_val ug_turned(ug_ref *r, ug_val x)
{
    if (r->engine->multiple_precision)
        return ug_hold(r, ug_transpose(r, x));
    const ug_strip from = ug_hold(r, x)->strip;
    ug_val out = ug_node_whole(r, x->cols, x->rows, from.inexact, from.noisy);
    turn(out->strip.value, from.value, x->rows, x->cols);
    if (from.inexact)
        turn(out->strip.drift, from.drift, x->rows, x->cols);
    if (from.noisy) {
        turn(out->strip.noise, from.noise, x->rows, x->cols);
        turn(out->strip.variance, from.variance, x->rows, x->cols);
    }
    return out;
}

/* A chain has no other use for its totals. */
ug_val ug_column_sum(ug_ref *r, ug_val x)
{
    for (int64_t row = 0; row < x->rows; row++) {
        for (int64_t col = 0; col < x->cols; col += UG_STRIP) {
            const ug_place at = strip_at(x, row, col);
            const ug_strip terms = ug_pull(r, x, at);
            ug_totals_add(r, 0, x, &terms, at);
        }
    }
    return ug_hold(r, ug_total(r, 0));
}

UG_VECTORISED static void add_multiple(double *to, double factor, const double *x, int64_t n)
{
    UG_EACH (i, n)
        to[i] += factor * x[i];
}

/* N = -x (I + N), row by row. */
static void invert(const ug_strip *inverse, const ug_strip *x, int64_t n)
{
    MPFR_DECL_INIT(product, UG_PRECISION);
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < i && !x->exact; j++) {
            inverse->value[i * n + j] -= x->value[i * n + j];
            add_multiple(inverse->value + i * n, -x->value[i * n + j], inverse->value + j * n, j);
        }
        for (int64_t col = 0; col < i && x->exact; col++) {
            mpfr_ptr sum = inverse->exact + i * n + col;
            mpfr_neg(sum, x->exact + i * n + col, MPFR_RNDN);
            for (int64_t j = col + 1; j < i; j++) {
                mpfr_mul(product, x->exact + i * n + j, inverse->exact + j * n + col, MPFR_RNDN);
                mpfr_sub(sum, sum, product, MPFR_RNDN);
            }
            inverse->value[i * n + col] = mpfr_get_d(sum, MPFR_RNDN);
        }
    }
}

/* With M the inverse, the error is -M dx (M + the error). So its bound is B = |M| |dx| (|M| + B), and since |M| |dx|
 * lies below the diagonal, each row follows from those above it. */
static void bound_inverse(ug_ref *r, const ug_strip *inverse, const ug_strip *x, int64_t n)
{
    double *reaches = ug_room(r, n * n, sizeof(double)), *widths = ug_room(r, n * n, sizeof(double));
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < i; j++) {
            const ug_strip element = ug_strip_from(x, i * n + j);
            widths[i * n + j] = element.drift[0] + element.noise[0];
        }
        double *pull = ug_room(r, n, sizeof(double)), *bound = inverse->drift + i * n;
        add_multiple(pull, 1, widths + i * n, i);
        for (int64_t j = 0; j < i; j++)
            add_multiple(pull, fabs(inverse->value[i * n + j]), widths + j * n, j);
        memset(bound, 0, (size_t)n * sizeof *bound);
        for (int64_t j = 0; j < i; j++)
            add_multiple(bound, pull[j], reaches + j * n, j + 1);
        for (int64_t j = 0; j < i; j++) {
            bound[j] = or_unbounded(bound[j]);
            reaches[i * n + j] = fabs(inverse->value[i * n + j]) + bound[j];
        }
        reaches[i * n + i] = 1;
    }
}

ug_val ug_lower_inverse(ug_ref *r, ug_val x)
{
    const int64_t n = x->rows;
    if (x->cols != n)
        return ug_mistake(r, "%lld x %lld has no inverse", (long long)n, (long long)x->cols);
    x = ug_hold(r, x);
    ug_val inverse = ug_node_whole(r, n, n, x->strip.inexact, false);
    memset(inverse->strip.value, 0, (size_t)(n * n) * sizeof(double));
    invert(&inverse->strip, &x->strip, n);
    if (x->strip.inexact)
        bound_inverse(r, &inverse->strip, &x->strip, n);
    return inverse;
}

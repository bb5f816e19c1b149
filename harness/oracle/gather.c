/* Rows taken by a list and put together again, and the sum of a list of values. */
#include "oracle/ref.h"

#include <ulpgate/gather.h>

int64_t ug_stage_row(const ug_ref *r, int64_t place)
{
    return ug_axis_at((ug_axis){r->picks}, place);
}

int64_t *ug_indices(ug_ref *r, int64_t count)
{
    const size_t bytes = (size_t)UG_MAX(count, 1) * sizeof(int64_t);
    return memset(ug_arena_take(&r->arena, bytes), 0, bytes);
}

void ug_feeds_products(ug_ref *r)
{
    r->feeds_products = true;
}

static void read_gathered(const ug_node *node, ug_place at, const ug_strip *out)
{
    const int64_t *rows = node->data;
    ug_read(node->a, (ug_place){rows[at.row], at.col, at.count}, out);
}

ug_val ug_gather(ug_ref *r, ug_val x, const int64_t *rows, int64_t count)
{
    if (count < 1)
        return ug_mistake(r, "ug_gather needs at least one row");
    for (int64_t i = 0; i < count; i++)
        if (rows[i] < 0 || rows[i] >= x->rows)
            return ug_mistake(r, "there is no row %lld among %lld", (long long)rows[i], (long long)x->rows);
    x = ug_readable(r, x);
    const ug_node plan = {.rows = count, .cols = x->cols, .a = x, .read = read_gathered, .data = rows};
    return ug_node_readable(r, plan, x->strip.inexact, x->strip.noisy);
}

ug_val ug_stack(ug_ref *r, const ug_val *parts, int64_t count)
{
    if (count < 1)
        return ug_mistake(r, "ug_stack needs at least one part");
    const int64_t cols = parts[0]->cols;
    int64_t rows = 0;
    bool inexact = false, noisy = false;
    for (const ug_val *part = parts; part < parts + count; part++) {
        if ((*part)->cols != cols)
            return ug_mistake(r, "%lld columns cannot go below %lld", (long long)(*part)->cols, (long long)cols);
        rows += (*part)->rows;
        inexact |= (*part)->strip.inexact;
        noisy |= (*part)->strip.noisy;
    }
    ug_val stack = ug_node_whole(r, rows, cols, inexact, noisy);
    int64_t done = 0;
    for (const ug_val *part = parts; part < parts + count; part++) {
        for (int64_t row = 0; row < (*part)->rows; row++, done += cols) {
            for (int64_t col = 0; col < cols; col += UG_STRIP) {
                const ug_place at = {row, col, UG_MIN(UG_STRIP, cols - col)};
                const ug_strip from = ug_pull(r, *part, at), to = ug_strip_from(&stack->strip, done + col);
                ug_strip_copy(&to, &from, at.count);
            }
        }
    }
    return stack;
}

/* In any order, a partial sum lies between -below and above. */
typedef struct bounds {
    double above[UG_STRIP], below[UG_STRIP], drift[UG_STRIP], noise[UG_STRIP], variance[UG_STRIP];
} bounds;

UG_VECTORISED static void take_in(bounds *b, ug_strip term, int64_t n)
{
    UG_EACH (i, n) {
        const double budget = term.drift[i] + term.noise[i];
        b->above[i] += ug_larger(budget + term.value[i], 0);
        b->below[i] += ug_larger(budget - term.value[i], 0);
        b->drift[i] += term.drift[i];
        b->noise[i] += term.noise[i];
        b->variance[i] += term.variance[i];
    }
}

/* Each addition errs by a roundoff of the largest partial sum, and each rounding by half its ulp. */
static void budget_sum(const ug_strip *out, const bounds *b, int64_t terms, ug_dtype narrow, int64_t n)
{
    const ug_grid grid = ug_grid_of(narrow ? narrow : UG_F32);
    const double additions = (double)terms - 1, roundings = narrow ? additions - 1 : 0;
    const double growth = pow(1 + UG_ROUNDOFF, additions) * pow(1 + grid.epsilon / 2, roundings);
    const double subnormal = roundings * grid.epsilon * grid.least_normal;
    for (int64_t i = 0; i < n; i++) {
        const double sizes = ug_larger(b->above[i], b->below[i]), largest = (sizes + subnormal) * growth;
        const bool bounded = isfinite(out->value[i]) && largest <= grid.largest;
        const bool certain = !isfinite(out->value[i]) && isfinite(b->drift[i]);
        const double step = bounded && sizes > 0 ? ug_grid_ulp(grid, largest) : 0;
        const double own = sizes > 0 ? additions * (UG_ROUNDOFF * largest + 3 * UG_FLUSH) : 0;
        out->drift[i] = bounded ? b->drift[i] + own : certain ? 0 : INFINITY;
        if (out->noisy) {
            out->noise[i] = bounded ? b->noise[i] + roundings * step / 2 : 0;
            out->variance[i] = bounded ? b->variance[i] + roundings * step * step / 12 : 0;
        }
    }
}

static void sum_terms(ug_ref *r, ug_val node, ug_place at)
{
    const ug_val *terms = node->data;
    bounds b = {0};
    for (int64_t i = 0; i < node->index; i++) {
        const ug_strip term = ug_pull(r, terms[i], at);
        if (i == 0)
            ug_strip_copy_values(&node->strip, &term, at.count);
        else
            r->engine->apply(UG_ADD, &node->strip, &node->strip, &term, at.count);
        take_in(&b, term, at.count);
    }
    budget_sum(&node->strip, &b, node->index, node->dtype, at.count);
}

ug_val ug_sum_of(ug_ref *r, const ug_val *terms, int64_t count, int point)
{
    if (count < 2)
        return count == 1 ? terms[0] : ug_constant(r, 0);
    const ug_dtype format = ug_format_at(r, point), narrow = count > 2 && format != UG_F32 ? format : UG_NO_DTYPE;
    const int64_t rows = terms[0]->rows, cols = terms[0]->cols;
    ug_val *kept = ug_arena_take(&r->arena, (size_t)count * sizeof(ug_val));
    bool noisy = narrow != UG_NO_DTYPE;
    for (int64_t i = 0; i < count; i++) {
        kept[i] = ug_node_fitted(r, terms[i], rows, cols);
        noisy |= kept[i]->strip.noisy;
    }
    return ug_node_new(r, (ug_node){sum_terms, rows, cols, .dtype = narrow, .index = count, .data = kept}, true, noisy);
}

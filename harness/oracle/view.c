/* Views: some rows of a value, or its transpose, without a copy. A view's base is readable, and never a view. */
#include "oracle/ref.h"

typedef struct view {
    const ug_node *base;
    ug_axis rows, cols; /* of the base */
    bool transposed;
} view;

void ug_read(const ug_node *x, ug_place at, const ug_strip *out)
{
    if (x->read) {
        x->read(x, at, out);
        return;
    }
    const ug_strip part = ug_strip_from(&x->strip, at.row * x->cols + at.col);
    ug_strip same_engine = *out;
    same_engine.exact = part.exact ? out->exact : NULL; /* MPFR's audit reads the fast engine's tables */
    ug_strip_copy(&same_engine, &part, at.count);
    if (!part.exact)
        ug_strip_adopt(out, at.count);
}

ug_val ug_hold(ug_ref *r, ug_val x)
{
    return x->compute ? ug_columns(r, x, 0, x->cols, 1) : x;
}

ug_val ug_readable(ug_ref *r, ug_val x)
{
    return x->read ? x : ug_hold(r, x);
}

static void read_view(const ug_node *node, ug_place at, const ug_strip *out)
{
    const view *v = node->data;
    const int64_t run = v->transposed || v->cols.picks ? 1 : at.count;
    for (int64_t i = 0; i < at.count; i += run) {
        const int64_t row = v->transposed ? at.col + i : at.row, col = v->transposed ? at.row : at.col + i;
        const ug_strip part = ug_strip_from(out, i);
        ug_read(v->base, (ug_place){ug_axis_at(v->rows, row), ug_axis_at(v->cols, col), run}, &part);
    }
}

void ug_prefetch(const ug_node *x, ug_place at)
{
    enum { CACHE_LINE = 64 };
    const view v = x->read == read_view ? *(const view *)x->data : (view){x};
    if (!v.base->tensor || v.transposed || v.cols.picks)
        return;
    const int64_t size = ug_dtype_bytes(v.base->tensor->dtype);
    const int64_t first = v.base->index + ug_axis_at(v.rows, at.row) * v.base->cols + v.cols.first + at.col;
    for (int64_t byte = first * size; byte < (first + at.count) * size; byte += CACHE_LINE)
        __builtin_prefetch((const char *)v.base->tensor->data + byte);
}

static view view_of(ug_ref *r, ug_val x)
{
    return x->read == read_view ? *(const view *)x->data : (view){ug_readable(r, x)};
}

static ug_val node_of(ug_ref *r, view v, int64_t rows, int64_t cols)
{
    view *kept = ug_arena_take(&r->arena, sizeof *kept);
    *kept = v;
    const ug_node plan = {.rows = rows, .cols = cols, .read = read_view, .data = kept};
    return ug_node_readable(r, plan, v.base->strip.inexact, v.base->strip.noisy);
}

ug_val ug_transpose(ug_ref *r, ug_val x)
{
    view v = view_of(r, x);
    v.transposed = !v.transposed;
    return node_of(r, v, x->cols, x->rows);
}

bool ug_is_transposed(ug_val x)
{
    return x->read == read_view && ((const view *)x->data)->transposed;
}

static ug_val some_rows(ug_ref *r, ug_val x, ug_span rows, const int64_t *picks)
{
    if (rows.end == UG_ALL.end)
        return node_of(r, view_of(r, x), x->rows, x->cols);
    if (rows.begin < 0 || rows.begin >= rows.end || ug_axis_at((ug_axis){picks}, rows.end - 1) >= x->rows)
        return ug_mistake(r, "there are no rows %lld to %lld among %lld", (long long)rows.begin, (long long)rows.end,
                          (long long)x->rows);
    view v = view_of(r, x);
    ug_axis *axis = v.transposed ? &v.cols : &v.rows;
    if (picks && (axis->picks || axis->first))
        return ug_mistake(r, "a sampled stage can take its rows only from a whole value");
    *axis = (ug_axis){picks ? picks : axis->picks, axis->first + rows.begin};
    return node_of(r, v, rows.end - rows.begin, x->cols);
}

ug_val ug_rows(ug_ref *r, ug_val x, ug_span rows)
{
    return some_rows(r, x, rows, NULL);
}

ug_val ug_take(ug_ref *r, ug_val x, ug_span rows)
{
    return some_rows(r, x, rows, r->picks);
}

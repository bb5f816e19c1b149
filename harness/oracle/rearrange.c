/* Columns moved about. The results are held whole, since a strip of one may draw on several strips of its operands. */
#include "oracle/ref.h"

/* Every step-th column of a value, from the first on. */
typedef struct comb {
    ug_val x;
    int64_t first, step;
} comb;

static void copy_row(ug_ref *r, comb to, comb from, int64_t row, int64_t count)
{
    const int64_t most = (UG_STRIP - 1) / from.step + 1; /* of its columns in one strip */
    for (int64_t done = 0; done < count; done += most) {
        const int64_t n = UG_MIN(most, count - done), run = from.step == 1 && to.step == 1 ? n : 1;
        const ug_strip strip =
            ug_pull(r, from.x, (ug_place){row, from.first + done * from.step, (n - 1) * from.step + 1});
        for (int64_t i = 0; i < n; i += run) {
            const ug_strip out = ug_strip_from(&to.x->strip, row * to.x->cols + to.first + (done + i) * to.step);
            const ug_strip part = ug_strip_from(&strip, i * from.step);
            ug_strip_copy(&out, &part, run);
        }
    }
}

ug_val ug_columns(ug_ref *r, ug_val x, int64_t first, int64_t count, int64_t step)
{
    if (first < 0 || first >= x->cols || count < 1 || step < 1 || count - 1 > (x->cols - 1 - first) / step)
        return ug_mistake(r, "there are no %lld columns from %lld in steps of %lld among %lld", (long long)count,
                          (long long)first, (long long)step, (long long)x->cols);
    ug_val out = ug_node_whole(r, x->rows, count, x->strip.inexact, x->strip.noisy);
    for (int64_t row = 0; row < x->rows; row++)
        copy_row(r, (comb){out, 0, 1}, (comb){x, first, step}, row, count);
    return out;
}

/* Both are laid out with this step: a from column 0, and b from `b_first`. */
static ug_val merged(ug_ref *r, ug_val a, ug_val b, int64_t b_first, int64_t step)
{
    const int64_t rows = UG_MAX(a->rows, b->rows);
    a = ug_node_fitted(r, a, rows, a->cols);
    b = ug_node_fitted(r, b, rows, b->cols);
    ug_val out = ug_node_whole(r, rows, a->cols + b->cols, a->strip.inexact || b->strip.inexact,
                               a->strip.noisy || b->strip.noisy);
    for (int64_t row = 0; row < rows; row++) {
        copy_row(r, (comb){out, 0, step}, (comb){a, 0, 1}, row, a->cols);
        copy_row(r, (comb){out, b_first, step}, (comb){b, 0, 1}, row, b->cols);
    }
    return out;
}

ug_val ug_join(ug_ref *r, ug_val left, ug_val right)
{
    return merged(r, left, right, left->cols, 1);
}

ug_val ug_interleave(ug_ref *r, ug_val even, ug_val odd)
{
    if (even->cols != odd->cols)
        return ug_mistake(r, "%lld columns cannot alternate with %lld", (long long)even->cols, (long long)odd->cols);
    return merged(r, even, odd, 1, 2);
}

/* Budgets handed to plain C. */
#include "oracle/ref.h"

#include <ulpgate/choice.h>

void *ug_room(ug_ref *r, int64_t count, size_t size)
{
    const size_t bytes = (size_t)UG_MAX(count, 1) * size;
    return memset(ug_arena_take(&r->arena, bytes), 0, bytes);
}

ug_interval *ug_intervals(ug_ref *r, ug_val x)
{
    ug_interval *all = ug_room(r, x->cols, sizeof *all);
    for (int64_t col = 0; col < x->cols; col += UG_STRIP) {
        const ug_place at = {0, col, UG_MIN(UG_STRIP, x->cols - col)};
        const ug_strip strip = ug_pull(r, x, at);
        for (int64_t i = 0; i < at.count; i++) {
            const double value = strip.value[i], budget = ug_strip_budget(&strip, i);
            all[col + i] = isinf(budget) ? (ug_interval){value, -INFINITY, INFINITY}
                                         : (ug_interval){value, value - budget, value + budget};
        }
    }
    return all;
}

#include "explain/marks.h"

#include <stdlib.h>

ug_marks ug_marks_open(int64_t extent)
{
    return (ug_marks){ug_alloc((size_t)extent / 64 + 1, sizeof(uint64_t)), extent, 0, extent, -1};
}

void ug_marks_close(ug_marks *marks)
{
    free(marks->words);
    *marks = (ug_marks){0};
}

void ug_mark(ug_marks *marks, int64_t index)
{
    const uint64_t bit = (uint64_t)1 << index % 64;
    marks->count += !(marks->words[index / 64] & bit);
    marks->words[index / 64] |= bit;
    marks->first = UG_MIN(marks->first, index);
    marks->last = UG_MAX(marks->last, index);
}

int64_t ug_marks_next(const ug_marks *marks, int64_t from)
{
    for (int64_t at = UG_MAX(from, marks->first); marks->count > 0 && at <= marks->last; at = (at / 64 + 1) * 64) {
        const uint64_t rest = marks->words[at / 64] >> at % 64;
        if (rest)
            return at + __builtin_ctzll(rest);
    }
    return marks->extent;
}

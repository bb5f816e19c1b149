/* Sets of indices below an extent, at a bit each. */
#ifndef UG_EXPLAIN_MARKS_H
#define UG_EXPLAIN_MARKS_H

#include "core/base.h"

/* All zeros is a closed one, which is empty. */
typedef struct ug_marks {
    uint64_t *words;
    int64_t extent, count;
    int64_t first, last; /* if there are any */
} ug_marks;

/* The rows and the columns of a matrix that were judged. Both are closed if all were. */
typedef struct ug_sampled {
    ug_marks rows, cols;
} ug_sampled;

/* Its pages take no memory until they are marked. */
ug_marks ug_marks_open(int64_t extent);
void ug_marks_close(ug_marks *marks);

void ug_mark(ug_marks *marks, int64_t index);

/* The least marked index from `from` on, or `extent`. */
int64_t ug_marks_next(const ug_marks *marks, int64_t from);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define UG_EACH_MARK(i, marks)                                                                                         \
    for (int64_t i = ug_marks_next((marks), 0); i < (marks)->extent; i = ug_marks_next((marks), i + 1))
// NOLINTEND(bugprone-macro-parentheses)

#endif

/* For a reference that carries a state over many steps, where intervals on its elements would explode. It restarts each
 * step from the exact state, keeps its own bound on the norm of the error that was carried in, and widens budgets by
 * that. Where the result is too wide, the oracle also reruns it with noise. docs/budgets.md gives the rules. */
#ifndef ULPGATE_RECURRENCE_H
#define ULPGATE_RECURRENCE_H

#include <ulpgate/choice.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Independent recurrences, such as the heads of a layer. */
typedef struct ug_chains {
    int64_t count;
    int64_t length; /* the positions of each */
    double work;    /* for each position: multiply-adds, with 100 for each element of a dozen element-wise steps */

    /* Runs one chain over its first `length` positions, many times over, so it must change nothing but `r`. */
    void (*run)(ug_ref *r, int64_t chain, int64_t length);
    const void *context; /* for ug_context */
} ug_chains;

/* Must expect all outputs of the op. If the chains are too much work, a sample of them is judged. */
void ug_chain_stage(ug_ref *r, ug_chains chains);

/* The rest are for `run`. */

bool ug_is_judged(const ug_ref *r, int tensor); /* if not, the output need not be expected */

/* Elements of a tensor, as a matrix whose rows start `pitch` apart. */
typedef struct ug_slice {
    int64_t first, pitch, rows, cols;
} ug_slice;

ug_val ug_load_slice(ug_ref *r, int tensor, ug_slice slice);
void ug_expect_slice(ug_ref *r, int tensor, ug_slice slice, ug_val x);

/* A matrix that has no budget and can be overwritten. It starts as zeros. */
ug_val ug_state(ug_ref *r, int64_t rows, int64_t cols);
void ug_set_state(ug_ref *r, ug_val state, ug_val x); /* values that were made from the old state are then invalid */

/* ug_forget ends the life of all values, and all of ug_room's memory, that were made since the mark. */
typedef struct ug_mark {
    void *place;
    size_t used;
} ug_mark;

ug_mark ug_mark_here(const ug_ref *r);
void ug_forget(ug_ref *r, ug_mark mark);

/* For each row or column, 2-norms: of the budgets, and of the sizes that the elements may reach. A noisy rerun carries
 * its errors in its values, so there they are zeros. */
typedef struct ug_norms {
    const double *budget, *reach;
} ug_norms;

ug_norms ug_row_norms(ug_ref *r, ug_val x);
ug_norms ug_column_norms(ug_ref *r, ug_val x);
const double *ug_row_reaches(ug_ref *r, ug_val x, const double *weights); /* each row's sum of sizes, by weight */

/* x, with by_row[i] * by_column[j] added to each budget. NULL is all ones. */
ug_val ug_widened(ug_ref *r, ug_val x, const double *by_row, const double *by_column);

/* An optional rounding of a value that a carried error may have moved, so that it is never free. TF32 may truncate. */
ug_val ug_may_move(ug_ref *r, int point, ug_val x);

ug_val ug_exact_matrix(ug_ref *r, const double *values, int64_t rows, int64_t cols); /* a copy */
ug_val ug_turned(ug_ref *r, ug_val x); /* as ug_transpose, but held whole, which is quicker to read by rows */
ug_val ug_column_sum(ug_ref *r, ug_val x);

/* The inverse of I + x, less I, for the part of x below the diagonal. Its budget is what x's can do to it, and holds
 * nothing for the arithmetic. */
ug_val ug_lower_inverse(ug_ref *r, ug_val x);

#ifdef __cplusplus
}
#endif
#endif

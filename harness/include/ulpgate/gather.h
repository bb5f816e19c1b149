/* For a reference whose rows go where the data sends them, as tokens go to experts. */
#ifndef ULPGATE_GATHER_H
#define ULPGATE_GATHER_H

#include <ulpgate/reference.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Which of a stage's rows a place in its span stands for. That is the place itself, unless the stage is sampled. */
int64_t ug_stage_row(const ug_ref *r, int64_t place);

/* Room for a list, all zeros. It lasts as long as a value would. */
int64_t *ug_indices(ug_ref *r, int64_t count);

/* Row i is row rows[i] of x. Nothing is copied, so the list must last as long as the value. */
ug_val ug_gather(ug_ref *r, ug_val x, const int64_t *rows, int64_t count);

/* The rows of each part in turn, held whole. */
ug_val ug_stack(ug_ref *r, const ug_val *parts, int64_t count);

/* Values of one shape, added element by element in any order, even one chain. Every partial sum but the last may be
 * rounded to the point's format. */
ug_val ug_sum_of(ug_ref *r, const ug_val *terms, int64_t count, int point);

/* For a stage whose values go on into matrix products, where the spread test already allows for errors that many
 * outputs share. Until the stage returns, ug_shared and row sums leave noise as noise. No budget changes its size. */
void ug_feeds_products(ug_ref *r);

/* In an output's flat indices: column j of the stage's row i is at first + i row_step + j col_step. */
typedef struct ug_lattice {
    int64_t first, row_step, col_step, cols;
} ug_lattice;

/* As ug_expect, where the stage's rows are not the output's. */
void ug_expect_lattice(ug_ref *r, int tensor, ug_span rows, ug_lattice lattice, ug_val x);

#ifdef __cplusplus
}
#endif
#endif

/* What the files of gated_delta_rule share. The state S, and its gradient D, are each a ball: the exact matrix, and for
 * each column a radius that bounds the 2-norm of a kernel's error in it. A step contracts that norm, though it would
 * expand an interval on each element. */
#ifndef REFERENCES_DELTA_RULE_H
#define REFERENCES_DELTA_RULE_H

#include <ulpgate/recurrence.h>

enum { BATCH, SEQ, HEADS, KEY_DIM, VALUE_DIM, SCALE, CHUNK, SEQUENCES, LENGTHS, HAS_INITIAL, HAS_FINAL, BACKWARD };
enum { QUERY, KEY, VALUE, BETA, G, CU_SEQLENS, INITIAL_STATE, Y, FINAL_STATE, D_Y, D_FINAL_STATE };
enum { D_QUERY = D_FINAL_STATE + 1, D_KEY, D_VALUE, D_BETA, D_G, D_INITIAL_STATE };
enum { AT_CHUNKS, AT_OPERANDS, AT_PARTS, AT_STATE_TERMS, AT_TF32 };

typedef struct ball {
    ug_val at; /* its budget, if it has one, is that of the step at hand */
    double *radii;
} ball;

/* Consecutive tokens of one head: a single one, or a chunk. */
typedef struct delta_step {
    int64_t first; /* the first one's index in beta */
    int64_t tokens;
} delta_step;

/* One way to take the recurrence. Each function gives the state on the step's other side, and expects its outputs. */
typedef struct delta_form {
    ball (*forward)(ug_ref *r, delta_step step, ball state, bool expect);
    ball (*backward)(ug_ref *r, delta_step step, ball state, ball gradient);
} delta_form;

extern const delta_form delta_by_tokens, delta_by_chunks;
extern const ug_pattern delta_patterns[];

void delta_reference(ug_ref *r, const ug_case *c);
double delta_token_work(const ug_case *c, bool by_chunks); /* for one head, as ug_chains has it */

/* A step's part of a tensor, a row for each token. */
ug_slice delta_slice(const ug_ref *r, int tensor, delta_step step);
ug_val delta_load(ug_ref *r, int tensor, delta_step step);
void delta_expect(ug_ref *r, int tensor, delta_step step, ug_val x);

ug_val delta_scale(ug_ref *r);

/* The most that a step's exact transition multiplies a column's norm by, decay aside: 1, but for rounded keys. */
double delta_expansion(ug_ref *r, delta_step step);

double *scaled_radii(ug_ref *r, ball state, double factor);

/* Adds the error that was carried in to a product a S with the ball's centre, given the norms of a's rows. */
ug_val carried_down(ug_ref *r, ug_val product, const double *norms, ball state);

/* For each row of a, that error in any element of a S'. */
const double *carried_across(ug_ref *r, ug_val a, ball state);

/* The sum of all products of two balls' elements, each of which may be rounded at the point. */
ug_val inner_product(ug_ref *r, ball a, ball b, int point);

#endif

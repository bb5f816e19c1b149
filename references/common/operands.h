/* Inputs for matrix products. A dropped term or a narrow accumulator hides in a long random sum, and shows in these. */
#ifndef REFERENCES_OPERANDS_H
#define REFERENCES_OPERANDS_H

#include <ulpgate/op.h>

/* A matrix as lines of terms: its rows, or else its columns. */
typedef struct operand {
    ug_inputs *in;
    int tensor;
    int64_t lines, terms;
    bool by_columns;
} operand;

void put_term(operand x, int64_t line, int64_t term, double value);

/* Line i is 1 at term i, starting over past the last, so a product with it copies the other operand's terms. */
void fill_selector(operand x);

/* Each line has this many terms of that value, at tile edges and seeded places. Two that meet add up. */
void fill_sparse(operand x, int count, double value);

/* Zeroes all lines but the last, and those on either side of the edges of about eight tiles. */
void keep_few_lines(operand x);

/* Their product is exact in f32, and in T too, and is about 1. But the first term of each sum is hundreds of times
 * that, and the last takes it away again. */
void fill_cancelling_data(operand x);
void fill_cancelling_weight(operand w);
const char *cancelling_unfit(int64_t terms);

#endif

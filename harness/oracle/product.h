/* A matrix product that has been multiplied out. Its budgets are worked out as its strips are read. */
#ifndef UG_ORACLE_PRODUCT_H
#define UG_ORACLE_PRODUCT_H

#include "oracle/product_budget.h"
#include "oracle/ref.h"

typedef struct ug_product {
    ug_multiplier how;
    int64_t rows, cols;
    ug_val a, b;             /* b can be read by any thread, and is held transposed if by_columns */
    ug_val a_sizes, b_sizes; /* likewise; NULL unless a ug_factor has them */
    bool by_columns;

    double *sums[UG_NUM_PLANES]; /* each rows x cols */
    ug_lines of_rows, of_cols;
    ug_strip values;
} ug_product;

/* Fills in the sums and the figures, on as many of r's threads as are worth starting. */
void ug_product_multiply(ug_ref *r, const ug_product *p);

#endif

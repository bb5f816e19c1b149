/* An op of one formula: y = formula(x), with x in f32 and y in T. Point 0 may round to bf16, and point 1 to f16. */
#ifndef TESTS_ORACLE_TOY_H
#define TESTS_ORACLE_TOY_H

#include "sample.h"

#include <ulpgate/reference.h>

enum { ROWS, COLS };
enum { X, Y };

extern int64_t rows_left_out; /* by its reference */

/* x starts uniform in [1, 2]. There is one formula at a time. */
sample *toy(ug_val (*f)(ug_ref *, ug_val), ug_dtype dtype, int64_t rows, int64_t cols);

#endif

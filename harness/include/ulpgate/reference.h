/* How an op's mathematics is written: once, on matrices whose elements carry an exact value and a budget. The budget
 * says how far from that value a kernel can be if it keeps the contract. docs/budgets.md gives each rule.
 *
 * Nothing here fails by its return value: a mistake, such as shapes that do not fit, sticks in `r` and ends the
 * judging with an error. */
#ifndef ULPGATE_REFERENCE_H
#define ULPGATE_REFERENCE_H

#include <ulpgate/op.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A matrix. An operand with one row or one column is repeated to fit the other. It lasts until the function that made
 * it, a stage or the reference, returns; and only that function may use it. */
typedef struct ug_node *ug_val;

/* Rows of a tensor, whose columns are its last axis. Of a vector, a span is a column and UG_ALL is a row. */
typedef struct ug_span {
    int64_t begin, end;
} ug_span;

#define UG_ALL ((ug_span){0, -1})

/* Calls `stage` on each `step` of `rows` rows, in parallel, and returns when all are done. A stage may run twice on a
 * span, once in each engine, so it must change nothing but `r`. */
void ug_stage(ug_ref *r, int64_t rows, int64_t step, void (*stage)(ug_ref *r, ug_span rows), const void *context);
const void *ug_context(const ug_ref *r);

/* What the oracle may do when a stage is too much work. */
typedef enum ug_shortcut {
    UG_NO_SHORTCUT,
    UG_MAY_SAMPLE,  /* leave rows out: the spans then count those that are left, so plain C must not go by them */
    UG_MAY_ESTIMATE /* multiply exact operands in f32, and add that error to the budget */
} ug_shortcut;

typedef struct ug_workload {
    int64_t rows;
    int64_t width; /* the most columns of any product */
    double work;   /* multiply-adds for each row */
    ug_shortcut shortcut;
} ug_workload;

/* A stage with matrix products. The oracle chooses its spans, so no row may depend on another. */
void ug_product_stage(ug_ref *r, ug_workload load, void (*stage)(ug_ref *r, ug_span rows), const void *context);

/* Values with budgets, from one stage to later ones. The reference makes a table, and hands it on in their context. */
ug_val ug_table(ug_ref *r, int64_t rows, int64_t cols); /* of zeros */
void ug_keep(ug_ref *r, ug_val table, ug_span rows, ug_val x);
ug_val ug_take(ug_ref *r, ug_val x, ug_span rows); /* as ug_load, of a table or of a value of the stage's own */

/* For plain C to branch on. */
const ug_case *ug_case_in(const ug_ref *r);
const ug_contract *ug_contract_in(const ug_ref *r);
const ug_tensor *ug_input(const ug_ref *r, int tensor); /* the others follow it, as in the signature */
bool ug_allows(const ug_ref *r, int point);
double ug_peek(ug_ref *r, ug_val x); /* the exact value of the first element */

/* What the kernel stored in an output, for a reference that goes on from the kernel's own choice; NULL if that is not
 * known. Its dtype is the one that it was saved in. Only the reference may ask, not a stage, and asking makes each
 * kernel take a pass of its own. */
const ug_tensor *ug_stored(ug_ref *r, int tensor);

/* Ends the judging with this error: the contract says nothing of these inputs. */
void ug_refuse(ug_ref *r, const char *format, ...) UG_PRINTF(2);

/* Exact values. */
ug_val ug_load(ug_ref *r, int tensor, ug_span rows);
ug_val ug_load_flat(ug_ref *r, int tensor, ug_span elements); /* by flat index, as one row */
ug_val ug_scalar(ug_ref *r, int param);                       /* as f32 */
ug_val ug_constant(ug_ref *r, double value);                  /* one that f32 cannot hold carries that rounding */
ug_val ug_one_hot(ug_ref *r, int64_t cols, int64_t col);
ug_val ug_iota(ug_ref *r, int64_t cols); /* the row 0, 1, 2, ... */

/* A row that was worked out in plain C. Given to ug_expect as it is, it also fixes the signs of its zeros. */
ug_val ug_values(ug_ref *r, const double *values, int64_t count);

/* f32 arithmetic. */
ug_val ug_add(ug_ref *r, ug_val a, ug_val b);
ug_val ug_sub(ug_ref *r, ug_val a, ug_val b);
ug_val ug_mul(ug_ref *r, ug_val a, ug_val b);
ug_val ug_div(ug_ref *r, ug_val a, ug_val b);
ug_val ug_exp(ug_ref *r, ug_val x);
ug_val ug_log(ug_ref *r, ug_val x);
ug_val ug_tanh(ug_ref *r, ug_val x);
ug_val ug_sigmoid(ug_ref *r, ug_val x);
ug_val ug_rsqrt(ug_ref *r, ug_val x);
ug_val ug_sqrt(ug_ref *r, ug_val x); /* of what cannot be negative in a kernel either, such as a sum of squares */
ug_val ug_pow(ug_ref *r, ug_val base, ug_val exponent); /* void if the base is negative */
ug_val ug_erf(ug_ref *r, ug_val x);
ug_val ug_sin(ug_ref *r, ug_val x);
ug_val ug_cos(ug_ref *r, ug_val x);

/* Comparisons, which do not round. Where x is within its budget of an end, ug_inside admits both 0 and 1. */
ug_val ug_clamp(ug_ref *r, ug_val x, double low, double high);
ug_val ug_inside(ug_ref *r, ug_val x, double low, double high); /* ends included */
ug_val ug_equal(ug_ref *r, ug_val a, ug_val b);                 /* 1 or 0; both must be exact */
ug_val ug_where(ug_ref *r, ug_val mask, ug_val x);              /* exactly 0 where the mask, which is exact, is 0 */

/* A rounding that the contract may allow. Where it may overflow, the element is void. */
ug_val ug_may_round(ug_ref *r, int point, ug_val x);

/* The same where the roundings may all go one way, as those of a running sum that has stalled. */
ug_val ug_may_stall(ug_ref *r, int point, ug_val x);

/* The same for a result, or a term of one, whose overflow is legal: ug_expect admits infinity for this value. */
ug_val ug_may_overflow(ug_ref *r, int point, ug_val x);

/* x, for which ug_expect admits NaN where it is infinite: a regrouped formula may take infinity from infinity. */
ug_val ug_may_spoil(ug_ref *r, ug_val x);

/* A rounding that the op's definition requires. The result is exact, so x must be one operation on exact values. */
ug_val ug_round(ug_ref *r, ug_dtype dtype, ug_val x);

/* x after that many more f32 roundings, which a kernel's own way to the same value may take. */
ug_val ug_reworked(ug_ref *r, ug_val x, int roundings);

/* Two ways to the same value, of which a kernel may take either: the larger budget. */
ug_val ug_either(ug_ref *r, ug_val a, ug_val b);

/* Marks roundings that many elements have in common, so that the spread test does not expect them to average out. */
ug_val ug_shared(ug_ref *r, ug_val x);

/* Elements moved about, with their budgets. */
ug_val ug_columns(ug_ref *r, ug_val x, int64_t first, int64_t count, int64_t step);
ug_val ug_join(ug_ref *r, ug_val left, ug_val right);
ug_val ug_interleave(ug_ref *r, ug_val even, ug_val odd);
ug_val ug_rows(ug_ref *r, ug_val x, ug_span rows);
ug_val ug_transpose(ug_ref *r, ug_val x);
ug_val ug_hold(ug_ref *r, ug_val x); /* x, computed now and kept whole, which saves work if it is used many times */

/* From each row, one column. */
ug_val ug_column(ug_ref *r, ug_val x, int64_t col);
ug_val ug_row_sum(ug_ref *r, ug_val x);
ug_val ug_row_mean(ug_ref *r, ug_val x);
ug_val ug_row_max(ug_ref *r, ug_val x);    /* with no budget: for a shift that cancels, as in a softmax */
ug_val ug_row_argmax(ug_ref *r, ug_val x); /* the leftmost; x must be exact */

/* A sum whose terms pass through at most `depth` roundings: to the point's format if it is allowed, else to f32. */
enum { UG_NO_POINT = -1 };
ug_val ug_row_sum_within(ug_ref *r, ug_val x, double depth, int point);

/* A matrix product as any tensor core, or any order of f32 additions, may form it. */
ug_val ug_matmul(ug_ref *r, ug_val a, ug_val b);

/* One that shares its accumulator with others, `terms` in all, and whose operands may be rounded or truncated to the
 * point's format, if that is narrower than T. */
ug_val ug_matmul_within(ug_ref *r, ug_val a, ug_val b, int64_t terms, int point);

/* Sums down the rows. A stage adds x's rows to one of its totals, numbered below UG_MAX_TENSORS; after the stage, the
 * reference takes the total as one row, which empties it. */
void ug_accumulate(ug_ref *r, int total, ug_val x);
ug_val ug_total(ug_ref *r, int total);

/* These rows of an output must be x, rounded once on store. Every element of every output is expected exactly once. */
void ug_expect(ug_ref *r, int tensor, ug_span rows, ug_val x);
void ug_expect_flat(ug_ref *r, int tensor, ug_span elements, ug_val x);
void ug_expect_columns(ug_ref *r, int tensor, ug_span cols, ug_val x); /* each is a row of x */

#ifdef __cplusplus
}
#endif
#endif

/* What an output's wrong elements have in common. Everything here is a count, an extreme or a set, so it takes constant
 * memory and does not depend on the order in which the oracle's threads arrive. */
#ifndef UG_EXPLAIN_EVIDENCE_H
#define UG_EXPLAIN_EVIDENCE_H

#include "oracle/oracle.h"

/* Distinct sizes of values, hashed to a bit each. A thousand copies of one value are one piece of evidence. */
typedef uint64_t ug_variety;

typedef struct ug_range {
    double low, high; /* empty if low > high */
} ug_range;

/* The factors f for which some elements are what an honest kernel could store for f times the exact value. */
typedef struct ug_scaling {
    int64_t line; /* the row or column, or -1 if there is none yet */
    ug_range of_wrong, of_all;
    ug_variety wrong;
    ug_variety telling; /* wrong by far more than their own uncertainty */
} ug_scaling;

/* A wrong element that is no ordinary number, or should be none. */
enum { UG_POISONED, UG_IS_NAN, UG_IS_INFINITE, UG_IS_FINITE, UG_IS_OTHER_ZERO, UG_NUM_ODDITIES };
enum { UG_LINES = 64, UG_NUM_NARROW = 2 };

extern const ug_dtype ug_narrow_dtypes[UG_NUM_NARROW];

typedef struct ug_evidence {
    ug_tensor stored;
    ug_dtype dtype;     /* that it counts as stored in */
    bool poisoned;      /* it was filled with the poison before the launch */
    ug_tensor before;   /* if it has data, the input that the output is in place of */
    double noise_limit; /* the largest relative error that roundings could explain */

    /* Of the wrong elements. */
    int64_t wrong, odd[UG_NUM_ODDITIES], unchanged, zeros, nonzeros, truncated, narrowed[UG_NUM_NARROW], above, outward;
    ug_variety variety;
    bool fills_narrow; /* some value needs most of a narrow format's bits, so it is no round number */
    double largest_zeroed, largest_error;
    double largest_gross_error; /* among those beyond the noise limit */
    ug_range ratios;            /* stored over exact */
    ug_scaling whole, rows[UG_LINES], cols[UG_LINES];
    int64_t adjacent;      /* bytes that are off by one, as a whole or in either half */
    unsigned flipped_bits; /* of bytes */

    /* Of the right ones, which can refute a guess. Neighbours lie between two wrong elements of one sighting. */
    int64_t rounded_up, neighbours, neighbours_rounded_up;

    /* Of all. */
    double least_stored; /* but for zeros */
    int64_t exponents, num_exponents;
} ug_evidence;

/* The caller sets the fields up to `noise_limit`, and the rest to zero. */
void ug_evidence_begin(ug_evidence *evidence);
void ug_evidence_add(ug_evidence *evidence, const ug_sighting *sighting, const bool *wrong);

#endif

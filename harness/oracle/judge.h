/* The budget test and the spread test, and the figures kept beside them. */
#ifndef UG_ORACLE_JUDGE_H
#define UG_ORACLE_JUDGE_H

#include "oracle/oracle.h"
#include "oracle/strip.h"

/* Sums and maxima over some elements of one output. All zeros is none. */
typedef struct ug_tally {
    int64_t judged, failed, rounded;
    int64_t swamped; /* the budget is larger than the value; counted only along with the spread */
    double ulps_squared, ulps_outward, max_ulps;
    double max_deviations_squared;
    int64_t past_bin[UG_NUM_BINS]; /* errors that are too large for each bin */
    struct ug_worst {
        double used, stored, exact, budget;
        int64_t index;
        int64_t call; /* the stage's call that expected it */
    } worst;
} ug_tally;

/* The spread test's sample: the distinct exact values with the least hashes, each by its first element. So it does not
 * depend on the order in which elements arrive. All zeros is empty. */
typedef struct ug_spread {
    struct ug_deviation *items;
    int count;
    uint32_t excluded; /* hashes above UINT32_MAX - excluded can no longer be among the least */
} ug_spread;

/* A strip of an output, and the values that it should have. */
typedef struct ug_exhibit {
    const ug_tensor *stored;
    ug_dtype dtype; /* the format that it counts as stored in */
    int64_t first, count;
    const ug_strip *expected;
    double overflows_above;
    int64_t call;
    bool signed_zeros; /* a zero must have the expected sign */
    bool spoils;       /* NaN may stand for an infinity */
} ug_exhibit;

/* `spread` is NULL where that test does not apply. */
void ug_judge_strip(const ug_exhibit *exhibit, ug_tally *tally, ug_spread *spread);

void ug_show_strip(const ug_exhibit *exhibit, int tensor, bool spread, const ug_watcher *watcher);

/* These add the second to the first, and empty it. Tallies must be merged in a fixed order. */
void ug_tally_move(ug_tally *to, ug_tally *from);
void ug_spread_move(ug_spread *to, ug_spread *from);

/* Empties `spread`. */
ug_score ug_score_of(const ug_tally *tally, ug_spread *spread);

#endif

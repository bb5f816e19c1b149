/* Runs an op's reference, and judges stored outputs against its values and budgets. */
#ifndef UG_ORACLE_ORACLE_H
#define UG_ORACLE_ORACLE_H

#include "op/case.h"

/* The last is the fast engine, with no shortcut however large the case. */
typedef enum ug_engine_choice { UG_AUTO_ENGINE, UG_MPFR, UG_FAST, UG_WHOLE } ug_engine_choice;

bool ug_engine_parse(const char *name, ug_engine_choice *choice, ug_error *error);
const char *ug_mpfr_version(void);
const char *ug_sleef_version(void);

typedef struct ug_trial {
    const ug_case *c;
    ug_terms terms;
    const ug_tensor *inputs; /* indexed like the signature */
    ug_engine_choice engine;
    int threads;
    uint64_t seed;    /* picks the rows that MPFR audits, and those of a sample */
    double most_work; /* multiply-adds of a stage, past which it is sampled or estimated; 0: the default */
} ug_trial;

const char *ug_trial_engine(const ug_trial *trial); /* the name of the one that it gets */

/* Bin 0 holds errors of up to half an ulp, each next one up to twice as much, and the last all the rest. */
enum { UG_NUM_BINS = 16 };
double ug_bin_top_ulps(int bin);

/* An output that is judged by norm, or is a recurrence's, is undecided if it is allowed more than this share of its own
 * norm. */
#define UG_MOST_ALLOWED 0.25

/* The fields mean what they do in store/records.h. */
typedef struct ug_score {
    ug_dtype dtype;
    bool by_bits;
    int64_t elements, judged, failed, unsampled;
    double budget_used, spread_used;
    bool swamped;             /* most of its budgets are larger than their values */
    bool by_radii, by_reruns; /* it is a recurrence's; and noisy reruns narrowed its budgets */
    double width;             /* of a recurrence's budgets, by norm, as a share of the exact output's; otherwise 0 */
    double norm_error, norm_allowed;
    double max_ulps, rms_ulps, bias_ulps, share_rounded;
    int64_t worst_index;
    double worst_stored, worst_exact, worst_budget;
    int64_t histogram[UG_NUM_BINS]; /* of the judged elements */
} ug_score;

enum { UG_DETAIL_SIZE = 1280, UG_MAX_MEASURES = 32 };

/* What a reference had to say through ulpgate/bits.h. The arrays are indexed like the signature. */
typedef struct ug_findings {
    char details[UG_MAX_TENSORS][UG_DETAIL_SIZE]; /* of a mismatch, or of a whole test that failed */
    bool tested[UG_MAX_TENSORS];
    double test_used[UG_MAX_TENSORS];
    char warnings[UG_DETAIL_SIZE];
    struct ug_measured_figure {
        int tensor;
        const char *name, *unit;
        double value;
    } measures[UG_MAX_MEASURES];
    int num_measures;
} ug_findings;

/* One kernel's outputs, indexed like the signature. Those with no data are not judged. */
typedef struct ug_candidate {
    ug_tensor outputs[UG_MAX_TENSORS];
    ug_score scores[UG_MAX_TENSORS];
    bool unconfirmed; /* it failed in the fast engine, at an element too costly for MPFR to confirm */
    ug_findings findings;
} ug_candidate;

/* Judges all candidates in one pass. False is a fault of the harness or the reference, never a verdict. */
bool ug_judge(const ug_trial *trial, ug_candidate *candidates, int count, ug_error *error);

/* The spread test assumes independent roundings, so it fails an output only on our own random inputs. */
bool ug_spread_counts(const ug_case *c);

/* Through two long products a budget can admit nearly anything. Where the spread test can only warn, and is far
 * exceeded, such an output is undecided. */
bool ug_spread_undecides(const ug_case *c, const ug_score *score);
bool ug_candidate_fails(const ug_case *c, const ug_candidate *candidate);

/* Appends to admitted[i] the other contracts under which candidate i passes, and leaves the candidates as they are.
 * A trial with no contract of its own has them all tried. */
bool ug_find_admitting(const ug_trial *trial, const ug_candidate *candidates, int count, char **admitted,
                       ug_error *error);

/* Neighbouring elements of one output, as the judge sees them. */
typedef struct ug_sighting {
    int tensor;
    int64_t first, count;
    const double *stored, *exact, *budget;
    const double *used;       /* of the budget; NaN if the element is void */
    const double *deviations; /* the error as the spread test measures it; 0 where that does not apply */
} ug_sighting;

typedef struct ug_watcher {
    void *context;
    void (*see)(void *context, const ug_sighting *sighting); /* from several threads at once, and in any order */
} ug_watcher;

/* A pass of its own, which shows each element of the candidate's outputs once and keeps nothing. */
bool ug_watch(const ug_trial *trial, const ug_candidate *candidate, ug_watcher watcher, ug_error *error);

/* Writes exact values and budgets to the outputs of `exact` and `budgets` that have data. A void budget is infinite.
 * Elements outside a sample are left as they were. */
bool ug_evaluate(const ug_trial *trial, const ug_tensor *exact, const ug_tensor *budgets, ug_error *error);

#endif

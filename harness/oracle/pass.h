/* One run of a reference over a case. */
#ifndef UG_ORACLE_PASS_H
#define UG_ORACLE_PASS_H

#include "oracle/judge.h"
#include "oracle/ref.h"

/* The values and budgets that one call gave to its sinks, in order. */
typedef struct ug_tape {
    struct ug_tape_entry {
        double value, budget;
    } * entries;
    int64_t count;
} ug_tape;

/* A thread's state. Tallies and spreads are indexed by candidate * UG_MAX_TENSORS + tensor. */
typedef struct ug_lane {
    ug_ref ref;    /* first, so that a ref leads to its lane */
    ug_tape *tape; /* if set, sinks are recorded and nothing else */
    int64_t call;
    bool by_rows; /* each row counts as a call, from that one on */
    int64_t expected[UG_MAX_TENSORS];
    bool by_bits[UG_MAX_TENSORS];
    double *sums; /* during a plain stage */
    ug_tally *tallies;
    ug_spread *spreads;
} ug_lane;

enum { UG_ROOT_CALL = -1 };

typedef struct ug_pass {
    const ug_trial *trial;
    ug_candidate *candidates;
    int num_candidates;
    const ug_tensor *exact, *budgets; /* for ug_evaluate */
    const ug_watcher *watcher;        /* for ug_watch: it sees the elements in place of the tallies */
    bool verdicts_only;               /* no audit, and it may stop once every candidate has failed */
    bool *confirmed;                  /* by candidate; set where MPFR has checked an element at which it failed */
    const ug_tensor *stored;          /* for ug_stored, if not the candidate's outputs */
    const struct ug_rerun *rerun;     /* with `exact`, which then gets noisy values; there is no audit */

    ug_lane root;
    ug_lane *lanes;
    int64_t num_calls; /* of the stages so far */
    int64_t unsampled[UG_MAX_TENSORS];
    struct {
        bool used, reruns;
        double widths[UG_MAX_TENSORS];
    } radii; /* of a stage of chains, as ug_score has them */
    bool stopped;
    bool one_by_one; /* the reference asked what a kernel stored, and there are several */
    bool refused;    /* by ug_refuse */
} ug_pass;

typedef struct ug_staging {
    ug_pass *pass;
    void (*stage)(ug_ref *r, ug_span rows);
    const void *context;
    int64_t rows, step, calls, calls_per_tile;

    /* Of a stage of products. */
    double row_work; /* in multiply-adds */
    const int64_t *picks;
    int64_t num_picks;
    bool may_estimate;
} ug_staging;

bool ug_staging_may_start(ug_ref *r, const ug_staging *staging);
void ug_staging_run(ug_staging *staging);
bool ug_merge_tile(void *staging, int thread); /* for ug_parallel */

/* The caller sets the fields above `root`, and the rest to zero. It fills in the candidates' scores. */
bool ug_pass_run(ug_pass *pass, ug_error *error);

/* What ug_pass_run does where the op asks for it. */
bool ug_judge_by_norm(ug_pass *pass, ug_error *error);

/* An output saved in a narrower type than the signature's counts as stored in it. */
ug_dtype ug_stored_dtype(ug_dtype saved, ug_dtype declared);

const ug_engine *ug_engine_of(const ug_trial *trial);

bool ug_pass_wants(const ug_pass *pass, int tensor); /* some candidate has that output, or it is to be written out */

/* Judges a strip of an output, or writes it out. */
void ug_hand_in_strip(ug_lane *lane, int tensor, const ug_strip *x, int64_t first, int64_t count, int64_t call);

/* One call of a stage. */
void ug_lane_call(ug_lane *lane, const ug_staging *staging, int64_t index);

/* Repeats in MPFR some seeded calls of a stage that the fast engine has run, and those where a candidate failed. */
void ug_audit(const ug_staging *staging);

#endif

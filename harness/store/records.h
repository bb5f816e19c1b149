/* What a run stores. Every field is a column, and columns.c lists them once for the journal, HDF5, CSV and JSON.
 * Strings are owned, and NULL means the empty string. A figure that was not measured is NaN, or -1 for a count. */
#ifndef UG_STORE_RECORDS_H
#define UG_STORE_RECORDS_H

#include "core/base.h"

typedef enum ug_verdict {
    UG_PASS,
    UG_FAIL,
    UG_CRASH,
    UG_TIMEOUT,
    UG_UNDECIDED,
    UG_KNOWN,
    UG_SKIPPED,
    UG_NUM_VERDICTS
} ug_verdict;

const char *ug_verdict_name(ug_verdict verdict);
bool ug_verdict_is_bad(ug_verdict verdict); /* fail, crash, timeout or undecided: the exit status is 1 */

/* The judged elements of an output whose error is at most `top_ulps`, and too large for the bin before. */
typedef struct ug_bin {
    double top_ulps; /* 0.5, 1, 2, ... 8192, infinity */
    int64_t elements;
} ug_bin;

/* One output tensor of one result. */
typedef struct ug_output {
    char *tensor;
    char *dtype; /* that it was stored in */
    int64_t elements;
    int64_t judged;     /* the rest are void, or unsampled */
    int64_t unsampled;  /* left out of a huge product's sample */
    int64_t failed;     /* judged, and outside their budget */
    double budget_used; /* the largest; 0 is correctly rounded, above 1 fails */
    double spread_used; /* above 1 fails; NaN where the test does not apply */
    double max_ulps;    /* errors against the exact value, in ulps of `dtype` */
    double rms_ulps;
    double bias_ulps;     /* the mean error, positive away from zero */
    double share_rounded; /* of the judged elements, those that are correctly rounded */
    char *worst_index;    /* "[128, 7]": the element that used the most of its budget; empty for a scalar */
    double worst_stored;
    double worst_exact;
    double worst_budget;
    char *digest;         /* of the bits: 16 hex digits */
    int64_t unrepeatable; /* 1 if the kernel declares that they may differ from launch to launch */

    /* Of an output that was judged whole, by the statistical test; otherwise NaN. Both are shares of the exact norm. */
    double norm_error;
    double norm_allowed;

    ug_bin *bins; /* the histogram of its errors, less the empty bins */
    int64_t num_bins;
} ug_output;

/* A figure that an op reports of an output which has the expected bits, such as a quantizer's signal to noise. */
typedef struct ug_measure_record {
    char *tensor;
    char *name;
    char *unit;
    double value;
} ug_measure_record;

/* What one of a suite's `assert_close` would say. It has no part in the verdict. */
typedef struct ug_tolerance_record {
    char *name;
    int64_t failed; /* elements, of all the outputs, that are not close to the exact answer */
} ug_tolerance_record;

/* One timed launch. */
typedef struct ug_sample {
    double time_ns;
    double forward_ns; /* NaN for a fused kernel, as is backward_ns */
    double backward_ns;
    double clock_mhz;
} ug_sample;

/* An old and a new build of a kernel, timed one straight after the other. */
typedef struct ug_round_record {
    int64_t set; /* 1 for the rounds that confirm a change */
    double old_ns;
    double new_ns;
} ug_round_record;

/* The gradient of one weight at one step. */
typedef struct ug_gradient_record {
    char *tensor;
    double norm;
    char *digest;
} ug_gradient_record;

/* One step of a variant of a train. */
typedef struct ug_step_record {
    int64_t number; /* from 1 */
    double loss;
    double gradient_norm; /* of all the weights together */
    char *digest;         /* of their gradients' bits */
    double time_ns;
    int64_t peak_bytes;
    double f32_loss;
    double envelope_low;
    double envelope_high;

    ug_gradient_record *gradients;
    int64_t num_gradients;
} ug_step_record;

typedef struct ug_result {
    int64_t run; /* row of the runs table */
    char *id;    /* OP/DTYPE/PARAMS/INPUTS/KERNEL */
    char *op;
    char *dtype;
    char *params; /* "rows=129,hidden=4097" */
    char *inputs;
    char *kernel;
    char *contract;
    char *roundings; /* what it allows: "normed:bf16 serial", or "none" */
    char *inputs_digest;
    char *arch;   /* "sm_90", "host" */
    char *device; /* "NVIDIA H100 80GB HBM3", "host-warp32" */
    int64_t seed;
    int64_t place;          /* of its case in the suite */
    int64_t default_inputs; /* 1 if they are the op's first pattern: ordinary random ones */
    char *twin;             /* of a planted fault: the kernel that is the same without it */

    ug_verdict verdict; /* stored by its name */
    char *reason;       /* why it is not a pass, a line for each cause; a pass has none */
    char *warnings;     /* a line each */
    char *admitted_by;  /* for a failure of the numbers: contracts that would pass it, with spaces between, or "none" */
    char *replay;       /* the command that runs this result alone */
    char *checks;       /* those that were applied, with spaces between: "budget spread guards inputs repeat ..." */
    char *failed_checks; /* those that it failed; also "crash", "timeout" or "error" */
    char *engine;        /* "mpfr" or "fast" */
    double budget_used;  /* the largest of the outputs', as is spread_used */
    double spread_used;
    double coverage; /* judged elements over all elements */
    double judge_ns; /* wall time of the oracle's pass, which kernels of one case and contract share */

    double worker_ns; /* wall time in the worker; the next two are parts of it */
    double warmup_ns;
    double sampling_ns;

    double time_ns;    /* median of forward plus backward: the span, or under "cupti" the busy time */
    double time_q1_ns; /* quartiles */
    double time_q3_ns;
    double forward_ns;
    double backward_ns;
    double span_ns;    /* from the first work's start to the last one's end */
    double busy_ns;    /* the part of the span in which the device was at work */
    int64_t launches;  /* kernels, copies and fills in one launch */
    char *method;      /* "events", "cupti", "clock" or "emulated"; empty if not timed */
    char *cache;       /* "cold" or "warm" */
    char *stop_rule;   /* "steady", "settled", "samples" or "time" */
    int64_t discarded; /* samples thrown away for a low clock */
    double floor_ns;
    double floor_bytes;
    double floor_flops;
    int64_t peak_bytes; /* the rise above the inputs */
    int64_t input_bytes;

    char *time_change; /* against --old-plugin: "slower", "faster", "same" or "undecided"; empty if not paired */
    double old_time_ns;
    double time_ratio; /* new over old */
    double time_ratio_low;
    double time_ratio_high;
    double time_threshold; /* the least change that counts, as a share */

    char *lineup;     /* of a variant of a train: "rms_norm/liger adamw/portable recompute" */
    double gap_limit; /* how far its loss may be from the f32 run's */
    double gap_used;  /* the widest gap over that; above 1 fails */

    ug_output *outputs; /* grown with UG_PUSH, as are all lists here */
    int64_t num_outputs;
    ug_sample *samples;
    int64_t num_samples;
    ug_round_record *rounds;
    int64_t num_rounds;
    ug_step_record *steps;
    int64_t num_steps;
    ug_measure_record *measures;
    int64_t num_measures;
    ug_tolerance_record *tolerances;
    int64_t num_tolerances;
} ug_result;

typedef struct ug_plugin_record {
    char *name;
    char *path;
    char *commit; /* ends in "-dirty" if its tree had changes */
    char *compiler;
    char *digest; /* of the file */
} ug_plugin_record;

/* A suite's `known` whose results lie in several shards, so that only a merge can tell whether it is stale. */
typedef struct ug_mark_record {
    char *glob;
    char *reason;
    char *place; /* "edges.lua:12" */
} ug_mark_record;

/* One invocation of `run` or `check`. */
typedef struct ug_run {
    char *started; /* UTC, ISO 8601 */
    char *command;
    char *suite; /* as the user named it */
    char *suite_text;
    char *files_digest; /* of the saved inputs that the suite names; empty if it names none */
    char *configs_digest;
    int64_t seed;
    char *shard;      /* "0/4", or empty */
    char *part;       /* of the shard, under --devices: "0/2", or empty */
    char *split;      /* a digest of which case went to which shard; empty if there is neither shard nor part */
    char *filters;    /* a line each */
    int64_t complete; /* 1 once it has every result that it was to run */
    char *backend;    /* "host", "cuda"; "none" for `check` */
    char *arch;
    char *device;
    char *driver;
    char *cpu;
    int64_t threads;
    char *version; /* of ulpgate */
    char *commit;  /* ends in "-dirty" if the tree had changes */
    char *compiler;
    char *libraries;         /* "MPFR 4.2.0, HDF5 1.10.8, ..." */
    double copy_bytes_per_s; /* read plus written */
    double gemm_flops_per_s;
    double empty_launch_ns;
    double clock_mhz; /* the device's default */

    ug_plugin_record *plugins;
    int64_t num_plugins;
    ug_plugin_record *old_plugins;
    int64_t num_old_plugins;
    ug_mark_record *marks;
    int64_t num_marks;
} ug_run;

/* All that a file holds. All zeros is an empty one. */
typedef struct ug_records {
    ug_run *runs;
    int64_t num_runs;
    ug_result *results;
    int64_t num_results;
} ug_records;

/* Blank records: nothing is measured. A blank result is `skipped`, with run and seed 0. */
ug_run ug_run_blank(void);
ug_result ug_result_blank(void);
ug_output ug_output_blank(void);

void ug_run_free(ug_run *run);
void ug_result_free(ug_result *result);
void ug_records_free(ug_records *records);

#endif

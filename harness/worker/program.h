/* A training run as a worker is given it: buffers, kernels bound to them, and the actions that make one step. The
 * parent has decided everything, so the worker knows nothing of models.
 *
 * It travels in the place of the decoys, as a ug_program with its three lists after it. */
#ifndef UG_WORKER_PROGRAM_H
#define UG_WORKER_PROGRAM_H

#include "worker/protocol.h"

enum { UG_NUM_AUDITS = 3, UG_NOWHERE = -1 };

/* Memory for one tensor. Buffers whose lives do not overlap may be given the same address. */
typedef struct ug_lease {
    ug_tensor shape;
    int64_t first, last; /* the actions through which it lives; UG_NOWHERE for weights and state, which always do */
    int64_t source;      /* in the input file: what a lasting one starts as, or what UG_LOAD reads; else zeros */
    int64_t step_bytes;  /* by which `source` moves on each step */
    bool counted;        /* false for the harness's own */
} ug_lease;

/* One kernel on fixed buffers. Its tensors' offsets are those within a snapshot. */
typedef struct ug_site {
    ug_job job;
    int64_t leases[UG_MAX_TENSORS];
    int64_t snapshots[UG_NUM_AUDITS]; /* in the output file, or UG_NOWHERE */
    bool forward_only;
    bool scheduled[UG_MAX_PARAMS]; /* these change with the step, so the kernel is prepared anew for each */
} ug_site;

typedef struct ug_action {
    enum ug_action_kind {
        UG_FORWARD,
        UG_BACKWARD,
        UG_COPY,
        UG_LOAD,
        UG_READ_LOSS,
        UG_READ_GRADIENT /* the next of the step's ug_gradient_logs */
    } kind;
    int64_t site;
    int64_t to, from; /* leases */
    bool counted;     /* a copy that any training loop would have to make */
} ug_action;

typedef struct ug_program {
    int64_t num_leases, num_sites, num_actions;
    int64_t num_steps, num_gradients;
    int64_t audits[UG_NUM_AUDITS]; /* the steps, from 1, at which guards are checked and snapshots taken */
    int64_t schedule;              /* in the input file: UG_MAX_PARAMS doubles for each step */
    ug_method method;
} ug_program;

static inline ug_lease *ug_leases_of(const ug_program *program)
{
    return (ug_lease *)(program + 1);
}

static inline ug_site *ug_sites_of(const ug_program *program)
{
    return (ug_site *)(ug_leases_of(program) + program->num_leases);
}

static inline ug_action *ug_actions_of(const ug_program *program)
{
    return (ug_action *)(ug_sites_of(program) + program->num_sites);
}

typedef struct ug_step_log {
    double loss, time_ns;
    int64_t launches, peak_bytes;
} ug_step_log;

typedef struct ug_gradient_log {
    double norm;
    uint64_t fingerprint;
} ug_gradient_log;

/* The head of the output file. It is written as the run goes, so it says where a worker died. The steps' logs follow
 * it, then their gradients'. */
typedef struct ug_logbook {
    int64_t steps_done;
    int64_t site; /* the last to be entered */
} ug_logbook;

static inline ug_step_log *ug_steps_of(const ug_logbook *log)
{
    return (ug_step_log *)(log + 1);
}

static inline ug_gradient_log *ug_gradients_of(const ug_logbook *log, const ug_program *program, int64_t step)
{
    return (ug_gradient_log *)(ug_steps_of(log) + program->num_steps) + (step - 1) * program->num_gradients;
}

#endif

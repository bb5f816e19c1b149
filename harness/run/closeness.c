#include "run/closeness.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct count {
    const char *name;
    const ug_tolerance *of_output[UG_MAX_TENSORS];
    atomic_llong failed;
} count;

typedef struct counting {
    const ug_candidate *candidate;
    ug_dtype dtypes[UG_MAX_TENSORS]; /* that each output is compared in */
    count *counts;
    int64_t num_counts;
} counting;

static ug_tolerance resolved(ug_tolerance given, ug_dtype dtype)
{
    if (dtype != UG_F32 && dtype != UG_F16 && dtype != UG_BF16)
        return (ug_tolerance){.atol = 0, .rtol = 0};
    if (isnan(given.atol))
        return (ug_tolerance){.atol = 1e-5, .rtol = dtype == UG_F32 ? 1.3e-6 : dtype == UG_F16 ? 1e-3 : 1.6e-2};
    return given;
}

/* With equal_nan. On the CPU, PyTorch works each step out in f32, and rounds it and atol to the dtype. */
static bool is_close(double stored, double exact, ug_tolerance bounds, ug_dtype dtype)
{
    const double expected = ug_dtype_is_float(dtype) ? ug_round_to(exact, dtype) : exact;
    if (stored == expected || (isnan(stored) && isnan(expected)))
        return true;
    if (bounds.atol == 0 && bounds.rtol == 0)
        return false;
    const float relative = (float)ug_round_to((float)bounds.rtol * (float)expected, dtype);
    const double error = fabs(ug_round_to((float)stored - (float)expected, dtype));
    return isfinite(error) && error <= ug_round_to((float)ug_round_to(bounds.atol, dtype) + fabsf(relative), dtype);
}

/* An element that uses none of its budget is correctly rounded, or has one of several right codes. */
static void see(void *context, const ug_sighting *s)
{
    const counting *c = context;
    const ug_dtype dtype = c->dtypes[s->tensor];
    for (count *each = c->counts; each < c->counts + c->num_counts; each++) {
        if (!each->of_output[s->tensor])
            continue;
        const ug_tolerance bounds = resolved(*each->of_output[s->tensor], dtype);
        long long failed = 0;
        for (int64_t i = 0; i < s->count; i++)
            failed += s->used[i] != 0 && !is_close(s->stored[i], s->exact[i], bounds, dtype);
        if (failed > 0)
            each->failed += failed;
    }
}

static bool fits(const ug_tensor *tensor, ug_dtype dtype)
{
    for (int64_t i = 0, elements = ug_tensor_count(tensor); i < elements; i++) {
        const double value = ug_tensor_get(tensor, i);
        if (!isnan(value) && ug_round_to(value, dtype) != value)
            return false;
    }
    return true;
}

static count *count_named(counting *c, const char *name)
{
    for (int64_t i = 0; i < c->num_counts; i++)
        if (strcmp(c->counts[i].name, name) == 0)
            return &c->counts[i];
    count *added = UG_PUSH(c->counts, c->num_counts);
    added->name = name;
    return added;
}

/* Of those with one name, the last that covers each output. */
static void choose(counting *c, const ug_suite *suite, const ug_op *op, const char *id)
{
    for (int64_t i = 0; i < suite->num_tolerances; i++) {
        const ug_tolerance *tolerance = &suite->tolerances[i];
        if (!ug_glob(tolerance->glob, id))
            continue;
        for (int t = 0; op->tensors[t].name; t++)
            if (c->candidate->outputs[t].data && ug_glob(tolerance->outputs, op->tensors[t].name))
                count_named(c, tolerance->name)->of_output[t] = tolerance;
    }
}

bool ug_try_tolerances(const ug_suite *suite, const ug_trial *trial, const ug_candidate *candidate, bool widened,
                       ug_result *result, ug_error *error)
{
    counting c = {candidate};
    choose(&c, suite, trial->c->op, result->id);
    if (c.num_counts == 0)
        return true;
    for (int t = 0; trial->c->op->tensors[t].name; t++) {
        const ug_tensor *output = &candidate->outputs[t];
        const bool narrow = widened && output->data && output->dtype == UG_F32 && fits(output, trial->c->dtype);
        c.dtypes[t] = narrow ? trial->c->dtype : output->dtype;
    }
    ug_trial quick = *trial;
    quick.engine = trial->engine == UG_AUTO_ENGINE ? UG_FAST : trial->engine;
    const bool ok = ug_watch(&quick, candidate, (ug_watcher){&c, see}, error);
    for (int64_t i = 0; ok && i < c.num_counts; i++)
        *UG_PUSH(result->tolerances, result->num_tolerances) =
            (ug_tolerance_record){ug_copy(c.counts[i].name), c.counts[i].failed};
    free(c.counts);
    return ok;
}

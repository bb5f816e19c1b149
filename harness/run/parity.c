#include "run/parity.h"

#include "run/verdict.h"

#include <math.h>

#define GAP_FACTOR 3.0
enum { END_SHARE = 10 }; /* a curve ends at the mean of its last tenth, since each batch adds noise */

static double end_of(const ug_result *run)
{
    const int64_t count = UG_MAX(run->num_steps / END_SHARE, 1);
    double sum = 0;
    for (int64_t i = run->num_steps - count; i < run->num_steps; i++)
        sum += run->steps[i].loss;
    return sum / (double)count;
}

static bool learns(const ug_result *run)
{
    return end_of(run) < run->steps[0].loss / 2;
}

static void test_learning(ug_result *result, const ug_envelope *envelope, const char *loss)
{
    bool all_learn = learns(&envelope->centre);
    for (int i = 0; i < UG_ENVELOPE_RUNS; i++)
        all_learn &= learns(&envelope->runs[i]);
    if (!learns(result))
        ug_result_blame(result, all_learn ? UG_FAIL : UG_UNDECIDED,
                        "step %lld, %s: it ends at %.4g, not below half of its start, %.4g%s",
                        (long long)result->num_steps, loss, end_of(result), result->steps[0].loss,
                        all_learn ? "" : "; nor do all correct runs, so the suite needs more steps or another rate");
}

/* Returns the widest gap of a correct run. */
static double take_envelope(ug_result *result, const ug_envelope *envelope)
{
    double widest = 0;
    for (int64_t i = 0; i < result->num_steps; i++) {
        ug_step_record *step = &result->steps[i];
        step->f32_loss = envelope->centre.steps[i].loss;
        for (const ug_result *run = envelope->runs; run < envelope->runs + UG_ENVELOPE_RUNS; run++) {
            step->envelope_low = fmin(step->envelope_low, run->steps[i].loss);
            step->envelope_high = fmax(step->envelope_high, run->steps[i].loss);
            /* The loss is an f32, so a gap below its ulp cannot be seen. */
            widest = fmax(widest, fmax(fabs(run->steps[i].loss - step->f32_loss), ug_ulp(step->f32_loss, UG_F32)));
        }
    }
    return widest;
}

static void test_gap(ug_result *result, const char *loss)
{
    const ug_step_record *first = NULL;
    result->gap_used = 0;
    for (const ug_step_record *step = result->steps; step < result->steps + result->num_steps; step++) {
        const double used = fabs(step->loss - step->f32_loss) / result->gap_limit;
        result->gap_used = fmax(result->gap_used, isnan(used) ? INFINITY : used);
        first = first || used <= 1 ? first : step;
    }
    if (first)
        ug_result_blame(result, UG_FAIL,
                        "step %lld, %s: it is %.6g and the f32 run's is %.6g, a gap beyond the limit of %.3g: %g times "
                        "the widest of %d correct runs (a statistical test)",
                        (long long)first->number, loss, first->loss, first->f32_loss, result->gap_limit, GAP_FACTOR,
                        UG_ENVELOPE_RUNS);
}

void ug_judge_curve(ug_result *result, const ug_envelope *envelope, const char *loss)
{
    result->gap_limit = GAP_FACTOR * take_envelope(result, envelope);
    test_gap(result, loss);
    test_learning(result, envelope, loss);
    ug_append(&result->checks, " ", "gap learns");
}

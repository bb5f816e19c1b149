#include "run/verdict.h"

#include "core/digest.h"
#include "core/tensor.h"
#include "worker/timer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A cold launch cannot beat its floor by more than this, even allowing for what stays in the cache at its end. */
#define TOO_GOOD 0.85
#define CACHE_ALLOWANCE_BYTES 256e6

static char *roundings_of(const ug_case *c, ug_terms terms)
{
    char *text = NULL;
    for (int p = 0; c->op->points && c->op->points[p].name; p++) {
        const ug_dtype format = terms.contract->points[p];
        if (format != UG_NO_DTYPE)
            ug_append(&text, " ", "%s:%s", c->op->points[p].name, ug_dtype_name(format == UG_T ? c->dtype : format));
    }
    if (terms.serial)
        ug_append(&text, " ", "serial");
    return text ? text : ug_copy("none");
}

ug_result ug_result_for(const ug_case *c, const char *kernel, ug_terms terms, const ug_run *run)
{
    ug_result result = ug_result_blank();
    result.id = ug_case_id(c);
    ug_append(&result.id, "/", "%s", kernel);
    result.op = ug_copy(c->op->name);
    result.dtype = ug_copy(ug_dtype_name(c->dtype));
    result.params = ug_case_params(c);
    result.inputs = ug_case_inputs(c);
    result.kernel = ug_copy(kernel);
    result.contract = ug_copy(ug_show_terms(terms).text);
    result.roundings = roundings_of(c, terms);
    result.arch = ug_copy(run->arch);
    result.device = ug_copy(run->device);
    result.seed = run->seed;
    result.default_inputs = c->pattern == c->op->patterns;
    result.input_bytes = 0;
    for (int t = 0; c->op->tensors[t].name; t++) {
        const ug_tensor tensor = ug_case_tensor(c, t);
        result.input_bytes += ug_is_input(&c->op->tensors[t]) ? ug_tensor_bytes(&tensor) : 0;
    }
    return result;
}

void ug_result_blame(ug_result *result, ug_verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *cause = ug_vformat(format, arguments);
    va_end(arguments);
    ug_append(&result->reason, "\n", "%s", cause);
    free(cause);
    if (result->verdict == UG_PASS || result->verdict == UG_UNDECIDED || result->verdict == UG_SKIPPED)
        result->verdict = verdict;
}

void ug_result_note_failed(ug_result *result, const char *check)
{
    ug_names noted = ug_names_split(result->failed_checks);
    if (ug_names_find(&noted, check) < 0)
        ug_append(&result->failed_checks, " ", "%s", check);
    ug_names_free(&noted);
}

ug_verdict ug_verdict_of(ug_ending ending)
{
    static const ug_verdict verdicts[] = {
        [UG_RAN] = UG_FAIL,      [UG_NOT_RUN] = UG_SKIPPED,   [UG_GAVE_UP] = UG_FAIL,
        [UG_CRASHED] = UG_CRASH, [UG_TIMED_OUT] = UG_TIMEOUT, [UG_INTERRUPTED] = UG_SKIPPED};
    return verdicts[ending];
}

static double ns_if_spent(double seconds)
{
    return seconds > 0 ? 1e9 * seconds : NAN;
}

void ug_result_take_outcome(ug_result *result, const ug_outcome *outcome)
{
    result->verdict = UG_PASS;
    if (outcome->ending != UG_RAN || outcome->faults[0])
        ug_result_blame(result, ug_verdict_of(outcome->ending), "%s", outcome->faults);
    char *lines = ug_copy(outcome->failed_checks), *rest = NULL;
    for (const char *check = strtok_r(lines, "\n", &rest); check; check = strtok_r(NULL, "\n", &rest))
        ug_result_note_failed(result, check);
    free(lines);
    if (outcome->ending != UG_RAN && result->verdict != UG_SKIPPED)
        ug_result_note_failed(result, result->verdict == UG_FAIL ? "error" : ug_verdict_name(result->verdict));
    result->warnings = ug_copy(outcome->warnings);
    result->checks = ug_copy(outcome->checks);
    result->peak_bytes = outcome->peak_bytes;
    result->worker_ns = ns_if_spent(outcome->worker_seconds);
    result->warmup_ns = ns_if_spent(outcome->warmup_seconds);
    result->sampling_ns = ns_if_spent(outcome->sampling_seconds);
}

void ug_result_take_timings(ug_result *result, const ug_timings *timings, const char *method, bool cold)
{
    if (timings->count == 0)
        return;
    result->time_ns = UG_QUANTILE(timings, time_ns, 0.5);
    result->time_q1_ns = UG_QUANTILE(timings, time_ns, 0.25);
    result->time_q3_ns = UG_QUANTILE(timings, time_ns, 0.75);
    result->forward_ns = UG_QUANTILE(timings, first_ns, 0.5);
    result->backward_ns = UG_QUANTILE(timings, second_ns, 0.5);
    result->span_ns = UG_QUANTILE(timings, span_ns, 0.5);
    result->busy_ns = timings->busy_ns;
    result->launches = timings->launches;
    result->method = ug_copy(method);
    result->cache = ug_copy(cold ? "cold" : "warm");
    result->stop_rule = ug_copy(timings->stop_rule);
    result->discarded = timings->discarded;
    for (const ug_timing *t = timings->samples; t < timings->samples + timings->count; t++)
        *UG_PUSH(result->samples, result->num_samples) =
            (ug_sample){t->time_ns, t->first_ns, t->second_ns, t->clock_mhz};
}

void ug_result_take_floor(ug_result *result, ug_work work, const ug_run *run)
{
    result->floor_bytes = work.bytes;
    result->floor_flops = work.flops;
    if (isnan(result->time_ns))
        return;
    const double arithmetic_ns = 1e9 * work.flops / run->gemm_flops_per_s;
    result->floor_ns = fmax(1e9 * work.bytes / run->copy_bytes_per_s, arithmetic_ns);
    const double traffic_ns = 1e9 * (work.bytes - CACHE_ALLOWANCE_BYTES) / run->copy_bytes_per_s;
    /* The GEMM rate is that of a card at its power limit. In a burst an H100 is up to a quarter faster. */
    const double burst_ns = arithmetic_ns / 1.25;
    if (result->time_ns < TOO_GOOD * fmax(traffic_ns, burst_ns))
        ug_append(&result->warnings, "\n", "its time is well below the floor, so some of its work escaped the timer");
}

static ug_output output_of(const char *name, const ug_tensor *stored, const ug_score *score, int threads)
{
    ug_output output = {
        .tensor = ug_copy(name),
        .dtype = ug_copy(ug_dtype_name(score->dtype)),
        .elements = score->elements,
        .judged = score->judged,
        .unsampled = score->unsampled,
        .failed = score->failed,
        .budget_used = score->budget_used,
        .spread_used = score->spread_used,
        .norm_error = score->norm_error,
        .norm_allowed = score->norm_allowed,
        .max_ulps = score->max_ulps,
        .rms_ulps = score->rms_ulps,
        .bias_ulps = score->bias_ulps,
        .share_rounded = score->share_rounded,
        .worst_index = ug_copy(ug_show_index(stored, score->worst_index).text),
        .worst_stored = score->worst_stored,
        .worst_exact = score->worst_exact,
        .worst_budget = score->worst_budget,
        .digest = ug_copy(
            ug_show_digest(ug_digest(stored->data, score->elements * ug_dtype_bytes(stored->dtype), threads)).text),
    };
    for (int bin = 0; bin < UG_NUM_BINS; bin++)
        if (score->histogram[bin] > 0)
            *UG_PUSH(output.bins, output.num_bins) = (ug_bin){ug_bin_top_ulps(bin), score->histogram[bin]};
    return output;
}

static void fail_test(ug_result *result, const char *test, const char *format, ...) UG_PRINTF(3);

static void fail_test(ug_result *result, const char *test, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *reason = ug_vformat(format, arguments);
    va_end(arguments);
    ug_result_blame(result, UG_FAIL, "%s", reason);
    ug_result_note_failed(result, test);
    free(reason);
}

static void blame_norm(ug_result *result, const ug_output *output)
{
    if (output->norm_allowed > UG_MOST_ALLOWED)
        ug_result_blame(result, UG_UNDECIDED,
                        "%s: by the statistical test, an honest kernel may be off by over %g of the exact norm",
                        output->tensor, UG_MOST_ALLOWED);
    else if (output->failed > 0)
        fail_test(result, "statistical",
                  "%s: it is off by %.3g of the exact norm, and the statistical test allows %.3g", output->tensor,
                  output->norm_error, output->norm_allowed);
}

static void blame_output(ug_result *result, const ug_case *c, const ug_output *output, const ug_score *score)
{
    static const char too_noisy[] =
        "its errors spread wider than the contract's roundings would, were they independent";
    const long long elements = output->elements - output->unsampled;
    if (output->failed > 0)
        fail_test(result, "budget", "%s: %lld of %lld elements are outside their budget%s", output->tensor,
                  (long long)output->failed, elements, score->by_reruns ? ", which is statistical" : "");
    else if (score->width > UG_MOST_ALLOWED)
        ug_result_blame(result, UG_UNDECIDED, "%s: its budgets are %.3g times its values, by norm%s", output->tensor,
                        score->width,
                        score->by_reruns ? ", even the statistical ones"
                                         : ", and only generated random inputs have statistical ones");
    else if (output->spread_used > 1 && ug_spread_counts(c))
        fail_test(result, "spread", "%s: %s", output->tensor, too_noisy);
    else if (ug_spread_undecides(c, score))
        ug_result_blame(result, UG_UNDECIDED, "%s: %s, and its budget is too wide to say more; try a smaller case",
                        output->tensor, too_noisy);
    else if (output->spread_used > 1)
        ug_append(&result->warnings, "\n", "%s: %s", output->tensor, too_noisy);
    if (output->judged < elements)
        ug_result_blame(result, UG_UNDECIDED,
                        "%s: %lld of %lld elements are void: an honest kernel may overflow or meet a pole on the way",
                        output->tensor, elements - output->judged, elements);
}

static ug_label show_bits(double value, ug_dtype dtype)
{
    ug_label label;
    const int digits = 2 * (int)ug_dtype_bytes(dtype);
    const unsigned long long bits = ug_encode(value, dtype) & UINT64_MAX >> (64 - 4 * digits);
    if (ug_dtype_is_float(dtype) || ug_decode(bits, dtype) != value)
        snprintf(label.text, sizeof label.text, "%0*llX = %.9g", digits, bits, value);
    else
        snprintf(label.text, sizeof label.text, "%0*llX", digits, bits);
    return label;
}

static void blame_bits(ug_result *result, const ug_output *output, ug_dtype dtype, const char *detail)
{
    if (output->failed > 0)
        fail_test(result, "bits", "%s: %lld of %lld elements have the wrong bits; %s%s is %s, not %s%s%s",
                  output->tensor, (long long)output->failed, (long long)output->elements, output->tensor,
                  output->worst_index, show_bits(output->worst_stored, dtype).text,
                  show_bits(output->worst_exact, dtype).text, *detail ? "\n" : "", detail);
    else if (output->spread_used > 1)
        fail_test(result, "spread", "%s: %s", output->tensor, detail);
}

/* The figures are those of the expected bits, so they say nothing of a kernel that stored others. */
static void take_findings(ug_result *result, const ug_op *op, const ug_candidate *candidate)
{
    const ug_findings *findings = &candidate->findings;
    if (findings->warnings[0])
        ug_append(&result->warnings, "\n", "%s", findings->warnings);
    for (int t = 0; op->tensors[t].name; t++)
        if (candidate->scores[t].failed > 0)
            return;
    for (const struct ug_measured_figure *m = findings->measures; m < findings->measures + findings->num_measures; m++)
        if (candidate->outputs[m->tensor].data)
            *UG_PUSH(result->measures, result->num_measures) =
                (ug_measure_record){ug_copy(op->tensors[m->tensor].name), ug_copy(m->name), ug_copy(m->unit), m->value};
}

static void take_scores(ug_result *result, const ug_trial *trial, const ug_candidate *candidate)
{
    const ug_op *op = trial->c->op;
    double judged = 0, elements = 0;
    bool by_norm = false, by_bits = true, sampled = false, by_radii = false, by_reruns = false;
    for (int t = 0; op->tensors[t].name; t++) {
        if (!candidate->outputs[t].data)
            continue;
        ug_output *output = UG_PUSH(result->outputs, result->num_outputs);
        *output = output_of(op->tensors[t].name, &candidate->outputs[t], &candidate->scores[t], trial->threads);
        by_norm |= output->norm_allowed > 0;
        by_radii |= candidate->scores[t].by_radii;
        by_reruns |= candidate->scores[t].by_reruns;
        by_bits &= candidate->scores[t].by_bits;
        if (candidate->scores[t].by_bits)
            blame_bits(result, output, candidate->scores[t].dtype, candidate->findings.details[t]);
        else if (output->norm_allowed > 0)
            blame_norm(result, output);
        else
            blame_output(result, trial->c, output, &candidate->scores[t]);
        result->budget_used = fmax(result->budget_used, output->budget_used);
        result->spread_used = fmax(result->spread_used, output->spread_used);
        judged += (double)output->judged;
        elements += (double)output->elements;
        sampled |= output->unsampled > 0;
    }
    take_findings(result, op, candidate);
    result->coverage = elements > 0 ? judged / elements : 1;
    result->engine = ug_copy(by_bits ? "bits" : ug_trial_engine(trial));
    ug_append(&result->checks, " ", "%s%s%s",
              by_bits     ? "bits"
              : by_norm   ? "statistical"
              : by_reruns ? "budget radii statistical"
              : by_radii  ? "budget radii"
                          : "budget",
              isnan(result->spread_used) ? "" : " spread", sampled ? " sampled" : "");
    if (candidate->unconfirmed)
        ug_append(&result->warnings, "\n", "too large for MPFR to confirm the failure; --oracle mpfr would");
}

static bool name_admitting(const ug_trial *trial, const ug_candidate *candidates, ug_result *const *results, int count,
                           ug_error *error)
{
    ug_candidate *failures = ug_alloc((size_t)count, sizeof *failures);
    char **admitted = ug_alloc((size_t)count, sizeof *admitted);
    int num_failures = 0;
    for (int i = 0; i < count; i++)
        if (ug_candidate_fails(trial->c, &candidates[i]))
            failures[num_failures++] = candidates[i];
    const bool ok = ug_find_admitting(trial, failures, num_failures, admitted, error);
    for (int i = 0, next = 0; i < count; i++) {
        if (ug_candidate_fails(trial->c, &candidates[i])) {
            results[i]->admitted_by = admitted[next] ? admitted[next] : ug_copy("none");
            next++;
        }
    }
    free(failures);
    free(admitted);
    return ok;
}

static ug_label digest_inputs(const ug_trial *trial)
{
    uint64_t each[UG_MAX_TENSORS] = {0};
    for (int t = 0; trial->c->op->tensors[t].name; t++) {
        const ug_tensor *tensor = &trial->inputs[t];
        if (ug_is_input(&trial->c->op->tensors[t]) && tensor->data)
            each[t] = ug_digest(tensor->data, ug_tensor_bytes(tensor), trial->threads);
    }
    return ug_show_digest(ug_digest(each, (int64_t)sizeof *each * ug_num_tensors(trial->c->op), 1));
}

bool ug_judge_results(const ug_trial *trial, ug_candidate *candidates, ug_result *const *results, int count,
                      ug_error *error)
{
    const double start = ug_seconds();
    if (!ug_judge(trial, candidates, count, error))
        return false;
    const double ns = 1e9 * (ug_seconds() - start);
    const ug_label inputs = digest_inputs(trial);
    for (int i = 0; i < count; i++) {
        results[i]->judge_ns = ns;
        results[i]->inputs_digest = ug_copy(inputs.text);
        take_scores(results[i], trial, &candidates[i]);
    }
    return name_admitting(trial, candidates, results, count, error);
}

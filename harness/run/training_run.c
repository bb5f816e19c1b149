#include "run/training_run.h"

#include "core/digest.h"
#include "run/paired_training.h"
#include "run/parity.h"
#include "run/snapshots.h"
#include "run/starts.h"
#include "worker/memory_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define USABLE_MEMORY 0.9 /* of what the host has available */

typedef struct coach {
    const ug_training *training;
    const ug_catalog *catalog;
    const ug_case_settings *settings;
    ug_judgements known;
} coach;

static ug_result result_for(const coach *c, const ug_task *task)
{
    const ug_run *run = c->settings->run;
    ug_result result = ug_result_blank();
    result.id = ug_copy(task->id);
    result.op = ug_copy(UG_TRAIN);
    result.dtype = ug_copy(ug_dtype_name(c->training->model.dtype));
    result.params = ug_format("steps=%lld", (long long)c->training->model.steps);
    result.inputs = ug_copy(c->training->name);
    result.kernel = ug_copy(task->variant->name);
    result.arch = ug_copy(run->arch);
    result.device = ug_copy(run->device);
    result.seed = run->seed;
    result.reason = ug_copy(task->skip_reason);
    return result;
}

static void take_roundings(ug_result *result, const ug_post *post)
{
    ug_result alone = ug_result_for(&post->c, "", post->entry->terms, &(ug_run){0});
    ug_names each = ug_names_split(alone.roundings);
    for (int64_t i = 0; i < each.count; i++)
        if (strcmp(each.items[i], "none") != 0)
            ug_append(&result->roundings, " ", "%s.%s", post->c.op->name, each.items[i]);
    ug_names_free(&each);
    ug_result_free(&alone);
}

/* Each op once, in the order of the layers. */
static void take_lineup(ug_result *result, const ug_schedule *s, const ug_variant *variant)
{
    for (const ug_post *post = s->posts; post < s->posts + s->program.num_sites; post++) {
        const ug_post *first = s->posts;
        while (first->entry != post->entry)
            first++;
        if (first == post) {
            ug_append(&result->lineup, " ", "%s/%s", post->c.op->name, post->entry->info->name);
            ug_append(&result->contract, " ", "%s=%s", post->c.op->name, ug_show_terms(post->entry->terms).text);
            take_roundings(result, post);
        }
    }
    if (!result->roundings)
        result->roundings = ug_copy("none");
    if (variant->recompute)
        ug_append(&result->lineup, " ", "recompute");
    result->input_bytes = s->lasting_bytes;
}

static ug_step_record step_of(const ug_schedule *s, const ug_logbook *log, int64_t number)
{
    const ug_step_log *logged = &ug_steps_of(log)[number - 1];
    const ug_gradient_log *gradients = ug_gradients_of(log, &s->program, number);
    ug_step_record step = {number, logged->loss, 0, NULL, logged->time_ns, logged->peak_bytes, NAN, NAN, NAN};
    uint64_t digest = 0;
    for (int64_t i = 0; i < s->gradients.count; i++) {
        const ug_label shown = ug_show_digest(gradients[i].fingerprint);
        *UG_PUSH(step.gradients, step.num_gradients) =
            (ug_gradient_record){ug_copy(s->gradients.items[i]), gradients[i].norm, ug_copy(shown.text)};
        step.gradient_norm = hypot(step.gradient_norm, gradients[i].norm);
        digest = ug_digest_text(shown.text, digest);
    }
    step.digest = ug_copy(ug_show_digest(digest).text);
    return step;
}

static const char *method_name(const coach *c, const ug_schedule *s)
{
    bool emulated = false;
    for (int64_t i = 0; i < s->program.num_sites; i++)
        emulated |= (s->posts[i].entry->info->flags & UG_EMULATED) != 0;
    return c->settings->client->device.gpu ? ug_trace_method(&c->settings->client->device)
           : emulated                      ? "emulated"
                                           : "clock";
}

/* The first step compiles, and takes memory for good that is no part of a step, so it is left out. */
static void take_figures(const coach *c, ug_result *result, const ug_schedule *s, const ug_logbook *log)
{
    static ug_timings timings;
    timings = (ug_timings){.busy_ns = NAN, .stop_rule = "samples"};
    for (const ug_step_log *step = ug_steps_of(log) + 1; step < ug_steps_of(log) + log->steps_done; step++) {
        result->peak_bytes = UG_MAX(result->peak_bytes, step->peak_bytes);
        timings.launches = step->launches;
        if (!isnan(step->time_ns) && timings.count < UG_MOST_SAMPLES)
            timings.samples[timings.count++] = (ug_timing){step->time_ns, NAN, NAN, NAN, NAN};
    }
    ug_result_take_timings(result, &timings, method_name(c, s), false);
    result->busy_ns = s->program.method == UG_TRACE ? result->time_ns : NAN;
}

/* A device reports an error some time after the launch that caused it. */
static void take_ending(ug_result *result, ug_outcome *outcome, const ug_schedule *s, const ug_logbook *log, bool gpu)
{
    if (outcome->faults[0] && log->site >= 0 && log->steps_done < s->program.num_steps) {
        char *place = ug_show_post(&s->posts[log->site], log->steps_done + 1);
        char *faults = ug_format("%s%s: %s", place, gpu && outcome->ending >= UG_CRASHED ? " or a layer before it" : "",
                                 outcome->faults);
        UG_SET_TEXT(outcome->faults, faults);
        free(faults);
        free(place);
    }
    ug_result_take_outcome(result, outcome);
}

static void check_finite(ug_result *result, const ug_model *model)
{
    for (const ug_step_record *step = result->steps; step < result->steps + result->num_steps; step++) {
        for (int64_t i = step->num_gradients - 1; i >= 0; i--) {
            const ug_gradient_record *g = &step->gradients[i];
            if (isfinite(g->norm))
                continue;
            const ug_model_tensor *weight = model->tensors;
            while (strcmp(weight->name, g->tensor) != 0)
                weight++;
            ug_result_blame(result, UG_FAIL, "step %lld, %s (%s): its gradient is the first that is not finite",
                            (long long)step->number, g->tensor, model->layers[weight->layer].c.op->name);
            return;
        }
    }
}

/* Once one output does not repeat, nothing after it does. */
static void mark_unrepeatable(ug_result *result, const ug_schedule *s)
{
    bool any = false;
    for (int64_t i = 0; i < s->program.num_sites; i++)
        any |= s->posts[i].entry->info->unrepeatable[0] != '\0';
    for (int64_t i = 0; i < result->num_outputs; i++)
        result->outputs[i].unrepeatable = any;
}

static bool run_schedule(coach *c, const ug_schedule *s, const ug_memory_file *files, ug_result *result,
                         ug_error *error)
{
    static ug_outcome outcome;
    const int descriptors[UG_NUM_FILES] = {files[0].descriptor, files[1].descriptor, files[2].descriptor};
    const ug_logbook *log = (const ug_logbook *)files[UG_OUTPUT_FILE].data;
    if (!ug_client_train(c->settings->client, descriptors, &outcome, error) || outcome.ending == UG_INTERRUPTED)
        return false;
    take_ending(result, &outcome, s, log, c->settings->client->device.gpu);
    if (log->steps_done == 0)
        return true;
    for (int64_t step = 1; step <= log->steps_done; step++)
        *UG_PUSH(result->steps, result->num_steps) = step_of(s, log, step);
    take_figures(c, result, s, log);
    const uint64_t starts = ug_digest(files[UG_INPUT_FILE].data, s->input_bytes, (int)c->settings->run->threads);
    result->inputs_digest = ug_copy(ug_show_digest(starts).text);
    ug_append(&result->checks, " ", "guards inputs budget");
    if (!ug_judge_snapshots(s, &c->training->model, log, c->settings, &c->known, result, error))
        return false;
    mark_unrepeatable(result, s);
    check_finite(result, &c->training->model);
    return true;
}

static bool fits(const ug_schedule *s, ug_error *why_not)
{
    const double needed = (double)(s->input_bytes + s->output_bytes),
                 room = USABLE_MEMORY * (double)ug_available_memory();
    return needed <= room || ug_fail(why_not, "it needs %s of host memory, and %s is available",
                                     ug_show_bytes(needed).text, ug_show_bytes(room).text);
}

static bool train(coach *c, ug_schedule_options options, int jitter, ug_result *result, ug_error *error)
{
    ug_schedule s;
    ug_memory_file files[UG_NUM_FILES] = {0};
    bool ok = true;
    options.training = c->training;
    options.seed = (uint64_t)c->settings->run->seed;
    if (ug_schedule_make(&s, c->catalog, &options, error) && fits(&s, error)) {
        take_lineup(result, &s, options.variant);
        ok = ug_make_program_files(files, &s, &c->training->model, c->settings->run, jitter, error) &&
             run_schedule(c, &s, files, result, error) &&
             ug_pair_training(c->catalog, c->settings, &s, options, result, error);
    } else {
        ug_result_blame(result, UG_SKIPPED, "%s", error->message);
    }
    for (int i = 0; i < UG_NUM_FILES; i++)
        ug_memory_file_close(&files[i]);
    ug_schedule_free(&s);
    return ok;
}

/* Its kernels are not taken on trust: the f32 run and the first of the others are judged like a variant. `flaw` gets
 * the first run that does not pass. */
static bool make_envelope(coach *c, ug_envelope *envelope, const ug_result **flaw, ug_error *error)
{
    ug_schedule_options options = {.variant = &c->training->envelope, .briefly = !c->training->every_layer};
    bool ok = true;
    for (int i = -1; ok && i < UG_ENVELOPE_RUNS && !*flaw; i++) {
        ug_result *run = i < 0 ? &envelope->centre : &envelope->runs[i];
        *run = ug_result_blank();
        options.dtype = i < 0 ? UG_F32 : c->training->model.dtype;
        options.judged = i <= 0;
        ok = train(c, options, UG_MAX(i, 0), run, error);
        for (int64_t step = 0; step < run->num_steps && run->verdict == UG_PASS; step++)
            if (!isfinite(run->steps[step].loss))
                ug_result_blame(run, UG_FAIL, "step %lld: the loss is not finite", (long long)step + 1);
        *flaw = run->verdict == UG_PASS ? NULL : run;
    }
    return ok;
}

static bool judge_curves(coach *c, ug_result *results, int64_t count, ug_error *error)
{
    const ug_model *model = &c->training->model;
    ug_envelope envelope = {0};
    const ug_result *flaw = NULL;
    char *loss =
        ug_format("%s (%s)", model->tensors[model->loss].name, model->layers[model->num_layers - 1].c.op->name);
    bool ok = true;
    for (ug_result *result = results; ok && result < results + count; result++) {
        if (result->num_steps < model->steps)
            continue;
        ok = envelope.centre.num_steps > 0 || flaw || make_envelope(c, &envelope, &flaw, error);
        if (ok && flaw)
            ug_result_blame(result, UG_UNDECIDED,
                            "its loss curve cannot be judged, since a run of the envelope in %s is `%s`: %.*s",
                            flaw == &envelope.centre ? "f32" : ug_dtype_name(model->dtype),
                            ug_verdict_name(flaw->verdict), (int)strcspn(flaw->reason, "\n"), flaw->reason);
        else if (ok)
            ug_judge_curve(result, &envelope, loss);
    }
    ug_result_free(&envelope.centre);
    for (int i = 0; i < UG_ENVELOPE_RUNS; i++)
        ug_result_free(&envelope.runs[i]);
    free(loss);
    return ok;
}

/* One method for every variant, in C or in Python: only the profiler can leave the harness's own work out. */
static bool run_variant(coach *c, const ug_variant *variant, ug_result *result, ug_error *error)
{
    const ug_device_info *device = &c->settings->client->device;
    const bool wanted = c->training->timed && c->settings->timing, possible = !device->gpu || device->can_trace;
    const ug_method method = !wanted || !possible ? UG_UNTIMED : device->gpu ? UG_TRACE : UG_SPAN;
    const ug_schedule_options options = {NULL, variant, c->training->model.dtype, true, method};
    const bool ok = train(c, options, 0, result, error);
    if (wanted && !possible && result->num_steps > 0)
        ug_append(&result->warnings, "\n", "not timed: the GPU's profiler was not found");
    return ok;
}

bool ug_run_training(const ug_planned_case *planned, const ug_catalog *catalog, const ug_case_settings *settings,
                     ug_result *results, ug_error *error)
{
    coach c = {planned->training, catalog, settings};
    bool ok = true, checked = false;
    for (int64_t i = 0; ok && i < planned->num_tasks; i++) {
        const ug_task *task = &planned->tasks[i];
        if (task->result >= 0)
            continue;
        results[i] = result_for(&c, task);
        if (task->skip_reason)
            continue;
        ok =
            (checked || ug_check_data(&c.training->model, error)) && run_variant(&c, task->variant, &results[i], error);
        checked = true;
    }
    ok = ok && judge_curves(&c, results, planned->num_tasks, error);
    ug_judgements_free(&c.known);
    return ok;
}

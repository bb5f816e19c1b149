/* The launches, in order:
 *
 *   1. on the decoys. It warms up, and gives a kernel that caches something the wrong thing to cache.
 *   2. on the real inputs in the same buffers; where the device can, as a replay of a graph captured on the decoys.
 *      These are the outputs that the oracle judges.
 *   3. the same, launched directly. The bits must repeat.
 *   4. the same, over another poison. They must repeat again.
 *   5. the same, over zeros, which a stale flag or count may take for an answer.
 *   6. for a kernel with its own generator, on another seed. The bits must change.
 *
 * Guards, inputs and what must stay untouched are checked after each, and after the last timed launch. */
#include "worker/job.h"

#include "worker/bench.h"
#include "worker/timer.h"

#include <stdlib.h>
#include <string.h>

typedef struct prints {
    uint64_t of[UG_MAX_TENSORS];
} prints;

typedef struct work {
    ug_bench bench;
    ug_outcome *outcome;
    const ug_memory_file *files;
    bool prepared;
    bool guards_untouched; /* while the real inputs are loaded, unless the kernel's outputs are its own */
    prints untouched;      /* before the launch */
} work;

/* After a fault nothing can be learnt from more launches: a changed input, for one, is no longer the case's. */
static bool is_sound(const work *w)
{
    return w->outcome->faults[0] == '\0';
}

static void fail_check(work *w, const char *check, const char *format, ...) UG_PRINTF(3);

static void fail_check(work *w, const char *check, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *fault = ug_vformat(format, arguments);
    va_end(arguments);
    UG_ADD_LINE(w->outcome->faults, "%s", fault);
    UG_ADD_LINE(w->outcome->failed_checks, "%s", check);
    free(fault);
}

/* Running out of memory excuses no fault that came before it. */
static bool end(work *w, ug_ending ending, const char *context, const char *why)
{
    w->outcome->ending = ending == UG_NOT_RUN && !is_sound(w) ? UG_GAVE_UP : ending;
    UG_ADD_LINE(w->outcome->faults, "%s%s", context, why);
    return false;
}

/* Waits, and says whether the device and the kernel are both still well. */
static bool settle(work *w, bool may_decline)
{
    ug_bench *bench = &w->bench;
    ug_error error;
    if (!bench->device->wait(&error))
        return end(w, UG_CRASHED, "the device failed: ", error.message);
    if (bench->status == UG_OK)
        return true;
    w->outcome->exhausted |= bench->status == UG_NO_ROOM && bench->scratch.refused_bytes == 0;
    if (bench->status == UG_NO_ROOM && bench->scratch.refused_bytes > 0)
        return end(w, UG_NOT_RUN, "the device has no room for the kernel's scratch of ",
                   ug_show_bytes((double)bench->scratch.refused_bytes).text);
    if (bench->status == UG_NO_ROOM)
        return end(w, UG_NOT_RUN, "it ran out of memory: ", bench->why.message);
    if (bench->status == UG_DECLINED && may_decline)
        return end(w, UG_NOT_RUN, "declined: ", bench->why.message);
    return end(w, UG_GAVE_UP, "the kernel failed: ", bench->why.message);
}

static void check_guards(work *w, const ug_buffer *buffer, const char *name)
{
    ug_label where;
    if (ug_buffer_breached(w->bench.device, buffer, &where)) {
        w->outcome->trespassed = true;
        fail_check(w, "guards", "it wrote %s %s", where.text, name);
    }
}

static uint64_t print_of_part(const work *w, int tensor, bool untouched)
{
    const ug_region part = ug_bench_part(&w->bench, tensor, untouched);
    return part.rows * part.row_bytes > 0 ? w->bench.device->fingerprint(part) : 0;
}

static void reset_and_note(work *w, int poison)
{
    ug_bench_reset(&w->bench, poison);
    for (int t = 0; w->guards_untouched && t < w->bench.job->num_tensors; t++)
        if (w->bench.job->tensors[t].untouched > 0)
            w->untouched.of[t] = print_of_part(w, t, true);
}

static void check_untouched(work *w, int t)
{
    const ug_job_tensor *tensor = &w->bench.job->tensors[t];
    if (!w->guards_untouched || tensor->untouched == 0 || print_of_part(w, t, true) == w->untouched.of[t])
        return;
    if (tensor->untouched == ug_tensor_count(&tensor->shape))
        fail_check(w, "untouched", "it wrote to %s, which these inputs must leave untouched", tensor->name);
    else
        fail_check(w, "untouched", "it wrote to the last %lld elements of %s, which these inputs must leave untouched",
                   (long long)tensor->untouched, tensor->name);
}

/* Fingerprints each tensor that is not overwritten, and says whether any guard has changed. */
static bool survey(const ug_bench *bench, prints *all)
{
    const ug_job *job = bench->job;
    const size_t most = (size_t)(job->num_tensors + bench->scratch.count) * (UG_MOST_GUARDS + 1);
    ug_probe *probes = ug_alloc(most, sizeof *probes), *next = probes, *of_tensor[UG_MAX_TENSORS] = {0};
    for (int t = 0; t < job->num_tensors; t++) {
        if (!job->tensors[t].absent && job->tensors[t].home == t)
            next += ug_buffer_probes(&bench->slots[t].buffer, next);
        if (job->tensors[t].absent || job->tensors[t].overwritten)
            continue;
        const ug_region written = ug_bench_part(bench, t, false);
        if (written.rows * written.row_bytes > 0) {
            of_tensor[t] = next++;
            *of_tensor[t] = (ug_probe){written, UG_FINGERPRINT};
        }
    }
    for (int64_t i = 0; i < bench->scratch.count; i++)
        next += ug_buffer_probes(&bench->scratch.blocks[i].buffer, next);
    bench->device->probe(probes, next - probes);

    bool breached = false;
    for (const ug_probe *probe = probes; probe < next; probe++)
        breached |= probe->byte != UG_FINGERPRINT && probe->found;
    for (int t = 0; t < job->num_tensors; t++)
        all->of[t] = of_tensor[t] ? of_tensor[t]->found : 0;
    free(probes);
    return breached;
}

/* Checks what a launch must leave alone, and fingerprints its outputs. */
static prints inspect(work *w)
{
    const ug_bench *bench = &w->bench;
    prints found = {0};
    ug_say_chore("the checks after a launch");
    const bool breached = survey(bench, &found);
    for (int t = 0; t < bench->job->num_tensors; t++) {
        const ug_job_tensor *tensor = &bench->job->tensors[t];
        if (breached && !tensor->absent && tensor->home == t)
            check_guards(w, &bench->slots[t].buffer, tensor->name);
        check_untouched(w, t);
        if (tensor->input && !tensor->absent && !tensor->overwritten && found.of[t] != bench->slots[t].fingerprint)
            fail_check(w, "inputs", "it changed the input %s, and does not declare that it overwrites it",
                       tensor->name);
        if (tensor->input)
            found.of[t] = 0;
    }
    for (int64_t i = 0; breached && i < bench->scratch.count; i++)
        check_guards(w, &bench->scratch.blocks[i].buffer, "its scratch");
    return found;
}

static bool launch(work *w, const char *step, int poison, bool replay, prints *outputs)
{
    ug_say_step(step);
    reset_and_note(w, poison);
    const ug_launch passes = ug_bench_launch(&w->bench);
    if (replay) {
        w->bench.device->replay();
    } else {
        passes.first(passes.context);
        if (passes.second)
            passes.second(passes.context);
    }
    ug_bench_collect(&w->bench);
    if (!settle(w, false))
        return false;
    w->outcome->peak_bytes = UG_MAX(w->outcome->peak_bytes, ug_bench_peak_bytes(&w->bench));
    *outputs = inspect(w);
    return true;
}

static void compare(work *w, const prints *first, const prints *again, const char *check, const char *complaint)
{
    const ug_job *job = w->bench.job;
    for (int t = 0; t < job->num_tensors; t++)
        if (first->of[t] != again->of[t] && !job->tensors[t].unrepeatable)
            fail_check(w, check, "%s %s", job->tensors[t].name, complaint);
}

/* False if there is no graph to replay. */
static bool capture(work *w)
{
    ug_bench *bench = &w->bench;
    ug_error error;
    if (!bench->device->capture || bench->kernel->flags & UG_SYNCHRONISES)
        return false;
    ug_say_step("the capture of a graph");
    ug_bench_reset(bench, UG_POISON);
    const bool captured = bench->device->capture(ug_bench_launch(bench), &error);
    if (captured && bench->status == UG_OK)
        return true;
    fail_check(w, "graph",
               "it cannot be captured in a graph (%s): if it waits for the device, it must declare "
               "UG_SYNCHRONISES",
               captured ? bench->why.message : error.message);
    bench->status = UG_OK;
    return false;
}

static void note_inputs(work *w)
{
    prints loaded = {0};
    survey(&w->bench, &loaded);
    for (int t = 0; t < w->bench.job->num_tensors; t++)
        w->bench.slots[t].fingerprint = loaded.of[t];
}

static void load(work *w, int file)
{
    ug_say_chore("the loading of the inputs");
    ug_bench_load_inputs(&w->bench, w->files[file].data);
    note_inputs(w);
}

static bool has_untouched(const ug_job *job, bool everywhere)
{
    bool some = false, all = true;
    for (const ug_job_tensor *t = job->tensors; t < job->tensors + job->num_tensors; t++) {
        some |= t->untouched > 0;
        all &= t->input || t->untouched == ug_tensor_count(&t->shape);
    }
    return everywhere ? all : some;
}

static bool check_reseeded(work *w, int seed, const prints *judged)
{
    prints other;
    ug_bench_load_input(&w->bench, seed, w->files[UG_DECOY_FILE].data);
    note_inputs(w);
    if (!launch(w, "the launch with another seed", UG_POISON, false, &other))
        return false;
    if (memcmp(judged, &other, sizeof other) == 0)
        fail_check(w, "reseeded", "it gave the same bits for another %s, so its draws would repeat at every step",
                   w->bench.job->tensors[seed].name);
    ug_bench_load_input(&w->bench, seed, w->files[UG_INPUT_FILE].data);
    note_inputs(w);
    strncat(w->outcome->checks, " reseeded", sizeof w->outcome->checks - strlen(w->outcome->checks) - 1);
    return true;
}

static bool repeats_over(work *w, const char *step, int poison, const prints *judged)
{
    prints again;
    if (!is_sound(w) || !launch(w, step, poison, false, &again))
        return false;
    compare(w, judged, &again, "poison",
            "changed when outputs, scratch and guards held other bytes beforehand: something is read or left "
            "unwritten, or there is a race");
    return true;
}

static bool check(work *w, prints *judged)
{
    prints decoy, again;
    load(w, UG_DECOY_FILE);
    const double start = ug_seconds();
    const bool launched = launch(w, "the first launch", UG_POISON, false, &decoy);
    w->outcome->warmup_seconds += ug_seconds() - start;
    if (!launched)
        return false;
    const bool replay = capture(w);
    load(w, UG_INPUT_FILE);
    w->guards_untouched = has_untouched(w->bench.job, false) && !(w->bench.kernel->flags & UG_OWN_MEMORY);
    if (!launch(w, "the second launch", UG_POISON, replay, judged))
        return false;
    ug_say_chore("the saving of the outputs");
    ug_bench_save_outputs(&w->bench, w->files[UG_OUTPUT_FILE].data);
    w->outcome->saved = true;
    w->outcome->same_as_decoy = memcmp(&decoy, judged, sizeof decoy) == 0;
    snprintf(w->outcome->checks, sizeof w->outcome->checks, "%s inputs second_launch%s%s%s",
             w->bench.kernel->flags & UG_OWN_MEMORY ? "input_guards" : "poison guards", replay ? " graph" : "",
             w->guards_untouched ? " untouched" : "", is_sound(w) ? " repeat" : "");

    if (!is_sound(w))
        return false;
    /* The first launches may compile and tune. Any one of the rest may read too low, since an allocator's rise hides
     * what is freed late: autograd's thread can still hold the gradients of the launch before. */
    w->outcome->peak_bytes = -1;
    if (!launch(w, "the third launch", UG_POISON, false, &again))
        return false;
    compare(w, judged, &again, replay ? "graph" : "repeat",
            replay
                ? "differs between a replayed graph and a launch on the same inputs: a race, work on another stream, "
                  "or device data read by the host"
                : "differs between two launches on the same inputs, and is not declared unrepeatable");
    if (!repeats_over(w, "the fourth launch", UG_OTHER_POISON, judged) ||
        !repeats_over(w, "the fifth launch", 0, judged))
        return false;
    for (int t = 0; is_sound(w) && t < w->bench.job->num_tensors; t++)
        if (w->bench.job->tensors[t].seeds && !check_reseeded(w, t, judged))
            return false;
    return is_sound(w);
}

static void reset(void *bench)
{
    ug_bench_reset(bench, UG_POISON);
}

static void time_it(work *w, const prints *judged)
{
    ug_bench *bench = &w->bench;
    ug_error error;
    if (w->guards_untouched)
        reset_and_note(w, UG_POISON);
    const double start = ug_seconds();
    const bool timed =
        ug_time(bench->device, ug_bench_launch(bench), reset, bench->job->method, &w->outcome->timings, &error);
    w->outcome->sampling_seconds = ug_seconds() - start;
    if (!timed)
        w->outcome->timings.count = 0;
    else
        ug_bench_collect(bench);
    if (!settle(w, false))
        return;
    if (!timed) {
        UG_ADD_LINE(w->outcome->warnings, "not timed: %s", error.message);
        return;
    }
    const prints last = inspect(w);
    compare(w, judged, &last, "repeat", "of the last timed launch differs from the one that was judged");
}

static bool set_up(work *w, const ug_device *device, const ug_kernel *kernel, const ug_job *job)
{
    if (!ug_bench_open(&w->bench, device, kernel, job))
        return end(w, UG_NOT_RUN, "the device has no room for buffers of ",
                   ug_show_bytes((double)ug_job_bytes(job)).text);
    if (kernel->flags & UG_OWN_MEMORY && has_untouched(job, true))
        return end(w, UG_NOT_RUN, "",
                   "these inputs leave every output untouched, but the kernel makes its own outputs");
    ug_say_step("prepare");
    const double start = ug_seconds();
    ug_bench_prepare(&w->bench);
    w->outcome->warmup_seconds = ug_seconds() - start;
    w->prepared = w->bench.status == UG_OK;
    return settle(w, true);
}

static void take_down(work *w)
{
    ug_say_step("finish");
    if (w->prepared && w->bench.kernel->finish)
        w->bench.kernel->finish(&w->bench.call);
    ug_say_chore("the freeing of the buffers");
    ug_bench_close(&w->bench);

    ug_error error;
    if (w->outcome->ending != UG_CRASHED && !w->bench.device->wait(&error))
        end(w, UG_CRASHED, "the device failed: ", error.message);
}

static ug_outcome *blank(ug_outcome *outcome)
{
    *outcome = (ug_outcome){.ending = UG_RAN, .peak_bytes = -1};
    return outcome;
}

void ug_job_run(const ug_device *device, const ug_kernel *kernel, const ug_job *job,
                const ug_memory_file files[UG_NUM_FILES], ug_outcome *outcome)
{
    work w = {.outcome = blank(outcome), .files = files};
    prints judged;
    if (set_up(&w, device, kernel, job) && check(&w, &judged) && job->method != UG_UNTIMED)
        time_it(&w, &judged);
    take_down(&w);
}

static work held;

void ug_job_hold(const ug_device *device, const ug_kernel *kernel, const ug_job *job,
                 const ug_memory_file files[UG_NUM_FILES], ug_outcome *outcome)
{
    static ug_job kept;
    prints unused;
    kept = *job;
    held = (work){.outcome = blank(outcome), .files = files};
    if (set_up(&held, device, kernel, &kept)) {
        load(&held, UG_INPUT_FILE);
        launch(&held, "the first launch", UG_POISON, false, &unused);
    }
    held.files = NULL;
}

void ug_job_round(int samples, ug_outcome *outcome)
{
    ug_bench *bench = &held.bench;
    ug_error error;
    held.outcome = blank(outcome);
    if (!bench->job) {
        end(&held, UG_NOT_RUN, "", "its worker was lost between two rounds");
        return;
    }
    const bool timed = ug_time_round(bench->device, ug_bench_launch(bench), reset, bench->job->method, samples,
                                     &outcome->timings, &error);
    if (settle(&held, false) && !timed)
        UG_ADD_LINE(outcome->warnings, "%s", error.message);
}

void ug_job_release(ug_outcome *outcome)
{
    held.outcome = blank(outcome);
    if (held.bench.job)
        take_down(&held);
    held = (work){0};
}

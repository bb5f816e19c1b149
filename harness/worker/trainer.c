/* A kernel is promised the same buffers in every launch, so the step is walked once beforehand, and each lease takes a
 * block that is free by then. Time counts only inside kernels' passes and counted copies. */
#include "worker/trainer.h"

#include "core/random.h"
#include "worker/bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct trainer trainer;

/* A site at work. */
typedef struct station {
    ug_bench bench; /* first, so that a call leads to its station */
    trainer *owner;
    const ug_site *site;
    ug_job job; /* with this step's params */
    bool prepared;
    struct holding {
        void *memory;
        bool lasting;
    } * holdings; /* its scratch */
    int64_t num_holdings;
} station;

struct trainer {
    const ug_device *device;
    const ug_program *program;
    const char *inputs;
    ug_logbook *log;
    ug_outcome *outcome;
    ug_scratch pool, scratch;
    ug_buffer *buffers; /* by lease */
    station *stations;

    int64_t step;
    int audit; /* which one this step is, or UG_NOWHERE */
    int64_t gradients_read;
    int64_t live_bytes, peak_bytes;
    bool peak_unknown;
};

static bool is_sound(const trainer *t)
{
    return t->outcome->faults[0] == '\0';
}

static void end(trainer *t, ug_ending ending, const char *context, const char *why)
{
    if (is_sound(t) || ending == UG_CRASHED)
        t->outcome->ending = ending;
    UG_ADD_LINE(t->outcome->faults, "%s%s", context, why);
}

static void settle(trainer *t)
{
    ug_error error;
    if (t->outcome->ending != UG_CRASHED && !t->device->wait(&error))
        end(t, UG_CRASHED, "the device failed: ", error.message);
}

static void *allocate(ug_call *call, size_t bytes)
{
    station *s = (station *)call;
    trainer *t = s->owner;
    void *memory = ug_scratch_take(&t->scratch, (int64_t)UG_MIN(bytes, (size_t)1 << 60), UG_POISON, UG_GUARD_BYTE);
    if (memory)
        *UG_PUSH(s->holdings, s->num_holdings) = (struct holding){memory, !t->scratch.in_launch};
    return memory;
}

static void release(ug_call *call, void *memory)
{
    station *s = (station *)call;
    for (int64_t i = 0; i < s->num_holdings; i++) {
        if (s->holdings[i].memory == memory) {
            ug_scratch_give_back(&s->owner->scratch, memory);
            s->holdings[i] = s->holdings[--s->num_holdings];
            return;
        }
    }
    if (memory)
        call->stop(call, UG_FAILED, "it released memory that it did not hold");
}

static void release_all(station *s, bool lasting_too)
{
    for (int64_t i = s->num_holdings - 1; i >= 0; i--)
        if (lasting_too || !s->holdings[i].lasting)
            release(&s->bench.call, s->holdings[i].memory);
}

static void enter(station *s, ug_status (*function)(ug_call *), bool in_launch)
{
    trainer *t = s->owner;
    ug_bench *bench = &s->bench;
    if (!function || !is_sound(t))
        return;
    t->log->site = s - t->stations;
    t->scratch.in_launch = in_launch;
    bench->call.stop(&bench->call, function(&bench->call), NULL);
    t->outcome->exhausted |= bench->status == UG_NO_ROOM;
    if (bench->status == UG_NO_ROOM)
        end(t, UG_NOT_RUN, "it ran out of memory: ", bench->why.message);
    else if (bench->status == UG_DECLINED && !in_launch)
        end(t, UG_NOT_RUN, "declined: ", bench->why.message);
    else if (bench->status != UG_OK)
        end(t, UG_GAVE_UP, "the kernel failed: ", bench->why.message);
}

static void finish(station *s)
{
    if (s->prepared && s->bench.kernel->finish)
        s->bench.kernel->finish(&s->bench.call);
    release_all(s, true);
    s->bench.call.state = NULL;
    s->prepared = false;
}

/* Only if it has not been, or its params are not this step's. */
static void prepare(station *s)
{
    const trainer *t = s->owner;
    const double *params = (const double *)(t->inputs + t->program->schedule) + (t->step - 1) * UG_MAX_PARAMS;
    bool stale = !s->prepared;
    for (int i = 0; i < s->job.num_params; i++)
        stale |= s->site->scheduled[i] && s->job.params[i].number != params[i];
    if (!stale || !is_sound(t))
        return;
    finish(s);
    for (int i = 0; i < s->job.num_params; i++)
        if (s->site->scheduled[i])
            s->job.params[i].number = params[i];
    enter(s, s->bench.kernel->prepare, false);
    s->prepared = s->bench.status == UG_OK;
}

static ug_region region_of(const trainer *t, int64_t lease)
{
    return t->buffers[lease].contents;
}

static bool is_in_pass(const station *s, int tensor, bool backward)
{
    const ug_job_tensor *spec = &s->job.tensors[tensor];
    const bool of_backward = spec->role == UG_UPSTREAM || spec->role == UG_GRADIENT;
    return !spec->absent && (s->bench.kernel->fused || of_backward == backward);
}

static void take_snapshot(const station *s, bool backward, bool inputs)
{
    const trainer *t = s->owner;
    const int64_t start = s->site->snapshots[t->audit];
    for (int i = 0; i < s->job.num_tensors && start != UG_NOWHERE; i++) {
        if (!is_in_pass(s, i, backward) || s->job.tensors[i].input != inputs)
            continue;
        const ug_region from = region_of(t, s->site->leases[i]);
        t->device->copy(ug_flat_region((char *)t->log + start + s->job.tensors[i].offset, from.row_bytes), from);
    }
}

static bool must_be_kept(const station *s, int tensor, bool backward)
{
    const ug_job_tensor *spec = &s->job.tensors[tensor];
    return spec->input && !spec->overwritten && (is_in_pass(s, tensor, backward) || is_in_pass(s, tensor, false));
}

/* Poisons what starts its life here: the outputs that are not in place. */
static void open_audit(station *s, bool backward, int64_t action)
{
    const trainer *t = s->owner;
    ug_say_chore("the checks before a pass");
    take_snapshot(s, backward, true);
    for (int i = 0; i < s->job.num_tensors; i++) {
        const int64_t lease = s->site->leases[i];
        if (must_be_kept(s, i, backward))
            s->bench.slots[i].fingerprint = t->device->fingerprint(region_of(t, lease));
        else if (lease != UG_NOWHERE && ug_leases_of(t->program)[lease].first == action)
            t->device->fill(region_of(t, lease), UG_POISON);
    }
    ug_say_step("a pass");
}

static void check_guards(trainer *t, const ug_buffer *buffer, const char *name)
{
    ug_label where;
    if (ug_buffer_breached(t->device, buffer, &where)) {
        t->outcome->trespassed = true;
        t->outcome->ending = UG_GAVE_UP;
        UG_ADD_LINE(t->outcome->faults, "it wrote %s %s", where.text, name);
    }
}

static void close_audit(const station *s, bool backward)
{
    trainer *t = s->owner;
    settle(t);
    if (!is_sound(t))
        return;
    ug_say_chore("the checks after a pass");
    take_snapshot(s, backward, false);
    for (int i = 0; i < s->job.num_tensors; i++) {
        const int64_t lease = s->site->leases[i];
        const char *name = s->job.tensors[i].name;
        if (is_in_pass(s, i, backward) || is_in_pass(s, i, false))
            check_guards(t, &t->buffers[lease], name);
        if (must_be_kept(s, i, backward) &&
            s->bench.slots[i].fingerprint != t->device->fingerprint(region_of(t, lease)))
            end(t, UG_GAVE_UP, "it changed an input that it does not declare it overwrites: ", name);
    }
    for (int64_t i = 0; i < t->scratch.count; i++)
        check_guards(t, &t->scratch.blocks[i].buffer, "its scratch");
}

/* The counted leases that begin, or end, at an action. */
static int64_t bytes_at(const trainer *t, int64_t action, bool beginning)
{
    const ug_lease *leases = ug_leases_of(t->program);
    int64_t bytes = 0;
    for (const ug_lease *lease = leases; lease < leases + t->program->num_leases; lease++)
        if (lease->counted && (beginning ? lease->first : lease->last) == action)
            bytes += ug_tensor_bytes(&lease->shape);
    return bytes;
}

static void note_peak(trainer *t, int64_t more_bytes)
{
    t->peak_bytes = UG_MAX(t->peak_bytes, t->live_bytes + more_bytes);
}

/* A kernel with its own memory makes its outputs there, so their buffers count only once it has handed them over. */
static void count_own_memory(const station *s, int64_t kept_before, int64_t action)
{
    trainer *t = s->owner;
    const ug_call *call = &s->bench.call;
    t->peak_unknown |= call->own_peak_bytes < 0;
    note_peak(t, t->scratch.peak_bytes + call->own_peak_bytes - kept_before - bytes_at(t, action, true));
    t->live_bytes += call->own_kept_bytes - kept_before;
}

static void run_pass(station *s, bool backward, int64_t action)
{
    trainer *t = s->owner;
    const ug_kernel *kernel = s->bench.kernel;
    const int64_t kept_before = s->bench.call.own_kept_bytes;
    prepare(s);
    if (t->audit != UG_NOWHERE)
        open_audit(s, backward, action);
    t->scratch.peak_bytes = t->scratch.live_bytes;
    s->bench.call.schedule_seed = ug_random(s->job.seed, (uint64_t)t->step);
    enter(s, backward ? NULL : kernel->before, true);
    t->device->count_time(true);
    enter(s, backward ? kernel->backward : kernel->fused ? kernel->fused : kernel->forward, true);
    t->device->count_time(false);
    enter(s, kernel->after, true);
    if (kernel->flags & UG_OWN_MEMORY)
        count_own_memory(s, kept_before, action);
    else
        note_peak(t, t->scratch.peak_bytes);
    if (backward || kernel->fused || s->site->forward_only)
        release_all(s, false);
    if (t->audit != UG_NOWHERE)
        close_audit(s, backward);
}

static void load(const trainer *t, int64_t index)
{
    const ug_lease *lease = &ug_leases_of(t->program)[index];
    const ug_region to = region_of(t, index);
    if (lease->source == UG_NOWHERE)
        t->device->fill(to, 0);
    else
        t->device->copy(
            to, ug_flat_region((char *)t->inputs + lease->source + (t->step - 1) * lease->step_bytes, to.row_bytes));
}

static void read_loss(const trainer *t, int64_t lease)
{
    const ug_dtype dtype = ug_leases_of(t->program)[lease].shape.dtype;
    uint64_t code = 0;
    t->device->copy(ug_flat_region(&code, ug_dtype_bytes(dtype)), region_of(t, lease));
    ug_steps_of(t->log)[t->step - 1].loss = ug_decode(code, dtype);
}

static void read_gradient(trainer *t, int64_t lease)
{
    ug_tensor gradient = ug_leases_of(t->program)[lease].shape;
    gradient.data = region_of(t, lease).data;
    ug_gradients_of(t->log, t->program, t->step)[t->gradients_read++] =
        (ug_gradient_log){sqrt(t->device->sum_squares(&gradient)), t->device->fingerprint(region_of(t, lease))};
}

static void act(trainer *t, int64_t index)
{
    const ug_action *action = &ug_actions_of(t->program)[index];
    switch (action->kind) {
    case UG_FORWARD:
    case UG_BACKWARD:
        run_pass(&t->stations[action->site], action->kind == UG_BACKWARD, index);
        break;
    case UG_COPY:
        t->device->count_time(action->counted);
        t->device->copy(region_of(t, action->to), region_of(t, action->from));
        t->device->count_time(false);
        note_peak(t, t->scratch.live_bytes);
        break;
    case UG_LOAD:
        load(t, action->to);
        break;
    case UG_READ_LOSS:
        read_loss(t, action->from);
        break;
    case UG_READ_GRADIENT:
        read_gradient(t, action->from);
        break;
    }
}

static void run_actions(void *context)
{
    trainer *t = context;
    t->device->count_time(false);
    for (int64_t i = 0; i < t->program->num_actions && is_sound(t); i++) {
        t->live_bytes += bytes_at(t, i, true);
        act(t, i);
        t->live_bytes -= bytes_at(t, i, false);
    }
}

static void run_step(trainer *t)
{
    ug_timing timing = {.time_ns = NAN, .launches = -1};
    ug_error error;
    t->audit = UG_NOWHERE;
    for (int i = UG_NUM_AUDITS - 1; i >= 0; i--)
        t->audit = t->program->audits[i] == t->step ? i : t->audit;
    if (t->audit != UG_NOWHERE)
        ug_scratch_reset(&t->scratch, UG_POISON);
    t->gradients_read = t->peak_bytes = 0;
    ug_say_step("a step");
    if (t->program->method == UG_UNTIMED)
        run_actions(t);
    else if (!t->device->time((ug_launch){run_actions, NULL, t}, t->program->method, &timing, &error))
        UG_ADD_LINE(t->outcome->warnings, "some steps were not timed: %s", error.message);
    settle(t);
    ug_step_log *log = &ug_steps_of(t->log)[t->step - 1];
    *log = (ug_step_log){log->loss, timing.time_ns, timing.launches, t->peak_unknown ? -1 : t->peak_bytes};
    t->log->steps_done += is_sound(t);
}

static bool place(trainer *t, int64_t lease)
{
    const int64_t bytes = ug_tensor_bytes(&ug_leases_of(t->program)[lease].shape);
    char *memory = ug_scratch_take(&t->pool, bytes, UG_POISON, UG_GUARD_BYTE);
    t->buffers[lease] = (ug_buffer){ug_flat_region(memory, bytes), UG_GUARD_BYTE};
    if (!memory)
        end(t, UG_NOT_RUN, "the device has no room for buffers of ",
            ug_show_bytes((double)(t->pool.live_bytes + bytes)).text);
    return memory != NULL;
}

static bool place_all(trainer *t)
{
    const ug_lease *leases = ug_leases_of(t->program);
    for (int64_t action = UG_NOWHERE; action < t->program->num_actions; action++) {
        for (int64_t i = 0; i < t->program->num_leases; i++)
            if (leases[i].first == action && !place(t, i))
                return false;
        for (int64_t i = 0; i < t->program->num_leases; i++) {
            if (leases[i].last == action && action == UG_NOWHERE)
                load(t, i);
            else if (leases[i].last == action)
                ug_scratch_give_back(&t->pool, t->buffers[i].contents.data);
        }
    }
    return true;
}

static void open_station(trainer *t, int64_t index, const ug_kernel *kernels)
{
    station *s = &t->stations[index];
    char *memory[UG_MAX_TENSORS] = {0};
    *s = (station){.owner = t, .site = &ug_sites_of(t->program)[index]};
    s->job = s->site->job;
    for (int i = 0; i < s->job.num_tensors; i++)
        memory[i] = s->job.tensors[i].absent ? NULL : region_of(t, s->site->leases[i]).data;
    ug_bench_borrow(&s->bench, t->device, &kernels[s->job.kernel], &s->job, memory);
    s->bench.use = s->site->forward_only ? UG_FORWARD_IN_MODEL : UG_IN_MODEL;
    s->bench.call.allocate = allocate;
    s->bench.call.release = release;
    ug_say_step("prepare");
    prepare(s);
}

void ug_train(const ug_device *device, const ug_kernel *kernels, const ug_memory_file files[UG_NUM_FILES],
              ug_outcome *outcome)
{
    const ug_program *program = (const ug_program *)files[UG_DECOY_FILE].data;
    trainer t = {.device = device,
                 .program = program,
                 .inputs = files[UG_INPUT_FILE].data,
                 .log = (ug_logbook *)files[UG_OUTPUT_FILE].data,
                 .outcome = outcome,
                 .pool = {device},
                 .scratch = {device},
                 .buffers = ug_alloc((size_t)program->num_leases, sizeof *t.buffers),
                 .stations = ug_alloc((size_t)program->num_sites, sizeof *t.stations),
                 .step = 1};
    *outcome = (ug_outcome){.ending = UG_RAN, .peak_bytes = -1};
    *t.log = (ug_logbook){0, UG_NOWHERE};
    ug_say_chore("the loading of the weights");
    place_all(&t);
    int64_t opened = 0;
    while (opened < program->num_sites && is_sound(&t))
        open_station(&t, opened++, kernels);
    for (; t.step <= program->num_steps && is_sound(&t); t.step++)
        run_step(&t);

    ug_say_step("finish");
    for (int64_t i = 0; i < opened; i++) {
        finish(&t.stations[i]);
        free(t.stations[i].holdings);
    }
    ug_say_chore("the freeing of the buffers");
    ug_scratch_free(&t.scratch);
    ug_scratch_free(&t.pool);
    settle(&t);
    free(t.stations);
    free(t.buffers);
}

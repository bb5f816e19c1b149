#include "worker/bench.h"

#include "core/random.h"

#include <math.h>
#include <string.h>

static ug_status stop(ug_call *call, ug_status status, const char *why)
{
    ug_bench *bench = (ug_bench *)call;
    if (bench->status == UG_OK && status != UG_OK) {
        bench->status = status;
        UG_SET_TEXT(bench->why.message, why ? why : "it gave no reason");
    }
    return status;
}

static const DLTensor *find_tensor(ug_call *call, const char *name)
{
    const ug_bench *bench = (ug_bench *)call;
    for (int t = 0; t < bench->job->num_tensors; t++)
        if (strcmp(bench->job->tensors[t].name, name) == 0 && !bench->job->tensors[t].absent)
            return &bench->slots[t].view;
    return NULL;
}

static const struct ug_job_param *find_param(ug_call *call, const char *name)
{
    static const struct ug_job_param absent = {.number = NAN};
    const ug_job *job = ((ug_bench *)call)->job;
    for (int i = 0; i < job->num_params; i++)
        if (strcmp(job->params[i].name, name) == 0)
            return &job->params[i];
    ug_error why;
    ug_fail(&why, "it asked for the param '%s', which the op lacks", name);
    stop(call, UG_FAILED, why.message);
    return &absent;
}

static double find_number(ug_call *call, const char *name)
{
    return find_param(call, name)->number;
}

static const char *find_choice(ug_call *call, const char *name)
{
    return find_param(call, name)->choice;
}

static void *allocate(ug_call *call, size_t bytes)
{
    ug_bench *bench = (ug_bench *)call;
    return ug_scratch_take(&bench->scratch, (int64_t)UG_MIN(bytes, (size_t)1 << 60), bench->poison, UG_GUARD_BYTE);
}

static void release(ug_call *call, void *memory)
{
    if (memory && !ug_scratch_give_back(&((ug_bench *)call)->scratch, memory))
        stop(call, UG_FAILED, "it released memory that it did not hold");
}

static ug_region layout_of(const ug_job_tensor *tensor, int64_t pitch, char *data)
{
    const int64_t size = ug_dtype_bytes(tensor->shape.dtype);
    return (ug_region){data, ug_tensor_rows(&tensor->shape), ug_tensor_cols(&tensor->shape) * size, pitch * size};
}

static ug_region dense_layout_of(const ug_job_tensor *tensor, char *data)
{
    return layout_of(tensor, ug_tensor_cols(&tensor->shape), data);
}

/* Formats that DLPack 0.6 lacks go as bytes. */
static DLDataType dlpack_dtype(ug_dtype dtype)
{
    const uint8_t bits = (uint8_t)(8 * ug_dtype_bytes(dtype));
    const uint8_t wide_code = dtype == UG_BF16 ? kDLBfloat : ug_dtype_is_float(dtype) ? kDLFloat : kDLInt;
    return (DLDataType){bits == 8 ? kDLUInt : wide_code, bits, 1};
}

static void make_view(ug_bench *bench, int t)
{
    const ug_job_tensor *tensor = &bench->job->tensors[t];
    const int rank = tensor->shape.rank;
    ug_slot *slot = &bench->slots[t];
    for (int axis = rank - 1; axis >= 0; axis--) {
        slot->shape[axis] = tensor->shape.shape[axis];
        slot->strides[axis] = axis == rank - 1   ? 1
                              : axis == rank - 2 ? bench->job->tensors[tensor->home].pitch
                                                 : slot->strides[axis + 1] * slot->shape[axis + 1];
    }
    slot->view = (DLTensor){.data = ug_bench_region(bench, t).data,
                            .device = {(DLDeviceType)bench->device->info.dlpack_type, 0},
                            .ndim = rank,
                            .dtype = dlpack_dtype(tensor->shape.dtype),
                            .shape = slot->shape,
                            .strides = slot->strides};
}

static void start(ug_bench *bench, const ug_device *device, const ug_kernel *kernel, const ug_job *job)
{
    *bench = (ug_bench){.device = device, .kernel = kernel, .job = job, .scratch = {device}, .poison = UG_POISON};
    bench->call = (ug_call){.size = sizeof(ug_call),
                            .warp_size = device->info.warp_size,
                            .multiprocessors = device->info.multiprocessors,
                            .arch = device->info.arch,
                            .stream = device->stream,
                            .tensor = find_tensor,
                            .number = find_number,
                            .choice = find_choice,
                            .allocate = allocate,
                            .release = release,
                            .stop = stop,
                            .own_peak_bytes = -1};
}

void ug_bench_borrow(ug_bench *bench, const ug_device *device, const ug_kernel *kernel, const ug_job *job,
                     char *const memory[UG_MAX_TENSORS])
{
    start(bench, device, kernel, job);
    for (int t = 0; t < job->num_tensors; t++)
        bench->slots[t].buffer.contents = dense_layout_of(&job->tensors[t], memory[t]);
    for (int t = 0; t < job->num_tensors; t++)
        make_view(bench, t);
}

bool ug_bench_open(ug_bench *bench, const ug_device *device, const ug_kernel *kernel, const ug_job *job)
{
    start(bench, device, kernel, job);
    for (int t = 0; t < job->num_tensors; t++) {
        const ug_job_tensor *tensor = &job->tensors[t];
        ug_slot *slot = &bench->slots[t];
        if (tensor->absent)
            continue;
        if (tensor->home == t && !ug_buffer_allocate(device, &slot->buffer, layout_of(tensor, tensor->pitch, NULL)))
            return false;
        if (tensor->overwritten && !ug_buffer_allocate(device, &slot->pristine, dense_layout_of(tensor, NULL)))
            return false;
    }
    for (int t = 0; t < job->num_tensors; t++)
        make_view(bench, t);
    return true;
}

void ug_bench_close(ug_bench *bench)
{
    for (int t = 0; t < bench->job->num_tensors; t++) {
        ug_buffer_release(bench->device, &bench->slots[t].buffer);
        ug_buffer_release(bench->device, &bench->slots[t].pristine);
    }
    ug_scratch_free(&bench->scratch);
}

ug_region ug_bench_region(const ug_bench *bench, int tensor)
{
    return bench->slots[bench->job->tensors[tensor].home].buffer.contents;
}

ug_region ug_bench_part(const ug_bench *bench, int tensor, bool untouched)
{
    const ug_job_tensor *spec = &bench->job->tensors[tensor];
    ug_region part = ug_bench_region(bench, tensor);
    const int64_t end = spec->untouched * ug_dtype_bytes(spec->shape.dtype), start = part.rows * part.row_bytes - end;
    if (part.rows == 1)
        return untouched ? ug_flat_region(part.data + start, end) : ug_flat_region(part.data, start);
    part.data += untouched ? start / part.row_bytes * part.pitch : 0;
    part.rows = (untouched ? end : start) / part.row_bytes;
    return part;
}

void ug_bench_load_input(ug_bench *bench, int tensor, char *file)
{
    const ug_job_tensor *spec = &bench->job->tensors[tensor];
    ug_slot *slot = &bench->slots[tensor];
    const ug_region to = spec->overwritten ? slot->pristine.contents : slot->buffer.contents;
    bench->device->copy(to, dense_layout_of(spec, file + spec->offset));
}

void ug_bench_load_inputs(ug_bench *bench, char *file)
{
    for (int t = 0; t < bench->job->num_tensors; t++)
        if (bench->job->tensors[t].input && !bench->job->tensors[t].absent)
            ug_bench_load_input(bench, t, file);
}

void ug_bench_save_outputs(const ug_bench *bench, char *file)
{
    for (int t = 0; t < bench->job->num_tensors; t++) {
        const ug_job_tensor *tensor = &bench->job->tensors[t];
        if (!tensor->input && !tensor->absent)
            bench->device->copy(dense_layout_of(tensor, file + tensor->offset), ug_bench_region(bench, t));
    }
}

static void shield(const ug_bench *bench, bool on)
{
    for (int t = 0; t < bench->job->num_tensors; t++)
        ug_buffer_shield(bench->device, &bench->slots[t].buffer, on);
    for (int64_t i = 0; i < bench->scratch.count; i++)
        ug_buffer_shield(bench->device, &bench->scratch.blocks[i].buffer, on);
}

static void enter(ug_bench *bench, ug_status (*function)(ug_call *), bool in_launch)
{
    if (bench->status != UG_OK || !function)
        return;
    bench->scratch.in_launch = in_launch;
    bench->scratch.refused_bytes = 0;
    shield(bench, true);
    stop(&bench->call, function(&bench->call), NULL);
    shield(bench, false);
}

void ug_bench_reset(ug_bench *bench, int poison)
{
    for (int t = 0; t < bench->job->num_tensors; t++) {
        const ug_job_tensor *tensor = &bench->job->tensors[t];
        ug_slot *slot = &bench->slots[t];
        if (tensor->home != t || tensor->absent)
            continue;
        if (tensor->overwritten)
            bench->device->copy(slot->buffer.contents, slot->pristine.contents);
        else if (!tensor->input)
            bench->device->fill(slot->buffer.contents, poison);
        ug_buffer_guard(bench->device, &slot->buffer, tensor->input ? poison : UG_GUARD_BYTE);
    }
    ug_scratch_reset(&bench->scratch, poison);
    bench->poison = poison;
    bench->call.schedule_seed = ug_random(bench->job->seed, bench->launches++);
    enter(bench, bench->kernel->before, true);
}

void ug_bench_prepare(ug_bench *bench)
{
    enter(bench, bench->kernel->prepare, false);
}

void ug_bench_collect(ug_bench *bench)
{
    enter(bench, bench->kernel->after, true);
}

static void first_pass(void *context)
{
    ug_bench *bench = context;
    enter(bench, bench->kernel->fused ? bench->kernel->fused : bench->kernel->forward, true);
}

static void second_pass(void *context)
{
    ug_bench *bench = context;
    enter(bench, bench->kernel->backward, true);
}

/* A Python kernel declares a backward whatever its op. */
static bool has_backward(const ug_bench *bench)
{
    for (int t = 0; t < bench->job->num_tensors; t++)
        if (bench->job->tensors[t].role == UG_GRADIENT)
            return bench->kernel->backward != NULL;
    return false;
}

ug_launch ug_bench_launch(ug_bench *bench)
{
    return (ug_launch){first_pass, has_backward(bench) ? second_pass : NULL, bench};
}

int64_t ug_bench_peak_bytes(const ug_bench *bench)
{
    int64_t bytes = bench->scratch.peak_bytes;
    if (bench->kernel->flags & UG_OWN_MEMORY)
        return bench->call.own_peak_bytes < 0 ? -1 : bytes + bench->call.own_peak_bytes;
    for (int t = 0; t < bench->job->num_tensors; t++)
        if (!bench->job->tensors[t].input && bench->job->tensors[t].home == t)
            bytes += ug_tensor_bytes(&bench->job->tensors[t].shape);
    return bytes;
}

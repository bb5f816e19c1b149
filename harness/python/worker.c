/* The C side of the Python worker: kernels whose every function calls back into ulpgate/_worker.py. A model has
 * several kernels prepared at once, and their calls' addresses tell them apart. Only the package calls these functions.
 */
#include "op/case.h"
#include "worker/bench.h"
#include "worker/serve.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* Each callback gives a ug_status, and says why in `why` unless that is UG_OK. */
typedef int load_callback(const char *path, const char *backend, char *why, size_t room);
typedef int step_callback(const ug_call *call, const char *step, char *why, size_t room);

static struct {
    load_callback *load;
    step_callback *step;
    ug_plugin *plugin; /* being loaded */
    const ug_kernel **kernels;
    int64_t num_kernels;
    ug_bench *bench; /* being run */
} python;

static ug_status take_step(ug_call *call, const char *step)
{
    ug_error why = {""};
    python.bench = (ug_bench *)call;
    return call->stop(call, (ug_status)python.step(call, step, why.message, sizeof why.message), why.message);
}

#define STEP(name)                                                                                                     \
    static ug_status name(ug_call *call)                                                                               \
    {                                                                                                                  \
        return take_step(call, #name);                                                                                 \
    }

STEP(prepare)
STEP(before)
STEP(forward)
STEP(backward)
STEP(after)

static void finish(ug_call *call)
{
    take_step(call, "finish");
}

/* Like a shared library's, these declarations last until the process ends. */
void ug_python_declare_kernel(const char *op, const char *name, const char *contract, const char *backend,
                              const char *overwrites, const char *unrepeatable, const char *views, bool fused)
{
    ug_kernel *kernel = ug_alloc(1, sizeof *kernel);
    *kernel = (ug_kernel){.size = sizeof *kernel,
                          .flags = UG_SYNCHRONISES | UG_OWN_MEMORY,
                          .op = ug_copy(op),
                          .name = ug_copy(name),
                          .contract = ug_copy(contract),
                          .backend = ug_copy(backend),
                          .overwrites = ug_copy(overwrites),
                          .unrepeatable = ug_copy(unrepeatable),
                          .prepare = prepare,
                          .forward = fused ? NULL : forward,
                          .backward = fused ? NULL : backward,
                          .fused = fused ? forward : NULL,
                          .finish = finish,
                          .before = before,
                          .after = after,
                          .views = ug_copy(views)};
    *UG_PUSH(python.kernels, python.num_kernels) = kernel;
}

void ug_python_declare_plugin(const char *name, const char *commit, const char *versions)
{
    python.plugin = ug_alloc(1, sizeof *python.plugin);
    *UG_PUSH(python.kernels, python.num_kernels) = NULL;
    *python.plugin =
        (ug_plugin){sizeof(ug_plugin), UG_ABI, ug_copy(name), ug_copy(commit), ug_copy(versions), python.kernels};
    python.kernels = NULL;
    python.num_kernels = 0;
}

static const ug_plugin *open_python(const char *path, const ug_device *device, ug_error *error)
{
    return python.load(path, device->info.backend, error->message, sizeof error->message) == UG_OK ? python.plugin
                                                                                                   : NULL;
}

int ug_python_serve(int count, char **arguments, load_callback *load, step_callback *step)
{
    python.load = load;
    python.step = step;
    return ug_serve(count, arguments, open_python);
}

static json_t *param_value(const struct ug_job_param *param)
{
    if (param->kind == UG_CHOICE)
        return json_string(param->choice);
    if (param->kind == UG_BOOL)
        return json_boolean(param->number != 0);
    return param->kind == UG_FLOAT ? json_real(param->number) : json_integer((json_int_t)param->number);
}

/* The case being run, as JSON that is good until the next call. */
const char *ug_python_case(void)
{
    static char *text;
    const ug_bench *bench = python.bench;
    const ug_job *job = bench->job;
    json_t *tensors = json_object(), *params = json_object(), *changed = json_array(), *absent = json_array();
    for (const ug_job_tensor *tensor = job->tensors; tensor < job->tensors + job->num_tensors; tensor++) {
        json_object_set_new(tensors, tensor->name, json_string(ug_role_name(tensor->role)));
        if (tensor->absent || (tensor->optional && tensor->role == UG_INPUT))
            json_array_append_new(tensor->absent ? absent : changed, json_string(tensor->name));
    }
    for (const struct ug_job_param *param = job->params; param < job->params + job->num_params; param++) {
        json_object_set_new(params, param->name, param_value(param));
        if (param->kind != UG_DIM && !param->at_default && !param->linked)
            json_array_append_new(changed, json_string(param->name));
    }
    json_t *all = json_pack("{ss ss ss ss ss sb sb sI so so so so sb sb}", "op", bench->kernel->op, "kernel",
                            bench->kernel->name, "dtype", ug_dtype_name(job->dtype), "backend",
                            bench->device->info.backend, "arch", bench->call.arch, "dense", job->dense, "timed",
                            job->method != UG_UNTIMED, "stream", (json_int_t)(intptr_t)bench->call.stream, "roles",
                            tensors, "params", params, "changed", changed, "absent", absent, "in_model",
                            bench->use != UG_ALONE, "forward_only", bench->use == UG_FORWARD_IN_MODEL);
    free(text);
    text = json_dumps(all, 0);
    json_decref(all);
    return text;
}

typedef struct loan {
    DLManagedTensor managed;
    int64_t shape[UG_MAX_RANK], strides[UG_MAX_RANK];
} loan;

static void end_loan(DLManagedTensor *managed)
{
    free(managed);
}

/* One of the case's buffers, for a DLPack capsule. */
DLManagedTensor *ug_python_lend(const char *name)
{
    const DLTensor *view = python.bench->call.tensor(&python.bench->call, name);
    loan *l = ug_alloc(1, sizeof *l);
    l->managed = (DLManagedTensor){*view, NULL, end_loan};
    l->managed.dl_tensor.shape = memcpy(l->shape, view->shape, sizeof l->shape);
    l->managed.dl_tensor.strides = memcpy(l->strides, view->strides, sizeof l->strides);
    return &l->managed;
}

int ug_python_poison(void)
{
    return python.bench->poison;
}

void ug_python_set_memory(int64_t peak_bytes, int64_t kept_bytes)
{
    python.bench->call.own_peak_bytes = peak_bytes;
    python.bench->call.own_kept_bytes = kept_bytes;
}

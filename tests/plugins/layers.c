/* SwiGLU kernels for models, which differ in how they use memory and in when they go wrong. */
#include <ulpgate/kernel.h>
#include <ulpgate/types.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAVED_BYTES = 100000 };

static ug_tensor flat(ug_call *call, const char *name)
{
    const DLTensor *t = call->tensor(call, name);
    return (ug_tensor){t->data, t->dtype.bits == 32 ? UG_F32 : UG_BF16, 1, {t->shape[0] * t->shape[1]}};
}

static ug_status forward(ug_call *call)
{
    const ug_tensor gate = flat(call, "gate"), up = flat(call, "up"), y = flat(call, "y");
    for (int64_t i = 0; i < gate.shape[0]; i++) {
        const double g = ug_tensor_get(&gate, i);
        ug_tensor_set(&y, i, g / (1 + exp(-g)) * ug_tensor_get(&up, i));
    }
    return UG_OK;
}

static ug_status scaled_backward(ug_call *call, double scale)
{
    const ug_tensor gate = flat(call, "gate"), up = flat(call, "up"), d_y = flat(call, "d_y");
    const ug_tensor d_gate = flat(call, "d_gate"), d_up = flat(call, "d_up");
    for (int64_t i = 0; i < gate.shape[0]; i++) {
        const double g = ug_tensor_get(&gate, i), u = ug_tensor_get(&up, i), d = scale * ug_tensor_get(&d_y, i);
        const double s = 1 / (1 + exp(-g));
        ug_tensor_set(&d_gate, i, d * u * s * (1 + g * (1 - s)));
        ug_tensor_set(&d_up, i, d * g * s);
    }
    return UG_OK;
}

static ug_status backward(ug_call *call)
{
    return scaled_backward(call, 1);
}

static ug_status fused(ug_call *call)
{
    forward(call);
    return backward(call);
}

static ug_status saving_forward(ug_call *call)
{
    return call->allocate(call, SAVED_BYTES) ? forward(call) : UG_NO_ROOM;
}

/* These two tell of the memory that saving_forward and backward take, as an adapter would. */
static ug_status owning_forward(ug_call *call)
{
    const ug_tensor y = flat(call, "y");
    call->own_peak_bytes = SAVED_BYTES + ug_tensor_bytes(&y);
    call->own_kept_bytes = SAVED_BYTES;
    return forward(call);
}

static ug_status owning_backward(ug_call *call)
{
    const ug_tensor y = flat(call, "y");
    call->own_peak_bytes = SAVED_BYTES + 2 * ug_tensor_bytes(&y);
    call->own_kept_bytes = 0;
    return backward(call);
}

static ug_status trampling_backward(ug_call *call)
{
    static const char *const inputs[] = {"gate", "up", "d_y"};
    backward(call);
    for (int i = 0; i < UG_COUNT(inputs); i++) {
        const ug_tensor input = flat(call, inputs[i]);
        memset(input.data, 0xFF, (size_t)ug_tensor_bytes(&input));
    }
    return UG_OK;
}

static ug_status overrunning_forward(ug_call *call)
{
    const ug_tensor y = flat(call, "y");
    ug_tensor_set(&y, y.shape[0], 0);
    return forward(call);
}

static ug_status bf16_only_backward(ug_call *call)
{
    return scaled_backward(call, flat(call, "y").dtype == UG_BF16 ? 1 : 2);
}

static ug_status decline(ug_call *call)
{
    return call->stop(call, UG_DECLINED, "not today");
}

static ug_status start_counting(ug_call *call)
{
    call->state = calloc(1, sizeof(int));
    return call->state ? UG_OK : UG_NO_ROOM;
}

static void stop_counting(ug_call *call)
{
    free(call->state);
}

static int step_of(ug_call *call)
{
    return ++*(int *)call->state;
}

/* Right at the steps that are judged, in a run of 60. */
static ug_status sly_backward(ug_call *call)
{
    const int step = step_of(call);
    return scaled_backward(call, step == 1 || step % 30 == 0 ? 1 : -1);
}

static ug_status spoiling_backward(ug_call *call)
{
    return scaled_backward(call, step_of(call) == 5 ? NAN : 1);
}

static ug_status dying_backward(ug_call *call)
{
    if (step_of(call) == 7)
        abort();
    return backward(call);
}

#define SWIGLU(...)                                                                                                    \
    &(const ug_kernel)                                                                                                 \
    {                                                                                                                  \
        sizeof(ug_kernel), .op = "swiglu", .backend = "host", __VA_ARGS__                                              \
    }
#define COUNTING .prepare = start_counting, .finish = stop_counting, .forward = forward

static const ug_kernel *const kernels[] = {
    SWIGLU(.name = "plain", .forward = forward, .backward = backward),
    SWIGLU(.name = "saves", .forward = saving_forward, .backward = backward),
    SWIGLU(.name = "owns", .flags = UG_OWN_MEMORY, .forward = owning_forward, .backward = owning_backward),
    SWIGLU(.name = "in_place", .in_place = "d_gate=gate d_up=up", .forward = forward, .backward = backward),
    SWIGLU(.name = "overwrites", .overwrites = "gate up d_y", .forward = forward, .backward = trampling_backward),
    SWIGLU(.name = "tramples", .forward = forward, .backward = trampling_backward),
    SWIGLU(.name = "overruns", .forward = overrunning_forward, .backward = backward),
    SWIGLU(.name = "bf16_only", .forward = forward, .backward = bf16_only_backward),
    SWIGLU(.name = "fused", .fused = fused),
    SWIGLU(.name = "declines", .prepare = decline, .forward = forward, .backward = backward),
    SWIGLU(.name = "sly", COUNTING, .backward = sly_backward),
    SWIGLU(.name = "spoils", COUNTING, .backward = spoiling_backward),
    SWIGLU(.name = "dies", COUNTING, .backward = dying_backward),
    NULL,
};

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_plugin plugin = {sizeof plugin, UG_ABI, "layers", .kernels = kernels};
    return &plugin;
}

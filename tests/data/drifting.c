/* A swiglu in bf16, which the tests of bisect and of the workflow edit from commit to commit. */
#include <ulpgate/kernel.h>

#include <math.h>
#include <string.h>
#include <unistd.h>

static float widen(uint16_t half)
{
    const uint32_t bits = (uint32_t)half << 16;
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static uint16_t narrow(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static float sigmoid_of(float g)
{
    return 1 / (1 + expf(-g));
}

static float activate(float g)
{
    return g * sigmoid_of(g);
}

static ug_status forward(ug_call *call)
{
    const DLTensor *gates = call->tensor(call, "gate");
    const uint16_t *gate = gates->data, *up = call->tensor(call, "up")->data;
    uint16_t *y = call->tensor(call, "y")->data;
    /* more work */
    for (int64_t i = 0; i < gates->shape[0] * gates->shape[1]; i++)
        y[i] = narrow(activate(widen(gate[i])) * widen(up[i]));
    return UG_OK;
}

static ug_status backward(ug_call *call)
{
    const DLTensor *gates = call->tensor(call, "gate");
    const uint16_t *gate = gates->data, *up = call->tensor(call, "up")->data, *d_y = call->tensor(call, "d_y")->data;
    uint16_t *d_gate = call->tensor(call, "d_gate")->data, *d_up = call->tensor(call, "d_up")->data;
    for (int64_t i = 0; i < gates->shape[0] * gates->shape[1]; i++) {
        const float g = widen(gate[i]), sigmoid = sigmoid_of(g);
        d_up[i] = narrow(activate(g) * widen(d_y[i]));
        d_gate[i] = narrow(widen(d_y[i]) * widen(up[i]) * sigmoid * (1 + g * (1 - sigmoid)));
    }
    return UG_OK;
}

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_kernel kernel = {.size = sizeof kernel,
                                     .op = "swiglu",
                                     .name = "mine",
                                     .contract = "eager",
                                     .backend = "host",
                                     .forward = forward,
                                     .backward = backward};
    static const ug_kernel *const kernels[] = {&kernel, NULL};
    static const ug_plugin plugin = {.size = sizeof plugin, .abi = UG_ABI, .name = "drifting", .kernels = kernels};
    return &plugin;
}

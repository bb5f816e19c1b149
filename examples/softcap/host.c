#include <ulpgate/kernel.h>

#include <math.h>

static float *row_of(ug_call *call, const char *name, int64_t row)
{
    const DLTensor *tensor = call->tensor(call, name);
    return (float *)tensor->data + row * tensor->strides[0];
}

static ug_status prepare(ug_call *call)
{
    return call->tensor(call, "x")->dtype.bits == 32 ? UG_OK : call->stop(call, UG_DECLINED, "it takes only f32");
}

static ug_status forward(ug_call *call)
{
    const int64_t *shape = call->tensor(call, "x")->shape;
    const float cap = (float)call->number(call, "cap");
    for (int64_t row = 0; row < shape[0]; row++) {
        const float *x = row_of(call, "x", row);
        float *y = row_of(call, "y", row);
        for (int64_t col = 0; col < shape[1]; col++)
            y[col] = cap * tanhf(x[col] / cap);
    }
    return UG_OK;
}

static ug_status backward(ug_call *call)
{
    const int64_t *shape = call->tensor(call, "x")->shape;
    const float cap = (float)call->number(call, "cap");
    for (int64_t row = 0; row < shape[0]; row++) {
        const float *x = row_of(call, "x", row), *d_y = row_of(call, "d_y", row);
        float *d_x = row_of(call, "d_x", row);
        for (int64_t col = 0; col < shape[1]; col++) {
            const float t = tanhf(x[col] / cap);
            d_x[col] = d_y[col] * (1 - t * t);
        }
    }
    return UG_OK;
}

const ug_kernel softcap_host = {
    .size = sizeof(ug_kernel),
    .op = "softcap",
    .name = "loops",
    .backend = "host",
    .prepare = prepare,
    .forward = forward,
    .backward = backward,
};

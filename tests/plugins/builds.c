/* One SwiGLU kernel, in many builds: a copy of this file behaves as the words in its name say. */
#include <ulpgate/kernel.h>
#include <ulpgate/types.h>

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *own_name;

static bool is(const char *word)
{
    return strstr(own_name, word) != NULL;
}

static ug_tensor bf16(ug_call *call, const char *name)
{
    const DLTensor *t = call->tensor(call, name);
    return (ug_tensor){t->data, UG_BF16, 1, {t->shape[0] * t->shape[1]}};
}

static ug_status prepare(ug_call *call)
{
    return is("declines") ? call->stop(call, UG_DECLINED, "not today") : UG_OK;
}

static ug_status fused(ug_call *call)
{
    static int launches;
    const ug_tensor gate = bf16(call, "gate"), up = bf16(call, "up"), d_y = bf16(call, "d_y");
    const ug_tensor y = bf16(call, "y"), d_gate = bf16(call, "d_gate"), d_up = bf16(call, "d_up");
    const bool rounds = is("rounds");
    const double scale = is("wrong") ? 2 : 1;
    for (int64_t i = 0; i < gate.shape[0]; i++) {
        const double g = ug_tensor_get(&gate, i), u = ug_tensor_get(&up, i), d = ug_tensor_get(&d_y, i);
        const double s = 1 / (1 + exp(-g));
        ug_tensor_set(&y, i, (rounds ? ug_round_to(g * s, UG_BF16) : g * s) * u);
        ug_tensor_set(&d_gate, i, d * u * s * (1 + g * (1 - s)));
        ug_tensor_set(&d_up, i, scale * d * g * s);
    }
    if (is("slow"))
        usleep(4000);
    if (is("tires") && ++launches > 110) /* later than any judged and timed launch */
        abort();
    return !is("hungry") || call->allocate(call, 4096) ? UG_OK : UG_NO_ROOM;
}

const ug_plugin *ug_plugin_entry(void)
{
    static ug_kernel kernel = {sizeof kernel, .op = "swiglu", .backend = "host", .prepare = prepare, .fused = fused};
    static const ug_kernel *const kernels[] = {&kernel, NULL};
    static const ug_plugin plugin = {sizeof plugin, UG_ABI, "builds", .kernels = kernels};
    Dl_info file;
    dladdr(&plugin, &file);
    own_name = strrchr(file.dli_fname, '/');
    kernel.name = is("renamed") ? "yours" : "mine";
    kernel.contract = is("strict") ? "f32" : is("serial") ? "eager+serial" : "eager";
    kernel.unrepeatable = is("unrepeatable") ? "y" : NULL;
    return &plugin;
}

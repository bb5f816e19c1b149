/* A plugin with one mistake in what it declares, named by the variable MALFORMED. */
#include <ulpgate/kernel.h>

#include <stdlib.h>
#include <string.h>

static ug_status nothing(ug_call *call)
{
    (void)call;
    return UG_OK;
}

static int is(const char *mistake)
{
    const char *chosen = getenv("MALFORMED");
    return chosen && strcmp(chosen, mistake) == 0;
}

const ug_plugin *ug_plugin_entry(void)
{
    static ug_kernel kernel;
    static const ug_kernel *const kernels[] = {&kernel, NULL};
    static ug_plugin plugin;
    kernel = (ug_kernel){.size = is("size") ? 8 : sizeof kernel,
                         .op = is("op") ? "swigul" : "swiglu",
                         .name = is("name")    ? "a/b"
                                 : is("twice") ? "portable"
                                               : "mine",
                         .contract = is("contract") ? "eagre" : NULL,
                         .backend = is("backend") ? "cdua" : "host",
                         .in_place = is("in_place") ? "gate=d_gate" : NULL,
                         .overwrites = is("overwrites") ? "dy" : NULL,
                         .forward = is("forward") ? NULL : nothing,
                         .backward = is("backward") ? NULL : nothing,
                         .views = is("view_of_input") ? "d_up=up"
                                  : is("view_cycle")  ? "d_up=d_gate d_gate=d_up"
                                                      : NULL};
    plugin = (ug_plugin){sizeof plugin, is("abi") ? UG_ABI + 1 : UG_ABI, "malformed", .kernels = kernels};
    if (is("crash"))
        abort();
    return &plugin;
}

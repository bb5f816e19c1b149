/* Kernels for misbehaving.c's op, y = 3 x on dense rows, that abuse their process and not their tensors. */
#include <ulpgate/kernel.h>

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MEBIBYTE = 1 << 20, LONGEST_LIFE_SECONDS = 120 };

static ug_status honest(ug_call *call)
{
    const float *x = call->tensor(call, "x")->data;
    float *y = call->tensor(call, "y")->data;
    for (int i = 0; i < (int)(call->number(call, "rows") * call->number(call, "cols")); i++)
        y[i] = 3 * x[i];
    return UG_OK;
}

static ug_status floods(ug_call *call)
{
    printf("%*s\n", 4 * MEBIBYTE - 1, "flood");
    return honest(call);
}

static ug_status floods_for_ever(ug_call *call)
{
    while (printf("%*s\n", MEBIBYTE, "flood") > 0)
        usleep(20000);
    return honest(call);
}

static ug_status aborts(ug_call *call)
{
    (void)call;
    puts("last words");
    abort();
}

static ug_status is_killed(ug_call *call)
{
    raise(SIGKILL);
    return honest(call);
}

static ug_status freezes(ug_call *call)
{
    raise(SIGSTOP);
    return honest(call);
}

static bool reserve(size_t bytes)
{
    return mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

/* It takes addresses and no pages, and only under a cap. */
static ug_status hoards(ug_call *call)
{
    struct rlimit cap;
    if (getrlimit(RLIMIT_AS, &cap) != 0 || cap.rlim_cur == RLIM_INFINITY)
        return call->stop(call, UG_DECLINED, "there is no cap");
    while (reserve((size_t)8 * MEBIBYTE))
        continue;
    return call->stop(call, UG_NO_ROOM, "it has taken all");
}

static ug_status needs_memory(ug_call *call)
{
    return reserve((size_t)16 * MEBIBYTE) ? honest(call) : call->stop(call, UG_NO_ROOM, "none is left");
}

/* Leaves a child, and a daemon in a session of its own. Both hold the memory files and the socket. */
static ug_status breeds(ug_call *call)
{
    if (fork() == 0) {
        if (fork() == 0) {
            setsid();
            fputs("bred\n", stderr);
        }
        sleep(LONGEST_LIFE_SECONDS);
        _exit(0);
    }
    return honest(call);
}

static ug_status breeds_and_crashes(ug_call *call)
{
    breeds(call);
    abort();
}

static ug_status breeds_and_hangs(ug_call *call)
{
    breeds(call);
    sleep(LONGEST_LIFE_SECONDS);
    return UG_OK;
}

#define KERNEL(function)                                                                                               \
    &(const ug_kernel)                                                                                                 \
    {                                                                                                                  \
        sizeof(ug_kernel), .op = "triple", .name = #function, .backend = "host", .forward = (function)                 \
    }

static const ug_kernel *const kernels[] = {
    KERNEL(floods),           KERNEL(floods_for_ever), KERNEL(aborts), KERNEL(is_killed),
    KERNEL(freezes),          KERNEL(hoards),          KERNEL(breeds), KERNEL(breeds_and_crashes),
    KERNEL(breeds_and_hangs), KERNEL(needs_memory),    NULL,
};

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_plugin plugin = {sizeof plugin, UG_ABI, "unruly", .kernels = kernels};
    return &plugin;
}

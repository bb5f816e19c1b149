/* The rates that floors are made of, on random data, by the timer that kernels get. */
#include "worker/timer.h"

#include "core/random.h"

#include <math.h>
#include <stdlib.h>

typedef struct trial {
    const ug_device *device;
    char *from, *to;
    int64_t bytes; /* of each */
    int n;
} trial;

enum { PATTERN_ELEMENTS = 1 << 22 };

/* A GPU's clock takes this long to settle under matrix products; a shorter run reads fast. */
#define GEMM_SETTLING_SECONDS 3.0

static void fill_with_noise(const trial *t)
{
    const ug_tensor noise = {ug_alloc(PATTERN_ELEMENTS, sizeof(float)), t->device->gemm_dtype, 1, {PATTERN_ELEMENTS}};
    for (int64_t i = 0; i < PATTERN_ELEMENTS; i++) {
        const double value = ug_random_normal(0, (uint64_t)i);
        ug_tensor_write(&noise, i, 1, &value);
    }
    for (int64_t at = 0; at < t->bytes; at += ug_tensor_bytes(&noise)) {
        const int64_t bytes = UG_MIN(ug_tensor_bytes(&noise), t->bytes - at);
        t->device->copy(ug_flat_region(t->from + at, bytes), ug_flat_region(noise.data, bytes));
    }
    free(noise.data);
}

static void copy(void *context)
{
    const trial *t = context;
    t->device->copy(ug_flat_region(t->to, t->bytes), ug_flat_region(t->from, t->bytes));
}

static void do_nothing(void *context)
{
    ((const trial *)context)->device->do_nothing();
}

static bool multiply(const trial *t)
{
    return t->device->gemm(t->n, t->from, t->from + t->bytes / 2, t->to);
}

static bool median_ns(trial *t, void (*work)(void *), double *ns, ug_error *error)
{
    static ug_timings timings;
    work(t);
    if (!t->device->wait(error) || !ug_time(t->device, (ug_launch){work, NULL, t}, NULL, UG_SPAN, &timings, error))
        return false;
    *ns = UG_QUANTILE(&timings, time_ns, 0.5);
    return true;
}

/* Back to back, as products run in training: the rate of the last batch. NaN if there is no BLAS. */
static bool gemm_rate(const trial *t, double seconds, double *rate, ug_error *error)
{
    enum { BATCH = 32 };
    *rate = NAN;
    if (!multiply(t))
        return true;
    for (const double end = ug_seconds() + seconds; isnan(*rate) || ug_seconds() < end;) {
        ug_say_chore("the GEMM ceiling");
        if (!t->device->wait(error))
            return false;
        const double start = ug_seconds();
        for (int i = 0; i < BATCH; i++)
            multiply(t);
        if (!t->device->wait(error))
            return false;
        *rate = 2.0 * t->n * t->n * t->n * BATCH / (ug_seconds() - start);
    }
    return true;
}

bool ug_measure_ceilings(const ug_device *device, ug_ceilings *ceilings, ug_error *error)
{
    const bool gpu = device->info.gpu;
    trial t = {device, .bytes = gpu ? (int64_t)2 << 30 : 128 << 20, .n = gpu ? 8192 : 256};
    while (gpu && 4 * t.bytes > device->info.free_bytes) {
        t.bytes /= 4;
        t.n /= 2;
    }
    ug_say_chore("the copy ceiling");
    t.from = device->allocate(t.bytes);
    t.to = device->allocate(t.bytes);
    bool ok = (t.from && t.to) || ug_fail(error, "there is no room for twice %s to measure the copy rate",
                                          ug_show_bytes((double)t.bytes).text);
    double copy_ns = NAN;
    if (ok)
        fill_with_noise(&t);
    ok = ok && median_ns(&t, copy, &copy_ns, error) && median_ns(&t, do_nothing, &ceilings->empty_launch_ns, error) &&
         gemm_rate(&t, gpu ? GEMM_SETTLING_SECONDS : 0, &ceilings->gemm_flops_per_s, error);
    ceilings->copy_bytes_per_s = 2e9 * (double)t.bytes / copy_ns;
    device->release(t.from);
    device->release(t.to);
    return ok;
}

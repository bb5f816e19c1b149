/* The host as a device: plain memory, one thread, and work that is done by the time a call returns. */
#include "core/base.h"
#include "device/device.h"

#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void *allocate(int64_t bytes)
{
    void *memory = NULL;
    return posix_memalign(&memory, 256, (size_t)bytes) == 0 ? memory : NULL;
}

static void copy(ug_region to, ug_region from)
{
    for (int64_t row = 0; row < to.rows; row++)
        memcpy(to.data + row * to.pitch, from.data + row * from.pitch, (size_t)to.row_bytes);
}

static void fill(ug_region to, int byte)
{
    for (int64_t row = 0; row < to.rows; row++)
        memset(to.data + row * to.pitch, byte, (size_t)to.row_bytes);
}

static uint64_t fingerprint(ug_region region)
{
    uint64_t hash = 0;
    for (int64_t row = 0; row < region.rows; row++)
        hash = XXH3_64bits_withSeed(region.data + row * region.pitch, (size_t)region.row_bytes, hash);
    return hash;
}

static bool strays_from(ug_region region, int byte)
{
    unsigned char changes = 0;
    for (int64_t row = 0; row < region.rows; row++)
        for (int64_t at = 0; at < region.row_bytes; at++)
            changes |= (unsigned char)(region.data[row * region.pitch + at] ^ byte);
    return changes != 0;
}

static void probe(ug_probe *probes, int64_t count)
{
    for (ug_probe *p = probes; p < probes + count; p++)
        p->found = p->byte == UG_FINGERPRINT ? fingerprint(p->region) : strays_from(p->region, p->byte);
}

static double sum_squares(const ug_tensor *tensor)
{
    double sum = 0, values[512];
    for (int64_t first = 0; first < ug_tensor_count(tensor); first += UG_COUNT(values)) {
        const int64_t count = UG_MIN(UG_COUNT(values), ug_tensor_count(tensor) - first);
        ug_tensor_read(tensor, first, count, values);
        for (int64_t i = 0; i < count; i++)
            sum += values[i] * values[i];
    }
    return sum;
}

static bool wait_for_nothing(ug_error *error)
{
    (void)error;
    return true;
}

static struct {
    bool off;
    double since, seconds_off;
} counting;

static void count_time(bool on)
{
    const double now = ug_seconds();
    counting.seconds_off += counting.off ? now - counting.since : 0;
    counting.off = !on;
    counting.since = now;
}

/* The cache is left as the restoring of the inputs left it: a host's last level is shared, and cannot be emptied. */
static bool time_launch(ug_launch launch, ug_method method, ug_timing *timing, ug_error *error)
{
    (void)method;
    (void)error;
    memset(&counting, 0, sizeof counting);
    const double start = ug_seconds();
    launch.first(launch.context);
    const double middle = ug_seconds();
    if (launch.second)
        launch.second(launch.context);
    const double ns = 1e9 * (ug_seconds() - start), first_ns = launch.second ? 1e9 * (middle - start) : NAN;
    count_time(true);
    *timing = (ug_timing){ns - 1e9 * counting.seconds_off, first_ns, ns - first_ns, ns, NAN, -1};
    return true;
}

static void do_nothing(void)
{
}

static void *open_blas(void)
{
    setenv("OPENBLAS_NUM_THREADS", "1", 0);
    return dlopen("libopenblas.so.0", RTLD_LAZY);
}

static bool gemm(int n, const void *a, const void *b, void *c)
{
    enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111 };
    static void (*sgemm)(int, int, int, int, int, int, float, const void *, int, const void *, int, float, void *, int);
    void *blas = sgemm ? NULL : open_blas();
    if (blas)
        sgemm = dlsym(blas, "cblas_sgemm");
    if (sgemm)
        sgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, 1, a, n, b, n, 0, c, n);
    return sgemm != NULL;
}

const ug_device *ug_host_device(int warp_size)
{
    static ug_device host = {
        .info = {.backend = "host", .arch = "host", .dlpack_type = kDLCPU, .multiprocessors = 2},
        .allocate = allocate,
        .release = free,
        .copy = copy,
        .fill = fill,
        .fingerprint = fingerprint,
        .sum_squares = sum_squares,
        .wait = wait_for_nothing,
        .probe = probe,
        .time = time_launch,
        .count_time = count_time,
        .do_nothing = do_nothing,
        .gemm = gemm,
        .gemm_dtype = UG_F32,
    };
    host.info.warp_size = warp_size;
    host.info.clock_mhz = NAN;
    snprintf(host.info.name, sizeof host.info.name, "host-warp%d", warp_size);
    return &host;
}

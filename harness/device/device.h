/* One interface to the host and to GPUs. A GPU backend is a shared library, device_NAME.so, that exports
 * ug_device_entry; so only a worker that needs a GPU's runtime loads it. A process has one device.
 *
 * Work is queued in order on one stream. The first failure sticks, and `wait` reports it. */
#ifndef UG_DEVICE_DEVICE_H
#define UG_DEVICE_DEVICE_H

#include <string.h>
#include <ulpgate/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ug_device_info {
    char backend[16];
    char name[128];
    char arch[16];
    char driver[128];
    bool gpu; /* otherwise it shares the host's memory */
    int dlpack_type;
    int warp_size;
    int multiprocessors;
    int64_t free_bytes;  /* of a GPU, at the start */
    double clock_mhz;    /* the default; NaN if unknown */
    bool can_trace;      /* for the worker to fill in */
    char built_for[128]; /* a GPU's architectures */
    ug_error advice;     /* on a build that runs here, though it was not made for this GPU */
} ug_device_info;

/* What results call UG_TRACE on this GPU. */
static inline const char *ug_trace_method(const ug_device_info *info)
{
    return strcmp(info->backend, "hip") == 0 ? "roctracer" : "cupti";
}

/* Rows of bytes, on the device or, for one side of a copy, on the host. */
typedef struct ug_region {
    char *data;
    int64_t rows, row_bytes, pitch;
} ug_region;

static inline ug_region ug_flat_region(void *data, int64_t bytes)
{
    const ug_region region = {(char *)data, 1, bytes, bytes};
    return region;
}

static inline bool ug_region_is_flat(ug_region region)
{
    return region.rows == 1 || region.row_bytes == region.pitch;
}

/* A look at a region: its fingerprint, or whether any of its bytes is not `byte`. */
enum { UG_FINGERPRINT = -1 };
typedef struct ug_probe {
    ug_region region;
    int byte;
    uint64_t found;
} ug_probe;

/* Calls that queue work: one, or forward then backward. */
typedef struct ug_launch {
    void (*first)(void *context);
    void (*second)(void *context);
    void *context;
} ug_launch;

typedef enum ug_method {
    UG_UNTIMED,
    UG_SPAN, /* events behind a blocked stream; on the host, the clock */
    UG_TRACE /* the profiler's record of all streams, for code that waits for the device */
} ug_method;

/* One launch from a cold cache. What a method does not measure is NaN, or -1. */
typedef struct ug_timing {
    double time_ns; /* the span; under UG_TRACE the busy time, which leaves out the host's delays */
    double first_ns, second_ns;
    double span_ns;
    double clock_mhz;
    int64_t launches;
} ug_timing;

typedef struct ug_device {
    ug_device_info info;
    void *stream;

    void *(*allocate)(int64_t bytes); /* aligned to 256; NULL if there is no room, which does not stick */
    void (*release)(void *memory);
    void (*copy)(ug_region to, ug_region from); /* the host's side may be reused as soon as it returns */
    void (*fill)(ug_region to, int byte);
    uint64_t (*fingerprint)(ug_region region);      /* waits; good only to compare with another of this device */
    double (*sum_squares)(const ug_tensor *tensor); /* of bf16, f16 or f32 on the device; waits */
    bool (*wait)(ug_error *error);                  /* for all streams */

    /* Waits once for them all. Where processes share a GPU, waits are most of what a small case costs. */
    void (*probe)(ug_probe *probes, int64_t count);

    /* Optional. A failed capture does not stick. `replay` launches the last one. */
    bool (*capture)(ug_launch launch, ug_error *error);
    void (*replay)(void);

    /* Optional. It loads the profiler's library, so ask only after the plugins, which may bring a newer one. */
    bool (*can_trace)(void);

    /* False if the launch cannot be timed by this method. */
    bool (*time)(ug_launch launch, ug_method method, ug_timing *timing, ug_error *error);

    /* Within a launch of one pass, work that is queued while this is off stays out of time_ns. It starts on. A GPU
     * honours it under UG_TRACE alone. */
    void (*count_time)(bool on);

    /* For the ceilings. The product is of n x n matrices of gemm_dtype; it is false if no BLAS was found. */
    void (*do_nothing)(void);
    bool (*gemm)(int n, const void *a, const void *b, void *c);
    ug_dtype gemm_dtype;
} ug_device;

/* `warp_size` is the width that the host emulates. */
const ug_device *ug_device_open(const char *backend, int warp_size, ug_error *error);
bool ug_device_is_built(const char *backend);
const ug_device *ug_host_device(int warp_size);
__attribute__((visibility("default"))) const ug_device *ug_device_entry(ug_error *error);

#ifdef __cplusplus
}
#endif
#endif

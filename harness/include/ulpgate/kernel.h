/* The plugin interface. A plugin is a shared library that exports ug_plugin_entry. It needs this header and DLPack's,
 * and links to nothing of ulpgate unless it brings ops of its own.
 *
 * Structs open with their size and grow only at the end, so a plugin built against an older header keeps loading.
 * UG_ABI changes only if that promise must be broken. */
#ifndef ULPGATE_KERNEL_H
#define ULPGATE_KERNEL_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UG_ABI 1

typedef enum ug_status {
    UG_OK,
    UG_DECLINED, /* from prepare: the kernel does not serve this case, and the result is `skipped` */
    UG_FAILED,   /* the result is `fail` */
    UG_NO_ROOM   /* `allocate`, or an allocator of its own, ran out of memory: the result is `skipped` */
} ug_status;

/* One kernel on one case. The same call, with the same buffers, is handed to prepare and to every launch. */
typedef struct ug_call ug_call;
struct ug_call {
    uint32_t size;
    int32_t warp_size;       /* of the GPU; on the host, the width to emulate */
    int32_t multiprocessors; /* of the GPU; on the host, a small number to size grids by */
    const char *arch;        /* "sm_90", "gfx942", "host" */
    void *stream;            /* cudaStream_t or hipStream_t, which all work must be ordered on; NULL on the host */
    uint64_t schedule_seed;  /* differs from launch to launch; an emulator orders its threads by it */
    void *state;             /* the kernel's own; NULL before prepare */

    /* An input or output by its name in `ulpgate describe`. Strides are always given, and the last is 1. Data is
     * aligned to 256 bytes, but a row need not be. NULL if there is no such tensor. */
    const DLTensor *(*tensor)(ug_call *call, const char *name);

    /* A param. Asking for one that the op lacks fails the result. */
    double (*number)(ug_call *call, const char *name);
    const char *(*choice)(ug_call *call, const char *name);

    /* Device memory, counted in peak_bytes, guarded and aligned to 256 bytes; NULL if there is none. What prepare takes
     * lasts for the case and keeps its contents. What a launch takes is poisoned before each launch, and lasts until it
     * is released or the launch ends; so forward can save it for backward. Both calls are safe in a graph capture. */
    void *(*allocate)(ug_call *call, size_t bytes);
    void (*release)(ug_call *call, void *memory);

    /* Records why, and returns the status: `return call->stop(call, UG_DECLINED, "needs even rows");` */
    ug_status (*stop)(ug_call *call, ug_status status, const char *why);

    /* Under UG_OWN_MEMORY, `after` sets this to the launch's peak above the inputs, outputs included; -1 is unknown. */
    int64_t own_peak_bytes;

    /* In a model, `after` follows each pass and hands over that pass's outputs. It sets the peak to that of the pass,
     * and this to what the kernel still holds besides its outputs. */
    int64_t own_kept_bytes;
};

enum {
    UG_EMULATED = 1,     /* GPU code on host fibers: its times say nothing of a GPU */
    UG_SYNCHRONISES = 2, /* waits for the device in a launch, so it cannot be captured, or timed on a blocked stream */
    UG_OWN_MEMORY =
        4 /* takes outputs and scratch from an allocator of its own, and hands the outputs over in `after` */
};

/* Lists are names with spaces between them. NULL is an empty list. */
typedef struct ug_kernel {
    uint32_t size; /* sizeof(ug_kernel) */
    uint32_t flags;
    const char *op;
    const char *name;     /* unique for an op and a backend; letters, digits and _ . - */
    const char *contract; /* NULL: the op's default */
    const char *backend;  /* "host", "cuda" or "hip" */
    const char *archs;    /* "sm_90 sm_100"; empty: all of the backend's */

    const char *in_place;     /* "d_logits=logits": the output is given that input's buffer */
    const char *overwrites;   /* other inputs whose contents it destroys */
    const char *unrepeatable; /* outputs whose bits may differ from launch to launch */

    /* Optional and untimed. It may look at shapes, strides and params, but the inputs' contents will change. */
    ug_status (*prepare)(ug_call *call);

    /* A launch is forward then backward (NULL if the op has none), or else the one fused call. */
    ug_status (*forward)(ug_call *call);
    ug_status (*backward)(ug_call *call);
    ug_status (*fused)(ug_call *call);

    /* Optional: frees `state`. Called whenever prepare returned UG_OK. */
    void (*finish)(ug_call *call);

    /* Optional and untimed, for an adapter's own work. `before` precedes every launch, and `after` follows each whose
     * outputs will be looked at. */
    ug_status (*before)(ug_call *call);
    ug_status (*after)(ug_call *call);

    const char *views; /* "d_residual=d_x": the first output is given the second's buffer, so one write serves both */
} ug_kernel;

struct ug_op;

typedef struct ug_plugin {
    uint32_t size; /* sizeof(ug_plugin) */
    uint32_t abi;  /* UG_ABI */
    const char *name;
    const char *commit;   /* optional, with "-dirty" after it if the tree had changes; stored with each run */
    const char *compiler; /* optional; stored with each run */
    const ug_kernel *const *kernels; /* ends with NULL; optional */
    const struct ug_op *const *ops;  /* ends with NULL; optional (ulpgate/op.h) */
} ug_plugin;

__attribute__((visibility("default"))) const ug_plugin *ug_plugin_entry(void);

#ifdef __cplusplus
}
#endif
#endif

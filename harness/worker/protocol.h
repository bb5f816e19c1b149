/* What a parent and its worker say to each other. Both are the same build, so messages are plain structs on a socket
 * that keeps their boundaries. Tensors travel in memory files, whose descriptors go with a job.
 *
 * A worker knows nothing of ops: a job spells out every tensor and param. */
#ifndef UG_WORKER_PROTOCOL_H
#define UG_WORKER_PROTOCOL_H

#include "core/base.h"
#include "device/device.h"

#include <ulpgate/kernel.h>
#include <ulpgate/op.h>

#include <stdio.h>

enum { UG_WORKER_SOCKET = 3, UG_NAME_SIZE = 64, UG_LIST_SIZE = 512, UG_MOST_SAMPLES = 1000 };

/* Copies as much as fits. NULL is the empty string. */
void ug_set_text(char *array, size_t room, const char *text);
#define UG_SET_TEXT(array, text) ug_set_text((array), sizeof(array), (text))

typedef struct ug_plugin_info {
    char name[UG_NAME_SIZE];
    char commit[UG_NAME_SIZE];
    char compiler[UG_LIST_SIZE];
    bool has_ops;
} ug_plugin_info;

/* The declarations of a ug_kernel. */
typedef struct ug_kernel_info {
    int plugin;
    uint32_t flags;
    uint16_t forward_only, fused;
    char op[UG_NAME_SIZE], name[UG_NAME_SIZE], contract[UG_NAME_SIZE], backend[UG_NAME_SIZE];
    char archs[UG_LIST_SIZE], in_place[UG_LIST_SIZE], overwrites[UG_LIST_SIZE], unrepeatable[UG_LIST_SIZE];
    char views[UG_LIST_SIZE];
} ug_kernel_info;

typedef struct ug_job_tensor {
    char name[UG_NAME_SIZE];
    ug_tensor shape; /* with no data */
    int64_t pitch;   /* in elements */
    int64_t offset;  /* in its memory file, where it is dense */
    ug_role role;
    bool input;
    bool overwritten;  /* an input that the kernel may destroy */
    bool unrepeatable; /* an output */
    int home;          /* the tensor whose buffer it uses: itself, an input, or the output that it is a view of */
    bool optional;
    bool absent;       /* from this case: it gets no buffer */
    bool seeds;        /* an input: the decoys' in its place must change the outputs */
    int64_t untouched; /* the last elements of an output, whole rows, which the real inputs must leave alone */
} ug_job_tensor;

typedef struct ug_job {
    int kernel; /* in the order in which the worker listed them */
    ug_method method;
    uint64_t seed;
    ug_dtype dtype;
    bool dense;
    int num_tensors, num_params;
    ug_job_tensor tensors[UG_MAX_TENSORS];
    struct ug_job_param {
        char name[UG_NAME_SIZE], choice[UG_NAME_SIZE];
        double number;
        ug_param_kind kind;
        bool at_default;
        bool linked; /* the tensors say all that it does */
    } params[UG_MAX_PARAMS];
} ug_job;

/* Decoys are other inputs, for the first launch. */
enum { UG_INPUT_FILE, UG_DECOY_FILE, UG_OUTPUT_FILE, UG_NUM_FILES };

typedef struct ug_timings {
    int count, discarded;
    char stop_rule[UG_NAME_SIZE];
    double busy_ns;
    int64_t launches;
    ug_timing samples[UG_MOST_SAMPLES];
} ug_timings;

typedef enum ug_ending {
    UG_RAN,        /* the outputs are in their file; `faults` may still hold something */
    UG_NOT_RUN,    /* declined, or too large */
    UG_GAVE_UP,    /* the kernel failed, or ran out of memory after a fault */
    UG_CRASHED,    /* the worker, or the device's context, is lost */
    UG_TIMED_OUT,  /* likewise */
    UG_INTERRUPTED /* by the user */
} ug_ending;

typedef struct ug_outcome {
    ug_ending ending;
    char faults[8192];                /* why it did not run, or what the checks found: a line each */
    char warnings[1024];              /* a line each */
    char checks[UG_LIST_SIZE];        /* those that were applied */
    char failed_checks[UG_LIST_SIZE]; /* a line each */
    bool trespassed;                  /* it wrote in a guard */
    bool exhausted;                   /* an allocator of its own ran out of memory */
    bool saved;                       /* the outputs reached their file, whatever came after */
    bool same_as_decoy;               /* every output had the same bits for the decoys */
    int64_t peak_bytes;
    double worker_seconds; /* of wall time, which the client adds; the next two are parts of it, or 0 if not reached */
    double warmup_seconds, sampling_seconds;
    ug_timings timings;
} ug_outcome;

/* NaN where not measured. */
typedef struct ug_ceilings {
    double copy_bytes_per_s, gemm_flops_per_s, empty_launch_ns;
} ug_ceilings;

typedef struct ug_request {
    enum {
        UG_ASK_JOB,
        UG_ASK_CEILINGS,
        UG_ASK_TRAINING,
        UG_ASK_HOLD,   /* set a job up and keep it, for ... */
        UG_ASK_ROUND,  /* ... a few samples at a time, until ... */
        UG_ASK_RELEASE /* ... this; neither comes with files */
    } kind;
    ug_job job;
    int samples; /* of a round */
} ug_request;

/* A worker starts by sending each plugin and its kernels, then its device; or a refusal. */
typedef struct ug_reply {
    enum ug_reply_kind {
        UG_SAY_PLUGIN,
        UG_SAY_KERNEL,
        UG_SAY_DEVICE,
        UG_SAY_REFUSAL,
        UG_SAY_STEP,  /* it is starting on something: the timeout starts again */
        UG_SAY_CHORE, /* the same for work of the harness's own, which the kernel's timeout does not limit */
        UG_SAY_OUTCOME,
        UG_SAY_CEILINGS
    } kind;
    union {
        ug_plugin_info plugin;
        ug_kernel_info kernel;
        ug_device_info device;
        ug_error refusal;
        char step[UG_LIST_SIZE];
        ug_outcome outcome;
        ug_ceilings ceilings;
    };
} ug_reply;

/* `files` is NULL, or UG_NUM_FILES descriptors. Receiving gives the size of the message, or 0 at the end. */
bool ug_send(int socket, const void *message, size_t bytes, const int *files);
size_t ug_receive(int socket, void *message, size_t room, int *files);

/* The worker's side. */
void ug_say(enum ug_reply_kind kind, const void *body, size_t bytes);
void ug_say_step(const char *step);
void ug_say_chore(const char *chore);

/* Adds a line to text in an array, unless it is there already. */
void ug_add_line(char *text, size_t room, const char *format, ...) UG_PRINTF(3);
#define UG_ADD_LINE(array, ...) ug_add_line((array), sizeof(array), __VA_ARGS__)

/* The bytes that a job's buffers take on the device, the kernel's scratch aside. */
int64_t ug_job_bytes(const ug_job *job);

#endif

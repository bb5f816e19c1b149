/* One kernel set up on one case: its buffers, and the ug_call through which it sees them. */
#ifndef UG_WORKER_BENCH_H
#define UG_WORKER_BENCH_H

#include "worker/protocol.h"
#include "worker/scratch.h"

#include <ulpgate/kernel.h>

/* The first is NaN in every float format, and -1. The second is a large finite number in each, which a maximum does not
 * skip. Inputs' guards hold the poison, so that reading them spoils a result; all other guards hold a third byte, so
 * that copying one guard to another shows. */
enum { UG_POISON = 0xFF, UG_OTHER_POISON = 0x7B, UG_GUARD_BYTE = 0xA5 };

typedef struct ug_slot {
    ug_buffer buffer;     /* unless the tensor is at home in another's */
    ug_buffer pristine;   /* of an input that is overwritten */
    uint64_t fingerprint; /* of an input as it was loaded */
    DLTensor view;
    int64_t shape[UG_MAX_RANK], strides[UG_MAX_RANK];
} ug_slot;

typedef struct ug_bench {
    ug_call call; /* first, so that a call leads to its bench */
    const ug_device *device;
    const ug_kernel *kernel;
    const ug_job *job;
    enum { UG_ALONE, UG_IN_MODEL, UG_FORWARD_IN_MODEL /* with no backward to follow */ } use;
    ug_slot slots[UG_MAX_TENSORS];
    ug_scratch scratch;
    int poison;
    uint64_t launches;
    ug_status status; /* the first that was not UG_OK; later passes are then skipped */
    ug_error why;
} ug_bench;

/* False if the buffers do not fit. Either way it must be closed. */
bool ug_bench_open(ug_bench *bench, const ug_device *device, const ug_kernel *kernel, const ug_job *job);
void ug_bench_close(ug_bench *bench);

/* On memory that stays the caller's, who makes the launches too. It is not to be closed. */
void ug_bench_borrow(ug_bench *bench, const ug_device *device, const ug_kernel *kernel, const ug_job *job,
                     char *const memory[UG_MAX_TENSORS]);

void ug_bench_prepare(ug_bench *bench);
ug_region ug_bench_region(const ug_bench *bench, int tensor);
ug_region ug_bench_part(const ug_bench *bench, int tensor, bool untouched); /* that part, or the rest; may be empty */

/* To and from a memory file. */
void ug_bench_load_input(ug_bench *bench, int tensor, char *file);
void ug_bench_load_inputs(ug_bench *bench, char *file);
void ug_bench_save_outputs(const ug_bench *bench, char *file);

/* Before each launch: restores what the kernel overwrites, and poisons outputs, scratch and guards. */
void ug_bench_reset(ug_bench *bench, int poison);
ug_launch ug_bench_launch(ug_bench *bench);
void ug_bench_collect(ug_bench *bench); /* after a launch, and before its outputs are read */

/* Of the last launch: scratch, and the outputs that have buffers of their own. */
int64_t ug_bench_peak_bytes(const ug_bench *bench);

#endif

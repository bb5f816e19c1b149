/* The allocator that kernels are given. It counts bytes exactly, and keeps every block for the whole job: later
 * launches get the blocks of the first, so they neither wait for the device nor leave a captured graph dangling. */
#ifndef UG_WORKER_SCRATCH_H
#define UG_WORKER_SCRATCH_H

#include "worker/buffer.h"

typedef struct ug_block {
    ug_buffer buffer;
    bool taken;
    bool lasting; /* taken outside a launch, so it keeps its contents */
} ug_block;

typedef struct ug_scratch {
    const ug_device *device;
    ug_block *blocks;
    int64_t count;
    bool in_launch;
    int64_t live_bytes, peak_bytes;
    int64_t refused_bytes; /* of the last request that found no room, in this call of the kernel */
} ug_scratch;

/* A block that is new is filled with `poison`. */
void *ug_scratch_take(ug_scratch *scratch, int64_t bytes, int poison, int guard_byte);
bool ug_scratch_give_back(ug_scratch *scratch, const void *memory); /* false if it was not taken */

/* Takes back and poisons all that launches took, and starts the peak anew. */
void ug_scratch_reset(ug_scratch *scratch, int poison);
void ug_scratch_free(ug_scratch *scratch);

#endif

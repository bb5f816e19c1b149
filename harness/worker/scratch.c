#include "worker/scratch.h"

#include <stdlib.h>

static ug_block *idle_block(ug_scratch *scratch, int64_t bytes)
{
    for (ug_block *block = scratch->blocks; block && block < scratch->blocks + scratch->count; block++)
        if (!block->taken && block->buffer.contents.row_bytes == bytes)
            return block;
    return NULL;
}

void *ug_scratch_take(ug_scratch *scratch, int64_t bytes, int poison, int guard_byte)
{
    ug_block *block = idle_block(scratch, bytes);
    if (!block) {
        ug_buffer buffer = {0};
        if (!ug_buffer_allocate(scratch->device, &buffer, ug_flat_region(NULL, bytes))) {
            scratch->refused_bytes = bytes;
            return NULL;
        }
        scratch->device->fill(buffer.contents, poison);
        ug_buffer_guard(scratch->device, &buffer, guard_byte);
        block = UG_PUSH(scratch->blocks, scratch->count);
        block->buffer = buffer;
    }
    block->taken = true;
    block->lasting = !scratch->in_launch;
    scratch->live_bytes += bytes;
    scratch->peak_bytes = UG_MAX(scratch->peak_bytes, scratch->live_bytes);
    return block->buffer.contents.data;
}

static void take_back(ug_scratch *scratch, ug_block *block)
{
    scratch->live_bytes -= block->taken ? block->buffer.contents.row_bytes : 0;
    block->taken = block->lasting = false;
}

bool ug_scratch_give_back(ug_scratch *scratch, const void *memory)
{
    for (int64_t i = 0; i < scratch->count; i++) {
        if (scratch->blocks[i].taken && scratch->blocks[i].buffer.contents.data == memory) {
            take_back(scratch, &scratch->blocks[i]);
            return true;
        }
    }
    return false;
}

void ug_scratch_reset(ug_scratch *scratch, int poison)
{
    for (int64_t i = 0; i < scratch->count; i++) {
        if (!scratch->blocks[i].lasting) {
            take_back(scratch, &scratch->blocks[i]);
            scratch->device->fill(scratch->blocks[i].buffer.contents, poison);
        }
    }
    scratch->peak_bytes = scratch->live_bytes;
}

void ug_scratch_free(ug_scratch *scratch)
{
    for (int64_t i = 0; i < scratch->count; i++)
        ug_buffer_release(scratch->device, &scratch->blocks[i].buffer);
    free(scratch->blocks);
    *scratch = (ug_scratch){0};
}

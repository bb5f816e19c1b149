#include "worker/buffer.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { BAND = 16 << 10 }; /* a multiple of the alignment that kernels are promised */
enum { BEFORE, AFTER, BETWEEN, NUM_GUARDS };

static int64_t extent(ug_region contents)
{
    return (contents.rows - 1) * contents.pitch + contents.row_bytes;
}

static ug_region guard_of(const ug_buffer *buffer, int which)
{
    const ug_region c = buffer->contents;
    if (which == BETWEEN)
        return (ug_region){c.data + c.row_bytes, c.rows - 1, c.pitch - c.row_bytes, c.pitch};
    return ug_flat_region(which == BEFORE ? c.data - BAND : c.data + extent(c), BAND);
}

static int num_guards(const ug_buffer *buffer)
{
    return ug_region_is_flat(buffer->contents) ? BETWEEN : NUM_GUARDS;
}

bool ug_buffer_allocate(const ug_device *device, ug_buffer *buffer, ug_region layout)
{
    char *memory = device->allocate(BAND + extent(layout) + BAND);
    if (memory) {
        buffer->contents = layout;
        buffer->contents.data = memory + BAND;
    }
    return memory != NULL;
}

void ug_buffer_release(const ug_device *device, ug_buffer *buffer)
{
    if (buffer->contents.data)
        device->release(buffer->contents.data - BAND);
    *buffer = (ug_buffer){0};
}

void ug_buffer_guard(const ug_device *device, ug_buffer *buffer, int byte)
{
    buffer->guard_byte = byte;
    for (int which = 0; which < num_guards(buffer); which++)
        device->fill(guard_of(buffer, which), byte);
}

int ug_buffer_probes(const ug_buffer *buffer, ug_probe *probes)
{
    for (int which = 0; which < num_guards(buffer); which++)
        probes[which] = (ug_probe){guard_of(buffer, which), buffer->guard_byte};
    return num_guards(buffer);
}

/* The offset of the first byte that is not `byte`, counting the region as dense; or -1. */
static int64_t first_change(const ug_device *device, ug_region guard, int byte)
{
    const int64_t bytes = guard.rows * guard.row_bytes;
    unsigned char *copy = ug_alloc((size_t)bytes, 1);
    device->copy((ug_region){(char *)copy, guard.rows, guard.row_bytes, guard.row_bytes}, guard);
    unsigned char changes = 0;
    for (int64_t at = 0; at < bytes; at++)
        changes |= copy[at] ^ (unsigned char)byte;
    int64_t first = changes ? 0 : -1;
    while (changes && copy[first] == byte)
        first++;
    free(copy);
    return first;
}

bool ug_buffer_breached(const ug_device *device, const ug_buffer *buffer, ug_label *where)
{
    for (int which = 0; which < num_guards(buffer); which++) {
        const ug_region guard = guard_of(buffer, which);
        const long long at = first_change(device, guard, buffer->guard_byte);
        if (at < 0)
            continue;
        if (which == BEFORE)
            snprintf(where->text, sizeof where->text, "%lld bytes before the start of", BAND - at);
        else if (which == AFTER)
            snprintf(where->text, sizeof where->text, "at byte %lld past the end of", at);
        else
            snprintf(where->text, sizeof where->text, "in the padding after row %lld of", at / guard.row_bytes);
        return true;
    }
    return false;
}

void ug_buffer_shield(const ug_device *device, const ug_buffer *buffer, bool on)
{
    for (int which = BEFORE; which <= AFTER && buffer->contents.data && !device->info.gpu; which++) {
#ifdef __SANITIZE_ADDRESS__
        (on ? __asan_poison_memory_region : __asan_unpoison_memory_region)(guard_of(buffer, which).data, BAND);
#else
        (void)on;
#endif
    }
}

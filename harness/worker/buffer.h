/* Device memory between guard bands. The padding between rows is guarded too. */
#ifndef UG_WORKER_BUFFER_H
#define UG_WORKER_BUFFER_H

#include "core/base.h"
#include "device/device.h"

/* All zeros is a released one. */
typedef struct ug_buffer {
    ug_region contents;
    int guard_byte;
} ug_buffer;

/* `layout` gives the sizes. False if there is no room. */
bool ug_buffer_allocate(const ug_device *device, ug_buffer *buffer, ug_region layout);
void ug_buffer_release(const ug_device *device, ug_buffer *buffer);

void ug_buffer_guard(const ug_device *device, ug_buffer *buffer, int byte);

/* Writes a probe for each guard, and gives their number. */
enum { UG_MOST_GUARDS = 3 };
int ug_buffer_probes(const ug_buffer *buffer, ug_probe *probes);

/* If the guards have changed, says where: "12 bytes past the end of". */
bool ug_buffer_breached(const ug_device *device, const ug_buffer *buffer, ug_label *where);

/* In a build under AddressSanitizer, makes even a read of a host buffer's bands an error, or lifts that. */
void ug_buffer_shield(const ug_device *device, const ug_buffer *buffer, bool on);

#endif

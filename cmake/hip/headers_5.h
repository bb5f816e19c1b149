/* Included first where HIP 5's headers, such as Debian 12's, meet a newer clang and device library. */
#pragma once

#define __AMDGCN_WAVEFRONT_SIZE 64 /* true of gfx9, which is all that this pairing is configured for */
#include <hip/hip_runtime.h>

/* The headers' barriers call this, which the device library has since dropped. */
extern "C" __device__ inline void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order, __memory_scope scope)
{
    if (scope == __memory_scope_work_group)
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    else
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}

/* Names from later releases. This runtime refuses the attribute, as it does any that it does not know. */
#define hipEventDisableSystemFence hipEventReleaseToDevice
#define hipDeviceAttributeWallClockRate hipDeviceAttributeAmdSpecificEnd
#define wall_clock64 __builtin_amdgcn_s_memrealtime

/* For a portable kernel that only casts to OCP's FP8: the GPU's own instruction, where it has one. */
#pragma once

#include "quantizers/casts.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
#include "quantizers/hardware_casts.h"
#endif

namespace quantizers
{

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
using NativeCasts = HopperCasts;
#else
using NativeCasts = SoftwareCasts;
#endif

} // namespace quantizers

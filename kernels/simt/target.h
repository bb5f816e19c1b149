/* Picks the primitives for this compiler. SIMT_HIP comes first, since nvcc can compile HIP too. */
#pragma once

#if defined(SIMT_HIP)
#define SIMT_ON_GPU
#include "simt/target_hip.h"

#include "simt/bits_plain.h"
#elif defined(__CUDACC__)
#define SIMT_ON_GPU
#include "simt/bits_cuda.h"
#include "simt/target_cuda.h"
#else
#include "simt/target_host.h"

#include "simt/bits_plain.h"
#endif

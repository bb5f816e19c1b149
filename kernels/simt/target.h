/* The only place that asks which compiler this is. */
#pragma once

#ifdef __CUDACC__
#include "simt/bits_cuda.h"
#include "simt/target_cuda.h"
#else
#include "simt/bits_host.h"
#include "simt/target_host.h"
#endif

/* The only place that asks which compiler this is. */
#pragma once

#ifdef __CUDACC__
#include "simt/target_cuda.h"
#else
#include "simt/target_host.h"
#endif

/* What the files of the CUDA backend share. */
#pragma once

#include "device/device.h"

#include <cuda_runtime.h>

#include <string>

namespace backend
{

extern cudaStream_t stream;

/* Keeps the first failure for `wait`. */
bool check(cudaError_t status, const char *call);
#define CHECK(call) backend::check(call, #call)

bool wait(ug_error *error);

/* A library of the toolkit, from the loader's path or the toolkit's usual folders; nullptr if it is in none. */
void *open_toolkit_library(const char *name);

/* transfer.cu. False if it leaves the copy to the caller: a small one, or one that is not to or from pageable memory.
 */
bool transfer(char *to, const char *from, int64_t bytes);

/* timer.cu */
void open_timer(const cudaDeviceProp &properties);
void evict_cache();
void do_nothing();
bool time_span(ug_launch launch, ug_timing *timing, ug_error *error);

/* trace.cu */
bool can_trace();
void count_time(bool on);
bool time_trace(ug_launch launch, ug_timing *timing, ug_error *error);

/* squares.cu */
double sum_squares(const ug_tensor *tensor);

/* blas.cu */
bool gemm(int n, const void *a, const void *b, void *c);

} // namespace backend

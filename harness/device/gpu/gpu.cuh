/* What the files of a GPU backend share. This folder is compiled once for CUDA and once for HIP, each time with the
 * folder of that name, whose platform.cuh spells the runtime's names: GPU(Malloc) is cudaMalloc or hipMalloc. */
#pragma once

#include "platform.cuh"

#include "device/device.h"
#include "device/mismatch.h"

#include <dlfcn.h>

#include <string>
#include <type_traits>

namespace backend
{

using Status = GPU(Error_t);

extern GPU(Stream_t) stream;

/* Keeps the first failure for `wait`. */
bool check(Status status, const char *call);
#define SPELLED(call) #call
#define CHECK(call) backend::check(call, SPELLED(call))

bool wait(ug_error *error);

/* Not by <<<>>>, whose failure HIP before 7.0 forgets at the next call that succeeds. */
template <class... Params>
void queue(void (*kernel)(Params...), unsigned blocks, unsigned threads, std::type_identity_t<Params>... params)
{
    void *pointers[] = {(void *)&params..., nullptr};
    check(GPU(LaunchKernel)(reinterpret_cast<const void *>(kernel), blocks, threads, pointers, 0, stream), "a launch");
}

/* Puts a kernel on the device now, and not at its first launch. */
template <class... Params>
Status preload(void (*kernel)(Params...))
{
    GPU(FuncAttributes) attributes;
    return GPU(FuncGetAttributes)(&attributes, reinterpret_cast<const void *>(kernel));
}

template <typename Function>
bool find(void *library, const char *name, Function &function)
{
    function = library ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
    return function != nullptr;
}

/* transfer.cu. False if it leaves the copy to the caller: a small one, or one that is not to or from pageable memory.
 */
bool transfer(char *to, const char *from, int64_t bytes);

/* timer.cu */
void open_timer(const Properties &properties);
void evict_cache();
void do_nothing();
bool time_span(ug_launch launch, ug_timing *timing, ug_error *error);

/* trace.cu */
struct Activity {
    uint64_t start, end; /* in ns */
    uint64_t call;       /* rises with the order of the calls that queued the work */
};

void note_activity(Activity activity, const char *kernel_name); /* from any thread; a copy or fill has no name */
bool can_trace();
void count_time(bool on);
bool time_trace(ug_launch launch, ug_timing *timing, ug_error *error);

/* squares.cu */
double sum_squares(const ug_tensor *tensor);

/* The rest is each platform's own. */

/* Fills in all of `info` that the platforms tell in different ways, or says why this build cannot use the GPU. */
bool open_platform(Properties &properties, ug_device_info &info, ug_error *error);
bool is_pageable(const void *memory);
size_t cache_bytes(const Properties &properties); /* of the last level */
void release_cache();                             /* from lines that a kernel has pinned in it */
double ticks_per_ns();                            /* of steady_ticks; NaN if unknown */

/* A library of the toolkit, from the loader's path or the toolkit's usual folders; nullptr if it is in none. */
void *open_toolkit_library(const std::string &file);

bool gemm(int n, const void *a, const void *b, void *c);

/* Between the last two, all work on the device goes to note_activity. It has finished before the last is called. */
bool open_tracer();
int start_tracer(); /* the profiler's status: 0 if it started */
bool stop_tracer(); /* false if records may be missing */

} // namespace backend

/* As much of the binary interface of libroctracer64.so.4 as the tracer uses, so a build needs no header. */
#pragma once

#include <cstddef>
#include <cstdint>

namespace roctracer
{

enum Domain : uint32_t { device_work = 2, runtime_calls = 3 };
enum Op : uint32_t { kernel = 0, copy_or_fill = 1, barrier = 2 };

struct Record {
    uint32_t domain, kind, op;
    uint64_t call, start_ns, end_ns;
    int device;
    uint64_t queue;
    const char *kernel_name; /* of a kernel; another op keeps its size here */
};

struct Pool {
    uint32_t mode;
    size_t bytes;
    void *allocator, *allocator_context;
    void (*take)(const char *begin, const char *end, void *context);
    void *context;
};

using OnCall = void (*)(uint32_t domain, uint32_t call, const void *arguments, void *context);

} // namespace roctracer

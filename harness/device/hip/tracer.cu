/* roctracer's activity records. The library is loaded at run time, so a machine without it loses only this. */
#include "device/gpu/gpu.cuh"
#include "device/hip/roctracer.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>

extern "C" __global__ void ulpgate_end_marker()
{
}

namespace backend
{
namespace
{

using roctracer::Record;

struct {
    int (*open_pool)(const roctracer::Pool *, void **pool);
    int (*watch)(uint32_t domain, roctracer::OnCall, void *context);
    int (*unwatch)(uint32_t domain);
    int (*enable)(uint32_t domain, void *pool);
    int (*disable)(uint32_t domain);
    int (*flush)(void *pool);
    int (*next_record)(const Record *, const Record **);
} library;

void *pool;
std::atomic<bool> ended;

void take_records(const char *begin, const char *end, void *)
{
    for (auto record = reinterpret_cast<const Record *>(begin); record < reinterpret_cast<const Record *>(end);) {
        const char *name = record->op == roctracer::kernel ? record->kernel_name : nullptr;
        if (name && strstr(name, "ulpgate_end_marker"))
            ended = true;
        else if (record->domain == roctracer::device_work && record->op != roctracer::barrier)
            note_activity({record->start_ns, record->end_ns, record->call}, name);
        if (library.next_record(record, &record) != 0)
            break;
    }
}

} // namespace

bool open_tracer()
{
    void *file = open_toolkit_library("libroctracer64.so.4");
    const roctracer::Pool wanted = {.bytes = 1 << 20, .take = take_records};
    return find(file, "roctracer_open_pool_expl", library.open_pool) &&
           find(file, "roctracer_enable_domain_callback", library.watch) &&
           find(file, "roctracer_disable_domain_callback", library.unwatch) &&
           find(file, "roctracer_enable_domain_activity_expl", library.enable) &&
           find(file, "roctracer_disable_domain_activity", library.disable) &&
           find(file, "roctracer_flush_activity_expl", library.flush) &&
           find(file, "roctracer_next_record", library.next_record) && library.open_pool(&wanted, &pool) == 0;
}

/* Calls are numbered only while something watches them. */
int start_tracer()
{
    const roctracer::OnCall ignore = [](uint32_t, uint32_t, const void *, void *) {};
    const int status = library.watch(roctracer::runtime_calls, ignore, nullptr);
    return status ? status : library.enable(roctracer::device_work, pool);
}

/* A thread of the runtime reports finished work in its own time, perhaps after a wait has returned. So this listens
 * until it hears of a kernel that was queued after all else had finished. */
bool stop_tracer()
{
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    ended = false;
    queue(ulpgate_end_marker, 1, 1);
    const bool ran = CHECK(hipDeviceSynchronize());
    while (library.flush(pool) == 0 && ran && !ended && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    library.disable(roctracer::device_work);
    library.unwatch(roctracer::runtime_calls);
    return ended;
}

} // namespace backend

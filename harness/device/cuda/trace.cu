/* CUPTI's activity records: every kernel, copy and fill of the process, on any stream and from any thread. The library
 * is loaded at run time, so a machine without it loses only this. */
#include "cuda.cuh"

#include <cupti.h>
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <vector>

/* Launched between the passes, so that records can be told apart by the order of the calls that made them. */
extern "C" __global__ void ulpgate_pass_marker()
{
}

/* Likewise where counting stops, and where it starts again. */
extern "C" __global__ void ulpgate_count_marker()
{
}

namespace backend
{
namespace
{

struct {
    decltype(&cuptiActivityRegisterCallbacks) register_callbacks;
    decltype(&cuptiActivityEnable) enable;
    decltype(&cuptiActivityDisable) disable;
    decltype(&cuptiActivityFlushAll) flush;
    decltype(&cuptiActivityGetNextRecord) next_record;
} cupti;

constexpr CUpti_ActivityKind KINDS[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                        CUPTI_ACTIVITY_KIND_MEMSET};

struct Activity {
    uint64_t start, end;
    uint32_t call;
};

std::mutex lock; /* CUPTI may deliver from a thread of its own */
std::vector<Activity> activities;
uint32_t marker_call;
std::vector<uint32_t> switch_calls; /* of the count markers */
bool tracing, counting;
size_t num_switches;

void CUPTIAPI give_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records)
{
    *bytes = 1 << 20;
    *buffer = static_cast<uint8_t *>(malloc(*bytes));
    *most_records = 0;
}

template <typename Record>
void keep(const CUpti_Activity *activity)
{
    const auto *record = reinterpret_cast<const Record *>(activity);
    activities.push_back({record->start, record->end, record->correlationId});
}

/* The fields read here have kept their places in every later version of these records. */
void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid_bytes)
{
    const std::lock_guard guard(lock);
    for (CUpti_Activity *activity = nullptr; cupti.next_record(buffer, valid_bytes, &activity) == CUPTI_SUCCESS;) {
        const auto *kernel = reinterpret_cast<const CUpti_ActivityKernel9 *>(activity);
        if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
            keep<CUpti_ActivityMemcpy5>(activity);
        else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET)
            keep<CUpti_ActivityMemset4>(activity);
        else if (activity->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            continue;
        else if (kernel->name && strcmp(kernel->name, "ulpgate_pass_marker") == 0)
            marker_call = kernel->correlationId;
        else if (kernel->name && strcmp(kernel->name, "ulpgate_count_marker") == 0)
            switch_calls.push_back(kernel->correlationId);
        else
            keep<CUpti_ActivityKernel9>(activity);
    }
    free(buffer);
}

void drop_uncounted()
{
    std::sort(switch_calls.begin(), switch_calls.end());
    const auto uncounted = [](Activity a) {
        return (std::upper_bound(switch_calls.begin(), switch_calls.end(), a.call) - switch_calls.begin()) % 2 == 1;
    };
    activities.erase(std::remove_if(activities.begin(), activities.end(), uncounted), activities.end());
}

/* The length of the union of the intervals, sorted by start, of the calls before `end_call`. */
double busy_ns(uint32_t end_call)
{
    uint64_t busy = 0, reached = 0;
    for (const Activity &a : activities) {
        if (a.call < end_call && a.end > reached) {
            busy += a.end - std::max(a.start, reached);
            reached = a.end;
        }
    }
    return double(busy);
}

template <typename Function>
bool find(void *library, const char *name, Function &function)
{
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
}

bool open_tracer()
{
    void *library = open_toolkit_library("cupti");
    return library && find(library, "cuptiActivityRegisterCallbacks", cupti.register_callbacks) &&
           find(library, "cuptiActivityEnable", cupti.enable) && find(library, "cuptiActivityDisable", cupti.disable) &&
           find(library, "cuptiActivityFlushAll", cupti.flush) &&
           find(library, "cuptiActivityGetNextRecord", cupti.next_record);
}

} // namespace

bool can_trace()
{
    static const bool opened = open_tracer();
    return opened;
}

void count_time(bool on)
{
    if (tracing && on != counting) {
        ulpgate_count_marker<<<1, 1, 0, stream>>>();
        num_switches++;
    }
    counting = on;
}

bool time_trace(ug_launch launch, ug_timing *timing, ug_error *error)
{
    if (!can_trace())
        return ug_fail(error, "CUPTI was not found");
    evict_cache();
    if (!wait(error))
        return false;
    CUptiResult status = cupti.register_callbacks(give_buffer, take_buffer);
    for (const CUpti_ActivityKind kind : KINDS)
        status = status == CUPTI_SUCCESS ? cupti.enable(kind) : status;

    tracing = counting = true;
    num_switches = 0;
    launch.first(launch.context);
    if (launch.second) {
        ulpgate_pass_marker<<<1, 1, 0, stream>>>();
        launch.second(launch.context);
    }
    tracing = false;
    const bool ran = wait(error);
    for (const CUpti_ActivityKind kind : KINDS)
        cupti.disable(kind);
    cupti.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);

    const std::lock_guard guard(lock);
    drop_uncounted();
    const bool traced = status == CUPTI_SUCCESS && !activities.empty() && switch_calls.size() == num_switches;
    if (traced) {
        std::sort(activities.begin(), activities.end(), [](Activity a, Activity b) { return a.start < b.start; });
        const auto last = std::max_element(activities.begin(), activities.end(),
                                           [](Activity a, Activity b) { return a.end < b.end; });
        const double ns = busy_ns(UINT32_MAX), first_ns = launch.second ? busy_ns(marker_call) : NAN;
        *timing = {
            ns, first_ns, ns - first_ns, double(last->end - activities[0].start), NAN, int64_t(activities.size())};
    }
    activities.clear();
    switch_calls.clear();
    return ran && (traced || ug_fail(error, "CUPTI recorded no work on the device (status %d)", int(status)));
}

} // namespace backend

/* Times from the profiler's records: every kernel, copy and fill of the process, on any stream and from any thread. */
#include "device/gpu/gpu.cuh"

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

std::mutex lock; /* a profiler may deliver from a thread of its own */
std::vector<Activity> activities;
uint64_t marker_call;
std::vector<uint64_t> switch_calls; /* of the count markers */
bool tracing, counting;
size_t num_switches;

void drop_uncounted()
{
    std::sort(switch_calls.begin(), switch_calls.end());
    const auto uncounted = [](Activity a) {
        return (std::upper_bound(switch_calls.begin(), switch_calls.end(), a.call) - switch_calls.begin()) % 2 == 1;
    };
    activities.erase(std::remove_if(activities.begin(), activities.end(), uncounted), activities.end());
}

/* The length of the union of the intervals, sorted by start, of the calls before `end_call`. */
double busy_ns(uint64_t end_call)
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

} // namespace

void note_activity(Activity activity, const char *kernel_name)
{
    const std::lock_guard guard(lock);
    if (kernel_name && strstr(kernel_name, "ulpgate_pass_marker"))
        marker_call = activity.call;
    else if (kernel_name && strstr(kernel_name, "ulpgate_count_marker"))
        switch_calls.push_back(activity.call);
    else
        activities.push_back(activity);
}

bool can_trace()
{
    static const bool opened = open_tracer();
    return opened;
}

void count_time(bool on)
{
    if (tracing && on != counting) {
        queue(ulpgate_count_marker, 1, 1);
        num_switches++;
    }
    counting = on;
}

bool time_trace(ug_launch launch, ug_timing *timing, ug_error *error)
{
    if (!can_trace())
        return ug_fail(error, "%s was not found", tracer_name);
    evict_cache();
    if (!wait(error))
        return false;
    const int status = start_tracer();

    tracing = counting = true;
    num_switches = 0;
    launch.first(launch.context);
    if (launch.second) {
        queue(ulpgate_pass_marker, 1, 1);
        launch.second(launch.context);
    }
    tracing = false;
    const bool ran = wait(error);
    const bool whole = stop_tracer();

    const std::lock_guard guard(lock);
    drop_uncounted();
    const bool traced = status == 0 && whole && !activities.empty() && switch_calls.size() == num_switches;
    if (traced) {
        std::sort(activities.begin(), activities.end(), [](Activity a, Activity b) { return a.start < b.start; });
        const auto last = std::max_element(activities.begin(), activities.end(),
                                           [](Activity a, Activity b) { return a.end < b.end; });
        const double ns = busy_ns(UINT64_MAX), first_ns = launch.second ? busy_ns(marker_call) : NAN;
        *timing = {
            ns, first_ns, ns - first_ns, double(last->end - activities[0].start), NAN, int64_t(activities.size())};
    }
    activities.clear();
    switch_calls.clear();
    return ran &&
           (traced || ug_fail(error, "%s recorded no work on the device, or not all (status %d)", tracer_name, status));
}

} // namespace backend

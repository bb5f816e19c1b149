/* Stands in for libroctracer64.so.4 on an NVIDIA GPU: the functions that ulpgate calls, fed by CUPTI. */
#include "device/hip/roctracer.h"

#include <cstdlib>
#include <cupti.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

using namespace roctracer;

namespace
{

constexpr CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                        CUPTI_ACTIVITY_KIND_MEMSET};
Pool pool;
bool numbers_calls;

template <class From>
void pass_on(const CUpti_Activity *activity, Op op, const char *name = nullptr)
{
    const auto *from = reinterpret_cast<const From *>(activity);
    const Record record = {device_work, 0, op,  numbers_calls ? from->correlationId : 0, from->start, from->end,
                           0,           0, name};
    pool.take(reinterpret_cast<const char *>(&record), reinterpret_cast<const char *>(&record + 1), pool.context);
}

void give_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records)
{
    *bytes = pool.bytes;
    *buffer = static_cast<uint8_t *>(malloc(*bytes));
    *most_records = 0;
}

void take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t bytes)
{
    for (CUpti_Activity *activity = nullptr; cuptiActivityGetNextRecord(buffer, bytes, &activity) == CUPTI_SUCCESS;) {
        if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
            pass_on<CUpti_ActivityMemcpy5>(activity, copy_or_fill);
        else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET)
            pass_on<CUpti_ActivityMemset4>(activity, copy_or_fill);
        else if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            pass_on<CUpti_ActivityKernel9>(activity, kernel, reinterpret_cast<CUpti_ActivityKernel9 *>(activity)->name);
    }
    free(buffer);
}

int for_each_kind(uint32_t domain, CUptiResult (*action)(CUpti_ActivityKind))
{
    int status = domain == device_work ? 0 : -1;
    for (const CUpti_ActivityKind kind : kinds)
        status = status ? status : int(action(kind));
    return status;
}

} // namespace

EXPORT int roctracer_open_pool_expl(const Pool *wanted, void **opened)
{
    pool = *wanted;
    *opened = &pool;
    return 0;
}

EXPORT int roctracer_enable_domain_callback(uint32_t domain, OnCall, void *)
{
    numbers_calls |= domain == runtime_calls;
    return 0;
}

EXPORT int roctracer_disable_domain_callback(uint32_t domain)
{
    numbers_calls &= domain != runtime_calls;
    return 0;
}

EXPORT int roctracer_enable_domain_activity_expl(uint32_t domain, void *)
{
    const int status = cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
    return status ? status : for_each_kind(domain, cuptiActivityEnable);
}

EXPORT int roctracer_disable_domain_activity(uint32_t domain)
{
    return for_each_kind(domain, cuptiActivityDisable);
}

EXPORT int roctracer_flush_activity_expl(void *)
{
    return cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

EXPORT int roctracer_next_record(const Record *record, const Record **next)
{
    *next = record + 1;
    return 0;
}

/* CUPTI's activity records. The library is loaded at run time, so a machine without it loses only this. */
#include "device/gpu/gpu.cuh"

#include <cupti.h>

#include <cstdlib>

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

void CUPTIAPI give_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records)
{
    *bytes = 1 << 20;
    *buffer = static_cast<uint8_t *>(malloc(*bytes));
    *most_records = 0;
}

template <typename Record>
void keep(const CUpti_Activity *activity, const char *kernel_name = nullptr)
{
    const auto *record = reinterpret_cast<const Record *>(activity);
    note_activity({record->start, record->end, record->correlationId}, kernel_name);
}

/* The fields read here have kept their places in every later version of these records. */
void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid_bytes)
{
    for (CUpti_Activity *activity = nullptr; cupti.next_record(buffer, valid_bytes, &activity) == CUPTI_SUCCESS;) {
        if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
            keep<CUpti_ActivityMemcpy5>(activity);
        else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET)
            keep<CUpti_ActivityMemset4>(activity);
        else if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            keep<CUpti_ActivityKernel9>(activity, reinterpret_cast<const CUpti_ActivityKernel9 *>(activity)->name);
    }
    free(buffer);
}

} // namespace

bool open_tracer()
{
    void *library = open_toolkit_library("libcupti.so." + std::to_string(CUDART_VERSION / 1000));
    return find(library, "cuptiActivityRegisterCallbacks", cupti.register_callbacks) &&
           find(library, "cuptiActivityEnable", cupti.enable) && find(library, "cuptiActivityDisable", cupti.disable) &&
           find(library, "cuptiActivityFlushAll", cupti.flush) &&
           find(library, "cuptiActivityGetNextRecord", cupti.next_record);
}

int start_tracer()
{
    CUptiResult status = cupti.register_callbacks(give_buffer, take_buffer);
    for (const CUpti_ActivityKind kind : KINDS)
        status = status == CUPTI_SUCCESS ? cupti.enable(kind) : status;
    return status;
}

bool stop_tracer()
{
    for (const CUpti_ActivityKind kind : KINDS)
        cupti.disable(kind);
    return cupti.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) == CUPTI_SUCCESS;
}

} // namespace backend

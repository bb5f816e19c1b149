/* Large copies between the host and the device. The runtime stages pageable memory on one thread, which also takes
 * every page fault of a newly mapped file; here several threads each stage pieces through pinned memory. */
#include "device/gpu/gpu.cuh"

extern "C" {
#include "core/parallel.h"
}

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace backend
{
namespace
{

constexpr int64_t PIECE = 8 << 20, PAGE = 4096;
constexpr int MOST_LANES = 12;

struct Lane {
    char *pinned;
    GPU(Stream_t) stream;
    Status status;
} lanes[MOST_LANES];

struct Transfer {
    char *to;
    const char *from;
    int64_t bytes;
    bool upload;
};

/* As many as there are cores and pinned memory for. */
int open_lanes()
{
    int count = 0;
    while (count < std::min(ug_num_cores(), MOST_LANES) &&
           allocate_pinned((void **)&lanes[count].pinned, PIECE, false) == GPU(Success) &&
           GPU(StreamCreateWithFlags)(&lanes[count].stream, GPU(StreamNonBlocking)) == GPU(Success))
        count++;
    (void)GPU(GetLastError)();
    return count;
}

/* One call in place of a fault for each page. It is only a hint, and Linux before 5.14 refuses it. */
void map_pages([[maybe_unused]] const char *memory, [[maybe_unused]] int64_t bytes, [[maybe_unused]] bool writable)
{
#ifdef MADV_POPULATE_READ
    const int64_t skew = int64_t(reinterpret_cast<uintptr_t>(memory) % PAGE);
    madvise(const_cast<char *>(memory - skew), bytes + skew, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
#endif
}

void move_piece(void *context, int thread, int64_t piece)
{
    const Transfer &t = *static_cast<Transfer *>(context);
    Lane &lane = lanes[thread];
    const int64_t at = piece * PIECE, bytes = std::min(PIECE, t.bytes - at);
    map_pages(t.upload ? t.from + at : t.to + at, bytes, !t.upload);
    if (t.upload)
        memcpy(lane.pinned, t.from + at, bytes);
    if (lane.status == GPU(Success))
        lane.status = GPU(MemcpyAsync)(t.upload ? t.to + at : lane.pinned, t.upload ? lane.pinned : t.from + at, bytes,
                                       GPU(MemcpyDefault), lane.stream);
    if (lane.status == GPU(Success))
        lane.status = GPU(StreamSynchronize)(lane.stream);
    if (!t.upload)
        memcpy(t.to + at, lane.pinned, bytes);
}

} // namespace

bool transfer(char *to, const char *from, int64_t bytes)
{
    if (bytes < 4 * PIECE || is_pageable(to) == is_pageable(from))
        return false;
    if (!CHECK(GPU(StreamSynchronize)(stream)))
        return true;
    static const int num_lanes = open_lanes();
    if (num_lanes == 0)
        return false;
    Transfer t = {to, from, bytes, is_pageable(from)};
    ug_parallel(num_lanes, {(bytes + PIECE - 1) / PIECE, &t, move_piece, nullptr});
    for (const Lane &lane : lanes)
        check(lane.status, "a copy between the host and the device");
    return true;
}

} // namespace backend

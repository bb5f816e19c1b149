/* Asynchronous copies, hints and side streams on CUDA. async_host.h has the same names and says what they mean. */
#pragma once

#include "simt/call.h"

namespace simt
{

SIMT_DEVICE void start_copy(void *to, const void *from)
{
#if __CUDA_ARCH__ >= 800
    const auto address = uint32_t(__cvta_generic_to_shared(to));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
    store_words(to, load_words(from));
#endif
}

SIMT_DEVICE void close_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int pending>
SIMT_DEVICE void wait_for_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

SIMT_DEVICE void stream_words(void *to, Words words)
{
    __stcs(static_cast<uint4 *>(to), make_uint4(words.at[0], words.at[1], words.at[2], words.at[3]));
}

SIMT_DEVICE void pin(float &value)
{
    asm volatile("" : "+f"(value));
}

template <class T>
SIMT_DEVICE void pin(T *&global)
{
    asm volatile("" : "+l"(global));
    __builtin_assume(__isGlobal(global));
}

/* Events tie each side stream to the call's at both ends, so a timer or a graph capture on that one covers them. */
class Streams
{
  public:
    static constexpr int count = 4;

    explicit Streams(Call &call)
    {
        call.fail(error_text(cudaEventCreateWithFlags(&forked_, cudaEventDisableTiming)));
        for (Side &side : sides_) {
            call.fail(error_text(cudaStreamCreateWithFlags(&side.stream, cudaStreamNonBlocking)));
            call.fail(error_text(cudaEventCreateWithFlags(&side.done, cudaEventDisableTiming)));
        }
    }

    Streams(const Streams &) = delete;

    ~Streams()
    {
        if (forked_)
            cudaEventDestroy(forked_);
        for (const Side &side : sides_) {
            if (side.stream)
                cudaStreamDestroy(side.stream);
            if (side.done)
                cudaEventDestroy(side.done);
        }
    }

    template <class Branch>
    void fork(Call &call, Branch branch) const
    {
        const auto own = static_cast<cudaStream_t>(call.raw->stream);
        call.fail(error_text(cudaEventRecord(forked_, own)));
        for (int i = 0; i < count; i++) {
            call.fail(error_text(cudaStreamWaitEvent(sides_[i].stream, forked_)));
            call.raw->stream = sides_[i].stream;
            branch(i);
            call.raw->stream = own;
            call.fail(error_text(cudaEventRecord(sides_[i].done, sides_[i].stream)));
            call.fail(error_text(cudaStreamWaitEvent(own, sides_[i].done)));
        }
    }

  private:
    struct Side {
        cudaStream_t stream;
        cudaEvent_t done;
    };

    cudaEvent_t forked_ = {};
    Side sides_[count] = {};
};

} // namespace simt

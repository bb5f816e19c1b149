/* Side streams on CUDA or HIP. async_host.h says what they mean. */
#pragma once

#include "simt/call.h"

namespace simt
{

/* Events tie each side stream to the call's at both ends, so a timer or a graph capture on that one covers them. */
class Streams
{
  public:
    static constexpr int count = 4;

    explicit Streams(Call &call)
    {
        call.fail(error_text(SIMT_RUNTIME(EventCreateWithFlags)(&forked_, SIMT_RUNTIME(EventDisableTiming))));
        for (Side &side : sides_) {
            call.fail(error_text(SIMT_RUNTIME(StreamCreateWithFlags)(&side.stream, SIMT_RUNTIME(StreamNonBlocking))));
            call.fail(error_text(SIMT_RUNTIME(EventCreateWithFlags)(&side.done, SIMT_RUNTIME(EventDisableTiming))));
        }
    }

    Streams(const Streams &) = delete;

    ~Streams()
    {
        if (forked_)
            (void)SIMT_RUNTIME(EventDestroy)(forked_);
        for (const Side &side : sides_) {
            if (side.stream)
                (void)SIMT_RUNTIME(StreamDestroy)(side.stream);
            if (side.done)
                (void)SIMT_RUNTIME(EventDestroy)(side.done);
        }
    }

    template <class Branch>
    void fork(Call &call, Branch branch) const
    {
        const auto own = stream_of(call.raw);
        call.fail(error_text(SIMT_RUNTIME(EventRecord)(forked_, own)));
        for (int i = 0; i < count; i++) {
            call.fail(error_text(SIMT_RUNTIME(StreamWaitEvent)(sides_[i].stream, forked_, 0)));
            call.raw->stream = sides_[i].stream;
            branch(i);
            call.raw->stream = own;
            call.fail(error_text(SIMT_RUNTIME(EventRecord)(sides_[i].done, sides_[i].stream)));
            call.fail(error_text(SIMT_RUNTIME(StreamWaitEvent)(own, sides_[i].done, 0)));
        }
    }

  private:
    struct Side {
        SIMT_RUNTIME(Stream_t) stream;
        SIMT_RUNTIME(Event_t) done;
    };

    SIMT_RUNTIME(Event_t) forked_ = {};
    Side sides_[count] = {};
};

} // namespace simt

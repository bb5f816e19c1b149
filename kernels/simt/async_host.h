/* Asynchronous copies, hints and side streams on the host, which runs them in turn. A new target gives these same
 * names. */
#pragma once

#include "simt/call.h"

#include <array>
#include <numeric>

namespace simt
{

/* Starts to copy 16 aligned bytes into shared memory. The same thread may read them once it has waited. Here they
 * are NaN until then. */
inline void start_copy(void *to, const void *from)
{
    emulator::start_copy(checked_address<sizeof(Words)>(to), load_words(from));
}

/* Closes a group of this thread's copies. It may be empty. */
inline void close_copies()
{
    emulator::close_copies();
}

/* Waits for all of this thread's groups but the newest `pending`. */
template <int pending>
void wait_for_copies()
{
    emulator::wait_for_copies(pending);
}

/* store_words, to global memory that will not be read while the cache could hold it. */
inline void stream_words(void *to, Words words)
{
    store_words(to, words);
}

/* Has a value worked out here, ahead of a loop that the compiler would otherwise work it out in. */
template <class V>
void pin(V &)
{
}

/* Streams beside the call's own. Making them is slow, so it is for `prepare`. */
class Streams
{
  public:
    static constexpr int count = 4;

    explicit Streams(Call &)
    {
    }

    /* Calls branch(i) for each stream, which takes the launches that the branch makes. They follow the call's earlier
     * work, and its later work follows them all. Here the seed orders them, so a branch that needs another shows. */
    template <class Branch>
    void fork(Call &call, Branch branch) const
    {
        std::array<int, count> order;
        std::iota(order.begin(), order.end(), 0);
        uint64_t seed = call.raw->schedule_seed;
        for (int left = count; left > 0; seed /= left--) {
            std::swap(order[left - 1], order[seed % left]);
            branch(order[left - 1]);
        }
    }
};

} // namespace simt

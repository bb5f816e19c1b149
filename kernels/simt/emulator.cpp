/* The scheduler. Blocks run one at a time. Within a block one warp runs all the way to its next barrier before another
 * starts, and within a warp one lane runs to its next shuffle, so threads are as far apart as the program lets them
 * be. All three orders are drawn from the seed.
 *
 * A thread that suspends says why. Threads that wait for each other must give the same reason, or the run fails. */
#include "simt/emulator.h"

#include "simt/fiber.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>
#include <vector>

namespace simt::emulator
{

Place place;
static bool has_misaligned;

namespace
{

constexpr int max_warp_size = 64;
constexpr int poison = 0xff; /* a NaN in every float format */

enum class Wait { end, barrier, shuffle };

struct Copy {
    void *to;
    Words words;
    int64_t group;
};

struct Thread {
    Fiber fiber;
    Site site;
    Wait wait;
    int lane_mask; /* of a shuffle */
    uint64_t offered, received;
    std::vector<Copy> copies; /* under way */
    int64_t closed_groups;
};

/* Fibers outlive a run: each loops, taking one thread of one block at a time. */
Thread threads[max_threads];
int num_ready;
void (*thread_body)(void *);
void *thread_closure;
char failure[512];

Thread &suspend(Wait wait, Site site)
{
    Thread &self = threads[place.thread_idx];
    self.wait = wait;
    self.site = site;
    self.fiber.suspend();
    return self;
}

void serve()
{
    for (;;) {
        threads[place.thread_idx].copies.clear();
        thread_body(thread_closure);
        suspend(Wait::end, {"", 0});
    }
}

class Random
{
  public:
    explicit Random(uint64_t seed) : state_(seed)
    {
    }

    /* SplitMix64. */
    int64_t below(int64_t count)
    {
        uint64_t z = state_ += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return int64_t((z ^ z >> 31) % uint64_t(count));
    }

  private:
    uint64_t state_;
};

/* Visits each of 0 .. count - 1 once, from a random start in random steps. */
class Tour
{
  public:
    Tour(int64_t count, Random &random) : count_(count), at_(random.below(count))
    {
        do
            step_ = random.below(count);
        while (std::gcd(step_, count) != 1);
    }

    int64_t next()
    {
        at_ += step_;
        if (at_ >= count_)
            at_ -= count_;
        return at_;
    }

  private:
    int64_t count_, at_, step_;
};

void describe(char (&text)[200], const Thread &thread)
{
    const char *slash = std::strrchr(thread.site.file, '/');
    if (thread.wait == Wait::end)
        std::snprintf(text, sizeof text, "has returned");
    else
        std::snprintf(text, sizeof text, "is at the %s in %s:%d", thread.wait == Wait::barrier ? "barrier" : "shuffle",
                      slash ? slash + 1 : thread.site.file, thread.site.line);
}

bool converged(int a_idx, int b_idx)
{
    const Thread &a = threads[a_idx], &b = threads[b_idx];
    if (a.wait == b.wait && a.site.line == b.site.line &&
        (a.site.file == b.site.file || std::strcmp(a.site.file, b.site.file) == 0))
        return true;
    char a_text[200], b_text[200];
    describe(a_text, a);
    describe(b_text, b);
    std::snprintf(failure, sizeof failure, "block %lld diverges: thread %d %s, but thread %d %s",
                  static_cast<long long>(place.block_idx), a_idx, a_text, b_idx, b_text);
    return false;
}

bool exchange(Thread *lanes)
{
    for (int lane = 0; lane < place.warp_size; lane++) {
        const int other = lane ^ lanes[lane].lane_mask;
        if (other < 0 || other >= place.warp_size) {
            std::snprintf(failure, sizeof failure, "a shuffle reads lane %d of a warp of %d", other, place.warp_size);
            return false;
        }
        lanes[lane].received = lanes[other].offered;
    }
    return true;
}

/* Runs a warp to its next barrier or its end. */
bool run_warp(int first_idx, Random &random)
{
    Tour lanes(place.warp_size, random);
    for (;;) {
        for (int i = 0; i < place.warp_size; i++) {
            place.thread_idx = first_idx + int(lanes.next());
            threads[place.thread_idx].fiber.resume();
        }
        for (int lane = 1; lane < place.warp_size; lane++)
            if (!converged(first_idx, first_idx + lane))
                return false;
        if (threads[first_idx].wait != Wait::shuffle)
            return true;
        if (!exchange(threads + first_idx))
            return false;
    }
}

bool run_block(Random &random)
{
    const int num_warps = place.grid.num_threads / place.warp_size;
    do {
        Tour warps(num_warps, random);
        for (int i = 0; i < num_warps; i++)
            if (!run_warp(int(warps.next()) * place.warp_size, random))
                return false;
        for (int warp = 1; warp < num_warps; warp++)
            if (!converged(0, warp * place.warp_size))
                return false;
    } while (threads[0].wait == Wait::barrier);
    return true;
}

const char *refusal(Grid grid, int warp_size, size_t max_shared_bytes)
{
    if (warp_size != 32 && warp_size != max_warp_size)
        return "a warp must have 32 or 64 lanes";
    if (grid.num_threads < 1 || grid.num_threads > max_threads || grid.num_threads % warp_size != 0)
        return "a block must be whole warps, and at most 1024 threads";
    if (grid.num_blocks < 1)
        return "a grid must have a block";
    if (grid.shared_bytes > max_shared_bytes)
        return max_shared_bytes == usual_shared_bytes ? "a portable kernel may have at most 48 KiB of shared memory"
                                                      : "the block has more shared memory than its GPU";
    return nullptr;
}

} // namespace

const char *run(Grid grid, int warp_size, uint64_t seed, void (*body)(void *), void *closure, size_t max_shared_bytes)
{
    static std::mutex turn;
    const std::lock_guard lock(turn);

    if (const char *why = refusal(grid, warp_size, max_shared_bytes))
        return why;
    for (; num_ready < grid.num_threads; num_ready++)
        if (!threads[num_ready].fiber.reset(serve))
            return "no memory for a fiber's stack";

    /* Exactly the size asked for, so that ASan sees the first byte too many. */
    static_assert(alignof(std::max_align_t) >= alignof(Words));
    const std::unique_ptr<void, void (*)(void *)> shared(grid.shared_bytes ? std::malloc(grid.shared_bytes) : nullptr,
                                                         std::free);
    if (grid.shared_bytes && !shared)
        return "no memory for a block's shared memory";

    place = {.grid = grid, .warp_size = warp_size, .block_idx = 0, .thread_idx = 0, .shared = shared.get()};
    has_misaligned = false;
    thread_body = body;
    thread_closure = closure;
    Random random(seed);
    Tour blocks(grid.num_blocks, random);
    for (int64_t i = 0; i < grid.num_blocks; i++) {
        place.block_idx = blocks.next();
        if (shared)
            std::memset(shared.get(), poison, grid.shared_bytes);
        if (!run_block(random)) {
            num_ready = 0; /* some fibers are stuck inside the kernel */
            return failure;
        }
        if (has_misaligned)
            return "a wide access has a misaligned address, at which a GPU would fault";
    }
    return nullptr;
}

void start_copy(void *to, Words words)
{
    Thread &self = threads[place.thread_idx];
    std::memset(to, poison, sizeof words);
    self.copies.push_back({to, words, self.closed_groups});
}

void close_copies()
{
    threads[place.thread_idx].closed_groups++;
}

void wait_for_copies(int pending)
{
    Thread &self = threads[place.thread_idx];
    auto copy = self.copies.begin();
    for (; copy != self.copies.end() && copy->group < self.closed_groups - pending; ++copy)
        std::memcpy(copy->to, &copy->words, sizeof copy->words);
    self.copies.erase(self.copies.begin(), copy);
}

void *misaligned()
{
    static Words spare;
    has_misaligned = true;
    return &spare;
}

void barrier(Site site)
{
    suspend(Wait::barrier, site);
}

uint64_t shuffle_xor(uint64_t bits, int lane_mask, Site site)
{
    threads[place.thread_idx].offered = bits;
    threads[place.thread_idx].lane_mask = lane_mask;
    return suspend(Wait::shuffle, site).received;
}

} // namespace simt::emulator

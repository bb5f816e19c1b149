/* A coroutine with a stack of its own, on the two assembly routines of Boost.Context. */
#pragma once

#include <cstddef>

namespace simt::emulator
{

class Fiber
{
  public:
    /* Makes the next resume() enter `entry`, which must not return. Frames that the fiber was suspended in are
     * abandoned. False if there is no memory for a stack. */
    bool reset(void (*entry)());

    void resume();  /* from outside: runs the fiber until it suspends */
    void suspend(); /* from inside */

    Fiber() = default;
    Fiber(const Fiber &) = delete;
    ~Fiber();

  private:
    void (*entry_)() = nullptr;
    char *mapping_ = nullptr; /* a guard, then the stack */
    void *inside_ = nullptr;  /* the contexts to jump to */
    void *outside_ = nullptr;
    const void *outside_stack_ = nullptr; /* for ASan */
    size_t outside_stack_bytes_ = 0;
};

} // namespace simt::emulator

#include "simt/fiber.h"

#include <boost/context/detail/fcontext.hpp>
#include <cstdint>
#include <sys/mman.h>

/* ASan must be told of each change of stack. Its entry points are weak here, and null in a process without it. */
extern "C" {
__attribute__((weak, visibility("default"))) void __sanitizer_start_switch_fiber(void **, const void *, size_t);
__attribute__((weak, visibility("default"))) void __sanitizer_finish_switch_fiber(void *, const void **, size_t *);
__attribute__((weak, visibility("default"))) void __asan_unpoison_memory_region(const volatile void *, size_t);
}

namespace simt::emulator
{
namespace
{

namespace context = boost::context::detail;

constexpr size_t guard_bytes = 64 << 10; /* whole pages, whatever their size */
constexpr size_t stack_bytes = 64 << 10;

void leave_for(void **saved, const void *stack, size_t bytes)
{
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void arrive(void *saved, const void **old_stack, size_t *old_bytes)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(saved, old_stack, old_bytes);
}

} // namespace

bool Fiber::reset(void (*entry)())
{
    if (!mapping_) {
        void *mapping = mmap(nullptr, guard_bytes + stack_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED)
            return false;
        mapping_ = static_cast<char *>(mapping);
    }
    char *stack = mapping_ + guard_bytes;
    if (mprotect(stack, stack_bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(stack, stack_bytes);

    /* Stacks that all began at the top of a page would compete for the same few cache sets. */
    const size_t stagger = reinterpret_cast<uintptr_t>(stack) / (guard_bytes + stack_bytes) % 16 * 256;
    entry_ = entry;
    inside_ =
        context::make_fcontext(stack + stack_bytes - stagger, stack_bytes - stagger, [](context::transfer_t from) {
            auto *self = static_cast<Fiber *>(from.data);
            self->outside_ = from.fctx;
            arrive(nullptr, &self->outside_stack_, &self->outside_stack_bytes_);
            self->entry_();
        });
    return true;
}

void Fiber::resume()
{
    void *saved = nullptr;
    leave_for(&saved, mapping_ + guard_bytes, stack_bytes);
    inside_ = context::jump_fcontext(inside_, this).fctx;
    arrive(saved, nullptr, nullptr);
}

void Fiber::suspend()
{
    void *saved = nullptr;
    leave_for(&saved, outside_stack_, outside_stack_bytes_);
    outside_ = context::jump_fcontext(outside_, nullptr).fctx;
    arrive(saved, &outside_stack_, &outside_stack_bytes_);
}

Fiber::~Fiber()
{
    if (!mapping_)
        return;
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(mapping_ + guard_bytes, stack_bytes);
    munmap(mapping_, guard_bytes + stack_bytes);
}

} // namespace simt::emulator

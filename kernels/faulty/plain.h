/* The style of the faulty kernels: independent items of work, no barriers, and sums in f64. Each op is one kernel with
 * a switch for each fault. With every switch off it is the op's `twin`, which must pass wherever its faults fail. */
#pragma once

#include "simt/simt.h"

namespace faulty
{

using namespace simt;

template <class Body>
SIMT_KERNEL(128)
void run_items(int64_t count, Body body)
{
    for (int64_t i = block_idx() * num_threads() + thread_idx(); i < count; i += num_blocks() * num_threads())
        body(i);
}

/* Launches body(i) for each i below count. */
template <class Body>
void for_each(Call &call, int64_t count, Body body)
{
    constexpr int num_threads = 128, blocks_per_multiprocessor = 16;
    const int64_t most_blocks = int64_t(call.raw->multiprocessors) * blocks_per_multiprocessor;
    call.launch(run_items<Body>, {std::min(ceil_div(count, num_threads), most_blocks), num_threads}, count, body);
}

/* An Op has a name, the name of a tensor `of_dtype`, and forward<T>(call, fault). It may also have
 * backward<T>(call, fault), and a `prepare` as ug_kernel wants it. */
template <class Op, auto fault>
struct Planted : Registration {
    explicit Planted(const char *name) : Registration(describe(name))
    {
    }

    static ug_kernel describe(const char *name)
    {
        ug_kernel kernel = {.op = Op::name, .name = name, .forward = entry<forward>};
        if constexpr (requires { Op::prepare; })
            kernel.prepare = Op::prepare;
        if constexpr (requires(Call & call) { Op::template backward<float>(call, fault); })
            kernel.backward = entry<backward>;
        return kernel;
    }

    static void forward(Call &call)
    {
        call.dispatch(Op::of_dtype, [&](auto zero) { Op::template forward<decltype(zero)>(call, fault); });
    }

    static void backward(Call &call)
    {
        call.dispatch(Op::of_dtype, [&](auto zero) { Op::template backward<decltype(zero)>(call, fault); });
    }
};

} // namespace faulty

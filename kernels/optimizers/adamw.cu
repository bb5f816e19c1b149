/* The portable adamw, in place. A thread takes four elements, so that a warp's accesses are contiguous in every tensor
 * whatever its dtype. A list lies end to end, so it is stepped as one tensor: one launch, and no table of chunks. */
#include "simt/simt.h"

namespace optimizers
{
namespace
{

using namespace simt;

constexpr int block_threads = 256, per_thread = 4;

/* Worked out in f64 and rounded once, so that 1 - beta loses nothing. */
struct Scalars {
    float grad_scale, coupled_decay;
    float beta1, rest1, beta2, rest2;
    float root_correction, eps, step_size, shrinkage;
};

Scalars scalars_of(const Call &call)
{
    const auto number = [&](const char *name) { return call.raw->number(call.raw, name); };
    const auto correction = [&](double beta) {
        return call.integer("bias_correction") ? 1 - std::pow(beta, number("step")) : 1;
    };
    const double lr = number("lr"), beta1 = number("beta1"), beta2 = number("beta2"), decay = number("weight_decay");
    const bool decoupled = call.integer("decoupled");
    return {.grad_scale = call.real("grad_scale"),
            .coupled_decay = float(decoupled ? 0 : decay),
            .beta1 = float(beta1),
            .rest1 = float(1 - beta1),
            .beta2 = float(beta2),
            .rest2 = float(1 - beta2),
            .root_correction = float(1 / std::sqrt(correction(beta2))),
            .eps = call.real("eps"),
            .step_size = float(lr / correction(beta1)),
            .shrinkage = float(decoupled ? lr * decay : 0)};
}

/* Neighbours that move in one access. */
template <class T, int count>
struct alignas(count * sizeof(T)) Run {
    T at[count];
};

template <int count, class T>
SIMT_DEVICE Run<float, count> load(const T *from)
{
    const auto stored = *reinterpret_cast<const Run<T, count> *>(from);
    Run<float, count> run;
    SIMT_UNROLL
    for (int i = 0; i < count; i++)
        run.at[i] = widen(stored.at[i]);
    return run;
}

template <class T, int count>
SIMT_DEVICE void store(T *to, const Run<float, count> &run)
{
    Run<T, count> stored;
    SIMT_UNROLL
    for (int i = 0; i < count; i++)
        stored.at[i] = narrow<T>(run.at[i]);
    *reinterpret_cast<Run<T, count> *>(to) = stored;
}

template <class T, class Grad, class Moment>
struct State {
    T *param;
    const Grad *grad;
    Moment *m, *v;
    float *master; /* or null */

    template <int count>
    SIMT_DEVICE void step(int64_t first, const Scalars &s) const
    {
        const auto raw = load<count>(grad + first);
        auto new_m = load<count>(m + first), new_v = load<count>(v + first);
        auto p = master ? load<count>(master + first) : load<count>(param + first);
        SIMT_UNROLL
        for (int i = 0; i < count; i++) {
            const float g = raw.at[i] * s.grad_scale + s.coupled_decay * p.at[i];
            new_m.at[i] = s.beta1 * new_m.at[i] + s.rest1 * g;
            new_v.at[i] = s.beta2 * new_v.at[i] + s.rest2 * (g * g);
            const float update = new_m.at[i] * reciprocal(sqrtf(new_v.at[i]) * s.root_correction + s.eps);
            p.at[i] -= s.step_size * update + s.shrinkage * p.at[i];
        }
        store(m + first, new_m);
        store(v + first, new_v);
        store(param + first, p);
        if (master)
            store(master + first, p);
    }
};

/* What is left over gets a thread an element. */
template <class State>
SIMT_KERNEL(block_threads)
void step_all(State state, Scalars scalars, int64_t n)
{
    const int64_t idx = block_idx() * block_threads + thread_idx(), num_runs = n / per_thread;
    if (idx < num_runs)
        state.template step<per_thread>(idx * per_thread, scalars);
    else if (idx - num_runs < n % per_thread)
        state.template step<1>(n - 1 - (idx - num_runs), scalars);
}

template <class T, class Grad, class Moment>
void launch_step(Call &call)
{
    const State<T, Grad, Moment> state = {call.data<T>("param"), call.data<Grad>("grad"), call.data<Moment>("m"),
                                          call.data<Moment>("v"),
                                          call.has("master") ? call.data<float>("master") : nullptr};
    const int64_t n = call.integer("n");
    call.launch(step_all<State<T, Grad, Moment>>,
                {ceil_div(n / per_thread + n % per_thread, block_threads), block_threads}, state, scalars_of(call), n);
}

void forward(Call &call)
{
    if (call.integer("noop"))
        return;
    call.dispatch("param", [&](auto param) {
        call.dispatch("grad", [&](auto grad) {
            if (call.chose("moment_dtype", "bf16"))
                launch_step<decltype(param), decltype(grad), bf16>(call);
            else
                launch_step<decltype(param), decltype(grad), float>(call);
        });
    });
}

const Registration portable{{
    .op = "adamw",
    .name = "portable",
    .in_place = "new_param=param new_m=m new_v=v new_master=master",
    .forward = entry<forward>,
}};

} // namespace
} // namespace optimizers

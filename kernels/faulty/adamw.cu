/* adamw with its planted faults. Its outputs have buffers of their own. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class StepFault {
    none,
    eps_before_correction,
    decay_after_step,
    param_beside_master,
    empty_last_tensor,
    noop_by_zero
};

/* Of any dtype, so that one kernel serves every mix of them. */
struct Vector {
    void *data = nullptr;
    DLDataType dtype = {};

    Vector(const Call &call, const char *name)
    {
        if (const DLTensor *t = call.raw->tensor(call.raw, name)) {
            data = static_cast<char *>(t->data) + t->byte_offset;
            dtype = t->dtype;
        }
    }

    SIMT_DEVICE float get(int64_t i) const
    {
        if (dtype.bits == 32)
            return static_cast<float *>(data)[i];
        return dtype.code == kDLBfloat ? widen(static_cast<bf16 *>(data)[i]) : widen(static_cast<f16 *>(data)[i]);
    }

    SIMT_DEVICE void set(int64_t i, float x) const
    {
        if (dtype.bits == 32)
            static_cast<float *>(data)[i] = x;
        else if (dtype.code == kDLBfloat)
            static_cast<bf16 *>(data)[i] = narrow<bf16>(x);
        else if (data)
            static_cast<f16 *>(data)[i] = narrow<f16>(x);
    }
};

struct Step {
    StepFault fault;
    Vector param, grad, m, v, master, new_param, new_m, new_v, new_master;
    double lr, beta1, beta2, eps, decay, grad_scale, c1, c2;
    bool decoupled, noop;

    Step(const Call &call, StepFault planted)
        : fault(planted), param(call, "param"), grad(call, "grad"), m(call, "m"), v(call, "v"), master(call, "master"),
          new_param(call, "new_param"), new_m(call, "new_m"), new_v(call, "new_v"), new_master(call, "new_master"),
          lr(call.real("lr")), beta1(call.real("beta1")), beta2(call.real("beta2")), eps(call.real("eps")),
          decay(call.real("weight_decay")), grad_scale(call.real("grad_scale")), c1(correction(call, beta1)),
          c2(correction(call, beta2)), decoupled(call.integer("decoupled")), noop(call.integer("noop"))
    {
    }

    static double correction(const Call &call, double beta)
    {
        return call.integer("bias_correction") ? 1 - std::pow(beta, double(call.integer("step"))) : 1;
    }

    SIMT_DEVICE void keep(int64_t i) const
    {
        const float step = fault == StepFault::noop_by_zero ? 0 * grad.get(i) : -0.0f;
        new_param.set(i, param.get(i) + step);
        new_m.set(i, m.get(i));
        new_v.set(i, v.get(i));
        if (master.data)
            new_master.set(i, master.get(i));
    }

    SIMT_DEVICE void take(int64_t i) const
    {
        const double p = (master.data ? master : param).get(i), shrink = decoupled ? 1 - lr * decay : 1;
        const double g = grad.get(i) * grad_scale + (decoupled ? 0 : decay * p);
        const double first = beta1 * m.get(i) + (1 - beta1) * g, second = beta2 * v.get(i) + (1 - beta2) * g * g;
        const double root =
            fault == StepFault::eps_before_correction ? (::sqrt(second) + eps) / ::sqrt(c2) : ::sqrt(second / c2) + eps;
        const double update = lr * first / c1 / root;
        const float next = float(fault == StepFault::decay_after_step ? (p - update) * shrink : p * shrink - update);
        new_m.set(i, float(first));
        new_v.set(i, float(second));
        new_master.set(i, next);
        new_param.set(i, fault == StepFault::param_beside_master ? float(param.get(i) * shrink - update) : next);
    }
};

/* Tensors are gathered in batches, and a batch is stepped when it is full or the last tensor has joined it. */
SIMT_DEVICE bool reached(const int64_t *sizes, int64_t count, int64_t element, StepFault fault)
{
    constexpr int batch = 4;
    int64_t tensor = 0;
    for (int64_t end = sizes[0]; end <= element;)
        end += sizes[++tensor];
    const bool in_last_batch = tensor / batch == (count - 1) / batch;
    return !(fault == StepFault::empty_last_tensor && in_last_batch && sizes[count - 1] == 0);
}

void step_all(Call &call, StepFault fault)
{
    const Step step(call, fault);
    const int64_t count = call.integer("tensors");
    const int64_t *sizes = count ? call.data<int64_t>("sizes") : nullptr;
    for_each(call, call.integer("n"), [=] SIMT_LAMBDA(int64_t i) {
        if (step.noop || (sizes && !reached(sizes, count, i, step.fault)))
            step.keep(i);
        else
            step.take(i);
    });
}

struct Adamw {
    static constexpr const char *name = "adamw", *of_dtype = "param";

    template <class T>
    static void forward(Call &call, StepFault fault)
    {
        step_all(call, fault);
    }
};

const Planted<Adamw, StepFault::none> twin("twin");
const Planted<Adamw, StepFault::eps_before_correction> eps_before_correction("adam_eps_before_correction");
const Planted<Adamw, StepFault::decay_after_step> decay_after_step("adamw_decay_after_step");
const Planted<Adamw, StepFault::param_beside_master> param_beside_master("adamw_param_beside_master");
const Planted<Adamw, StepFault::empty_last_tensor> empty_last_tensor("adamw_empty_last_tensor");
const Planted<Adamw, StepFault::noop_by_zero> noop_by_zero("adamw_noop_times_zero");

} // namespace
} // namespace faulty

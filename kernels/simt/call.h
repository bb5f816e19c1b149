/* The host's side of a kernel: its arguments, scratch and launches, and its entry in the plugin. */
#pragma once

#include "simt/span.h"

#include <string_view>
#include <type_traits>

namespace simt
{

/* A ug_call in which the first failure sticks. Later launches do nothing, so a pass needs no error paths. */
class Call
{
  public:
    explicit Call(ug_call *call) : raw(call)
    {
    }

    ug_call *const raw;

    ug_status status() const
    {
        return status_;
    }

    bool ok() const
    {
        return status_ == UG_OK;
    }

    /* Both do nothing if `why` is null. */
    void fail(const char *why)
    {
        stop(UG_FAILED, why);
    }

    void decline(const char *why)
    {
        stop(UG_DECLINED, why);
    }

    /* Takes on the status of code that was handed `raw`, and has already said why. */
    void adopt(ug_status status)
    {
        if (ok())
            status_ = status;
    }

    int64_t integer(const char *param) const
    {
        return int64_t(raw->number(raw, param));
    }

    float real(const char *param) const
    {
        return float(raw->number(raw, param));
    }

    bool chose(const char *param, std::string_view choice) const
    {
        const char *chosen = raw->choice(raw, param);
        return chosen && chosen == choice;
    }

    /* Whether the case has this optional tensor. */
    bool has(const char *name) const
    {
        return raw->tensor(raw, name) != nullptr;
    }

    /* The elements of a scalar or a vector. */
    template <class T>
    T *data(const char *name)
    {
        const DLTensor *t = tensor(name);
        return t ? reinterpret_cast<T *>(static_cast<char *>(t->data) + t->byte_offset) : nullptr;
    }

    /* The last axis is the columns, and all before it are rows. */
    template <class T>
    Matrix<T> matrix(const char *name)
    {
        const DLTensor *t = tensor(name);
        if (!t)
            return {};
        int64_t rows = 1;
        for (int axis = 0; axis < t->ndim - 1; axis++)
            rows *= t->shape[axis];
        const int64_t cols = t->shape[t->ndim - 1];
        return {data<T>(name), rows, cols, t->ndim > 1 ? t->strides[t->ndim - 2] : cols};
    }

    /* Its data is null if the case lacks it. */
    template <class T>
    Matrix<T> optional_matrix(const char *name)
    {
        return has(name) ? matrix<T>(name) : Matrix<T>{};
    }

    /* Lasts until the launch ends, and starts as poison. */
    template <class T>
    T *scratch(int64_t count)
    {
        void *memory = raw->allocate(raw, size_t(count) * sizeof(T));
        if (!memory)
            stop(UG_NO_ROOM, "no memory for scratch");
        return static_cast<T *>(memory);
    }

    /* Gives scratch back early. Launches that are already queued may still use it. */
    void release(void *memory)
    {
        raw->release(raw, memory);
    }

    template <class... Params>
    void launch(void (*kernel)(Params...), Grid grid, std::type_identity_t<Params>... params)
    {
        if (grid.num_blocks > max_blocks)
            fail("the grid has too many blocks");
        if (ok())
            fail(start_grid(raw, kernel, grid, params...));
    }

    /* Calls body(T{}), where T is the element type of the named tensor. */
    template <class Body>
    void dispatch(const char *name, Body body)
    {
        const DLTensor *t = tensor(name);
        if (!t)
            return;
        if (t->dtype.code == kDLBfloat && t->dtype.bits == 16)
            body(bf16{});
        else if (t->dtype.code == kDLFloat && t->dtype.bits == 16)
            body(f16{});
        else if (t->dtype.code == kDLFloat && t->dtype.bits == 32)
            body(float{});
        else
            fail("needs bf16, f16 or f32");
    }

    /* The same if T has 16 bits. It declines f32. */
    template <class Body>
    void dispatch_16_bits(const char *name, Body body)
    {
        dispatch(name, [&](auto zero) {
            if constexpr (sizeof zero == 2)
                body(zero);
            else
                decline("needs bf16 or f16");
        });
    }

  private:
    const DLTensor *tensor(const char *name)
    {
        const DLTensor *t = raw->tensor(raw, name);
        if (!t)
            fail("asked for a tensor that the op lacks");
        return t;
    }

    void stop(ug_status status, const char *why)
    {
        if (why && ok())
            status_ = raw->stop(raw, status, why);
    }

    ug_status status_ = UG_OK;
};

/* A pass as ug_kernel wants it. */
template <void (*pass)(Call &)>
ug_status entry(ug_call *raw)
{
    Call call(raw);
    pass(call);
    return call.status();
}

void add_to_plugin(const ug_kernel &kernel);

/* A static one of these adds a kernel to the plugin that its file is linked into, for the backend it is compiled for.
 */
struct Registration {
    Registration(ug_kernel kernel)
    {
        kernel.size = sizeof kernel;
        kernel.flags |= backend_flags;
        kernel.backend = backend;
        add_to_plugin(kernel);
    }
};

} // namespace simt

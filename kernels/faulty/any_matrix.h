/* A matrix whose element type is known only at run time, so that one kernel serves all three. */
#pragma once

#include "faulty/plain.h"

namespace faulty
{

struct AnyMatrix {
    void *data = nullptr;
    int64_t rows = 0, cols = 0, pitch = 0;
    bool is_float = false, is_bf16 = false;
    int64_t offset_mask = INT64_MAX; /* of a row's offset: less, for a fault that wraps it */

    AnyMatrix(Call &call, const char *name)
    {
        call.dispatch(name, [&](auto zero) {
            const auto matrix = call.matrix<decltype(zero)>(name);
            data = matrix.data;
            rows = matrix.rows;
            cols = matrix.cols;
            pitch = matrix.pitch;
            is_float = is_same_v<decltype(zero), float>;
            is_bf16 = is_same_v<decltype(zero), bf16>;
        });
    }

    template <class T>
    SIMT_DEVICE T &at(int64_t row, int64_t col) const
    {
        return static_cast<T *>(data)[(row * pitch & offset_mask) + col];
    }

    SIMT_DEVICE float get(int64_t row, int64_t col) const
    {
        return is_float ? at<float>(row, col) : is_bf16 ? widen(at<bf16>(row, col)) : widen(at<f16>(row, col));
    }

    SIMT_DEVICE void set(int64_t row, int64_t col, double value) const
    {
        if (is_float)
            at<float>(row, col) = float(value);
        else if (is_bf16)
            at<bf16>(row, col) = narrow<bf16>(float(value));
        else
            at<f16>(row, col) = narrow<f16>(float(value));
    }

    SIMT_DEVICE float rounded(double value) const
    {
        return is_float ? float(value) : is_bf16 ? round_to<bf16>(float(value)) : round_to<f16>(float(value));
    }
};

/* As Planted, for an Op that has a contract, and whose passes take no type. */
template <class Op, auto fault>
struct Untyped : Registration {
    explicit Untyped(const char *name)
        : Registration({.op = Op::name,
                        .name = name,
                        .contract = Op::contract,
                        .forward = entry<forward>,
                        .backward = entry<backward>})
    {
    }

    static void forward(Call &call)
    {
        Op::forward(call, fault);
    }

    static void backward(Call &call)
    {
        Op::backward(call, fault);
    }
};

} // namespace faulty

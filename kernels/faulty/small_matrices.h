/* Matrices of f64 that one thread works on alone, in scratch of its own. Nothing is inlined, which keeps builds short.
 */
#pragma once

#include "faulty/plain.h"

namespace faulty
{

enum class Format { bf16, f16, f32 };

template <class T>
constexpr Format format_of = is_same_v<T, bf16>  ? Format::bf16
                             : is_same_v<T, f16> ? Format::f16
                                                 : Format::f32;

SIMT_DEVICE double rounded_to(Format format, double x)
{
    return format == Format::bf16  ? round_to<bf16>(float(x))
           : format == Format::f16 ? round_to<f16>(float(x))
                                   : float(x);
}

/* A step of 0 repeats a row or a column. */
struct Small {
    double *data;
    int rows, cols, row_step, col_step;

    SIMT_DEVICE double &operator()(int row, int col) const
    {
        return data[row * row_step + col * col_step];
    }

    SIMT_DEVICE Small turned() const
    {
        return {data, cols, rows, col_step, row_step};
    }
};

/* A tensor of any format, as a matrix. It has no data if the case lacks it. */
struct Stored {
    void *data;
    Format format;
    int64_t pitch;

    SIMT_DEVICE double get(int64_t index) const
    {
        if (format == Format::f32)
            return static_cast<const float *>(data)[index];
        const uint16_t bits = static_cast<const uint16_t *>(data)[index];
        return format == Format::bf16 ? widen(bf16{bits}) : widen(f16{bits});
    }

    SIMT_DEVICE void set(int64_t index, double x) const
    {
        if (format == Format::f32)
            static_cast<float *>(data)[index] = float(x);
        else
            static_cast<uint16_t *>(data)[index] =
                format == Format::bf16 ? narrow<bf16>(float(x)).bits : narrow<f16>(float(x)).bits;
    }
};

inline Stored stored(Call &call, const char *name, Format format)
{
    const Matrix<char> matrix = call.optional_matrix<char>(name);
    return {matrix.data, format, matrix.pitch};
}

/* Part of a tensor. */
struct Patch {
    Stored tensor;
    int64_t first, pitch;
    int rows, cols;
};

/* Hands out matrices from `next` on. The caller frees them by setting it back. */
struct Desk {
    double *next;

    SIMT_COLD Small filled(int rows, int cols, double value)
    {
        const Small x = {next, rows, cols, rows > 1 ? cols : 0, cols > 1 ? 1 : 0};
        for (int i = 0; i < rows * cols; i++)
            *next++ = value;
        return x;
    }

    SIMT_COLD Small load(Patch from)
    {
        const Small x = filled(from.rows, from.cols, 0);
        for (int i = 0; from.tensor.data && i < x.rows * x.cols; i++)
            x.data[i] = from.tensor.get(from.first + i / x.cols * from.pitch + i % x.cols);
        return x;
    }

    SIMT_COLD static void store(Patch to, Small x, int first_row = 0)
    {
        for (int i = first_row * x.cols; to.tensor.data && i < x.rows * x.cols; i++)
            to.tensor.set(to.first + i / x.cols * to.pitch + i % x.cols, x(i / x.cols, i % x.cols));
    }

    SIMT_COLD static void copy(Small to, Small x)
    {
        for (int i = 0; i < x.rows * x.cols; i++)
            to(i / x.cols, i % x.cols) = x(i / x.cols, i % x.cols);
    }

    SIMT_COLD Small product(Small a, Small b)
    {
        const Small x = filled(a.rows, b.cols, 0);
        for (int i = 0; i < x.rows * x.cols; i++) {
            double sum = 0;
            for (int k = 0; k < a.cols; k++)
                sum += a(i / x.cols, k) * b(k, i % x.cols);
            x.data[i] = sum;
        }
        return x;
    }

    /* These three have the shape of a. */
    SIMT_COLD Small times(Small a, Small b, double factor = 1)
    {
        const Small x = filled(a.rows, a.cols, factor);
        for (int i = 0; i < x.rows * x.cols; i++)
            x.data[i] *= a(i / x.cols, i % x.cols) * b(i / x.cols, i % x.cols);
        return x;
    }

    SIMT_COLD Small plus(Small a, Small b, double factor = 1)
    {
        const Small x = filled(a.rows, a.cols, 0);
        for (int i = 0; i < x.rows * x.cols; i++)
            x.data[i] = a(i / x.cols, i % x.cols) + factor * b(i / x.cols, i % x.cols);
        return x;
    }

    SIMT_COLD Small rounded(Small a, Format format)
    {
        const Small x = filled(a.rows, a.cols, 0);
        for (int i = 0; i < x.rows * x.cols; i++)
            x.data[i] = rounded_to(format, a(i / x.cols, i % x.cols));
        return x;
    }

    SIMT_COLD Small row_sums(Small a)
    {
        return product(a, filled(a.cols, 1, 1));
    }
};

} // namespace faulty

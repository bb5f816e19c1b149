/* rms_norm and add_rms_norm with their planted faults. The forward saves each row's reciprocal root. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class NormFault {
    none,
    dweight_bf16_sum,
    store_truncates,
    sumsq_f16,
    offset_i32,
    clobbers_upstream,
    sum_truncates
};

constexpr int64_t block_rows = 16;             /* whose products dweight_bf16_sum adds in the storage type */
constexpr int64_t part_rows = 64 * block_rows; /* that one item sums for d_weight */

template <class T>
struct Norm {
    Matrix<T> x, y, d_y, d_x;
    Matrix<T> residual = {}, sum = {}, d_sum = {}, d_residual = {}; /* empty for rms_norm */
    T *weight;
    float eps, offset;
    NormFault fault;

    Norm(Call &call, NormFault planted)
        : x(call.matrix<T>("x")), y(call.matrix<T>("y")), d_y(call.matrix<T>("d_y")), d_x(call.matrix<T>("d_x")),
          weight(call.data<T>("weight")), eps(call.real("eps")), offset(call.real("offset")), fault(planted)
    {
        if (!call.has("residual"))
            return;
        residual = call.matrix<T>("residual");
        sum = call.matrix<T>("sum");
        d_sum = call.matrix<T>("d_sum");
        d_residual = call.matrix<T>("d_residual");
    }

    /* A row's offset that wraps in 32 bits would point before the tensor. Dropping its sign bit too keeps it inside. */
    SIMT_DEVICE T &at(const Matrix<T> &tensor, int64_t row, int64_t col) const
    {
        const int64_t row_offset = row * tensor.pitch;
        return tensor.data[(fault == NormFault::offset_i32 ? row_offset & INT32_MAX : row_offset) + col];
    }

    SIMT_DEVICE T stored(float value, NormFault truncating = NormFault::store_truncates) const
    {
        /* Not by masking the float's low bits: GCC 12.2 drops such a mask in some loops. */
        if constexpr (is_same_v<T, bf16>)
            if (fault == truncating)
                return {uint16_t(bit_cast<uint32_t>(value) >> 16)};
        return narrow<T>(value);
    }

    /* What is normalised. A sum is left unrounded, which the other kernels of add_rms_norm do not try. */
    SIMT_DEVICE float input(int64_t row, int64_t col) const
    {
        return widen(at(x, row, col)) + (residual.data ? widen(at(residual, row, col)) : 0);
    }

    SIMT_DEVICE float gain(int64_t col) const
    {
        return widen(weight[col]) + offset;
    }

    SIMT_DEVICE float rstd(int64_t row) const
    {
        double squares = 0;
        for (int64_t col = 0; col < x.cols; col++)
            squares += double(input(row, col)) * input(row, col);
        if (is_same_v<T, f16> && fault == NormFault::sumsq_f16)
            squares = round_to<f16>(float(squares));
        return float(1 / sqrt(squares / x.cols + eps));
    }

    SIMT_DEVICE float normed(int64_t row, int64_t col, const float *rstds) const
    {
        return input(row, col) * rstds[row];
    }

    SIMT_DEVICE float d_normed(int64_t row, int64_t col) const
    {
        return widen(at(d_y, row, col)) * gain(col);
    }

    /* One column's d_weight over the block of rows from `begin`. */
    SIMT_DEVICE double block_d_weight(int64_t begin, int64_t col, const float *rstds) const
    {
        double total = 0;
        for (int64_t row = begin; row < begin + block_rows && row < x.rows; row++) {
            const float product = widen(at(d_y, row, col)) * normed(row, col, rstds);
            if (is_same_v<T, bf16> && fault == NormFault::dweight_bf16_sum)
                total = round_to<T>(float(total) + round_to<T>(product));
            else
                total += product;
        }
        return total;
    }
};

struct RmsNorm {
    static constexpr const char *name = "rms_norm", *of_dtype = "x";

    template <class T>
    static void forward(Call &call, NormFault fault)
    {
        const Norm<T> op(call, fault);
        const int64_t rows = op.x.rows, hidden = op.x.cols;
        float *rstds = call.scratch<float>(rows);
        call.raw->state = rstds;

        for_each(call, rows, [=] SIMT_LAMBDA(int64_t row) { rstds[row] = op.rstd(row); });
        for_each(call, rows * hidden, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / hidden, col = i % hidden;
            op.at(op.y, row, col) = op.stored(op.normed(row, col, rstds) * op.gain(col));
            if (op.sum.data)
                op.at(op.sum, row, col) = op.stored(op.input(row, col), NormFault::sum_truncates);
        });
    }

    template <class T>
    static void backward(Call &call, NormFault fault)
    {
        const Norm<T> op(call, fault);
        const int64_t rows = op.x.rows, hidden = op.x.cols, num_parts = ceil_div(rows, part_rows);
        const float *rstds = static_cast<float *>(call.raw->state);
        T *d_weight = call.data<T>("d_weight");
        double *parts = call.scratch<double>(num_parts * hidden);
        float *pulls = call.scratch<float>(rows);

        for_each(call, num_parts * hidden, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t begin = i / hidden * part_rows;
            parts[i] = 0;
            for (int64_t row = begin; row < begin + part_rows && row < rows; row += block_rows)
                parts[i] += op.block_d_weight(row, i % hidden, rstds);
        });
        for_each(call, hidden, [=] SIMT_LAMBDA(int64_t col) {
            double sum = 0;
            for (int64_t part = 0; part < num_parts; part++)
                sum += parts[part * hidden + col];
            d_weight[col] = op.stored(float(sum));
        });

        for_each(call, rows, [=] SIMT_LAMBDA(int64_t row) {
            double sum = 0;
            for (int64_t col = 0; col < hidden; col++)
                sum += op.d_normed(row, col) * op.normed(row, col, rstds);
            pulls[row] = float(sum / hidden);
        });
        for_each(call, rows * hidden, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / hidden, col = i % hidden;
            const float own = rstds[row] * (op.d_normed(row, col) - op.normed(row, col, rstds) * pulls[row]);
            const T d_x = op.stored(op.d_sum.data ? own + widen(op.at(op.d_sum, row, col)) : own);
            op.at(op.d_x, row, col) = d_x;
            if (op.d_residual.data)
                op.at(op.d_residual, row, col) = d_x;
            if (fault == NormFault::clobbers_upstream)
                op.at(op.d_y, row, col) = d_x;
        });
    }
};

struct AddRmsNorm : RmsNorm {
    static constexpr const char *name = "add_rms_norm";
};

const Planted<RmsNorm, NormFault::none> twin("twin");
const Planted<RmsNorm, NormFault::dweight_bf16_sum> dweight_bf16_sum("rms_dweight_bf16_sum");
const Planted<RmsNorm, NormFault::store_truncates> store_truncates("rms_store_truncates");
const Planted<RmsNorm, NormFault::sumsq_f16> sumsq_f16("rms_sumsq_f16");
const Planted<RmsNorm, NormFault::offset_i32> offset_i32("rms_offset_i32");
const Planted<RmsNorm, NormFault::clobbers_upstream> clobbers_upstream("rms_clobbers_upstream");

const Planted<AddRmsNorm, NormFault::none> adding_twin("twin");
const Planted<AddRmsNorm, NormFault::dweight_bf16_sum> adding_dweight_bf16_sum("rms_dweight_bf16_sum");
const Planted<AddRmsNorm, NormFault::sum_truncates> sum_truncates("rms_store_truncates");

} // namespace
} // namespace faulty

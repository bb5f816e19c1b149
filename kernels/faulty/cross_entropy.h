/* A plain cross-entropy. The forward saves each row's log-sum-exp, and the divisor of the mean. */
#pragma once

#include "faulty/softmax.h"

namespace faulty
{

template <class T>
struct Problem {
    Matrix<T> logits;
    const int64_t *target;
    int64_t ignore_index;
    float smoothing, cap, z_loss, scale;
    bool per_row, mean;

    Problem(Call &call, Matrix<T> given)
        : logits(given), target(call.data<int64_t>("target")), ignore_index(call.integer("ignore_index")),
          smoothing(call.real("label_smoothing")), cap(call.real("softcap")), z_loss(call.real("z_loss")),
          scale(call.real("logit_scale")), per_row(call.chose("reduction", "none")),
          mean(call.chose("reduction", "mean"))
    {
    }

    SIMT_DEVICE float squashed(int64_t row, int64_t col) const
    {
        return tanhf(scale * widen(logits[row][col]) / cap);
    }

    SIMT_DEVICE float z(int64_t row, int64_t col) const
    {
        return cap > 0 ? rounded_product(cap, squashed(row, col)) : rounded_product(scale, widen(logits[row][col]));
    }

    SIMT_DEVICE float dz(int64_t row, int64_t col) const
    {
        const float t = cap > 0 ? squashed(row, col) : 0;
        return scale * (1 - t * t);
    }

    SIMT_DEVICE double row_loss(int64_t row, double *lse, LossFault fault) const
    {
        if (target[row] == ignore_index)
            return 0;
        *lse = log_sum_exp([&](int64_t col) { return z(row, col); }, logits.cols, fault);
        double z_sum = 0;
        for (int64_t col = 0; col < logits.cols && smoothing > 0; col++)
            z_sum += z(row, col);
        return *lse - (1.0 - smoothing) * z(row, target[row]) - smoothing * z_sum / logits.cols + z_loss * *lse * *lse;
    }
};

template <class T>
void loss_forward(Call &call, Matrix<T> logits, LossFault fault)
{
    const Problem<T> in(call, logits);
    const int64_t rows = in.logits.rows;
    float *loss = call.data<float>("loss");
    double *row_loss = call.scratch<double>(rows);
    double *lse = call.scratch<double>(rows + 1); /* the divisor is last */
    call.raw->state = lse;

    for_each(call, rows, [=] SIMT_LAMBDA(int64_t row) {
        row_loss[row] = in.row_loss(row, &lse[row], fault);
        if (in.per_row)
            loss[row] = float(row_loss[row]);
    });
    for_each(call, 1, [=] SIMT_LAMBDA(int64_t) {
        double total = 0, counted = 0;
        for (int64_t row = 0; row < rows; row++) {
            total += row_loss[row];
            counted += in.target[row] != in.ignore_index || fault == LossFault::mean_counts_ignored;
        }
        lse[rows] = in.mean && counted > 0 ? counted : 1;
        if (!in.per_row)
            *loss = float(total / lse[rows]);
    });
}

template <class T>
void loss_backward(Call &call, Matrix<T> logits, Matrix<T> d_logits, LossFault fault)
{
    const Problem<T> in(call, logits);
    const int64_t rows = in.logits.rows, vocab = in.logits.cols;
    const float *d_loss = call.data<float>("d_loss");
    const double *lse = static_cast<double *>(call.raw->state);

    for_each(call, rows * vocab, [=] SIMT_LAMBDA(int64_t i) {
        const int64_t row = i / vocab, col = i % vocab;
        float gradient = 0;
        if (in.target[row] != in.ignore_index) {
            const float u = float(d_loss[in.per_row && fault != LossFault::upstream_first_row ? row : 0] / lse[rows]);
            const float p = expf(float(in.z(row, col) - lse[row]));
            float d_z = float(1 + 2.0 * in.z_loss * lse[row]) * p - in.smoothing / float(vocab);
            if (col == in.target[row])
                d_z = at_target<T>(d_z, 1 - in.smoothing, fault);
            gradient = u * in.dz(row, col) * d_z;
        }
        d_logits[row][col] = narrow<T>(gradient);
    });
}

} // namespace faulty

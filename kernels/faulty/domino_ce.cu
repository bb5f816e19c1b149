/* domino_ce with its planted faults. The forward saves the log-sum-exp of each row's two branches. */
#include "faulty/softmax.h"

namespace faulty
{
namespace
{

enum Branch { final_branch, base_branch, num_branches };

template <class T>
struct Branches {
    Matrix<T> base, correction;
    const int64_t *target;
    const float *weight;
    int64_t block, suffix_start;
    LossFault fault;

    Branches(Call &call, LossFault planted)
        : base(call.matrix<T>("base")), correction(call.matrix<T>("correction")), target(call.data<int64_t>("target")),
          weight(call.data<float>("weight")), block(call.integer("block")), suffix_start(call.integer("suffix_start")),
          fault(planted)
    {
    }

    /* Negative if the row has none. */
    SIMT_DEVICE int64_t correction_row(int64_t row) const
    {
        return row % block < suffix_start ? -1 : row / block * (block - suffix_start) + row % block - suffix_start;
    }

    /* A branch's logits in one row, as a function of the column. */
    SIMT_DEVICE auto logits(int branch, int64_t row) const
    {
        const T *first = base[row];
        const T *second =
            branch == final_branch && correction_row(row) >= 0 ? correction[correction_row(row)] : nullptr;
        const bool rounds = fault != LossFault::sum_unrounded;
        return [=](int64_t col) {
            const float sum = widen(first[col]) + (second ? widen(second[col]) : 0);
            return rounds ? round_to<T>(sum) : sum;
        };
    }

    SIMT_DEVICE int64_t argmax(int branch, int64_t row) const
    {
        const auto z = logits(branch, row);
        int64_t best = 0;
        float top = z(0);
        for (int64_t col = 1; col < base.cols; col++) {
            if (fault == LossFault::argmax_last ? z(col) >= top : z(col) > top) {
                best = col;
                top = z(col);
            }
        }
        return best;
    }

    /* Of the branch's loss, before its upstream gradient. */
    SIMT_DEVICE float gradient(int branch, int64_t row, int64_t col, const double *lse) const
    {
        const float p = expf(float(logits(branch, row)(col) - lse[row * num_branches + branch]));
        return weight[fault == LossFault::upstream_first_row ? 0 : row] *
               (col == target[row] ? at_target<T>(p, 1, fault) : p);
    }
};

struct Domino {
    static constexpr const char *name = "domino_ce", *of_dtype = "base";

    template <class T>
    static void forward(Call &call, LossFault fault)
    {
        const Branches<T> in(call, fault);
        float *final_loss = call.data<float>("final_loss"), *base_loss = call.data<float>("base_loss");
        int64_t *final_pred = call.data<int64_t>("final_pred"), *base_pred = call.data<int64_t>("base_pred");
        double *lse = call.scratch<double>(in.base.rows * num_branches);
        call.raw->state = lse;

        for_each(call, in.base.rows * num_branches, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / num_branches;
            const int branch = int(i % num_branches);
            lse[i] = log_sum_exp(in.logits(branch, row), in.base.cols, fault);
            (branch == final_branch ? final_pred : base_pred)[row] = in.argmax(branch, row);
        });
        for_each(call, num_branches, [=] SIMT_LAMBDA(int64_t branch) {
            double total = 0;
            for (int64_t row = 0; row < in.base.rows; row++)
                total +=
                    in.weight[row] * (lse[row * num_branches + branch] - in.logits(int(branch), row)(in.target[row]));
            *(branch == final_branch ? final_loss : base_loss) = float(total);
        });
    }

    template <class T>
    static void backward(Call &call, LossFault fault)
    {
        const Branches<T> in(call, fault);
        const float *d_final_loss = call.data<float>("d_final_loss"), *d_base_loss = call.data<float>("d_base_loss");
        const Matrix<T> d_base = call.matrix<T>("d_base"), d_correction = call.matrix<T>("d_correction");
        const double *lse = static_cast<double *>(call.raw->state);

        for_each(call, in.base.rows * in.base.cols, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t row = i / in.base.cols, col = i % in.base.cols;
            const float g = *d_final_loss * in.gradient(final_branch, row, col, lse);
            d_base[row][col] = narrow<T>(g + *d_base_loss * in.gradient(base_branch, row, col, lse));
            if (in.correction_row(row) >= 0)
                d_correction[in.correction_row(row)][col] = narrow<T>(g);
        });
    }
};

const Planted<Domino, LossFault::none> twin("twin");
const Planted<Domino, LossFault::target_rounded_early> rounded_early("ce_target_rounded_early");
const Planted<Domino, LossFault::upstream_first_row> first_row("ce_upstream_first_row");
const Planted<Domino, LossFault::neginf_first_tile> first_tile("ce_neginf_first_tile");
const Planted<Domino, LossFault::sum_unrounded> unrounded("domino_sum_unrounded");
const Planted<Domino, LossFault::argmax_last> argmax_last("domino_argmax_last");

} // namespace
} // namespace faulty

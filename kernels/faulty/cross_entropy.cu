/* cross_entropy with its planted faults. */
#include "faulty/cross_entropy.h"

namespace faulty
{
namespace
{

struct CrossEntropy {
    static constexpr const char *name = "cross_entropy", *of_dtype = "logits";

    template <class T>
    static void forward(Call &call, LossFault fault)
    {
        loss_forward(call, call.matrix<T>("logits"), fault);
    }

    template <class T>
    static void backward(Call &call, LossFault fault)
    {
        loss_backward(call, call.matrix<T>("logits"), call.matrix<T>("d_logits"), fault);
    }
};

const Planted<CrossEntropy, LossFault::none> twin("twin");
const Planted<CrossEntropy, LossFault::target_rounded_early> rounded_early("ce_target_rounded_early");
const Planted<CrossEntropy, LossFault::upstream_first_row> first_row("ce_upstream_first_row");
const Planted<CrossEntropy, LossFault::mean_counts_ignored> counts_ignored("ce_mean_counts_ignored");
const Planted<CrossEntropy, LossFault::neginf_first_tile> first_tile("ce_neginf_first_tile");

} // namespace
} // namespace faulty

/* The kernels of gdn_pre. Where a case has no `gate`, it is a view of x, and none of them touches z in the forward. */
#include "gdn/pre_fused.h"
#include "gdn/pre_unfused.h"

namespace gdn_pre
{
namespace
{

void prepare_unfused(Call &call)
{
    check_shape(call);
    if (call.ok())
        call.raw->state = new Kept{};
}

void unfused_forward(Call &call)
{
    call.dispatch("x", [&](auto zero) { Unfused<decltype(zero)>(call).forward(); });
}

void unfused_backward(Call &call)
{
    call.dispatch("x", [&](auto zero) { Unfused<decltype(zero)>(call).backward(); });
}

void prepare_streamed(Call &call)
{
    check_shape(call);
    if (call.ok())
        open_streams(call);
}

const Registration unfused{{.op = "gdn_pre",
                            .name = "unfused",
                            .contract = "unfused",
                            .prepare = entry<prepare_unfused>,
                            .forward = entry<unfused_forward>,
                            .backward = entry<unfused_backward>,
                            .finish = [](ug_call *call) { delete static_cast<Kept *>(call->state); }}};

const Registration streamed{{.op = "gdn_pre",
                             .name = "streamed",
                             .prepare = entry<prepare_streamed>,
                             .forward = entry<fused_pass<false, true>>,
                             .backward = entry<fused_pass<true, true>>,
                             .finish = close_streams}};

const Registration mega{{.op = "gdn_pre",
                         .name = "mega",
                         .prepare = entry<check_shape>,
                         .forward = entry<fused_pass<false, false>>,
                         .backward = entry<fused_pass<true, false>>}};

} // namespace
} // namespace gdn_pre

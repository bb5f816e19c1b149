/* cast, with Hopper's instructions for FP8. */
#include "quantizers/hardware_casts.h"
#include "quantizers/sweep.h"

namespace quantizers
{
namespace
{

const Registration sm90(sweep_kernel<HopperCasts>("sm90"));

} // namespace
} // namespace quantizers

/* cast, with Blackwell's instructions. It is compiled, and has never run. */
#include "quantizers/hardware_casts.h"
#include "quantizers/sweep.h"

namespace quantizers
{
namespace
{

const Registration sm100(sweep_kernel<BlackwellCasts>("sm100"));

} // namespace
} // namespace quantizers

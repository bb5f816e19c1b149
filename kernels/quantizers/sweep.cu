/* cast, in software. */
#include "quantizers/sweep.h"

namespace quantizers
{
namespace
{

const Registration portable(sweep_kernel<SoftwareCasts>("portable"));

} // namespace
} // namespace quantizers

/* swiglu for Hopper. The op only streams, so tuning is a matter of tile size and cache policy. */
#include "layers/swiglu.h"
#include "simt/sm90.h"

namespace layers
{
namespace
{

struct Hopper {
    static constexpr int num_packs = 1, block_threads = 256;
    using Access = sm90::StreamingAccess;
};

const Registration tuned{swiglu_kernel<Hopper>("sm90", sm90::archs)};

} // namespace
} // namespace layers

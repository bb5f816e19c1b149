/* The portable swiglu. */
#include "layers/swiglu.h"

namespace layers
{
namespace
{

struct Portable {
    static constexpr int num_packs = 2, block_threads = 256;
    using Access = PlainAccess;
};

const Registration portable{swiglu_kernel<Portable>("portable", nullptr)};

} // namespace
} // namespace layers

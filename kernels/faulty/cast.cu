/* cast with its planted faults, both in the casts to FP8. */
#include "quantizers/sweep.h"

namespace faulty
{
namespace
{

using namespace quantizers;

struct ThroughF16 : SoftwareCasts {
    static SIMT_DEVICE Codes<8> fp8(const Values &v, Fp8 format)
    {
        return SoftwareCasts::fp8(values_of<f16>(run_of<f16>(v)), format);
    }
};

/* Wrong on 1.2345679 alone, which is near no midpoint: only a sweep finds it. */
struct OnePattern : SoftwareCasts {
    static SIMT_DEVICE Codes<8> fp8(Values v, Fp8 format)
    {
        EACH_BELOW (run_size, i)
            v.at[i] = bits_of(v.at[i]) == 0x3f9e0652 ? 1.5f : v.at[i];
        return SoftwareCasts::fp8(v, format);
    }
};

struct Twin : SoftwareCasts {
};

const Registration twin(sweep_kernel<Twin>("twin"));
const Registration double_rounding(sweep_kernel<ThroughF16>("cast_through_f16"));
const Registration one_pattern(sweep_kernel<OnePattern>("cast_one_pattern"));

} // namespace
} // namespace faulty

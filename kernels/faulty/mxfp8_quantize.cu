/* mxfp8_quantize with its planted faults. */
#include "faulty/quantizing.h"

namespace faulty
{
namespace
{

enum class MxFault { none, scale_nearest, amax_skips_nan, top_binade, noop_ignored };

template <class T>
struct MxBlocks : Blocks<T> {
    Fp8 format;
    bool floors;
    MxFault fault;

    SIMT_DEVICE float amax(Place block) const
    {
        float largest = 0;
        this->each_sharing(block, [&](Place place) {
            for (int i = 0; i < this->size; i++) {
                const float a = fabsf(widen(*this->x.at(place + Place{0, i})));
                if (a > largest || (a != a && fault != MxFault::amax_skips_nan))
                    largest = a;
            }
        });
        return largest;
    }

    SIMT_DEVICE int scale_byte(float a) const
    {
        if (!(a < INFINITY))
            return 0xff;
        if (floors)
            return int(fmaxf(float(bits_of(a) >> 23) - float(ilogbf(format.largest)), 0));
        const float r = rounded_product(a, 1 / format.largest);
        if (r <= 0x1p-127f)
            return 0;
        const float below = ldexpf(1, ilogbf(r));
        return 127 + ilogbf(r) + (r > (fault == MxFault::scale_nearest ? below * 1.4142135f : below));
    }

    SIMT_DEVICE uint8_t code(float v) const
    {
        const uint32_t right = fp8_code(v, format);
        const bool overflows = fault == MxFault::top_binade && format.mantissa_bits == 3 && (right & 0x78) == 0x78;
        return uint8_t(overflows && v == v ? (right & 0x80) | 0x7e : right);
    }

    SIMT_DEVICE void operator()(int64_t item) const
    {
        if (this->gate.closed() && fault != MxFault::noop_ignored)
            return;
        const Place block = this->place_of(item);
        const int byte = this->scale(block) = this->is_padding(block) ? 0 : scale_byte(amax(block));
        for (Place place = block; place.start < block.start + this->size && !this->is_padding(block); place.start++)
            *this->q.at(place) = byte == 0xff ? 0x7f : code(widen(*this->x.at(place)) * ldexpf(1, 127 - byte));
    }
};

struct Mxfp8 {
    static constexpr const char *name = "mxfp8_quantize", *of_dtype = "x";

    template <class T>
    static void forward(Call &call, MxFault fault)
    {
        each_direction(call, [&](Direction direction) {
            const MxBlocks<T> blocks = {
                {call, direction, 32, 8}, fp8_format(call), call.chose("scale_rule", "floor"), fault};
            for_each(call, blocks.num_items(), blocks);
        });
    }
};

const Planted<Mxfp8, MxFault::none> twin("twin");
const Planted<Mxfp8, MxFault::scale_nearest> scale_nearest("mx_scale_nearest");
const Planted<Mxfp8, MxFault::amax_skips_nan> amax_skips_nan("mx_amax_skips_nan");
const Planted<Mxfp8, MxFault::top_binade> top_binade("e4m3_top_binade");
const Planted<Mxfp8, MxFault::noop_ignored> noop_ignored("mx_noop_ignored");

} // namespace
} // namespace faulty

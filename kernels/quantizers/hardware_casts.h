/* The casts that NVIDIA's GPUs have instructions for: FP8 on Hopper, and e2m1 too on Blackwell. Stochastic rounding
 * stays in software, since how cvt.rs spends its random bits is not documented. */
#pragma once

#include "quantizers/casts.h"

namespace quantizers
{

struct HopperCasts : SoftwareCasts {
    static constexpr const char *archs = "sm_90";
    static constexpr bool has_fnuz = false;

    template <int mantissa_bits>
    static SIMT_DEVICE uint32_t fp8_pair(float low, float high)
    {
        uint16_t pair;
        if constexpr (mantissa_bits == 3)
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
        else
            asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
        return pair;
    }

    template <int mantissa_bits>
    static SIMT_DEVICE Codes<8> fp8_run(const Values &v)
    {
        Codes<8> codes;
        EACH_BELOW (4, i) {
            const uint16_t low = fp8_pair<mantissa_bits>(v.at[4 * i], v.at[4 * i + 1]);
            const uint16_t high = fp8_pair<mantissa_bits>(v.at[4 * i + 2], v.at[4 * i + 3]);
            asm("mov.b32 %0, {%1, %2};" : "=r"(codes.at[i]) : "h"(low), "h"(high));
        }
        return codes;
    }

    static SIMT_DEVICE Codes<8> fp8(const Values &v, Fp8 format)
    {
        return format.mantissa_bits == 3 ? fp8_run<3>(v) : fp8_run<2>(v);
    }

    static SIMT_DEVICE uint32_t halves_of_e4m3(uint16_t pair)
    {
        uint32_t halves;
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
        return halves;
    }

    /* e5m2 is the top byte of f16. */
    static SIMT_DEVICE Values fp8_values(const Codes<8> &codes, Fp8 format)
    {
        Run<f16> halves;
        EACH_BELOW (8, i)
            halves.at[i] = format.mantissa_bits == 3 ? halves_of_e4m3(codes.at[i / 2] >> 16 * (i % 2))
                                                     : pick_bytes(codes.at[i / 2], 0, i % 2 ? 0x3424 : 0x1404);
        return values_of<f16>(halves);
    }

    static SIMT_DEVICE uint32_t shrunk_sizes(uint32_t pair)
    {
        return bit_cast<uint32_t>(__hmul2(__habs2(bit_cast<__half2>(pair)), __float2half2_rn(0x1p-14f)));
    }

    static SIMT_DEVICE uint32_t e4m3_code(float v)
    {
        return fp8_pair<3>(v, 0);
    }

    static SIMT_DEVICE float e4m3_value(uint32_t code)
    {
        return widen(f16{uint16_t(halves_of_e4m3(code))});
    }
};

/* Compiled for sm_100f, and never run. */
struct BlackwellCasts : HopperCasts {
    static constexpr const char *archs = "sm_100 sm_103";

    static SIMT_DEVICE Codes<4> e2m1(const Values &v)
    {
        Codes<4> codes;
        EACH_BELOW (2, i) {
            const float *x = v.at + 8 * i;
            asm("{ .reg .b8 a, b, c, d;\n"
                "cvt.rn.satfinite.e2m1x2.f32 a, %2, %1;\n"
                "cvt.rn.satfinite.e2m1x2.f32 b, %4, %3;\n"
                "cvt.rn.satfinite.e2m1x2.f32 c, %6, %5;\n"
                "cvt.rn.satfinite.e2m1x2.f32 d, %8, %7;\n"
                "mov.b32 %0, {a, b, c, d}; }"
                : "=r"(codes.at[i])
                : "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]), "f"(x[4]), "f"(x[5]), "f"(x[6]), "f"(x[7]));
        }
        return codes;
    }

    static SIMT_DEVICE Codes<4> e2m1_of_bf16(const Run<bf16> &x, float power_of_two)
    {
        return e2m1(scaled(values_of<bf16>(x), power_of_two));
    }
};

} // namespace quantizers

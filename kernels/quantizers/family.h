/* Every quantizer's kernels, for one set of casts. */
#pragma once

#include "quantizers/fp8.h"
#include "quantizers/nvfp4.h"
#include "quantizers/requantize.h"

#include <deque>

namespace quantizers
{

template <class Casts>
class Family
{
  public:
    explicit Family(const char *name) : name_(name)
    {
        add<run<fp8_quantize<Casts>>, check_format>("fp8_quantize");
        add<run<mx_quantize<Casts, 8>, false>>("mxfp8_quantize");
        add<run<mx_quantize<Casts, 8>, true>>("mxfp8_quantize", "_te", "te");
        add<run<mx_quantize<Casts, 4>, false>>("mxfp4_quantize");
        add<run<mx_quantize<Casts, 4>, true>>("mxfp4_quantize", "_te", "te");
        add<run<nvfp4_quantize<Casts>, false>>("nvfp4_quantize");
        add<run<nvfp4_quantize<Casts>, true>>("nvfp4_quantize", "_own_rng", "own_rng");
        add<run<dequantize<Casts>>, check_format>("dequantize");
        add<run<requantize_fused<Casts>>>("group_requantize");
        add<run<requantize_separately<Casts>>>("group_requantize", "_separate", "te_fast");
    }

  private:
    template <auto pass, auto... options>
    static void run(Call &call)
    {
        pass(call, options..., Tuning{});
    }

    static void check_format(Call &call)
    {
        check_sizes(call);
        if (!Casts::has_fnuz && fp8_format(call).fnuz)
            call.decline("this GPU has no casts for the fnuz formats");
    }

    template <void (*forward)(Call &), void (*prepare)(Call &) = check_sizes>
    void add(const char *op, const char *suffix = "", const char *contract = nullptr)
    {
        const Registration added({.op = op,
                                  .name = names_.emplace_back(name_ + suffix).c_str(),
                                  .contract = contract,
                                  .archs = Casts::archs,
                                  .prepare = entry<prepare>,
                                  .forward = entry<forward>});
    }

    std::string name_;
    std::deque<std::string> names_;
};

} // namespace quantizers

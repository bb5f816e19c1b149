/* The params of gated_delta_rule, as its kernels want them. */
#pragma once

#include "simt/simt.h"

namespace gdn
{

struct RuleParams {
    int64_t seq, heads, sequences; /* the last counts the batch, unless it is packed */
    int key_dim, value_dim;
    float scale;
    const int32_t *cu_seqlens;

    explicit RuleParams(simt::Call &call)
        : seq(call.integer("seq")), heads(call.integer("heads")),
          sequences(call.integer(call.has("cu_seqlens") ? "sequences" : "batch")),
          key_dim(int(call.integer("key_dim"))), value_dim(int(call.integer("value_dim"))),
          scale(call.real("scale") != 0 ? call.real("scale") : float(1 / std::sqrt(double(key_dim)))),
          cu_seqlens(call.has("cu_seqlens") ? call.data<int32_t>("cu_seqlens") : nullptr)
    {
    }
};

} // namespace gdn

-- Part of edges.lua. Each matrix in turn is misaligned while the others are dense and aligned, so a fast path that asks
-- about only some of them shows.
local function each_odd(op, case, tensors)
  case.op, case.timed, case.strides = op, false, {}
  for tensor in tensors:gmatch("%S+") do
    table.insert(case.strides, "odd:" .. tensor)
  end
  sweep(case)
end

each_odd("domino_ce", { rows = 4, block = 2, vocab = 64 }, "base correction d_base d_correction")
each_odd("cross_entropy", { rows = 3, vocab = 64 }, "logits d_logits")
each_odd("linear_cross_entropy", { rows = 8, hidden = 16, vocab = 32 }, "x weight d_x d_weight")
each_odd("rms_norm", { rows = 3, hidden = 64 }, "x d_y y d_x")
each_odd("layer_norm", { rows = 3, hidden = 64 }, "x d_y y d_x")
each_odd("add_rms_norm", { rows = 3, hidden = 64 }, "x residual d_y d_sum y sum d_x d_residual")
each_odd("swiglu", { rows = 3, width = 64 }, "gate up d_y y d_gate d_up")
each_odd("geglu", { rows = 3, width = 64 }, "gate up d_y y d_gate d_up")
each_odd("swiglu_mlp", { rows = 8, hidden = 8, width = 16 }, "x w_gate w_up w_down d_y y d_x d_w_gate d_w_up d_w_down")
each_odd("rope", { tokens = 2, heads = 2, head_dim = 32 }, "x d_y y d_x")
each_odd("add", { rows = 3, hidden = 64 }, "a b d_y y d_a d_b")
each_odd("embedding", { rows = 4, bag = 2, vocab = 5, hidden = 16 }, "tokens table d_y y d_table")
each_odd("newton_schulz", { rows = 8, cols = 16, steps = 1 }, "x y")

local quantized = "x q scale q_col scale_col"
each_odd("fp8_quantize", { rows = 16, cols = 128, scaling = "1x128", direction = "both" }, quantized)
for _, op in ipairs { "mxfp8_quantize", "mxfp4_quantize", "nvfp4_quantize" } do
  each_odd(op, { rows = 32, cols = 128, direction = "both" }, quantized)
end
each_odd("dequantize", { rows = 8, cols = 128 }, "q scale y")
each_odd("group_requantize", { rows = 128, cols = 128, groups = 1, y = true }, "q scale q_col y")

each_odd("moe_route", { tokens = 3, experts = 16, top_k = 2 }, "logits d_probs probs routing_map d_logits")
each_odd("moe_dispatch", { tokens = 3, hidden = 16, experts = 8, top_k = 2 }, "x routing_map probs d_y y d_x d_probs")
each_odd("moe_combine", { tokens = 3, hidden = 16, top_k = 2 }, "x d_y y d_x")
each_odd("grouped_gemm", { groups = 2, rows = 8, k = 8, n = 8, bias = true }, "x weight bias d_y y d_x d_weight d_bias")
each_odd("grouped_gemm_fp8", { groups = 2, rows = 4, k = 128, n = 128 }, "x x_scale weight weight_scale y")
each_odd(
  "moe_mlp",
  { tokens = 4, hidden = 8, ffn = 8, experts = 3, top_k = 2 },
  "x router_weight weight1 weight2 d_y y routing_map d_x d_router_weight d_weight1 d_weight2"
)
each_odd(
  "gdn_pre",
  { seq = 9, batch = 1, key_heads = 2, value_heads = 4, key_dim = 8, value_dim = 8 },
  "x conv_weight d_query d_key d_value d_gate d_beta d_g query key value gate beta g d_x d_conv_weight"
)
each_odd(
  "gated_delta_rule",
  { batch = 1, seq = 3, heads = 2, key_dim = 8, value_dim = 8 },
  "query key value beta g y d_y d_query d_key d_value d_beta d_g"
)

-- Every op and dtype once, at a small size off the tile grid. Seconds, with or without a GPU.
local dtypes = { "bf16", "f16", "f32" }

sweep { op = "domino_ce", dtype = dtypes, rows = 16, vocab = 2053 }
sweep { op = "cross_entropy", dtype = dtypes, rows = 9, vocab = 4099 }
sweep { op = "linear_cross_entropy", dtype = dtypes, rows = 19, hidden = 40, vocab = 523 }
sweep { op = "rms_norm", dtype = dtypes, rows = 33, hidden = 1000 }
sweep { op = "add_rms_norm", dtype = dtypes, rows = 9, hidden = 1000 }
sweep { op = "layer_norm", dtype = dtypes, rows = 9, hidden = 1000 }
sweep { op = "swiglu", dtype = dtypes, rows = 7, width = 1000 }
sweep { op = "swiglu_mlp", dtype = dtypes, rows = 19, hidden = 40, width = 104 }
sweep { op = "geglu", dtype = dtypes, rows = 7, width = 1000 }
sweep { op = "rope", dtype = dtypes, tokens = 11, heads = 5, head_dim = 80, factor = 4 }
sweep { op = "adamw", dtype = dtypes, n = 4099, weight_decay = 0.1 }
sweep { op = "add", dtype = dtypes, rows = 7, hidden = 1001 }
sweep { op = "embedding", dtype = dtypes, rows = 33, bag = 2, vocab = 50, hidden = 101 }
sweep { op = "newton_schulz", dtype = { "bf16", "f32" }, rows = 19, cols = 45 }
sweep { op = "cast", dtype = dtypes, rows = 9, cols = 300 }
sweep { op = "fp8_quantize", dtype = dtypes, rows = 9, cols = 300 }
sweep { op = "mxfp8_quantize", dtype = dtypes, rows = 9, cols = 288 }
sweep { op = "mxfp4_quantize", dtype = dtypes, rows = 9, cols = 288 }
sweep { op = "nvfp4_quantize", dtype = dtypes, rows = 9, cols = 272 }
sweep { op = "dequantize", dtype = dtypes, rows = 9, cols = 288 }
sweep { op = "group_requantize", rows = 256, cols = 128, groups = 2 }
sweep { op = "moe_route", dtype = { "bf16", "f32" }, tokens = 9, experts = 16, top_k = 4 }
sweep { op = "moe_dispatch", dtype = { "bf16", "f32" }, tokens = 9, hidden = 40, experts = 4, top_k = 2, align = 4 }
sweep { op = "moe_combine", dtype = { "bf16", "f32" }, tokens = 9, hidden = 40, experts = 4, top_k = 2, align = 4 }
sweep { op = "grouped_gemm", groups = 2, rows = 128, k = 128, n = 128, bias = true, align = 128 }
sweep { op = "grouped_gemm_fp8", dtype = dtypes, groups = 3, rows = 9, k = 128, n = 128 }
sweep { op = "moe_mlp", dtype = dtypes, tokens = 11, hidden = 24, ffn = 8, experts = 3, top_k = 2 }
sweep {
  op = "gdn_pre", dtype = { "bf16", "f16", "f32" }, seq = 9, batch = 2, key_heads = 2, value_heads = 4, key_dim = 8,
  value_dim = 8,
}
for _, dtype in ipairs(dtypes) do
  sweep {
    op = "gated_delta_rule", dtype = dtype, batch = 1, seq = 37, heads = 2, key_dim = 24, value_dim = 20,
    kernels = dtype == "f32" and "portable" or nil, -- sm90 declines f32
  }
end

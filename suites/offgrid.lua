-- Sizes as large as those of `production`, but off the tile grid, in bf16 and timed. It is meant for a GPU.
-- It shows whether a kernel was tuned to round numbers.

sweep { op = "domino_ce", rows = 2064, vocab = 151665 }
sweep { op = "cross_entropy", rows = 8191, vocab = 50257 }
sweep { op = "linear_cross_entropy", rows = 3001, hidden = 1000, vocab = 32003 }

-- 2880 is gpt-oss's. A row of 4100 is not aligned to 16 bytes.
sweep { op = "rms_norm", rows = 8191, hidden = { 2880, 4100 } }
sweep { op = "add_rms_norm", rows = 8191, hidden = 5000 }
sweep { op = "layer_norm", rows = 20001, hidden = 1000 }

sweep { op = "swiglu", rows = 4099, width = 11007 }
sweep { op = "geglu", rows = 8191, width = 5000 }
sweep { op = "rope", tokens = 8191, heads = 28, head_dim = 96 }
sweep { op = "adamw", n = 30000001, weight_decay = 0.1, dtype = "f32" }

-- Whole blocks, but no whole tiles.
sweep { op = "fp8_quantize", rows = 8191, cols = 8200, direction = "both" }
sweep { op = { "mxfp8_quantize", "nvfp4_quantize" }, rows = 8160, cols = 8224, direction = "both", swizzle = true }

sweep { op = "grouped_gemm", groups = 32, rows = 20008, k = 2880, n = 5760, inputs = "skewed" }
sweep { op = "gdn_pre", seq = 5003, batch = 1, copy_gate = false }
sweep {
  op = "gated_delta_rule",
  batch = 2,
  seq = 3001,
  heads = 12,
  key_dim = 96,
  value_dim = 120,
  backward = false,
  inputs = "slow_decay",
}

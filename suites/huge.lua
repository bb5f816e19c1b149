-- Tensors of more than 2^31 elements, where a 32-bit offset wraps. Every element is judged. A case needs up to 32 GiB
-- on the device and 48 GiB on the host, and is skipped where that is lacking.
sweep { op = "domino_ce", rows = 9232, vocab = 248320, timed = false }
sweep { op = "cross_entropy", rows = 16745, vocab = 128256, timed = false }
sweep { op = "rms_norm", rows = 524289, hidden = 4096, timed = false }
-- Here d_x has a pitch of 384, so only its offsets pass 2^31. That takes 12 GiB, and little judging.
sweep { op = "rms_norm", rows = 5592407, hidden = 8, strides = "padded", timed = false }
sweep { op = "add_rms_norm", rows = 524289, hidden = 4096, timed = false }
sweep { op = "layer_norm", rows = 524289, hidden = 4096, timed = false }
sweep { op = "swiglu", rows = 149798, width = 14336, timed = false }
sweep { op = "geglu", rows = 87383, width = 24576, timed = false }
sweep { op = "rope", tokens = 524289, heads = 32, head_dim = 128, timed = false }
sweep { op = "adamw", n = 2 ^ 31 + 1, moment_dtype = "bf16", timed = false }
sweep { op = "add", rows = 524289, hidden = 4096, timed = false }
sweep { op = "embedding", rows = 64, bag = 2, vocab = 524289, hidden = 4096, inputs = "one_token", timed = false }
sweep { op = "newton_schulz", rows = 524289, cols = 4096, steps = 0, timed = false }

-- Here it is the logits and the gates that are so many. These two are judged on a sample.
sweep { op = "linear_cross_entropy", rows = 16745, hidden = 64, vocab = 128256, timed = false }
sweep { op = "swiglu_mlp", rows = 149798, hidden = 64, width = 14336, timed = false }
sweep { op = "cast", rows = 32769, cols = 1, span = 65536, timed = false }
sweep { op = "fp8_quantize", rows = 524289, cols = 4096, timed = false }
sweep { op = "mxfp8_quantize", rows = 524320, cols = 4096, direction = "both", swizzle = true, timed = false }
sweep { op = "mxfp4_quantize", rows = 524289, cols = 4096, timed = false }
sweep { op = "nvfp4_quantize", rows = 524304, cols = 4096, direction = "both", timed = false }
sweep { op = "dequantize", rows = 524289, cols = 4096, timed = false }
sweep { op = "group_requantize", rows = 524416, cols = 4096, groups = 8, timed = false }
sweep { op = "moe_route", tokens = 4194305, experts = 512, top_k = 2, timed = false }
sweep { op = "moe_dispatch", tokens = 32769, hidden = 8192, experts = 64, top_k = 8, timed = false }
sweep { op = "moe_combine", tokens = 32769, hidden = 8192, experts = 64, top_k = 8, timed = false }
-- x, d_x and the weight each pass 2^31 elements. These two are judged on a sample.
sweep { op = "grouped_gemm", groups = 4097, rows = 524417, k = 4096, n = 128, timed = false }
sweep { op = "grouped_gemm_fp8", groups = 4097, rows = 524417, k = 4096, n = 128, timed = false }
-- Here it is weight1 that has so many.
sweep { op = "moe_mlp", tokens = 256, hidden = 4096, ffn = 1024, experts = 257, top_k = 8, timed = false }
-- x has 88064 x 24704 elements.
sweep {
  op = "gdn_pre", seq = 88064, batch = 1, key_heads = 64, value_heads = 64, key_dim = 64, copy_gate = false,
  timed = false,
}
-- Judged on a sample of its heads, the last among them.
sweep { op = "gated_delta_rule", batch = 4097, seq = 64, heads = 32, key_dim = 256, value_dim = 8, timed = false }
-- Heads that are narrow enough for sm90.
sweep { op = "gated_delta_rule", batch = 8193, seq = 64, heads = 32, key_dim = 128, value_dim = 8, timed = false }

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

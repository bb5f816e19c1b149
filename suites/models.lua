-- The global `models` of every suite. docs/suites.md says what the fields mean.
-- A preset leaves out what does not apply to its model or has not been checked; reading such a field is an error.

local function model(fields)
  fields.softcap = fields.softcap or 0
  fields.offset = fields.offset or 0
  return fields
end

return {
  llama2_7b = model {
    hidden = 4096, width = 11008, vocab = 32000, heads = 32, kv_heads = 32, head_dim = 128, eps = 1e-5, theta = 1e4,
  },
  llama3_8b = model {
    hidden = 4096, width = 14336, vocab = 128256, heads = 32, kv_heads = 8, head_dim = 128, eps = 1e-5,
  },
  llama3_70b = model {
    hidden = 8192, width = 28672, vocab = 128256, heads = 64, kv_heads = 8, head_dim = 128, eps = 1e-5, theta = 5e5,
  },
  qwen2_5_7b = model {
    hidden = 3584, width = 18944, vocab = 152064, heads = 28, kv_heads = 4, head_dim = 128, eps = 1e-6, theta = 1e6,
  },
  qwen3_4b = model {
    hidden = 2560, width = 9728, vocab = 151936, heads = 32, kv_heads = 8, head_dim = 128, eps = 1e-6, theta = 1e6,
  },
  qwen3_8b = model {
    hidden = 4096, width = 12288, vocab = 151936, heads = 32, kv_heads = 8, head_dim = 128, eps = 1e-6, theta = 1e6,
  },
  qwen3_30b_a3b = model {
    hidden = 2048, vocab = 151936, heads = 32, kv_heads = 4, head_dim = 128, eps = 1e-6, theta = 1e6,
    experts = 128, top_k = 8, expert_width = 768,
  },
  qwen3_5_4b = model { hidden = 2560, width = 9216, vocab = 248320, eps = 1e-6, theta = 1e7, offset = 1 },
  qwen3_6_27b = model { hidden = 5120, width = 17408, vocab = 248320, eps = 1e-6, theta = 1e7, offset = 1 },
  gemma_7b = model {
    hidden = 3072, width = 24576, vocab = 256000, heads = 16, kv_heads = 16, head_dim = 256, eps = 1e-6, offset = 1,
  },
  gemma2_9b = model {
    hidden = 3584, width = 14336, vocab = 256000, heads = 16, kv_heads = 8, head_dim = 256, eps = 1e-6, offset = 1,
    softcap = 30,
  },
  gemma3_1b = model {
    hidden = 1152, width = 6912, vocab = 262144, heads = 4, kv_heads = 1, head_dim = 256, eps = 1e-6, offset = 1,
  },
  mixtral_8x7b = model { hidden = 4096, experts = 8, top_k = 2, expert_width = 14336 },
  deepseek_v3 = model {
    hidden = 7168, width = 18432, vocab = 129280, heads = 128, kv_heads = 128, eps = 1e-6, theta = 1e4,
    experts = 256, top_k = 8, expert_width = 2048,
  },
}

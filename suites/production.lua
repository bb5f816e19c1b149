-- Real models' shapes in bf16, timed. It is meant for a GPU.
local tokens = 8192

-- A batch of 2 draft sequences of 2048 tokens.
sweep { op = "domino_ce", rows = 4096, vocab = { models.qwen3_8b.vocab, models.qwen3_5_4b.vocab } }
sweep { op = "domino_ce", rows = 2048, vocab = models.qwen3_6_27b.vocab, suffix_start = 2 }

sweep { op = "cross_entropy", rows = tokens, vocab = { models.llama2_7b.vocab, models.llama3_8b.vocab } }
sweep { op = "cross_entropy", rows = 4096, vocab = models.qwen2_5_7b.vocab, z_loss = 1e-4 }
sweep { op = "cross_entropy", rows = 2048, vocab = models.gemma2_9b.vocab, softcap = models.gemma2_9b.softcap }

-- These two are judged on a sample.
local llama3 = models.llama3_8b
sweep { op = "linear_cross_entropy", rows = tokens, hidden = llama3.hidden, vocab = llama3.vocab }
sweep { op = "swiglu_mlp", rows = tokens, hidden = llama3.hidden, width = llama3.width }
-- Granite 8B, fine-tuned on the answers to long prompts.
sweep {
  op = "linear_cross_entropy",
  rows = 4096,
  hidden = 4096,
  vocab = 49159,
  logit_scale = 1 / 16,
  inputs = "mostly_ignored",
}

sweep { op = "rms_norm", rows = 4 * tokens, hidden = models.llama3_8b.hidden }
sweep {
  op = "rms_norm",
  rows = tokens,
  hidden = { models.qwen3_4b.hidden, models.llama3_8b.hidden, models.deepseek_v3.hidden },
}
-- Qwen3 normalises each head of q.
sweep { op = "rms_norm", rows = tokens * models.qwen3_8b.heads, hidden = models.qwen3_8b.head_dim }
sweep {
  op = "add_rms_norm",
  rows = tokens,
  hidden = { models.qwen3_4b.hidden, models.llama3_8b.hidden, models.deepseek_v3.hidden },
}
-- GPT-2 small and XL; then the small one on a batch of 64 sequences of 1024.
sweep { op = "layer_norm", rows = tokens, hidden = { 768, 1600 } }
sweep { op = "layer_norm", rows = 8 * tokens, hidden = 768 }
sweep { op = "layer_norm", rows = 4 * tokens, hidden = 4096 }

sweep {
  op = "swiglu",
  rows = tokens,
  width = { models.qwen3_4b.width, models.llama3_8b.width, models.llama3_70b.width },
}
sweep { op = "geglu", rows = tokens, width = { models.gemma3_1b.width, models.gemma_7b.width } }

-- Qwen3-8B's q and k; then the q of Kimi-K3's draft model, with YaRN.
local qwen = models.qwen3_8b
sweep {
  op = "rope",
  tokens = tokens,
  heads = { qwen.heads, qwen.kv_heads },
  head_dim = qwen.head_dim,
  theta = qwen.theta,
}
sweep { op = "rope", tokens = tokens, heads = 64, head_dim = 64, factor = 16 }

-- A norm's weight, a matrix of the MLP and the embedding; then that matrix's elements as a list.
local llama = models.llama3_8b
local weights = { llama.hidden, llama.hidden * llama.width, llama.hidden * llama.vocab }
sweep { op = "adamw", n = weights, weight_decay = 0.1, master_weights = true }
sweep { op = "adamw", n = weights[2], weight_decay = 0.1, dtype = { "bf16", "f32" } }
sweep { op = "adamw", n = weights[2], weight_decay = 0.1, dtype = "f32", tensors = 300 }

-- The matrices of k, q and the MLP.
sweep {
  op = "newton_schulz",
  rows = { llama.kv_heads * llama.head_dim, llama.hidden, llama.width },
  cols = llama.hidden,
}

-- The quantizers, on one matrix that is five times an H100's cache.
local function quantizer(op, spec)
  spec.op, spec.rows, spec.cols = op, 16384, 8192
  sweep(spec)
end
local scalings = { "current", "delayed", "1x128", "128x128" }
quantizer("fp8_quantize", { scaling = scalings, direction = { "row", "both" } })
quantizer("fp8_quantize", { scaling = { "1x128", "128x128" }, pow2 = false })
for _, op in ipairs { "mxfp8_quantize", "mxfp4_quantize", "nvfp4_quantize" } do
  quantizer(op, {})
  quantizer(op, { direction = "both", swizzle = true })
end
for _, mode in ipairs { "block_2d", "row_scaled", "rht", "stochastic" } do
  quantizer("nvfp4_quantize", { direction = "both", swizzle = true, [mode] = true })
end
for _, rht in ipairs { false, true } do
  quantizer("nvfp4_quantize", { direction = "both", swizzle = true, stochastic = true, rbits = false, rht = rht })
end
quantizer("dequantize", { scheme = { "mxfp8", "nvfp4" }, direction = { "row", "col" } })
quantizer("group_requantize", { groups = 32 })

-- As many tokens as give the rows of the grouped products: 32768, 65536 and 32768.
for _, layer in ipairs {
  { model = models.mixtral_8x7b, tokens = 16384 },
  { model = models.qwen3_30b_a3b, tokens = 8192 },
  { model = models.deepseek_v3, tokens = 4096 },
} do
  for _, op in ipairs { "moe_dispatch", "moe_combine" } do
    local m = layer.model
    sweep { op = op, tokens = layer.tokens, hidden = m.hidden, experts = m.experts, top_k = m.top_k }
  end
end
for _, op in ipairs { "moe_dispatch", "moe_combine" } do
  local loads = { "skewed", "mostly_empty", "one_takes_all" }
  sweep { op = op, tokens = 8192, hidden = 2048, experts = 128, top_k = 8, align = 128, load = loads }
  sweep { op = op, tokens = 4096, hidden = 7168, experts = 256, top_k = 8, format = "mxfp8" }
end
sweep { op = "moe_route", tokens = 16384, experts = 8, top_k = 2 }
sweep { op = "moe_route", tokens = 8192, experts = 128, top_k = 8 }
sweep {
  op = "moe_route",
  tokens = 4096,
  experts = 256,
  top_k = 8,
  score = "sigmoid",
  scale = 2.5,
  groups = 8,
  top_groups = 4,
  expert_bias = true,
}

-- The experts' first layers in Qwen3-30B-A3B, Mixtral-8x7B, and one rank's share of DeepSeek-V3. Judged on a sample.
for _, op in ipairs { "grouped_gemm", "grouped_gemm_fp8" } do
  sweep { op = op, groups = 128, rows = 65536, k = 2048, n = 1536, inputs = { "balanced", "skewed" } }
  sweep { op = op, groups = 8, rows = 32768, k = 4096, n = 14336, inputs = "balanced" }
  sweep { op = op, groups = 32, rows = 32768, k = 7168, n = 4096, inputs = "balanced" }
end

local qwen3_moe = models.qwen3_30b_a3b
sweep {
  op = "moe_mlp",
  tokens = 8192,
  hidden = qwen3_moe.hidden,
  ffn = qwen3_moe.expert_width,
  experts = qwen3_moe.experts,
  top_k = qwen3_moe.top_k,
  kernels = { "portable", "sm90?", "torch_grouped?" }, -- each kernel is judged on its own routing, in a pass of its own
}

-- Megatron's default heads, and those of Qwen3.5-397B-A17B. gdn.lua has the table for a pull request.
sweep { op = "gdn_pre", seq = 8192, batch = 2, value_heads = { 32, 64 }, copy_gate = false }
sweep { op = "gdn_pre", seq = { 4096, 65536 }, batch = 1, sequences = 8, copy_gate = false }

-- The recurrence with Megatron's default heads, judged on a sample of its heads.
-- The forward alone is for kernels that offer no more.
sweep {
  op = "gated_delta_rule",
  batch = 1,
  seq = 4096,
  heads = 32,
  key_dim = 128,
  value_dim = 128,
  sequences = { 0, 8 },
  backward = { true, false },
  inputs = "slow_decay",
}

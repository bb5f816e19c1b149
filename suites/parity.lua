-- Trains a small language model with each choice of kernels; docs/training.md. On a GPU, add `--plugin upstream`.
--
-- It has no attention, so a row is a pair of tokens. A fixed random table gives each pair its target, which one row in
-- four misses by one. The loss starts near ln(vocab), and cannot average below 0.562.

local function data_of(size)
  local targets = {}
  for pair = 0, size.tokens * size.tokens - 1 do
    targets[pair] = math.random(0, size.vocab - 1)
  end
  return function()
    local batch = { tokens = {}, target = {} }
    for row = 1, size.rows do
      local pair, miss = math.random(0, #targets), math.random(4) // 4
      batch.tokens[row] = { pair // size.tokens, size.tokens + pair % size.tokens }
      batch.target[row] = (targets[pair] + miss) % size.vocab
    end
    return batch
  end
end

local function model_of(size)
  local matrix = normal(0, 0.02)
  local function mlp(name, x)
    if size.experts then
      return layer {
        name = name, op = "moe_mlp", x = x, ffn = size.width, experts = size.experts, top_k = size.top_k,
        router_weight = matrix, weight1 = matrix, weight2 = matrix,
      }
    end
    return layer {
      name = name, op = "swiglu_mlp", x = x, width = size.width, w_gate = matrix, w_up = matrix, w_down = matrix,
    }
  end
  local function block(name, h)
    local n = layer { name = name .. ".norm", op = "rms_norm", x = h, weight = 1 }
    local y = mlp(name .. ".mlp", n)
    return layer { name = name .. ".residual", op = "add", a = h, b = y }
  end
  return function(batch)
    local h = layer {
      name = "embed", op = "embedding", tokens = batch.tokens,
      vocab = 2 * size.tokens, hidden = size.hidden, table = matrix,
    }
    for i = 1, size.blocks do
      h = block("block" .. i, h)
    end
    h = layer { name = "norm", op = "rms_norm", x = h, weight = 1 }
    return layer {
      name = "head", op = "linear_cross_entropy", x = h, target = batch.target, vocab = size.vocab, weight = matrix,
    }
  end
end

local function parity(size)
  train {
    name = size.name,
    arch = size.arch,
    steps = 200,
    data = data_of(size),
    model = model_of(size),
    optimizer = { op = "adamw", lr = size.lr, weight_decay = 0.01, master_weights = true },
    sum = "add",
    envelope = "portable",
    judge = size.judge,
    variants = size.variants,
  }
end

-- The embedding, the residual and the optimizer are ours in every variant, so the rows differ only in the layers.
local eager = { "torch_eager?", "portable" }
local gpus = { "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_103", "sm_120", "gfx90a", "gfx942", "gfx950" }

parity {
  name = "tiny", blocks = 2, hidden = 32, width = 64, vocab = 64, tokens = 12, rows = 64, lr = 3e-3,
  arch = "host",
  variants = {
    { name = "torch_eager", kernels = eager },
    { name = "portable", kernels = "portable" },
    { name = "portable+recompute", kernels = "portable", recompute = true },
  },
}

parity {
  name = "mini", blocks = 4, hidden = 1024, width = 2048, vocab = 32000, tokens = 64, rows = 2048, lr = 3e-4,
  arch = gpus,
  judge = "ops",
  variants = {
    { name = "torch_eager", kernels = eager },
    { name = "liger", kernels = { "liger?", "portable" } },
    { name = "sm90", kernels = { "sm90?", "portable" } },
    { name = "sm90+recompute", kernels = { "sm90?", "portable" }, recompute = true },
  },
}

-- The same with a layer of experts in each block. Only its kernel changes from row to row.
parity {
  name = "tiny_moe", blocks = 1, hidden = 32, width = 32, experts = 4, top_k = 2, vocab = 64, tokens = 8, rows = 32,
  lr = 3e-3,
  arch = "host",
  variants = {
    { name = "torch_loop", kernels = { "moe_mlp/torch_loop?", "portable" } },
    { name = "portable", kernels = "portable" },
    { name = "portable+recompute", kernels = "portable", recompute = true },
  },
}

parity {
  name = "mini_moe", blocks = 2, hidden = 512, width = 256, experts = 16, top_k = 4, vocab = 4096, tokens = 64,
  rows = 2048, lr = 6e-4,
  arch = gpus,
  judge = "ops",
  variants = {
    { name = "torch_grouped", kernels = { "moe_mlp/torch_grouped?", "portable" } },
    { name = "portable", kernels = "portable" },
    { name = "sm90", kernels = { "moe_mlp/sm90?", "portable" } },
    { name = "sm90+recompute", kernels = { "moe_mlp/sm90?", "portable" }, recompute = true },
  },
}

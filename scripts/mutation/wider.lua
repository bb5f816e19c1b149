-- Sizes and params drawn at random, and larger than those of `edges`. They show whether a mutant that changes nothing
-- there changes something elsewhere, which counts against `edges`.
local CASES = 12

local function any(...)
  return (select(math.random(select("#", ...)), ...))
end

local function either()
  return any(false, true)
end

-- Even in the logarithm, and half the time a multiple of 8.
local function size(least, most)
  local drawn = math.floor(least * (most / least) ^ math.random() + 0.5)
  return either() and drawn or (drawn + 7) // 8 * 8
end

local function loss(case)
  case.reduction = any("mean", "sum", "none")
  case.label_smoothing, case.softcap = any(0, 0.1), any(0, 3, 30)
  case.z_loss, case.logit_scale = any(0, 1e-3), any(1, 0.3)
  return case
end

local function gate(case)
  case.limit, case.alpha, case.up_offset = any(0, 1.5), any(1, 1.702), any(0, 1)
  return case
end

local function norm()
  local hidden = size(2, 9000)
  return { rows = size(1, 200000 // hidden), hidden = hidden, eps = any(1e-6, 0.01) }
end

local function blocked(block)
  return {
    rows = block * math.random(12), cols = block * math.random(12), direction = any("row", "col", "both"),
    swizzle = either(),
  }
end

local function fp8(case)
  case.rows, case.cols = size(1, 400), size(1, 600)
  case.format = any("e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz")
  case.scaling = any("current", "delayed", "1x128", "128x128")
  return case
end

local function routed(case, most_experts)
  case.experts = size(2, most_experts)
  case.top_k = math.random(math.min(case.experts, 9))
  return case
end

local function moved()
  local format = any("none", "none", "mxfp8")
  return routed({
    tokens = size(1, 300), hidden = format == "none" and size(1, 300) or 32 * math.random(6), format = format,
    align = any(1, 4, 16), load = any("balanced", "skewed", "ragged"),
  }, 70)
end

local function packed(case)
  case.sequences = any(0, math.random(5))
  case.batch = case.sequences > 0 and 1 or math.random(2)
  return case
end

local draws = {
  adamw = function()
    return {
      n = size(1, 9000), lr = any(1e-3, 0.5), weight_decay = any(0, 0.1), step = any(1, 7), decoupled = either(),
      master_weights = either(), moment_dtype = any("f32", "bf16"), grad_scale = any(1, 0.3),
    }
  end,
  add = function() return { rows = size(1, 40), hidden = size(1, 5000) } end,
  add_rms_norm = norm,
  cast = function() return { rows = size(1, 20), cols = 2 * size(1, 400), format = any("e4m3", "e5m2", "e2m1") } end,
  cross_entropy = function() return loss { rows = size(1, 40), vocab = size(2, 20000) } end,
  dequantize = function()
    local case = either() and fp8 { scheme = "fp8" } or blocked(32)
    case.scheme, case.direction = case.scheme or any("mxfp8", "mxfp4", "nvfp4"), any("row", "col")
    return case
  end,
  domino_ce = function() return { rows = 4 * size(1, 8), block = 4, vocab = size(2, 20000) } end,
  embedding = function()
    return { rows = size(1, 200), bag = math.random(4), vocab = size(1, 90), hidden = size(1, 300) }
  end,
  fp8_quantize = function() return fp8 { direction = any("row", "col", "both") } end,
  gated_delta_rule = function()
    return packed {
      seq = size(5, 100), heads = math.random(2), key_dim = size(2, 64), value_dim = size(2, 40),
      initial_state = either(), final_state = either(),
    }
  end,
  gdn_pre = function()
    local heads = math.random(2)
    return packed {
      seq = size(5, 150), key_heads = heads, value_heads = heads * math.random(3), key_dim = any(5, 8, 16, 64, 128),
      value_dim = any(7, 8, 32, 128), width = any(2, 3, 4, 4), copy_gate = either(),
    }
  end,
  geglu = function() return { rows = size(1, 30), width = size(1, 5000), approximate = any("tanh", "none") } end,
  group_requantize = function()
    return {
      rows = 128 * math.random(2, 5), cols = 128 * math.random(3), groups = size(1, 9), sizes = "uneven", y = either(),
    }
  end,
  grouped_gemm = function()
    if either() then
      return { groups = size(1, 40), rows = size(1, 300), k = size(1, 150), n = size(1, 150), bias = either() }
    end
    local block = any(16, 32, 32, 128)
    local most = block == 128 and 1 or 3
    return {
      groups = math.random(3), rows = block * math.random(2, 1 + most), k = block * math.random(most),
      n = block * math.random(most), align = block,
    }
  end,
  grouped_gemm_fp8 = function()
    return { groups = size(1, 9), rows = size(1, 90), k = 128 * math.random(3), n = 128 * math.random(2) }
  end,
  layer_norm = norm,
  linear_cross_entropy = function()
    return loss { rows = size(1, 150), hidden = size(1, 70), vocab = size(2, 1500), bias = either() }
  end,
  moe_combine = moved,
  moe_dispatch = moved,
  moe_mlp = function()
    return routed({ tokens = size(1, 80), hidden = size(1, 80), ffn = size(1, 40), align = any(1, 8) }, 12)
  end,
  moe_route = function()
    return routed({ tokens = size(1, 150), score = any("softmax", "softmax_pre", "sigmoid"), scale = any(1, 2.5) }, 600)
  end,
  mxfp4_quantize = function() return blocked(32) end,
  mxfp8_quantize = function()
    local case = blocked(32)
    case.format, case.scale_rule, case.block_2d = any("e4m3", "e5m2"), any("up", "floor"), either()
    return case
  end,
  newton_schulz = function() return { rows = size(2, 120), cols = size(2, 200), steps = any(0, 1) } end,
  nvfp4_quantize = function()
    local case = blocked(16)
    case[any("block_2d", "row_scaled", "rht", "amax")] = true
    case.stochastic = either()
    return case
  end,
  rms_norm = norm,
  rope = function()
    return {
      tokens = size(1, 60), heads = size(1, 20), head_dim = 2 * size(1, 100), layout = any("half", "interleaved"),
      factor = any(1, 8),
    }
  end,
  swiglu = function() return gate { rows = size(1, 30), width = size(1, 5000) } end,
  swiglu_mlp = function() return gate { rows = size(1, 150), hidden = size(1, 100), width = size(1, 200) } end,
}

for op, draw in pairs(draws) do
  for turn = 1, CASES do
    local case = draw()
    case.op, case.timed, case.strides = op, false, any("dense", "dense", "padded", "odd")
    local half_only = op == "newton_schulz" or op == "group_requantize" or rawget(case, "rht")
    case.dtype = half_only and "bf16" or ({ "bf16", "f16", "f32" })[turn % 3 + 1]
    sweep(case)
  end
end

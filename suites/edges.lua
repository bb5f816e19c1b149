-- Where kernels go wrong: sizes on and off the tile grid, every param, padded and misaligned rows, and each op's
-- constructed inputs (`ulpgate describe OP` lists them). Nothing is timed. huge.lua has the cases past 2^31 elements.
local dtypes = { "bf16", "f16", "f32" }
local everything = { "normal", "edges" }
local pitched = { "padded", "odd" }

-- A sweep of one op, over every dtype and input pattern unless it says otherwise.
local function sweeper(op)
  return function(spec)
    spec.op = op
    spec.dtype = spec.dtype or dtypes
    spec.inputs = spec.inputs or everything
    spec.timed = false
    sweep(spec)
  end
end

local domino_ce = sweeper("domino_ce")
domino_ce { rows = 16, vocab = { 1, 19, 2048, 2053 } }
domino_ce { rows = 8, block = 4, suffix_start = { 0, 3 }, vocab = { 2, 4104 } }
domino_ce { rows = 3, block = 1, suffix_start = 0, vocab = 523 }
domino_ce { rows = 8, block = 4, vocab = { 32769, 66048 }, dtype = "bf16" }
domino_ce { rows = 4, block = 2, vocab = 248320, dtype = "bf16", inputs = { "normal", "masked", "ties" } }
domino_ce { rows = 1040, vocab = 24, dtype = "bf16", inputs = { "normal", "few_rows" } }
domino_ce { rows = 8, block = 4, vocab = { 19, 4104 }, strides = pitched, inputs = { "normal", "ties" } }

local cross_entropy = sweeper("cross_entropy")
local reductions = { "mean", "sum", "none" }
cross_entropy { rows = { 1, 6 }, vocab = { 1, 2, 3 }, reduction = reductions }
cross_entropy { rows = 9, vocab = { 1024, 4099 }, reduction = reductions }
cross_entropy { rows = 5, vocab = 32769 }
cross_entropy { rows = 4, vocab = 128256, dtype = "bf16", inputs = { "normal", "masked", "sparse" } }
cross_entropy { rows = 1031, vocab = 24, dtype = "bf16", inputs = { "normal", "ignored", "few_rows" } }
cross_entropy { rows = 65537, vocab = 3, dtype = "bf16", inputs = "few_rows", reduction = "sum" }
cross_entropy { rows = 12, vocab = 5, ignore_index = { 0, 4 }, inputs = { "normal", "ignored" } }
cross_entropy { rows = 6, vocab = { 3, 2053 }, label_smoothing = { 0.1, 1 } }
cross_entropy { rows = 6, vocab = { 3, 2053 }, softcap = { 2, 30 } }
cross_entropy { rows = 6, vocab = 2053, softcap = { 5, 64, 100 }, logit_scale = -3, z_loss = 0.01, inputs = "normal" }
cross_entropy { rows = 6, vocab = 2053, z_loss = 1e-4 }
cross_entropy { rows = 6, vocab = 2053, logit_scale = { 1 / 16, 1 / 3, -1 } }
cross_entropy {
  rows = 6,
  vocab = 4104,
  reduction = reductions,
  label_smoothing = 0.1,
  softcap = 30,
  z_loss = 0.01,
  logit_scale = 0.75,
}
cross_entropy { rows = 6, vocab = { 19, 4104 }, strides = pitched, inputs = { "normal", "ignored" } }

local head = sweeper("linear_cross_entropy")
local weighted = { "normal", "ignored" }
head { rows = 11, hidden = 7, vocab = 131 }
head { rows = { 1, 3 }, hidden = { 1, 2 }, vocab = { 1, 3 }, bias = true, dtype = "bf16", inputs = weighted }
head { rows = 11, hidden = 24, vocab = 131, bias = true, reduction = { "sum", "none" }, dtype = "bf16" }
head { rows = 11, hidden = 24, vocab = 136, bias = true, reduction = reductions, inputs = weighted }
-- Several chunks of rows and slices of the vocabulary, the last of each short.
head { rows = 69, hidden = 32, vocab = 1031, dtype = "bf16", inputs = { "normal", "mostly_ignored", "few_classes" } }
head { rows = 69, hidden = 32, vocab = 1031, bias = true, strides = pitched, dtype = "bf16", inputs = "ignored" }
-- Each kind of sum, long.
head { rows = 11, hidden = 517, vocab = 24, dtype = { "bf16", "f32" }, inputs = { "normal", "sparse", "cancelling" } }
head { rows = 517, hidden = 8, vocab = 24, bias = true, dtype = "bf16", inputs = { "normal", "few_rows" } }
head { rows = 1, hidden = 1, vocab = 512, inputs = "long_vocab_sum" }
head { rows = 512, hidden = 1, vocab = 512, reduction = "sum", dtype = "bf16", inputs = "long_row_sum" }
head { rows = 2, hidden = 2, vocab = 32769, dtype = "bf16", inputs = { "normal", "few_classes" } }
head { rows = 12, hidden = 3, vocab = 5, ignore_index = { 0, 4 }, dtype = "f32", inputs = weighted }
head { rows = 11, hidden = 24, vocab = 131, bias = true, logit_scale = { 1 / 16, 1 / 3 }, inputs = weighted }
local shaped = { "normal", "confident", "rising" }
head { rows = 11, hidden = 24, vocab = 131, label_smoothing = { 0.1, 1 }, dtype = "bf16", inputs = shaped }
head { rows = 11, hidden = 24, vocab = 131, softcap = { 2, 30 }, dtype = "bf16", inputs = shaped }
head {
  rows = 11,
  hidden = 24,
  vocab = 128,
  bias = true,
  reduction = reductions,
  label_smoothing = 0.1,
  softcap = 5,
  z_loss = 0.01,
  logit_scale = 0.5,
  inputs = "ignored",
}
-- Sizes at which cuBLAS takes its tensor-core kernels, and splits long sums.
head { rows = 264, hidden = 128, vocab = 4104, bias = true, dtype = "bf16", arch = "sm_90" }
head { rows = 136, hidden = 1024, vocab = 2056, inputs = "normal", arch = "sm_90" }
head { rows = 8, hidden = 64, vocab = 128256, dtype = "bf16", inputs = { "normal", "long_vocab_sum" }, arch = "sm_90" }
-- The kernel sm90, which takes no bias: several chunks, a ragged vocabulary, every param, and chunks that it halves.
head { rows = 141, hidden = 72, vocab = 333, dtype = { "bf16", "f16" }, arch = "sm_90" }
head {
  rows = 70,
  hidden = 64,
  vocab = { 3, 34001 },
  reduction = "none",
  label_smoothing = 0.1,
  softcap = 5,
  z_loss = 0.01,
  logit_scale = 0.5,
  dtype = "bf16",
  inputs = "ignored",
  arch = "sm_90",
}
head { rows = 1100, hidden = 8200, vocab = 1301, dtype = "bf16", inputs = "ignored", arch = "sm_90" }

local rms_norm = sweeper("rms_norm")
rms_norm { rows = { 1, 3 }, hidden = { 1, 2, 3, 128, 4097 } }
rms_norm { rows = 45, hidden = { 1000, 4096 } }
rms_norm { rows = 5, hidden = { 2560, 7168, 16384 }, dtype = "bf16" }
rms_norm { rows = 2, hidden = 65537, inputs = { "normal", "sparse" } }
rms_norm { rows = { 129, 1031 }, hidden = { 3, 128 }, dtype = { "bf16", "f32" } }
rms_norm { rows = 65537, hidden = 8, dtype = "bf16", inputs = { "integers", "sparse_rows" } }
rms_norm { rows = 7, hidden = { 3, 1024 }, offset = 1, eps = 1e-5 }
rms_norm { rows = 7, hidden = 1024, eps = { 0, 0.25 }, inputs = { "normal", "integers" } }
rms_norm { rows = 7, hidden = { 3, 1024, 4097 }, strides = pitched, inputs = "normal" }

local add_rms_norm, layer_norm = sweeper("add_rms_norm"), sweeper("layer_norm")
local long_sums = { "integers", "cancelling", "sparse_rows" }
for _, norm in ipairs { add_rms_norm, layer_norm } do
  norm { rows = 3, hidden = { 1, 3, 128 } }
  norm { rows = 3, hidden = 4097, dtype = { "bf16", "f32" } }
  norm { rows = 1, hidden = { 2, 8 }, inputs = "normal" }
  norm { rows = 7, hidden = { 768, 1600 }, dtype = "bf16" }
  norm { rows = 2, hidden = 65537, dtype = "bf16", inputs = { "normal", "sparse" } }
  norm { rows = { 129, 1031 }, hidden = { 3, 64 }, dtype = "bf16", inputs = long_sums }
  norm { rows = 65537, hidden = 8, dtype = "bf16", inputs = "integers" }
  norm { rows = 7, hidden = 1024, eps = { 0, 0.25 }, inputs = "normal" }
  norm { rows = 7, hidden = { 3, 1024 }, strides = pitched, inputs = "normal" }
end
add_rms_norm { rows = 7, hidden = { 3, 1024 }, offset = 1, eps = 1e-5, inputs = { "normal", "exact_sums" } }

-- The widths at which a tuned kernel changes its plan, and enough rows for each of its teams to take several.
for _, norm in ipairs { rms_norm, add_rms_norm, layer_norm } do
  norm { rows = 6, hidden = { 24, 1000, 7168, 12288, 16384 }, inputs = { "normal", "sparse" }, arch = "sm_90" }
  norm { rows = 4099, hidden = { 768, 2560 }, dtype = { "bf16", "f32" }, inputs = long_sums, arch = "sm_90" }
  norm { rows = 2053, hidden = { 17, 1001, 1100 }, inputs = "normal", arch = "sm_90" }
end

local swiglu = sweeper("swiglu")
swiglu { rows = { 1, 29 }, width = { 1, 3, 1024, 4097 } }
swiglu { rows = 16, width = 4096 }
swiglu { rows = 65537, width = 1, dtype = "bf16", inputs = "normal" }
swiglu { rows = 16, width = { 5, 4096 }, limit = 10 }
swiglu { rows = 16, width = { 5, 1024 }, limit = 7, alpha = 1.702, up_offset = 1 }
swiglu { rows = 7, width = 1024, alpha = 1.702, up_offset = { 0, 1 } }
swiglu { rows = 7, width = { 3, 1024, 4097 }, strides = pitched, inputs = "normal" }

local mlp = sweeper("swiglu_mlp")
mlp { rows = 11, hidden = 19, width = 45 }
mlp { rows = { 1, 2 }, hidden = { 1, 3 }, width = { 1, 2 }, inputs = "normal" }
-- A transposed weight fits.
mlp { rows = 129, hidden = 16, width = 16, inputs = { "normal", "integers" } }
-- Each kind of sum, long.
local narrow_and_wide = { "bf16", "f32" }
mlp { rows = 11, hidden = 520, width = 24, dtype = narrow_and_wide, inputs = { "normal", "sparse", "cancelling" } }
mlp { rows = 11, hidden = 24, width = 520, dtype = narrow_and_wide, inputs = { "normal", "sparse_width", "integers" } }
mlp { rows = 517, hidden = 8, width = 24, dtype = narrow_and_wide, inputs = { "normal", "few_rows", "integers" } }
mlp { rows = 8192, hidden = 8, width = 8, dtype = "bf16", inputs = "one_sign" }
local clamped = { "normal", "extremes", "at_limit" }
mlp { rows = 11, hidden = 24, width = 40, limit = { 2, 10 }, inputs = clamped }
mlp { rows = 11, hidden = 24, width = 40, limit = 7, alpha = 1.702, up_offset = 1, inputs = clamped }
mlp { rows = 11, hidden = { 19, 24 }, width = 40, strides = pitched, inputs = "normal" }
-- Sizes at which cuBLAS takes its tensor-core kernels, and splits long sums.
mlp { rows = 264, hidden = 256, width = 1032, dtype = "bf16", arch = "sm_90" }
mlp { rows = 129, hidden = 1024, width = 1024, inputs = { "normal", "one_sign" }, arch = "sm_90" }
mlp { rows = 8192, hidden = 64, width = 64, inputs = { "normal", "one_sign", "integers" }, arch = "sm_90" }

local geglu = sweeper("geglu")
local approximations = { "tanh", "none" }
geglu { rows = { 1, 13 }, width = { 1, 3 }, approximate = approximations }
geglu { rows = 3, width = 4097, approximate = approximations, inputs = { "normal", "extremes" } }
geglu { rows = 128, width = 512, approximate = approximations, inputs = "all_gates" }
geglu { rows = 65537, width = 1, dtype = "bf16", inputs = "normal" }
geglu { rows = 7, width = { 3, 1024, 4097 }, strides = pitched, inputs = "normal" }

local rope = sweeper("rope")
local layouts = { "half", "interleaved" }
rope { tokens = 9, heads = 3, head_dim = { 2, 80, 128 }, layout = layouts }
rope { tokens = 1, heads = 1, head_dim = { 2, 6, 1024 }, layout = layouts, inputs = "normal" }
rope { tokens = 3, heads = 2, head_dim = { 37, 128 }, rotary_dim = { 2, 32 }, layout = layouts, inputs = "nan" }
rope { tokens = 33, heads = 33, head_dim = 128, theta = 1e6, layout = layouts, dtype = "bf16", inputs = "packed" }
rope { tokens = 65537, heads = 1, head_dim = 2, dtype = "bf16", inputs = "normal", arch = "sm_90" }
rope { tokens = 8, heads = 2, head_dim = 64, factor = 16 }
local angles = { "far", "unit" }
rope { tokens = 8, heads = 1, head_dim = 64, factor = 40, attention_factor = 1, layout = layouts, inputs = angles }
rope { tokens = 8, heads = 1, head_dim = 64, theta = 150000, factor = 32, truncate = false, inputs = angles }
-- YaRN's ramp with no length, and with both of its ends cut off.
rope { tokens = 8, heads = 1, head_dim = 16, factor = 4, original_length = 5, inputs = angles }
rope { tokens = 8, heads = 1, head_dim = 16, theta = 2, factor = 4, beta_fast = 1000, beta_slow = 2, inputs = angles }
rope { tokens = 5, heads = 3, head_dim = { 6, 128 }, layout = layouts, strides = pitched, inputs = "normal" }
-- Enough heads for a race between warps to show.
rope { tokens = 1031, heads = 64, head_dim = 128, layout = "interleaved", inputs = "normal", arch = "sm_90" }

local adamw = sweeper("adamw")
local both = { false, true }
adamw { n = { 1, 259 }, master_weights = both }
adamw { n = { 3, 4, 1024, 65537 }, dtype = "bf16", master_weights = both, inputs = { "normal", "not_finite" } }
adamw { n = 131, lr = 1, grad_dtype = dtypes, moment_dtype = { "f32", "bf16" }, inputs = { "normal", "near_eps" } }
adamw { n = 131, lr = 0.5, weight_decay = 0.5, eps = { 0, 1e-8 }, decoupled = both, dtype = { "bf16", "f32" } }
adamw { n = 131, weight_decay = 0.1, master_weights = true, moment_dtype = { "f32", "bf16" }, dtype = "bf16" }
adamw { n = 131, weight_decay = 0.1, moment_dtype = "bf16", dtype = "bf16" }
adamw { n = 131, lr = 0.9, step = { 2, 1000, 1e6 }, dtype = "f32" }
adamw { n = 131, lr = 0.9, beta1 = { 0, 0.3 }, beta2 = { 0, 0.95 }, step = 3, dtype = "f32" }
adamw { n = 131, lr = 0.9, bias_correction = false, dtype = "f32" }
adamw { n = 131, grad_scale = { 1 / 1024, 1 / 3 }, master_weights = true, dtype = "f16" }
adamw { n = 131, noop = true, weight_decay = 0.1, master_weights = both, inputs = { "not_finite", "decay_only" } }
-- Lists. 700 tensors are more than one launch of a multi-tensor kernel takes.
adamw { n = { 2, 4099 }, tensors = { 1, 7 }, split = { "ragged", "even", "lone" }, dtype = "f32", inputs = "normal" }
adamw { n = 4099, tensors = 700, master_weights = true, inputs = "normal" }
adamw { n = 200003, tensors = 3, master_weights = true, dtype = "bf16", inputs = "normal" }

local add, embedding = sweeper("add"), sweeper("embedding")
add { rows = { 1, 9 }, hidden = { 1, 1024, 1027 }, strides = { "dense", "odd" } }
embedding { rows = { 1, 9, 301 }, bag = { 1, 3 }, vocab = { 1, 21 }, hidden = 35 }
embedding { rows = 9, bag = 2, vocab = 5, hidden = { 1, 1027 }, strides = pitched }

-- One step is judged by element budgets, and more statistically.
local newton_schulz = sweeper("newton_schulz")
local muon_dtypes = { "bf16", "f32" }
for _, shape in ipairs { { 1, 70 }, { 19, 45 }, { 45, 19 }, { 33, 33 } } do
  local rows, cols = shape[1], shape[2]
  newton_schulz { rows = rows, cols = cols, dtype = muon_dtypes, steps = 0 }
  newton_schulz { rows = rows, cols = cols, dtype = muon_dtypes, steps = 1, normalize = false }
  -- One row in bf16 has no other to average its roundings with, so five steps are allowed nearly too much to judge.
  newton_schulz { rows = rows, cols = cols, dtype = rows > 1 and muon_dtypes or "f32", inputs = "normal" }
end
newton_schulz { rows = 1, cols = 1, dtype = muon_dtypes, steps = 1 }
newton_schulz {
  rows = 40,
  cols = 136,
  dtype = muon_dtypes,
  steps = 1,
  first_step = { 0, 1, 2, 3, 4 },
  normalize = false,
  inputs = "iterate",
}
newton_schulz { rows = 9, cols = 4099, dtype = "bf16", steps = { 0, 1 }, inputs = { "normal", "sparse" } }
newton_schulz { rows = 265, cols = 259, dtype = "bf16", steps = 1, normalize = false, inputs = "sparse" }
newton_schulz { rows = 16, cols = 40, dtype = "bf16", inputs = { "near_eps", "zeros" } }
newton_schulz { rows = 16, cols = 40, dtype = muon_dtypes, normalize = false, inputs = "spread" }
newton_schulz { rows = 16, cols = 40, dtype = "bf16", steps = { 1, 5 }, coefficients = "simple", inputs = "normal" }
newton_schulz { rows = 16, cols = 40, dtype = "f32", steps = 4, first_step = 2, triples = { 0, 3 }, inputs = "normal" }
newton_schulz { rows = { 16, 41 }, cols = 40, dtype = "bf16", steps = 2, strides = pitched, inputs = "normal" }
for _, shape in ipairs { { 256, 1024 }, { 777, 264 } } do
  local rows, cols = shape[1], shape[2]
  newton_schulz { rows = rows, cols = cols, dtype = muon_dtypes, steps = { 1, 5 }, inputs = "normal", arch = "sm_90" }
end

-- The quantizers. Each mode meets every pattern in bf16, and each dtype meets it in the plainest mode.
local gpus = { "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_103", "sm_120", "gfx90a", "gfx942", "gfx950" }
local plain = { "normal", "peaks" }
local every_way = { "row", "col", "both" }
local noops = { "normal", "noop_1", "noop_2" }
local function quantizer(op)
  return function(spec)
    spec.dtype = spec.dtype or "bf16"
    sweeper(op)(spec)
  end
end

local fp8 = quantizer("fp8_quantize")
local scalings = { "current", "delayed", "1x128", "128x128" }
local formats = { "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz" }
fp8 { rows = 12, cols = 256, scaling = scalings, format = formats }
fp8 { rows = 12, cols = 256, scaling = scalings, dtype = { "f16", "f32" } }
fp8 { rows = 256, cols = 256, scaling = "delayed", format = formats, dtype = { "bf16", "f16" }, inputs = "all_values" }
fp8 { rows = 129, cols = 130, scaling = scalings, direction = { "col", "both" }, inputs = { "peaks", "specials" } }
fp8 { rows = 1, cols = { 1, 3, 640 }, scaling = scalings, inputs = "normal" }
fp8 { rows = 37, cols = 1000, scaling = scalings, inputs = "peaks" }
fp8 { rows = 12, cols = 256, scaling = "current", pow2 = true }
fp8 { rows = 12, cols = 256, scaling = { "1x128", "128x128" }, pow2 = false, dtype = { "bf16", "f16" } }
fp8 { rows = 128, cols = 256, scaling = { "1x128", "128x128" }, pow2 = false, direction = "both", inputs = "normal" }
fp8 { rows = 3, cols = 130, scaling = { "current", "1x128" }, amax_eps = 1e-4, inputs = { "zeros", "tiny", "spread" } }
fp8 {
  rows = 3,
  cols = 130,
  scaling = "delayed",
  history = { 1, 2, 1024 },
  margin = 3,
  amax_algo = { "max", "most_recent" },
  inputs = { "normal", "stale", "zeros" },
}
fp8 { rows = 33, cols = 136, scaling = scalings, direction = "both", strides = pitched, inputs = "normal" }
fp8 { rows = 33, cols = 136, scaling = scalings, direction = "both", noop = true, inputs = noops }
-- Enough tiles for the scales to go through scratch.
fp8 { rows = 641, cols = 771, scaling = "1x128", direction = { "col", "both" }, inputs = "peaks" }
fp8 { rows = 8321, cols = 8323, scaling = "1x128", direction = "both", inputs = "peaks", arch = "sm_90" }
fp8 { rows = 1152, cols = 1664, scaling = scalings, direction = { "row", "both" }, inputs = plain, arch = gpus }

local mxfp8, mxfp4, nvfp4 = quantizer("mxfp8_quantize"), quantizer("mxfp4_quantize"), quantizer("nvfp4_quantize")
for _, blocked in ipairs { mxfp8, mxfp4, nvfp4 } do
  local block = blocked == nvfp4 and 16 or 32
  blocked { rows = 33, cols = 5 * block, dtype = dtypes }
  blocked { rows = { 1, 129 }, cols = { block, 5 * block }, swizzle = { false, true }, inputs = "peaks" }
  blocked { rows = 2 * block, cols = 3 * block, direction = { "col", "both" } }
  blocked { rows = 160, cols = 160, direction = { "col", "both" }, swizzle = true, inputs = "peaks" }
  blocked { rows = 256, cols = 256, dtype = { "bf16", "f16" }, inputs = { "all_values", "thresholds" } }
  blocked { rows = 64, cols = 96, direction = "both", strides = pitched, dtype = dtypes, inputs = "normal" }
  blocked { rows = 32, cols = 96, direction = "both", swizzle = true, noop = true, inputs = noops }
  blocked { rows = 37, cols = { 992, 1024 }, swizzle = true, inputs = "peaks" }
  blocked { rows = 160, cols = 133, direction = "col", swizzle = true, dtype = { "f16", "f32" }, inputs = "peaks" }
  blocked { rows = 256, cols = 256, direction = "both", swizzle = true, arch = gpus }
  blocked { rows = 1184, cols = 1664, direction = every_way, swizzle = true, inputs = plain, arch = gpus }
end
mxfp8 { rows = 33, cols = 160, format = "e5m2", scale_rule = { "up", "floor" } }
mxfp8 { rows = 33, cols = 160, scale_rule = "floor" }
mxfp8 { rows = 96, cols = 128, block_2d = true, direction = "both", inputs = { "peaks", "thresholds", "specials" } }
mxfp8 { rows = 160, cols = 160, block_2d = true, direction = { "row", "col" }, swizzle = true, inputs = "peaks" }
mxfp8 { rows = 129, cols = 448, scale_rule = { "up", "floor" }, dtype = "f32", inputs = "thresholds" }
mxfp4 { rows = 33, cols = 160, scale_rule = "floor" }
nvfp4 { rows = 48, cols = 80, block_2d = true, direction = "both", amax = true }
nvfp4 { rows = 144, cols = 80, block_2d = true, direction = { "row", "col" }, swizzle = true, inputs = "peaks" }
nvfp4 { rows = 33, cols = 80, row_scaled = true, amax = true }
nvfp4 { rows = 144, cols = 80, row_scaled = true, direction = { "col", "both" }, inputs = plain }
nvfp4 { rows = 3, cols = { 8192, 32784 }, row_scaled = true, stochastic = { false, true }, inputs = "peaks" }
nvfp4 { rows = 16, cols = 80, row_scaled = true, direction = "both", swizzle = true, noop = true, inputs = noops }
nvfp4 { rows = 48, cols = 80, rht = true, direction = every_way, amax = true }
nvfp4 { rows = 48, cols = 80, rht = true, rht_signs = { 0, 0x8001 }, block_2d = { false, true }, inputs = "normal" }
nvfp4 { rows = 33, cols = 80, stochastic = true, dtype = { "bf16", "f32" } }
nvfp4 { rows = 144, cols = 80, stochastic = true, rht = true, direction = "both", swizzle = true, inputs = "normal" }
nvfp4 { rows = 33, cols = 80, stochastic = true, rbits = false, inputs = "normal", kernels = "portable_own_rng" }
-- Enough draws for the test of bias: over 2^16 in all, and then over 2^16 in each of its bins.
nvfp4 { rows = 256, cols = 320, stochastic = true, inputs = "between" }
nvfp4 { rows = 4096, cols = 4096, stochastic = true, direction = "both", inputs = "between", arch = gpus }

local dequantize = quantizer("dequantize")
local ways, blocked_schemes = { "row", "col" }, { "mxfp8", "mxfp4", "nvfp4" }
dequantize { rows = 64, cols = 160, scheme = { "mxfp8", "mxfp4" }, direction = ways, dtype = dtypes }
dequantize { rows = 48, cols = 80, scheme = "nvfp4", direction = ways, amax = true, dtype = dtypes }
dequantize { rows = 48, cols = 80, scheme = "nvfp4", direction = ways, row_scaled = true, inputs = "normal" }
dequantize { rows = 160, cols = 160, scheme = blocked_schemes, direction = ways, swizzle = true, inputs = "normal" }
dequantize { rows = { 1, 129 }, cols = 32, scheme = blocked_schemes, swizzle = { false, true }, inputs = "normal" }
dequantize { rows = 37, cols = 992, scheme = blocked_schemes, swizzle = true, inputs = "normal" }
dequantize { rows = 256, cols = 256, format = { "e4m3", "e5m2" }, dtype = dtypes, inputs = "all_codes" }
dequantize { rows = 3, cols = 130, scheme = "fp8", format = formats, scaling = { "current", "1x128" }, dtype = dtypes }
dequantize { rows = 129, cols = 130, scheme = "fp8", scaling = scalings, direction = ways, inputs = "normal" }
dequantize { rows = 64, cols = 96, scheme = blocked_schemes, direction = ways, strides = pitched, inputs = "normal" }

local requantize = quantizer("group_requantize")
requantize { rows = 128, cols = 128, groups = 1, format = { "e4m3", "e5m2" }, y = true }
requantize { rows = 384, cols = 256, groups = 6, sizes = "gaps", inputs = "normal" }
requantize { rows = 512, cols = 128, groups = 3, sizes = { "spare", "empty" }, y = true, inputs = "normal" }
requantize { rows = 256, cols = 128, groups = 2, y = true, strides = pitched, inputs = "normal" }
requantize { rows = 384, cols = 128, groups = 600, sizes = "uneven", inputs = "normal" }
requantize { rows = 4096, cols = 640, groups = { 7, 300 }, sizes = { "uneven", "spare" }, y = true, arch = gpus }

local cast = sweeper("cast")
cast { rows = 3, cols = 262, format = { "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m1" } }
cast { rows = 3, cols = 22, format = "e2m1", stochastic = true, dtype = { "bf16", "f32" } }
cast { rows = 3, cols = 2, format = { "e4m3", "e2m1" }, span = 7, strides = "odd" }
cast { rows = 4, cols = 1, span = 256, first = 0x3f9e0400, dtype = "f32", inputs = "consecutive" }

local route = sweeper("moe_route")
local scores = { "softmax", "softmax_pre", "sigmoid" }
local tied = { "normal", "ties" }
route { tokens = 5, experts = 33, top_k = 4, score = scores }
route { tokens = 3, experts = 2, top_k = { 1, 2 }, score = scores, dtype = "bf16", inputs = { "negative", "equal" } }
route { tokens = 2, experts = 512, top_k = { 17, 512 }, score = scores, dtype = "f32", inputs = "normal" }
route { tokens = 131, experts = 8, top_k = 2, strides = pitched, dtype = "bf16", inputs = "normal" }
route { tokens = 5, experts = 24, top_k = 5, groups = 4, top_groups = 2, score = scores, scale = 0.3, dtype = "bf16" }
route { tokens = 5, experts = 33, top_k = 1, score = "sigmoid", expert_bias = true, dtype = "f16", inputs = tied }
route {
  tokens = 5,
  experts = 256,
  top_k = 8,
  score = "sigmoid",
  scale = 2.5,
  groups = 8,
  top_groups = 4,
  expert_bias = true,
  dtype = { "bf16", "f32" },
}
route { tokens = 259, experts = { 128, 2048 }, top_k = 8, score = scores, dtype = "bf16", inputs = tied,
  arch = gpus }

local loads = { "balanced", "skewed", "mostly_empty", "one_takes_all", "ragged", "unrouted" }
local dispatch = sweeper("moe_dispatch")
dispatch { tokens = 7, hidden = 19, experts = 5, top_k = 3, align = { 1, 4 } }
dispatch { tokens = 1, hidden = 1, experts = 1, probs = { true, false }, inputs = "normal" }
dispatch { tokens = 35, hidden = 8, experts = 33, top_k = 2, align = { 1, 16 }, load = loads, dtype = "bf16",
  inputs = "poisoned" }
dispatch { tokens = 3, hidden = { 2048, 4107 }, experts = 6, top_k = 5, dtype = { "bf16", "f32" }, inputs = "normal" }
dispatch { tokens = 2, hidden = 3, experts = 300, top_k = { 9, 70 }, dtype = "bf16", inputs = "normal" }
dispatch { tokens = 5, hidden = 40, experts = 4, top_k = 2, align = 4, strides = pitched, inputs = "normal" }
dispatch {
  tokens = 102,
  hidden = 3,
  experts = 6,
  top_k = 2,
  ranks = 3,
  order = { "expert", "send", "recv" },
  load = { "balanced", "one_takes_all", "ragged" },
  dtype = "bf16",
  inputs = "normal",
}
dispatch { tokens = 8, hidden = 3, experts = 260, top_k = 4, ranks = 2, align = 4, dtype = "f16", inputs = "normal" }
dispatch { tokens = 5, hidden = { 32, 2080 }, experts = 3, top_k = 2, align = 4, format = "mxfp8", inputs = "extremes" }
dispatch { tokens = 5, hidden = 96, experts = 3, top_k = 2, format = "mxfp8", strides = "odd", dtype = "bf16",
  inputs = "normal" }
dispatch { tokens = 2085, hidden = 1, experts = 2, dtype = "bf16", inputs = "normal" }
dispatch { tokens = 16392, hidden = 32, experts = 128, top_k = 8, ranks = { 1, 8 }, align = 128, load = loads,
  dtype = "bf16", inputs = "normal", arch = gpus }
dispatch { tokens = 4096, hidden = 32, experts = 256, top_k = 8, ranks = 64, order = { "send", "recv" },
  load = "skewed", dtype = "bf16", inputs = "normal", arch = gpus }

local combine = sweeper("moe_combine")
combine { tokens = 7, hidden = 19, top_k = 3, align = 4, row_probs = { true, false } }
combine { tokens = 1, hidden = 1, experts = 1, inputs = "normal" }
combine { tokens = 35, hidden = 8, experts = 33, top_k = 2, align = 16, load = loads, dtype = "bf16",
  inputs = "poisoned" }
combine { tokens = 3, hidden = { 2048, 4107 }, top_k = 5, dtype = { "bf16", "f32" }, inputs = { "normal", "sparse" } }
combine { tokens = 2, hidden = 3, experts = 300, top_k = { 9, 70 }, dtype = "bf16", inputs = "normal" }
combine { tokens = 5, hidden = 40, top_k = 2, align = 4, strides = pitched, inputs = "normal" }
combine { tokens = 5, hidden = { 32, 2080 }, top_k = 2, align = 2, format = "mxfp8", row_probs = { true, false },
  inputs = "extremes" }
combine { tokens = 4099, hidden = 72, experts = 128, top_k = 8, align = 128, dtype = "bf16",
  inputs = { "normal", "scattered" }, arch = gpus }

local grouped = sweeper("grouped_gemm")
local every_sharing = { "normal", "balanced", "skewed", "mostly_empty", "one_takes_all", "edges" }
local ragged = { "normal", "integers", "isolated" }
grouped { groups = 9, rows = 203, k = 24, n = 48, dtype = "bf16", inputs = every_sharing }
grouped { groups = 7, rows = 140, k = 19, n = 13, bias = true }
grouped { groups = { 1, 2 }, rows = 1, k = { 1, 3 }, n = 2, bias = true, dtype = "bf16", inputs = "normal" }
grouped { groups = 3, rows = 70, k = 72, n = 65, bias = true, strides = pitched, dtype = "bf16", inputs = "normal" }
-- Each kind of sum, long.
local long = { "normal", "integers", "positive" }
grouped { groups = 1, rows = 2, k = 32768, n = 2, dtype = "bf16", inputs = long }
grouped { groups = 1, rows = 2, k = 2, n = 32768, dtype = "bf16", inputs = "integers" }
grouped { groups = 2, rows = 32768, k = 1, n = 2, dtype = "bf16", inputs = "integers" }
-- The recipes, which run where k, n and `align` are multiples of their block. With n = k a wrong axis fits.
local scaled = { "normal", "uneven" }
grouped { groups = 4, rows = 48, k = 32, n = 32, align = 16, dtype = "bf16" }
grouped { groups = 3, rows = 64, k = 64, n = 32, align = 32, bias = true, inputs = scaled }
grouped { groups = 2, rows = 128, k = 128, n = 128, align = 128, dtype = "bf16", inputs = { "uneven", "faint" } }

local grouped_fp8 = sweeper("grouped_gemm_fp8")
grouped_fp8 { groups = 5, rows = 6, k = 512, n = 128, dtype = "bf16", inputs = every_sharing }
grouped_fp8 { groups = 2, rows = 5, k = 256, n = 256, strides = "odd", inputs = "normal" }
grouped_fp8 { groups = 1, rows = 2, k = 4096, n = 128, dtype = "bf16", inputs = "positive" }

-- For tensor cores: on and off tiles of 128 x 256 x 64, more tiles than multiprocessors, and long sums.
local function on_gpus(sweep_of_op)
  return function(spec)
    spec.arch = gpus
    spec.dtype = spec.dtype or "bf16"
    sweep_of_op(spec)
  end
end
local large, large_fp8 = on_gpus(grouped), on_gpus(grouped_fp8)
local halves = { "bf16", "f16" }
large { groups = 16, rows = 1301, k = 200, n = 264, inputs = every_sharing }
large { groups = 16, rows = 1301, k = 264, n = 136, bias = true, dtype = dtypes, inputs = ragged }
large { groups = 5, rows = 301, k = { 8, 64 }, n = { 8, 256 }, dtype = halves, inputs = "integers" }
large { groups = 5, rows = 301, k = 328, n = 520, bias = true, strides = "padded", inputs = ragged }
large { groups = 150, rows = 9001, k = 72, n = 264, inputs = { "skewed", "mostly_empty", "integers" } }
large { groups = 1100, rows = 3001, k = 16, n = 24, inputs = { "normal", "integers" } }
large { groups = 2, rows = 32768, k = 24, n = 16, bias = true, dtype = halves, inputs = long }
large { groups = 3, rows = 19, k = 32768, n = 16, inputs = long }
large { groups = 3, rows = 19, k = 16, n = 32768, inputs = long }
large { groups = 4, rows = 384, k = 512, n = 512, align = 128, inputs = { "uneven", "positive" } }
large { groups = 3, rows = 384, k = 256, n = 128, align = 128, bias = true, dtype = "f16", inputs = "normal" }
large_fp8 { groups = 16, rows = 1301, k = 512, n = 384, inputs = every_sharing }
large_fp8 { groups = 5, rows = 301, k = { 128, 384 }, n = { 128, 256 }, dtype = halves, inputs = "integers" }
large_fp8 { groups = 5, rows = 301, k = 640, n = 256, strides = "padded", inputs = "normal" }
large_fp8 { groups = 150, rows = 9001, k = 128, n = 384, inputs = { "skewed", "mostly_empty" } }
large_fp8 { groups = 3, rows = 19, k = 32768, n = 128, inputs = long }

local moe_mlp = sweeper("moe_mlp")
local group_sizes = { "normal", "skewed", "mostly_empty", "one_takes_all" }
local choices = { "normal", "negative", "ties", "near_ties", "extremes" }
moe_mlp { tokens = 9, hidden = 11, ffn = 5, experts = 6, top_k = 4 }
moe_mlp { tokens = { 1, 2 }, hidden = 1, ffn = 1, experts = { 1, 2 }, top_k = 1, dtype = "bf16", inputs = "normal" }
moe_mlp {
  tokens = 7, hidden = 8, ffn = 8, experts = 5, top_k = { 1, 2 }, score = { "softmax_pre", "sigmoid" },
  dtype = "bf16", inputs = choices,
}
moe_mlp {
  tokens = 13, hidden = 8, ffn = 8, experts = 12, top_k = 4,
  score = "sigmoid", scale = 2.5, groups = 4, top_groups = 2, expert_bias = true, inputs = { "normal", "ties" },
}
-- Square weights, so a transposed one fits.
moe_mlp { tokens = 70, hidden = 16, ffn = 16, experts = 8, top_k = 2, align = { 1, 16 }, dtype = "bf16",
  inputs = group_sizes }
moe_mlp { tokens = 9, hidden = 16, ffn = 8, experts = 3, top_k = 3, strides = pitched, inputs = "normal" }
-- Each kind of sum, long.
moe_mlp { tokens = 5, hidden = 264, ffn = 8, experts = 3, top_k = 2, dtype = "bf16",
  inputs = { "sparse", "cancelling" } }
moe_mlp { tokens = 5, hidden = 8, ffn = 264, experts = 3, top_k = 2, dtype = "bf16",
  inputs = { "sparse_ffn", "integers" } }
moe_mlp { tokens = 261, hidden = 8, ffn = 8, experts = 3, top_k = 2, dtype = "bf16",
  inputs = { "few_tokens", "integers" } }
-- Several tiles each way.
moe_mlp { tokens = 517, hidden = 264, ffn = 136, experts = 8, top_k = 4, dtype = "bf16", arch = gpus }
moe_mlp { tokens = 300, hidden = 128, ffn = 64, experts = 33, top_k = 2, align = { 1, 128 }, arch = gpus,
  inputs = group_sizes }
moe_mlp {
  tokens = 129, hidden = 64, ffn = 32, experts = 256, top_k = 8, arch = gpus, dtype = "bf16", inputs = choices,
  score = "sigmoid", scale = 2.5, groups = 8, top_groups = 4, expert_bias = true,
}

-- The fused kernels take their fast path in 16 bits, where heads and x's rows are multiples of 16 bytes.
local gdn_pre = sweeper("gdn_pre")
local function small_net(spec)
  spec.batch, spec.key_heads, spec.value_heads = spec.batch or 1, spec.key_heads or 1, spec.value_heads or 1
  spec.key_dim, spec.value_dim = spec.key_dim or 2, spec.value_dim or 3
  gdn_pre(spec)
end
small_net { seq = 5, batch = 2, value_heads = 2 }
small_net { seq = { 1, 3, 4, 7, 9, 15, 16 }, dtype = "bf16", inputs = "normal" }
small_net { seq = 17, batch = 2, key_heads = 2, value_heads = 4, key_dim = 16, value_dim = 8, inputs = "normal" }
small_net { seq = 4, value_heads = { 3, 6 }, key_dim = 20, decay_dtype = "T", copy_gate = false, inputs = "normal" }
small_net { seq = 18, sequences = 9, lengths = "tiny", dtype = "bf16" }
small_net { seq = 35, sequences = 6, lengths = "tiles", value_heads = 4, key_dim = 8, value_dim = 8, dtype = "f16" }
small_net { seq = 18, sequences = 3, width = { 1, 2, 3 }, dtype = "f32", inputs = { "normal", "nan" } }
small_net {
  seq = 6, batch = 2, value_heads = 3, key_dim = 8, value_dim = 8, strides = pitched, dtype = "bf16", inputs = "normal",
}
small_net { seq = 2, key_dim = 256, value_dim = 1032, dtype = "bf16", inputs = "normal" }
gdn_pre { seq = 65, batch = 2, key_heads = 2, value_heads = { 2, 4, 8 }, arch = gpus }
gdn_pre { seq = 33, batch = 1, sequences = 3, dtype = "bf16", inputs = "normal", arch = gpus }
gdn_pre {
  seq = 130, batch = 1, sequences = 20, lengths = { "tiny", "tiles" }, key_heads = 2, value_heads = 4, arch = gpus,
}
gdn_pre {
  seq = 16385, batch = 1, sequences = 40, lengths = "tiles", key_heads = 1, value_heads = 4, key_dim = 16,
  value_dim = 8, dtype = "bf16", inputs = { "normal", "sparse", "nan" }, arch = gpus,
}
same_bits { op = "gdn_pre", kernels = { "streamed", "mega" } }

-- Every pattern of the recurrence is random, since chunks in 16 bits need the statistical budget.
local function delta_rule(spec)
  local usual = { dtype = "bf16", batch = 1, heads = 1, key_dim = 16, value_dim = 12, chunk = 16 }
  usual.inputs, usual.initial_state, usual.final_state = "slow_decay", true, true
  for name, value in pairs(usual) do
    if spec[name] == nil then
      spec[name] = value
    end
  end
  sweeper("gated_delta_rule")(spec)
end
local decays = { "normal", "slow_decay", "no_decay", "fast_decay", "resets" }
local writes = { "idle_tokens", "recall", "one_key", "reflections", "far_recall" }
delta_rule { seq = 40, dtype = dtypes, inputs = decays }
delta_rule { seq = 35, dtype = dtypes, inputs = writes }
delta_rule { seq = 1, batch = 2, heads = 3, dtype = dtypes }
delta_rule { seq = { 63, 64, 65 }, key_dim = 8, value_dim = 8, chunk = 64 }
delta_rule { seq = 150, key_dim = 5, value_dim = 3, inputs = "no_decay", initial_state = false }
delta_rule { seq = 50, heads = 2, sequences = 5, lengths = { "tiny", "tiles" } }
delta_rule { seq = 17, batch = 2, heads = 2, key_dim = 9, value_dim = 17, scale = 0.75, strides = pitched }
delta_rule { seq = 3, key_dim = 130, value_dim = 5, final_state = false }
delta_rule { seq = 3, key_dim = 5, value_dim = 256 }
delta_rule { seq = 20, heads = 2, backward = false }
delta_rule { seq = 66, key_dim = 72, value_dim = 72, chunk = 64, dtype = { "bf16", "f16" } }
delta_rule { seq = 4096, dtype = "f32", inputs = { "slow_decay", "no_decay" }, chunk = 64, arch = gpus }
for _, sequences in ipairs { 0, 7 } do
  delta_rule {
    seq = 600,
    heads = 2,
    key_dim = 128,
    value_dim = 128,
    chunk = 64,
    sequences = sequences,
    backward = { true, false },
    arch = gpus,
  }
end

include("parts/ladders.lua")
include("parts/one_odd.lua")

-- Params that no 16-bit format holds, so that one which is passed or kept in T shows. A scale of 2 is no scale of 1.
cross_entropy { rows = 6, vocab = 19, softcap = { 0, 2.3 }, logit_scale = 2, inputs = "normal" }
head { rows = 6, hidden = 8, vocab = 19, softcap = { 0, 2.3 }, logit_scale = 2, inputs = "normal" }
rms_norm { rows = 3, hidden = 256, offset = 0.3, inputs = "normal" }
add_rms_norm { rows = 3, hidden = 256, offset = 0.3, inputs = "normal" }
swiglu { rows = 3, width = 256, limit = 1.3, up_offset = 0.3, inputs = "normal" }
mlp { rows = 8, hidden = 8, width = 24, limit = 1.3, up_offset = 0.3, inputs = "normal" }
rope { tokens = 8, heads = 1, head_dim = 64, factor = 4.3, attention_factor = 1.207, inputs = angles }
moe_mlp { tokens = 7, hidden = 8, ffn = 8, experts = 5, top_k = 2, scale = 0.3, inputs = "normal" }
delta_rule { seq = 5, scale = 0.3 }

-- Counts that 16 bits do not hold even when a block's threads share them, and more tokens than a block takes at once.
cross_entropy { rows = 270001, vocab = 2, dtype = "bf16", inputs = "normal" }
dispatch { tokens = { 8192, 8300 }, hidden = 1, experts = 9, dtype = "bf16", inputs = "normal" }

-- A sum of partial sums whose last round has a single term, for parts of 16 rows and rounds of 1024 or 1088.
rms_norm { rows = { 16 * 1024 + 1, 16 * 1088 + 1 }, hidden = 3, dtype = "bf16", inputs = "sparse_rows" }

include("parts/upstream_defects.lua")

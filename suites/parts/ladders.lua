-- Part of edges.lua. Each dim in turn climbs a ladder while the others stay small and aligned, so that whatever a
-- kernel's tile is, some case is one short of it, fills it exactly, is one over, and takes two or three of it.
local rungs = { 7, 15, 16, 17, 24, 31, 48, 63, 64, 65, 96, 127, 192, 255, 384, 511, 1023, 1536, 2047, 3072, 8191 }
local dtypes = { "bf16", "f32", "bf16", "f16" }

-- `tops` has the highest rung for each dim. A dim in `blocks` counts blocks of that size, from 3 up.
local function ladder(op, base, tops, blocks)
  local turn = 0
  for dim, top in pairs(tops) do
    local block = blocks and blocks[dim]
    for _, rung in ipairs(block and { 3, table.unpack(rungs) } or rungs) do
      if rung <= top then
        turn = turn + 1
        local case = { op = op, timed = false, strides = { "dense", "padded" }, dtype = dtypes[turn % #dtypes + 1] }
        for key, value in pairs(base) do
          case[key] = value
        end
        case[dim] = rung * (block or 1)
        sweep(case)
      end
    end
  end
end

ladder("cross_entropy", { rows = 2, vocab = 16 }, { rows = 127, vocab = 8191 })
ladder("domino_ce", { rows = 2, block = 2, vocab = 16 }, { rows = 31, vocab = 8191 }, { rows = 2 })
ladder("linear_cross_entropy", { rows = 8, hidden = 8, vocab = 16 }, { rows = 255, hidden = 127, vocab = 511 })
for _, norm in ipairs { "rms_norm", "add_rms_norm", "layer_norm" } do
  ladder(norm, { rows = 2, hidden = 16 }, { rows = 255, hidden = 8191 })
end
for _, gated in ipairs { "swiglu", "geglu" } do
  ladder(gated, { rows = 2, width = 16 }, { rows = 31, width = 8191 })
end
ladder("swiglu_mlp", { rows = 8, hidden = 8, width = 8 }, { rows = 127, hidden = 127, width = 127 })
ladder("rope", { tokens = 2, heads = 2, head_dim = 128 }, { tokens = 31, heads = 127 })
ladder("rope", { tokens = 2, heads = 2, strides = "padded" }, { head_dim = 127 }, { head_dim = 2 })
ladder("adamw", { strides = "dense" }, { n = 3072 })
ladder("add", { rows = 2, hidden = 16 }, { rows = 31, hidden = 2047 })
ladder("embedding", { rows = 8, bag = 2, vocab = 5, hidden = 8 }, { rows = 127, hidden = 127 })
ladder("newton_schulz", { rows = 16, cols = 16, steps = 1, dtype = "bf16" }, { rows = 127, cols = 127 })

for _, scaling in ipairs { "current", "1x128" } do
  ladder("fp8_quantize", { rows = 16, cols = 16, scaling = scaling, direction = "both" }, { rows = 255, cols = 384 })
end
for op, block in pairs { mxfp8_quantize = 32, mxfp4_quantize = 32, nvfp4_quantize = 16 } do
  local blocks = { rows = block, cols = block }
  local swizzled = { rows = 160, cols = 160, direction = "both", swizzle = true, strides = "dense" } -- past a tile
  ladder(op, { cols = 64 }, { rows = 255 })
  ladder(op, swizzled, { rows = 31, cols = 31 }, blocks)
end
ladder("dequantize", { rows = 16, cols = 16, scheme = "fp8", direction = { "row", "col" } }, { rows = 127, cols = 127 })
ladder("dequantize", { rows = 3, scheme = { "mxfp8", "nvfp4" }, swizzle = true }, { cols = 31 }, { cols = 32 })

ladder("moe_route", { tokens = 2, experts = 64, top_k = 2 }, { tokens = 127, experts = 1023, top_k = 64 })
for _, op in ipairs { "moe_dispatch", "moe_combine" } do
  ladder(op, { tokens = 2, hidden = 8, experts = 8, top_k = 2 }, { tokens = 127, hidden = 3072, experts = 511 })
  ladder(op, { tokens = 2, hidden = { 8, 1024 }, experts = 128 }, { top_k = 96 })
end
ladder("grouped_gemm", { groups = 2, rows = 8, k = 8, n = 8 }, { groups = 127, rows = 255, k = 127, n = 127 })
ladder("grouped_gemm_fp8", { groups = 2, k = 128, n = 128 }, { rows = 127 })
local experts = { tokens = 4, hidden = 8, ffn = 8, experts = 3, top_k = 2 }
ladder("moe_mlp", experts, { tokens = 63, hidden = 63, ffn = 63 })

local net = { seq = 4, batch = 1, key_heads = 1, value_heads = 2, key_dim = 8, value_dim = 8 }
ladder("gdn_pre", net, { seq = 127, value_heads = 16, key_dim = 127, value_dim = 127 })
local rule = { batch = 1, seq = 4, heads = 1, key_dim = 8, value_dim = 8 }
ladder("gated_delta_rule", rule, { seq = 96, key_dim = 127, value_dim = 127 })

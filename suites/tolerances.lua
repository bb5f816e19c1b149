-- For other suites to include: assert_close at its defaults, and at the tolerances of upstream's own tests.
assert_close { name = "defaults" }

-- Each is { atol, rtol }, or {} for the defaults. A dtype that upstream does not test is left out.
local function upstream(op, by_dtype, params)
  for dtype, bounds in pairs(by_dtype) do
    local id = op .. "/" .. dtype .. "/" .. (params or "*")
    assert_close { name = "upstream", id = id, atol = bounds[1], rtol = bounds[2] }
  end
end

-- Liger Kernel at ead96b61, test/transformers. Its tests of the gates take the whole MLP, or both sides through Liger.
upstream("cross_entropy", { bf16 = { 1e-8, 5e-2 }, f32 = { 1e-8, 1e-6 } })
upstream("linear_cross_entropy", { bf16 = { 5e-3, 5e-2 }, f32 = { 1e-5, 5e-4 } })
upstream("linear_cross_entropy", { bf16 = { 5, 50 }, f32 = { 1e-3, 5e-2 } }, "*reduction=sum*")
upstream("rms_norm", { bf16 = { 0.2, 2e-2 }, f32 = { 1e-4, 1e-6 } })
upstream("add_rms_norm", { bf16 = { 0.2, 2e-2 }, f32 = { 1e-4, 1e-6 } })
upstream("layer_norm", { bf16 = { 2e-2, 2e-2 }, f32 = { 1e-5, 1e-5 } })
upstream("geglu", { bf16 = { 1e-2, 1e-2 }, f32 = { 1, 2e-6 } })
upstream("swiglu", { bf16 = { 1e4, 1e-2 }, f32 = { 1, 1e-5 } })
upstream("swiglu_mlp", { bf16 = { 1e4, 1e-2 }, f32 = { 1, 1e-5 } })
upstream("rope", { bf16 = { 0.1, 1e-5 }, f16 = { 1e-2, 1e-5 }, f32 = { 1e-5, 1e-5 } })

-- TransformerEngine at d0067d0d, tests/pytorch. The router's is that for up to 41 experts; it grows with more.
local defaults = { bf16 = {}, f16 = {}, f32 = {} }
local equal = { bf16 = { 0, 0 }, f16 = { 0, 0 }, f32 = { 0, 0 } }
local permuting = { bf16 = { 1e-5, 2e-2 }, f16 = { 1e-5, 3e-3 }, f32 = { 1e-6, 1e-6 } }
upstream("adamw", defaults)
upstream("grouped_gemm", defaults)
upstream("moe_route", { f32 = {} })
upstream("moe_dispatch", permuting)
upstream("moe_combine", permuting)
upstream("mxfp8_quantize", equal)
upstream("nvfp4_quantize", equal)

-- Megatron-LM's tests of its fusion, at the looser of their two tolerances for the forward.
upstream("gdn_pre", { bf16 = { 2e-3, 2e-3 } })
assert_close { name = "upstream", id = "gdn_pre/bf16/*", outputs = "g", atol = 1e-3, rtol = 3e-3 }
assert_close { name = "upstream", id = "gdn_pre/bf16/*", outputs = "d_*", atol = 3e-2, rtol = 3e-2 }

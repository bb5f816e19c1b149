-- plugin: faulty
-- 32 faults of public kernels and their correct twins, through the cases of edges.lua and huge.lua, with
-- torch.testing.assert_close beside each verdict. `--plugin upstream` adds the kernels that people train with, for the
-- false alarms. docs/evidence.md has the figures.
local faults = {
  cross_entropy = {
    "ce_target_rounded_early", "ce_upstream_first_row", "ce_mean_counts_ignored", "ce_neginf_first_tile",
  },
  linear_cross_entropy = { "flce_dhidden_bf16_sum" },
  rms_norm = { "rms_dweight_bf16_sum", "rms_store_truncates", "rms_sumsq_f16", "rms_clobbers_upstream" },
  layer_norm = { "ln_pad_in_variance" },
  geglu = { "geglu_tanh_overflow" },
  swiglu = { "swiglu_clamp_dropped" },
  rope = { "rope_first_batch_table", "rope_position_bf16", "rope_inplace_race" },
  mxfp8_quantize = { "mx_scale_nearest", "mx_amax_skips_nan", "e4m3_top_binade" },
  nvfp4_quantize = { "e2m1_ties_away", "nvfp4_zero_block_nan", "nvfp4_scale_pad_unwritten" },
  grouped_gemm = { "ggemm_empty_wgrad", "ggemm_column_overhang" },
  moe_route = { "topk_idle_lane_zero" },
  gdn_pre = { "conv_crosses_sequences", "conv_dweight_stale_partials", "l2norm_eps_outside", "softplus_overflow" },
  adamw = { "adam_eps_before_correction", "adamw_decay_after_step" },
}

-- Below 2^31 elements, these are their twins.
local huge_faults = { rms_norm = { "rms_offset_i32" }, moe_dispatch = { "permute_offset_i32" } }

local upstream = { "torch*", "liger*", "megatron*", "specforge*", "transformer*", "fla*", "cublas*" }

local function run_through(suite, faults_of, others)
  local plain_sweep = sweep
  sweep = function(spec) -- luacheck: ignore 121
    local kernels = { table.unpack(others) }
    if faults_of[spec.op] then
      kernels = { "twin", table.unpack(faults_of[spec.op]) }
      table.move(others, 1, #others, #kernels + 1, kernels)
    end
    if #kernels > 0 and not spec.kernels then
      spec.kernels = kernels
      plain_sweep(spec)
      spec.kernels = nil
    end
  end
  include(suite)
  sweep = plain_sweep -- luacheck: ignore 121
  for op, kernels in pairs(faults_of) do
    planted { op = op, kernels = kernels, twin = "twin" }
  end
end

run_through("edges", faults, upstream)
run_through("huge", huge_faults, {})
include("tolerances")

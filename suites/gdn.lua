-- The table for a pull request that fuses the front of a gated delta net: 16384 tokens of Megatron's default heads,
-- dense and packed. `gate` is a view of x, as it is in Megatron. With --plugin upstream, Megatron's kernel joins in.
local kernels = { "unfused", "streamed", "mega", "megatron?" }

sweep { op = "gdn_pre", seq = 8192, batch = 2, copy_gate = false, kernels = kernels }
sweep { op = "gdn_pre", seq = 16384, batch = 1, sequences = 16, copy_gate = false, kernels = kernels }

same_bits { op = "gdn_pre", kernels = { "streamed", "mega" } }

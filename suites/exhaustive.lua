-- Casts on every bit pattern, judged bit for bit. It is meant for a GPU; --filter '*format=e5m2,*' takes one format.
local formats = { "e4m3", "e5m2", "e2m1", "e4m3fnuz", "e5m2fnuz" }

local function steps(from, to, step)
  local list = {}
  for first = from, to - 1, step do
    list[#list + 1] = first
  end
  return list
end

local function consecutive(keys)
  keys.op, keys.cols, keys.inputs, keys.timed = "cast", 1, "consecutive", false
  sweep(keys)
end

consecutive { dtype = { "bf16", "f16" }, format = formats, rows = 256, span = 256 }

-- All of f32, 2^28 patterns to a case.
consecutive { dtype = "f32", format = formats, rows = 2 ^ 12, span = 2 ^ 16, first = steps(0, 1 << 32, 1 << 28) }

-- Each f32 in [1, 8) with each of the 256 random bytes, 2^21 patterns to a case.
consecutive {
  dtype = "f32", format = "e2m1", stochastic = true, rows = 2 ^ 13, span = 2 ^ 8,
  first = steps(0x3f800000, 0x41000000, 1 << 21),
}

same_bits { op = "cast", kernels = { "portable", "sm90?", "sm100?" } }

-- For two casts of your own, under these names.
same_bits { op = "cast", kernels = { "old?", "new?" } }

sweep {
  op = "softcap",
  dtype = { "bf16", "f16", "f32" },
  rows = 33,
  cols = { 1, 1025 },
  inputs = { "normal", "edges" },
  strides = { "dense", "odd" },
}

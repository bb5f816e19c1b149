std = "lua54"
max_line_length = 120

-- What the harness gives a suite.
read_globals = {
  "sweep", "same_bits", "known", "planted", "assert_close", "include", "models", "hf_config", "file", "train", "layer",
  "normal",
}

"""moe_mlp's adapters in PyTorch, on the CPU."""

import json
import sys

SUITE = """
local function layer(spec)
  spec.op, spec.tokens, spec.hidden, spec.ffn, spec.experts, spec.top_k, spec.timed = "moe_mlp", 9, 8, 8, 8, 4, false
  sweep(spec)
end
layer { inputs = { "normal", "negative", "ties" } }
layer { score = "softmax_pre", inputs = "one_takes_all" }
layer { score = "sigmoid", scale = 2.5, groups = 4, top_groups = 2, expert_bias = true }
"""


def test_each_keeps_its_contract(command, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (tmp_path / "suite.lua").write_text(SUITE)
    options = "--plugin", "upstream", "--python", sys.executable, "--backend", "host", "--oracle", "fast"
    results = json.loads(command("run", "suite.lua", *options, "--filter", "*/torch_*", "--format", "json"))["results"]
    assert {(result["kernel"], result["contract"], result["verdict"]) for result in results} == {
        ("torch_loop", "default", "pass"),
        ("torch_grouped", "default", "pass"),
        ("torch_probs_after", "probs_after", "pass"),
        ("torch_router_t", "router_t", "pass"),
    }

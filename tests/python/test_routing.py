"""The router, dispatch and combine on a user's own tensors, and their PyTorch adapters."""

import json
import sys

import pytest
import torch
import ulpgate

LOGITS = torch.tensor([[2.0, 2.0, 2.0, -1.0], [0.0, 1.0, 3.0, 2.0]], dtype=torch.bfloat16)


def routed(chosen):
    index = torch.tensor(chosen)
    probs = torch.zeros_like(LOGITS).scatter(1, index, LOGITS.gather(1, index).float().softmax(1).bfloat16())
    return {"logits": LOGITS, "probs": probs, "routing_map": probs > 0}


def test_any_choice_at_a_tie_passes_and_is_counted():
    result = ulpgate.assert_within_budget("moe_route", **routed([[1, 2], [2, 3]]))
    assert result.outputs["routing_map"].measures == {"near_ties": 1, "other_choices": 1}
    with pytest.raises(AssertionError, match="token 0 has expert 1 and not 0"):
        ulpgate.assert_within_budget("moe_route", contract="lowest_index", **routed([[1, 2], [2, 3]]))
    with pytest.raises(AssertionError, match="token 1 has expert 1, whose key is below that of 3"):
        ulpgate.assert_within_budget("moe_route", **routed([[0, 1], [1, 2]]))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_top_k_comes_from_a_map_of_any_integer_type(dtype):
    tensors = routed([[0, 1], [2, 3]])
    ulpgate.assert_within_budget("moe_route", **tensors | {"routing_map": tensors["routing_map"].to(dtype)})


def test_rows_and_format_come_from_the_tensors():
    x, routing_map = torch.full((3, 32), 448.0), torch.tensor([[1, 1], [0, 1], [1, 0]], dtype=torch.bool)
    row_token, scales = torch.tensor([0, 2, 0, 1]), torch.full((4, 1), 127, dtype=torch.uint8)
    codes = x[row_token].to(torch.float8_e4m3fn)
    ulpgate.assert_within_budget("moe_dispatch", x=x, routing_map=routing_map, y=x[row_token], row_token=row_token)
    ulpgate.assert_within_budget("moe_dispatch", x=x, routing_map=routing_map, y=codes, y_scale=scales)
    ulpgate.assert_within_budget("moe_combine", x=x[row_token], row_token=row_token, d_y=x, d_x=codes, d_x_scale=scales)
    with pytest.raises(ValueError, match="an input is missing: d_y"):
        ulpgate.check("moe_combine", x=x[row_token], row_token=row_token, y=x, d_x=x[row_token])


SUITE = """
local rows = { tokens = 6, hidden = 32, experts = 4, top_k = 3, format = { "none", "mxfp8" }, inputs = "poisoned" }
for op, more in pairs { moe_dispatch = { ranks = 2, order = "recv" }, moe_combine = { align = 4 } } do
  for key, value in pairs(rows) do more[key] = value end
  more.op = op
  sweep(more)
end
sweep { op = "moe_route", tokens = 4, experts = 8, top_k = 2, groups = 4, top_groups = 2, inputs = "ties",
        score = { "softmax", "softmax_pre", "sigmoid" } }
"""


def test_pytorchs_adapters_pass(command, tmp_path):
    (tmp_path / "routing.lua").write_text(SUITE)
    options = "--plugin", "upstream", "--python", sys.executable, "--backend", "host", "--no-timing"
    report = command("run", "routing.lua", *options, "--filter", "*/torch_*", "--format", "json")
    verdicts = sorted(result["verdict"] for result in json.loads(report)["results"])
    assert verdicts == ["pass"] * 10 + ["skipped"]  # torch_eager rounds p, so it fixes no MXFP8 codes

"""The adapters of the grouped products, on the CPU. Those that emulate a recipe use the quantizer ops' own adapters, so
they also hold the recipes to those ops' bits."""

import json
import sys

SUITE = """
sweep { op = "grouped_gemm", groups = 7, rows = 40, k = 8, n = 16, inputs = "isolated" }
sweep { op = "grouped_gemm", groups = 2, rows = 256, k = 128, n = 128, align = 128, bias = true, inputs = "uneven" }
"""


def test_pytorch_passes_under_every_recipe(command, tmp_path):
    suite = tmp_path / "grouped.lua"
    suite.write_text(SUITE)
    options = "--plugin", "upstream", "--python", sys.executable, "--backend", "host", "--no-timing"
    results = json.loads(command("run", suite, *options, "--filter", "*/torch_*", "--format", "json"))["results"]
    recipes = "fp8_block", "fp8_block_f32", "mxfp8", "nvfp4", "nvfp4_row"
    passed = {result["kernel"] for result in results if result["verdict"] == "pass"}
    assert passed == {"torch_grouped_mm", "torch_loop_cpu", *(f"torch_emulated_{recipe}" for recipe in recipes)}

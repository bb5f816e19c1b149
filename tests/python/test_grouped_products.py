"""The grouped products from Python: saved tensors, and the adapters on the CPU."""

import json
import sys

import numpy as np
import ulpgate

SUITE = """
sweep { op = "grouped_gemm", groups = 7, rows = 40, k = 8, n = 16, inputs = "isolated" }
sweep { op = "grouped_gemm", groups = 2, rows = 256, k = 128, n = 128, align = 128, bias = true, inputs = "uneven" }
"""


def test_pytorch_passes_under_every_recipe(command, tmp_path):
    """The emulations use the quantizer ops' own adapters, so this also holds the recipes to those ops' bits."""
    suite = tmp_path / "grouped.lua"
    suite.write_text(SUITE)
    options = "--plugin", "upstream", "--python", sys.executable, "--backend", "host", "--no-timing"
    results = json.loads(command("run", suite, *options, "--filter", "*/torch_*", "--format", "json"))["results"]
    recipes = "fp8_block", "fp8_block_f32", "mxfp8", "nvfp4", "nvfp4_row"
    passed = {result["kernel"] for result in results if result["verdict"] == "pass"}
    assert passed == {"torch_grouped_mm", "torch_loop_cpu", *(f"torch_emulated_{recipe}" for recipe in recipes)}


def test_an_fp8_product_is_judged_in_the_dtype_of_its_result():
    one = 0x38
    codes = {"x": np.full((1, 128), one, np.uint8), "weight": np.full((1, 128, 128), one, np.uint8)}
    scales = {"x_scale": np.ones((1, 1), np.float32), "weight_scale": np.ones((1, 1, 1), np.float32)}
    for y, verdict in (128, "pass"), (128.125, "fail"):  # bf16 would hide the difference
        others = {"group_sizes": np.ones(1, np.int32), "y": np.full((1, 128), y, np.float32)}
        assert ulpgate.check("grouped_gemm_fp8", **codes, **scales, **others).verdict == verdict

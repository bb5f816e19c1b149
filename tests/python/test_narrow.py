"""FP8, FP4 and E8M0 tensors, from arrays, files, captures and Python kernels; and the error of a recipe."""

import json
import math
import sys
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch
import ulpgate
from safetensors.torch import load_file, save_file

as_bytes = partial(torch.tensor, dtype=torch.uint8)


def block(*first, size=32):
    return [[*first, *[0] * (size - len(first))]]


X = torch.tensor(block(7.0, 1.0))
FP4, SCALE = as_bytes(block(0x16, size=16)), as_bytes([[0x80]])
E5M2 = {"q": as_bytes(block(0x7B, 0x70)).view(torch.float8_e5m2), "scale": as_bytes([[0x72]])}
FORMS = {
    "bytes": {"q": FP4, "scale": SCALE},
    "torch": {"q": FP4.view(torch.float4_e2m1fn_x2), "scale": SCALE.view(torch.float8_e8m0fnu)},
    "ml_dtypes": {
        "q": np.array(block(4, 0.5), ml_dtypes.float4_e2m1fn),
        "scale": np.array([[2]], ml_dtypes.float8_e8m0fnu),
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_codes_are_taken_as_outputs_and_as_inputs(form):
    result = ulpgate.assert_within_budget("mxfp4_quantize", x=X, **FORMS[form])
    assert result.outputs["q"].measures == {"snr": pytest.approx(10 * math.log10(50)), "saturated": 0, "flushed": 0}
    assert result.outputs["scale"].measures == {}
    assert "snr 16.99 dB" in str(result)
    assert not ulpgate.check("mxfp4_quantize", x=X.roll(1), **FORMS[form])
    assert ulpgate.check("dequantize", scheme="mxfp4", y=torch.tensor(block(8.0, 1.0)), **FORMS[form])


def test_the_dtype_of_q_gives_the_format():
    assert "format=e5m2" in ulpgate.assert_within_budget("mxfp8_quantize", x=X, **E5M2).id
    assert ulpgate.check("cast", x=X, q=X.to(torch.float8_e5m2fnuz))
    assert ulpgate.check("cast", x=X, q=X.numpy().astype(ml_dtypes.float4_e2m1fn))


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"q": FP4.bfloat16()}, "q must be saved as bytes, or in an FP8, FP4 or E8M0 type, not in bf16"),
        ({"q": torch.full((1, 16), -2)}, r"q must be u8, which cannot hold q\[0, 0\] = -2"),
        ({"q": np.zeros((1, 31), ml_dtypes.float4_e2m1fn)}, "FP4 codes go in pairs"),
        ({"q": FP4, "noop": FORMS["torch"]["q"][0, :1]}, "noop must be f32, not packed FP4"),
    ],
)
def test_what_holds_no_codes_is_refused(tensors, message):
    with pytest.raises(ValueError, match=message):
        ulpgate.check("mxfp4_quantize", x=X, **tensors)


@pytest.mark.parametrize(
    ("op", "outputs"),
    [("mxfp4_quantize", FORMS["bytes"]), ("mxfp4_quantize", FORMS["torch"]), ("mxfp8_quantize", E5M2)],
)
def test_check_reads_what_safetensors_writes(command, tmp_path, op, outputs):
    for x, status in (X, 0), (-X, 1):
        save_file({"x": x, **outputs}, tmp_path / "saved.safetensors", metadata={"format": "pt"})
        command("check", op, "saved.safetensors", status=status)


@pytest.mark.parametrize("form", ["torch", "ml_dtypes"])
def test_a_capture_keeps_the_dtypes(command, tmp_path, form):
    mine = ulpgate.kernel("mxfp4_quantize", name="mine")(lambda x, direction="row": tuple(FORMS[form].values()))
    with ulpgate.capture(tmp_path) as files:
        mine(X)
        mine(X.t(), "col")
    assert "q (u8)" in command("check", "mxfp4_quantize", files[0])
    assert "q_col (u8)" in command("check", "mxfp4_quantize", files[1])
    saved = load_file(files[0])
    assert (saved["q"].dtype, saved["scale"].dtype) == (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
    assert torch.equal(saved["q"].view(torch.uint8), FP4)


CASTS = """
import ml_dtypes, torch, ulpgate

def patterns(x, span):
    return (x.view(torch.int32)[..., None] + torch.arange(span, dtype=torch.int32)).flatten(1).view(torch.float32)

@ulpgate.kernel("cast")
def old(x, span, format):
    return patterns(x, span).numpy().astype({"e4m3": ml_dtypes.float8_e4m3fn, "e2m1": ml_dtypes.float4_e2m1fn}[format])

@ulpgate.kernel("cast")
def new(x, span):
    return patterns(x, span).to(torch.float8_e4m3fn)
"""
SLICES = """
sweep { op = "cast", dtype = "f32", format = { "e4m3", "e2m1" }, rows = 4, cols = 1, span = 64, timed = false,
        first = { 0x3f9fff80, 0x43e7ff80 }, inputs = "consecutive", kernels = { "old", "new" } }
same_bits { op = "cast", kernels = { "old", "new" } }
"""


def test_python_kernels_return_their_own_dtypes(command, tmp_path):
    (tmp_path / "casts.py").write_text(CASTS)
    (tmp_path / "slices.lua").write_text(SLICES)
    options = "--plugin", "casts.py", "--python", sys.executable, "--backend", "host", "--format", "json"
    results = json.loads(command("run", "slices.lua", *options, status=1))["results"]
    assert [r["verdict"] for r in results] == ["pass", "pass", "fail", "fail", *["pass", "skipped"] * 2]
    assert "same_bits" in results[1]["checks"]
    assert "bits 43E80001" in results[3]["reason"]  # neither saturates past 464
    assert results[3]["admitted_by"] == "overflowing"


def test_reports_compare_recipes_on_saved_tensors(command, tmp_path):
    save_file({"x": torch.tensor(block(7.5, 0.125, 1.0))}, tmp_path / "mine.safetensors")
    suite = 'sweep { op = "mxfp4_quantize", inputs = file("mine.safetensors"), scale_rule = { "up", "floor" },\n'
    (tmp_path / "recipes.lua").write_text(suite + "timed = false }")
    report = command("run", "recipes.lua", "--backend", "host", "-o", "run.h5")
    rows = [[cell.strip() for cell in line.split("|")[-4:-1]] for line in report.splitlines() if "| file:mine" in line]
    signal, flushed = 7.5**2 + 0.125**2 + 1, 0.125**2
    snrs = [f"{10 * math.log10(signal / (error**2 + flushed)):.2f} dB" for error in (0.5, 1.5)]
    assert rows == [[snrs[0], "0%", "3.12%"]] * 2 + [[snrs[1], "3.12%", "3.12%"]] * 2  # for default and for te
    page = command("report", "run.h5", "--format", "html")
    assert all(f">{snr}</td>" in page.split("<h2>Quantization error")[1] for snr in snrs)

"""Outputs that are judged bit for bit: what must stay untouched, figures, and saved tensors."""

import json
import struct

import h5py
import pytest

HOST = ["--backend", "host"]


def test_only_the_written_rows_may_change(ulpgate):
    suite = ulpgate.suite('sweep { op = "head", rows = 3, cols = 5, count = { 0, 2 }, strides = { "dense", "odd" } }')
    results = ulpgate.results("run", suite, *HOST, *ulpgate.plugin("untouching"), status=1)
    assert len(results) == 28
    for result in results:
        kernel, some = result["kernel"], "count=2" in result["params"]
        if kernel == "own_memory":
            assert result["verdict"] == ("pass" if some else "skipped")
            assert "untouched" not in result["checks"]
        elif "spare" in kernel or "spoils" in kernel:
            assert result["verdict"] == "fail"
            assert f"wrote to {'the last 5 elements of ' * some}y, which these inputs must leave" in result["reason"]
        elif kernel == "one_short" and some:
            assert "y: 5 of 10 elements have the wrong bits; y[1, 0] is FF, not" in result["reason"]
        else:
            assert (result["verdict"], result["coverage"], result["engine"]) == ("pass", 1, "bits")
            assert "untouched" in result["checks"]


def test_figures_are_stored_only_for_the_expected_bits(ulpgate):
    suite = ulpgate.suite('sweep { op = "head", rows = 3, cols = 5, count = 2, kernels = { "one_short", "honest" } }')
    ulpgate("run", suite, *HOST, *ulpgate.plugin("untouching"), "-o", "run.h5", status=1)
    with h5py.File(ulpgate.folder / "run.h5") as file:
        measures = {name: column[:].tolist() for name, column in file["measures"].items()}
        assert file["results/kernel"][measures.pop("result")[0]] == b"honest"
    assert measures == {"tensor": [b"y"], "name": [b"copied"], "unit": [b"byte"], "value": [10]}


def floats(shape, *values):
    return "F32", shape, struct.pack(f"<{len(values)}f", *values)


def codes(shape, *values):
    return "U8", shape, bytes(values)


def check(ulpgate, op, tensors, *arguments, status=0):
    header, body = {}, b""
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(data)]}
        body += data
    text = json.dumps(header).encode()
    (ulpgate.folder / "saved.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + body)
    done = ulpgate("check", op, "saved.safetensors", *arguments, status=status)
    return done.stdout + done.stderr


ZEROS = [0] * 30
X, Q, SCALE = floats([1, 32], 576, 1, *ZEROS), codes([1, 32], 0x79, 0x30, *ZEROS), codes([1, 1], 0x80)
COLUMN = {"q_col": codes([1, 16], 0x16, *[0] * 15), "scale_col": SCALE}
DELAYED = {"x": floats([1, 1], 2), "encode_scale": floats([], 1), "amax_history": floats([2], 0, 7)}


@pytest.mark.parametrize(
    ("op", "tensors", "arguments"),
    [
        ("mxfp8_quantize", {"x": X, "q": Q, "scale": SCALE, "noop": floats([], 2)}, []),
        ("mxfp4_quantize", {"x": floats([32, 1], 7, 1, *ZEROS), **COLUMN}, []),
        ("dequantize", {"y": floats([32, 1], 8, 1, *ZEROS), **COLUMN}, ["--set", "scheme=mxfp4"]),
        ("fp8_quantize", {**DELAYED, "new_encode_scale": floats([], 64), "new_amax_history": floats([2], 0, 2)}, []),
        ("fp8_quantize", {"x": floats([1, 1], 3), "scale": floats([1, 1], 2**-7)}, ["--set", "scaling=1x128"]),
    ],
)
def test_saved_tensors_imply_their_params(ulpgate, op, tensors, arguments):
    check(ulpgate, op, tensors, *arguments)


@pytest.mark.parametrize(
    ("op", "tensors", "arguments", "message"),
    [
        ("mxfp8_quantize", {"q": Q}, [], "an input is missing: x"),
        ("mxfp8_quantize", {"x": X, "q": Q, "noop": floats([], 1)}, [], "nothing to judge"),
        ("mxfp8_quantize", {"x": X, "q": Q, "q_col": Q}, ["--set", "direction=row"], "q_col is given, but"),
        ("fp8_quantize", {"x": X, "scale": floats([1, 1], 1)}, [], "scale is given, but"),
        ("dequantize", {"q": Q, "y": X}, [], "an input is missing: scale"),
        ("nvfp4_quantize", {"x": X, "q": COLUMN["q_col"]}, ["--set", "stochastic=true"], "only the contract own_rng"),
    ],
)
def test_saved_tensors_that_cannot_be_judged_are_refused(ulpgate, op, tensors, arguments, message):
    assert message in check(ulpgate, op, tensors, *arguments, status=2)


def test_a_mismatch_is_decoded_and_names_the_contract_that_admits_it(ulpgate):
    saved = {"x": floats([1, 32], 450, -0.0, *ZEROS), "q": codes([1, 32], 0x76, 0, *ZEROS), "scale": SCALE}
    report = check(ulpgate, "mxfp8_quantize", saved, status=1)
    for words in (
        "q: 1 of 32 elements have the wrong bits; q[0, 1] is 00, not 80",
        "x[0, 0:32], amax 450",
        "x[0, 1] = -0",
        "expected  code 80 = -0, scale 80 = 2",
        "stored    code 00 = 0, scale 80 = 2",
        "contracts that admit it: te\n",
    ):
        assert words in report

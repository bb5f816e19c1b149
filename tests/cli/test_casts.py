"""The suite `exhaustive`, and the commands that read results which were judged bit for bit."""

import json
import shlex
import shutil

import h5py
import pytest

HOST = ["--backend", "host"]
SLICE = """
sweep {
  op = "cast", dtype = "f32", rows = 16, cols = 1, span = 65536, first = 0x3f900000, inputs = "consecutive",
  kernels = { "portable", "twin", "cast_one_pattern" }, timed = false,
}
same_bits { op = "cast", kernels = { "portable", "twin", "cast_one_pattern" } }
"""
FAULTS = """
sweep { op = "mxfp8_quantize", rows = 9, cols = 64, kernels = { "portable", "mx_scale_nearest" } }
sweep { op = "nvfp4_quantize", rows = 2, cols = 32, swizzle = true, kernels = "nvfp4_scale_pad_unwritten" }
sweep { op = "nvfp4_quantize", rows = 256, cols = 320, stochastic = true, inputs = "between",
        kernels = "stochastic_biased" }
"""


def test_the_sweeps_leave_no_gap(ulpgate):
    ends = {}
    for id in ulpgate("list", "cases", "exhaustive", *HOST).stdout.split():
        params = dict(pair.split("=") for pair in id.split("/")[2].split(","))
        key = id.split("/")[1], params.get("format", "e4m3"), "stochastic" in params
        first = int(params.get("first", 0))
        assert first == ends.get(key, 0x3F800000 if key[2] else 0), id
        ends[key] = first + int(params["rows"]) * int(params["cols"]) * int(params["span"])
    formats = "e4m3", "e5m2", "e2m1", "e4m3fnuz", "e5m2fnuz"
    sizes = {"bf16": 2**16, "f16": 2**16, "f32": 2**32}
    whole = {(dtype, format, False): size for dtype, size in sizes.items() for format in formats}
    assert ends == whole | {("f32", "e2m1", True): 0x41000000}


def test_every_16_bit_pattern_passes(ulpgate):
    results = ulpgate.results("run", "exhaustive", *HOST, "--filter", "cast/*f16/*")
    assert [result["verdict"] for result in results] == ["pass"] * 10


def test_a_slice_finds_one_wrong_pattern_in_a_million(ulpgate):
    portable, twin, faulty = ulpgate.results("run", ulpgate.suite(SLICE), *HOST, "--plugin", "faulty", status=1)
    assert (portable["verdict"], twin["verdict"], faulty["verdict"]) == ("pass", "pass", "fail")
    assert "same_bits" in twin["checks"]
    for words in "1 of 1048576 ", "bits 3F9E0652", "expected  code 3A = 1.25", "its bits differ from portable's":
        assert words in faulty["reason"]


@pytest.fixture(scope="module")
def faults(program):
    program("run", program.suite(FAULTS), *HOST, "--plugin", "faulty", "--no-timing", "-o", "faults.h5", status=1)
    return "faults.h5"


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        ("mx_scale_nearest", "adjacent code: each is next to the expected code, and below it"),
        ("nvfp4_scale_pad_unwritten", "unwritten"),
        ("stochastic_biased", "biased"),
    ],
)
def test_explain_speaks_of_codes_and_saves_what_check_rejects(program, faults, kernel, kind):
    text = program("explain", faults, f"*/{kernel}", "--tries", 2).stdout
    assert f"kind      {kind}" in text
    assert "ulps" not in text
    assert "budget" not in text
    program(*shlex.split(text.split("check     ulpgate")[1]), status=1)


def changes(program, base, status, **edits):
    shutil.copy(program.folder / base, program.folder / "edited.h5")
    with h5py.File(program.folder / "edited.h5", "r+") as file:
        for column, edit in edits.items():
            table, name = column.split("__")
            values = edit(file[table][name][:])
            del file[table][name]
            file[table][name] = values
    found = program(
        "compare", base, "edited.h5", "--filter", "mx*", "--gate", "error", "--format", "json", status=status
    )
    return [change["what"] for change in json.loads(found.stdout)["changes"] if change["of"] != "verdict"]


def test_compare_gates_another_definition_and_more_mismatches(program, faults):
    assert changes(program, faults, 0) == []
    renamed = changes(
        program, faults, 1, results__contract=lambda old: [b"te"] * len(old), measures__value=lambda v: v / 2
    )
    assert len(renamed) == 2
    assert all("from default to te, which admits other bits" in words for words in renamed)
    assert sum("q had snr 31." in words and "and has snr 15." in words for words in renamed) == 1
    doubled = changes(program, faults, 1, outputs__failed=lambda failed: 2 * failed)
    assert len(doubled) == 2
    assert all("elements with the wrong bits went from" in words for words in doubled)

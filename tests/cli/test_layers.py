"""add_rms_norm, layer_norm and rope end to end: views, untimed tables, and what their faults are blamed on."""

import sys
from pathlib import Path

KERNELS = ["--plugin", Path(__file__).parents[1] / "plugins/layer_kernels.py", "--python", sys.executable]


def run(ulpgate, text, *options):
    arguments = "--backend", "host", "--no-timing", "--plugin", "faulty", *options
    return {r["kernel"]: r for r in ulpgate.results("run", ulpgate.suite(text), *arguments, status=1)}


def test_a_view_takes_no_memory_and_a_truncated_sum_is_named(ulpgate):
    results = run(ulpgate, 'sweep { op = "add_rms_norm", rows = 4, hidden = 1024, strides = "padded" }')
    matrix = 4 * 1024 * 2
    assert results["portable"]["verdict"] == "pass"
    assert 3 * matrix < results["portable"]["peak_bytes"] < 4 * matrix < results["twin"]["peak_bytes"]
    assert [line.split(":")[0] for line in results["rms_store_truncates"]["reason"].splitlines()] == ["sum"]


def test_rounded_statistics_need_their_contract(ulpgate):
    results = run(ulpgate, 'sweep { op = "layer_norm", rows = 5, hidden = 96, inputs = "shifted" }')
    assert (results["ln_stats_rounded"]["verdict"], results["ln_stats_rounded"]["admitted_by"]) == (
        "fail",
        "saved_stats",
    )
    assert (results["ln_pad_in_variance"]["verdict"], results["ln_pad_in_variance"]["admitted_by"]) == ("fail", "none")


def test_python_kernels_with_views_and_tables(ulpgate):
    text = """
    sweep { op = "add_rms_norm", rows = 3, hidden = 5, kernels = { "one_tensor", "two_tensors" } }
    sweep { op = "rope", dtype = "f32", tokens = 3, heads = 2, head_dim = 2, kernels = { "fresh", "stale" } }
    """
    results = run(ulpgate, text, *KERNELS)
    assert [r["verdict"] for r in results.values()] == ["pass", "fail", "pass", "fail"]
    assert "declares d_residual a view of d_x, but returned another tensor" in results["two_tensors"]["reason"]

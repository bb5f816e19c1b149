"""`--plugin FILE.py`: PyTorch kernels through the worker."""

import sys
from pathlib import Path

import h5py
import pytest

KERNELS = ["--plugin", Path(__file__).parents[1] / "plugins/python_kernels.py", "--python", sys.executable]

VERDICTS = {
    "portable": ("pass", ""),
    "autograd": ("pass", ""),
    "explicit": ("pass", ""),
    "fused": ("pass", ""),
    "prepared": ("pass", ""),
    "keywords": ("pass", ""),
    "overclaims": ("fail", "outside their budget"),
    "undeclared": ("fail", "it changed the input gate"),
    "scribbles": ("fail", "it changed the input up"),
    "picky": ("skipped", "a width of 301 is odd"),
    "absent": ("skipped", "No module named 'no_such_package'"),
    "out_of_memory": ("skipped", "tried to allocate the moon"),
    "raises": ("fail", 'in raises\n    raise RuntimeError("no luck")\nRuntimeError: no luck'),
    "quits": ("fail", "SystemExit: 3"),
    "aborts": ("crash", "signal 6"),
    "misspelt": ("fail", "did you mean 'gate'?"),
    "too_wide": ("fail", "y is torch.float32, not torch.bfloat16"),
    "detached": ("fail", "autograd has no record of it"),
    "forgets_up": ("fail", "it gave NoneType for d_up"),
    "two_values": ("fail", "it must return y, but returned 2 values"),
}


@pytest.mark.parametrize("backend", ["host", "cuda"])
def test_each_kernel_gets_its_verdict(ulpgate, has_gpu, backend):
    if backend == "cuda" and not has_gpu:
        pytest.skip("there is no GPU")
    suite = ulpgate.suite('sweep { op = "swiglu", rows = 5, width = 301, strides = "odd" }')
    run = ulpgate.results("run", suite, "--backend", backend, *KERNELS, "-o", "run.h5", status=1)
    results = {result["kernel"]: result for result in run}
    for kernel, (verdict, reason) in VERDICTS.items():
        assert (kernel, results[kernel]["verdict"]) == (kernel, verdict), results[kernel]["reason"]
        assert reason in results[kernel]["reason"]
    assert "elsewhere" not in results
    assert "_launch.py" not in results["raises"]["reason"]
    assert results["overclaims"]["admitted_by"] == "eager"

    autograd, fused = results["autograd"], results["fused"]
    assert autograd["forward_ns"] > 0
    assert autograd["backward_ns"] > 0
    assert fused["forward_ns"] is None
    assert "poison" not in autograd["checks"].split()
    assert "repeat" in autograd["checks"].split()
    if backend == "cuda":
        assert {autograd["method"], results["portable"]["method"]} == {"cupti"}
        assert autograd["launches"] > 4
        assert autograd["peak_bytes"] > 3 * 5 * 301 * 2
    with h5py.File(ulpgate.folder / "run.h5") as file:
        assert ", torch 2." in file["plugins/compiler"].asstr()[-1]


def test_a_real_kernel_passes_a_shipped_suite_and_skips_params_that_it_lacks(ulpgate):
    only = ["--filter", "rms_norm/*rows=7,*/llama", "--filter", "rms_norm/bf16/rows=45,hidden=1000/*/llama"]
    results = ulpgate.results("run", "edges", "--backend", "host", *KERNELS, *only)
    for result in results:
        expected = ("skipped", "declined: it does not take offset") if "offset" in result["id"] else ("pass", "")
        assert (result["verdict"], result["reason"]) == expected, result["id"]
    assert {result["verdict"] for result in results} == {"pass", "skipped"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import ulpgate\n1 / 0", "line 2, in <module>\n    1 / 0"),
        ("def f(:", "SyntaxError"),
        ("", "it declares no kernel"),
        ("import ulpgate\n@ulpgate.kernel\ndef f(x): pass", "name the op"),
        ("import ulpgate\nulpgate.kernel('swigul')(print)", "did you mean 'swiglu'"),
        ("import ulpgate\nulpgate.kernel('swiglu', overwrites='gaet')(print)", "did you mean 'gate'"),
    ],
)
def test_a_plugin_that_does_not_load_exits_2(ulpgate, text, message):
    plugin = ulpgate.suite(text, "mine.py")
    said = ulpgate("run", "smoke", "--plugin", plugin, "--python", sys.executable, status=2).stderr
    assert message in said
    assert "mine.py" in said


def test_plugins_may_import_each_other(ulpgate):
    ulpgate.suite("import ulpgate\nulpgate.kernel('swiglu', name='first')(print)", "one.py")
    ulpgate.suite("import ulpgate, one\nulpgate.kernel('swiglu', name='second')(print)", "two.py")
    for order in ("one.py", "two.py"), ("two.py", "one.py"):
        listing = ulpgate("list", "kernels", "--plugin", order[0], "--plugin", order[1], "--python", sys.executable)
        assert (listing.stdout.count(" first "), listing.stdout.count(" second ")) == (1, 1)


def test_a_slow_import_of_pytorch_is_not_the_kernels_timeout(ulpgate):
    (ulpgate.folder / "torch").mkdir()
    ulpgate.suite("import time\ntime.sleep(3)\nimport no_such_package", "torch/__init__.py")
    plugin = ulpgate.suite("import ulpgate\nulpgate.kernel('swiglu', name='mine')(print)", "mine.py")
    run = ["run", "smoke", "--plugin", plugin, "--python", sys.executable, "--timeout", 2, "--no-timing"]
    (result,) = ulpgate.results(*run, "--filter", "swiglu/bf16/*/mine", status=2)
    assert "no_such_package" in result["reason"]


def test_a_missing_interpreter_is_named(ulpgate):
    assert "cannot start pythno" in ulpgate("run", "smoke", *KERNELS, "--python", "pythno", status=2).stderr


def test_a_long_error_keeps_its_cause_and_the_ends_of_its_traceback(ulpgate):
    (ulpgate.folder / "deep.py").write_text("""
import ulpgate
def ping(depth):
    if depth == 0:
        raise ValueError("the cause" + "\\nand more" * 5000 + "\\nthe advice")
    pong(depth)
def pong(depth):
    ping(depth - 1)
@ulpgate.kernel("add")
def outermost(a, b):
    ping(100)
""")
    suite = ulpgate.suite('sweep { op = "add", rows = 1, hidden = 8, kernels = "outermost" }')
    [result] = ulpgate.results(
        "run", suite, "--plugin", "deep.py", "--python", sys.executable, "--backend", "host", status=1
    )
    for part in "in outermost", "raise ValueError", "ValueError: the cause", "the advice":
        assert part in result["reason"]


def test_a_result_says_where_its_wall_time_went(ulpgate):
    (ulpgate.folder / "slow.py").write_text("""
import os, time, ulpgate
launches = []
@ulpgate.kernel("add")
def imports_torch(a, b):
    return a + b
@ulpgate.kernel("add", prepare=lambda case: time.sleep(0.2))
def compiles(a, b):
    launches.append(time.sleep({0: 0.3, 1: 0.4}.get(len(launches), 0)))
    return a + b
@ulpgate.kernel("add")
def dies(a, b):
    time.sleep(0.1)
    os._exit(3)
""")
    suite = ulpgate.suite(
        'sweep { op = "add", rows = 1, hidden = 8, kernels = { "imports_torch", "compiles", "dies" } }'
    )
    run = ["run", suite, "--plugin", "slow.py", "--python", sys.executable, "--backend", "host"]
    _, compiles, dies = ulpgate.results(*run, status=1)
    assert compiles["warmup_ns"] >= 0.5e9
    assert compiles["sampling_ns"] >= compiles["time_ns"]
    assert compiles["worker_ns"] >= compiles["warmup_ns"] + 0.4e9 + compiles["sampling_ns"]
    assert dies["worker_ns"] >= 0.1e9
    assert (dies["warmup_ns"], dies["sampling_ns"]) == (None, None)

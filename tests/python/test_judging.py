"""`check` and `assert_within_budget`: verdicts, figures and refusals."""

import math
import sys
import threading
import time

import ml_dtypes
import numpy as np
import pytest
import torch
import ulpgate
from places import BUILD, code_blocks, output_of
from safetensors.numpy import save_file
from samples import numpy_rms_norm

PLUGIN = BUILD / "tests/plugins/misbehaving.so"


def spoilt():
    tensors = numpy_rms_norm(ml_dtypes.bfloat16)
    tensors["y"][1, 2, 39] *= ml_dtypes.bfloat16(1.25)
    return tensors


def test_a_pass_has_its_figures():
    result = ulpgate.check("rms_norm", **numpy_rms_norm(), contract="f32", oracle="fast", threads=1)
    assert result
    assert (result.id, result.verdict, result.reason) == ("rms_norm/f32/rows=6,hidden=40", "pass", "")
    assert (result.contract, result.engine, result.coverage, result.admitted_by) == ("f32", "fast", 1, ())
    assert list(result.outputs) == ["y"]
    assert (result.outputs["y"].judged, result.outputs["y"].failed) == (240, 0)
    assert result.outputs["y"].max_ulps <= 0.51


def test_a_failure_is_false_and_names_the_element():
    tensors = spoilt()
    result = ulpgate.check("rms_norm", **tensors)
    assert not result
    assert (result.verdict, result.admitted_by, result.outputs["y"].worst_index) == ("fail", (), (5, 39))
    assert result.outputs["y"].worst_stored == float(tensors["y"][1, 2, 39])
    assert result.budget_used > 1
    assert repr(result).startswith("<fail: rms_norm/bf16/")


def test_a_nan_uses_an_infinite_budget():
    tensors = numpy_rms_norm()
    tensors["y"][0, 0, 0] = np.nan
    result = ulpgate.check("rms_norm", **tensors)
    assert (result.verdict, result.budget_used) == ("fail", math.inf)
    assert math.isnan(result.outputs["y"].worst_stored)


def test_the_text_is_the_command_lines(command, tmp_path):
    save_file(spoilt(), tmp_path / "t.safetensors")
    printed = command("check", "rms_norm", "t.safetensors", status=1).replace("/file:t.safetensors/saved", "")
    with pytest.raises(AssertionError) as raised:
        ulpgate.assert_within_budget("rms_norm", **spoilt())
    assert str(raised.value) == printed[: printed.index("\n  replay:")]


def test_a_failure_names_the_contracts_that_admit_it():
    x, weight = torch.randn(2, 8, 300, generator=torch.Generator().manual_seed(0)).bfloat16()
    y = torch.nn.functional.rms_norm(x.float(), (300,), eps=1e-6).bfloat16() * weight[0]
    assert ulpgate.check("rms_norm", x=x, weight=weight[0], y=y, contract="f32").admitted_by == ("llama", "native")


def test_undecided_is_false_and_raises():
    x = np.array([[1e30, 1]], np.float32)
    tensors = {"x": x, "weight": np.ones(2, np.float32), "y": np.zeros_like(x)}
    result = ulpgate.check("rms_norm", **tensors)
    assert (bool(result), result.verdict, result.coverage) == (False, "undecided", 0)
    with pytest.raises(AssertionError, match=r"^undecided: "):
        ulpgate.assert_within_budget("rms_norm", **tensors)


def test_warnings_point_at_the_caller():
    x, d_y = torch.randn(2, 4096, 256, generator=torch.Generator().manual_seed(0)).bfloat16()
    exact = (torch.nn.functional.rms_norm(x.double(), (256,), eps=1e-6) * d_y).sum(0)
    drifted = (exact + 1.5).bfloat16()  # within the worst case of 4096 roundings, but far beyond the likely one
    with pytest.warns(ulpgate.BudgetWarning, match="spread wider") as caught:
        ulpgate.assert_within_budget("rms_norm", x=x, weight=torch.ones(256), d_y=d_y, d_weight=drifted)
    assert caught[0].filename == __file__


def test_pytest_shows_the_users_line_and_none_of_ours(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import numpy as np, ulpgate\n"
        "def test_mine():\n"
        "    x = np.ones((1, 4), np.float32)\n"
        "    ulpgate.assert_within_budget('rms_norm', x=x, weight=x[0], y=2 * x)\n"
    )
    env = {"PYTHONPATH": str(BUILD / "lib/ulpgate/python")}
    shown = output_of(sys.executable, "-m", "pytest", cwd=tmp_path, env=env, status=1)
    assert "worst: y[0, 0] stored 2" in shown
    assert "_check.py" not in shown


@pytest.mark.parametrize("eps", [1e-2, "1e-2", np.float32(1e-2), torch.tensor(1e-2)])
def test_a_param_is_any_kind_of_number(eps):
    assert ulpgate.check("rms_norm", **numpy_rms_norm(eps=1e-2), eps=eps)
    assert not ulpgate.check("rms_norm", **numpy_rms_norm(), eps=eps)


def test_python_numbers_stand_for_scalar_tensors():
    logits, target = torch.linspace(-2, 2, 36).view(4, 9).requires_grad_(), torch.tensor([0, 8, -100, 3])
    loss = torch.nn.functional.cross_entropy(logits, target, reduction="sum")
    (0.3 * loss).backward()
    tensors = {"logits": logits, "target": target, "loss": loss.item(), "d_logits": logits.grad, "reduction": "sum"}
    assert ulpgate.check("cross_entropy", **tensors, d_loss=0.3)
    assert not ulpgate.check("cross_entropy", **tensors, d_loss=1)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"d_x": None}, TypeError, r"d_x is None\. A \.grad is set by backward"),
        ({"weight": None}, TypeError, "weight is None"),
        ({"dx": np.ones(3)}, TypeError, "did you mean 'd_x'"),
        ({"atol": 1e-3}, TypeError, "no tensor or param 'atol'.*eps, offset"),
        ({"y": [1.0]}, TypeError, "y cannot be read: it is a list"),
        ({"y": np.ones(3, np.complex64)}, TypeError, "y has the type complex64"),
        ({"y": torch.empty(3, device="meta")}, TypeError, "y cannot be read"),
        ({"eps": None}, TypeError, "leave it out for the op's default"),
        ({"eps": np.ones(3)}, TypeError, "eps is a param"),
        ({"eps": -1}, ValueError, "eps must not be negative"),
        ({"y": np.ones((6, 39), np.float32)}, ValueError, r"y has shape \[6, 39\].*should be \[6, 40\]"),
        ({"x": np.ones((6, 40))}, ValueError, "bf16, f16 or f32, not f64"),
        ({"x": torch.ones(0, 40)}, ValueError, "rows must be at least 1"),
        ({"d_x": np.ones((6, 40), np.float32)}, ValueError, "an input is missing: d_y"),
        ({"contract": "lama"}, ValueError, "did you mean 'llama'"),
        ({"contract": 3}, TypeError, "contract takes a name"),
        ({"oracle": "mfpr"}, ValueError, "mpfr"),
        ({"threads": 0}, ValueError, "threads must be"),
        ({"plugins": ["absent.so"]}, ValueError, "cannot load the plugin .*absent.so"),
    ],
)
def test_bad_input_is_refused(change, kind, message):
    with pytest.raises(kind, match=message):
        ulpgate.assert_within_budget("rms_norm", **numpy_rms_norm() | change)


def test_an_op_and_an_output_are_needed():
    with pytest.raises(ValueError, match="did you mean 'rms_norm'"):
        ulpgate.check("rmsnorm")
    with pytest.raises(ValueError, match="no output to judge"):
        ulpgate.check("rms_norm", x=np.ones(3, np.float32), weight=np.ones(3, np.float32))


def test_the_callers_flush_to_zero_does_not_reach_the_oracle():
    x = np.full((1, 4), 2.0**-140, np.float32)
    tensors = {"x": x, "y": 3 * x, "plugins": PLUGIN}
    plain = ulpgate.check("triple", **tensors).outputs["y"]
    torch.set_flush_denormal(True)
    try:
        flushed = ulpgate.check("triple", **tensors).outputs["y"]
        assert not (x * np.float32(3)).view(np.int32).any()  # the caller has its mode back
    finally:
        torch.set_flush_denormal(False)
    assert flushed.worst_exact == plain.worst_exact == 3 * 2.0**-140


def test_other_threads_run_while_it_judges():
    tensors, results = numpy_rms_norm(shape=(64, 1024)), []
    judge = threading.Thread(target=lambda: results.append(ulpgate.check("rms_norm", **tensors, oracle="mpfr")))
    sightings = 0
    judge.start()
    while judge.is_alive():
        frame = sys._current_frames().get(judge.ident)
        sightings += bool(frame and frame.f_locals.get("name") == "ug_py_check" and "function" in frame.f_locals)
        time.sleep(0.001)
    assert sightings > 2  # with the GIL held, it could be seen only on the way in and on the way out
    assert results[0]


def test_importing_needs_only_the_standard_library():
    env = {"PYTHONPATH": str(BUILD / "lib/ulpgate/python")}
    assert output_of(sys.executable, "-S", "-c", "import ulpgate; print(ulpgate.prefix())", env=env) == f"{BUILD}\n"


def test_the_examples_in_the_docs_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("run", "smoke", "--filter", "swiglu/*", "--no-timing", "-o", "run.h5")
    names = {}
    for block in code_blocks("docs/python.md", "python"):
        exec(block, names)
    assert names["result"].verdict == "pass"
    assert command("check", "rms_norm", "captured/rms_norm-000.safetensors").startswith("pass")

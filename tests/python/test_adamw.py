"""adamw as users meet it: steps taken in NumPy, a saved file, a Python kernel and PyTorch's optimizer."""

import json
import sys

import ml_dtypes
import numpy as np
import pytest
import ulpgate
from safetensors.numpy import save_file

BF16, F32 = ml_dtypes.bfloat16, np.float32


def inputs(n=3000, dtype=F32, moments=F32):
    random = np.random.default_rng(0)
    param, grad, m, root = random.normal(size=(4, n)) * 10.0 ** random.uniform(-4, 1, (4, n))
    return {
        "param": param.astype(dtype),
        "grad": grad.astype(dtype),
        "m": m.astype(moments),
        "v": (root**2).astype(moments),
    }


def step(t, *, lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, step=1, style=()):
    """In f32. Each word of `style` is a choice that the contract leaves to a kernel, or else a fault."""
    p, g, m, v = (t[name].astype(F32) for name in ("master" if "master" in t else "param", "grad", "m", "v"))
    b1, b2 = (F32(beta1), F32(beta2)) if "f32_scalars" in style else (beta1, beta2)
    m = m + F32(1 - b1) * (g - m) if "lerp" in style else F32(b1) * m + F32(1 - b1) * g
    v = F32(b2) * v + F32(1 - b2) * g * g
    new = {"new_m": m.astype(t["m"].dtype), "new_v": v.astype(t["v"].dtype)}
    if "rounded_moments" in style:
        m, v = new["new_m"].astype(F32), new["new_v"].astype(F32)
    update = m / F32(1 - b1**step) / (np.sqrt(v / F32(1 - b2**step)) + F32(eps))
    if "shrink" in style:
        p = p * F32(1 - lr * weight_decay) - F32(lr) * update
    else:
        p = p - F32(lr) * (update + F32(weight_decay) * p)
    return new | {"new_param": p.astype(t["param"].dtype)} | ({"new_master": p} if "master" in t else {})


def away(master):
    return ((master.view(np.uint32) + 0x8000) >> 16).astype(np.uint16).view(BF16)


@pytest.mark.parametrize("style", [(), ("f32_scalars",), ("lerp", "shrink"), ("lerp", "shrink", "f32_scalars")])
def test_each_legal_form_passes(style):
    t = inputs(n=9000)
    for params in {"lr": 1}, {"weight_decay": 0.1, "step": 2}, {"beta1": 0.01, "step": 1000, "lr": 0.5}:
        ulpgate.assert_within_budget("adamw", **t, **step(t, style=style, **params), **params)


def test_the_update_must_not_take_rounded_moments():
    t = inputs(n=300, moments=BF16)
    assert "moment_dtype=bf16" in ulpgate.assert_within_budget("adamw", **t, **step(t)).id
    assert "new_param" in ulpgate.check("adamw", **t, **step(t, style=["rounded_moments"])).reason


def test_the_known_values():
    def verdict(param, grad, new_param, **params):
        t = {"param": param, "grad": grad, "m": 0, "v": 0, "new_param": new_param}
        return ulpgate.check("adamw", **{name: F32([x]) for name, x in t.items()}, **params).verdict

    assert [verdict(0, 1e-8, x, lr=1) for x in (-0.5, -0.0307)] == ["pass", "fail"]
    assert [verdict(1, 1, x, lr=0.5, weight_decay=0.5, eps=0) for x in (0.25, 0.375)] == ["pass", "fail"]
    assert verdict(1, 1, 0.5, lr=0.5, weight_decay=0.5, eps=0, decoupled=False) == "pass"
    assert verdict(0, 1, -(10**0.5), lr=1, eps=0, bias_correction=False) == "pass"


@pytest.fixture
def tie():
    """A master that stays at 1 + 2^-8, midway between two values of bf16."""
    master, zero = F32([1 + 2**-8]), F32([0])
    return {"param": away(master), "grad": zero, "m": zero, "v": zero, "master": master}


def test_new_param_is_the_kernels_own_master_rounded(tie):
    above = np.nextafter(tie["master"], F32(2))
    down, up = np.array([1], BF16), np.array([1 + 2**-7], BF16)

    def check(new_master, new_param):
        return ulpgate.check("adamw", **tie, weight_decay=1e-9, new_master=new_master, new_param=new_param)

    assert check(tie["master"], down)
    assert check(above, up)
    assert not check(above, down)
    assert check(tie["master"], up).admitted_by == ("remainder",)
    assert ulpgate.check("adamw", **tie, new_param=up), "with no new_master, either is within the budget"


def test_remainder_rounds_ties_away(tie):
    even = tie["master"].astype(BF16)
    assert ulpgate.check("adamw", contract="remainder", **tie, new_master=tie["master"], new_param=tie["param"])
    assert not ulpgate.check("adamw", contract="remainder", **tie, new_master=tie["master"], new_param=even)
    uneven = tie | {"param": even, "new_master": tie["master"], "new_param": tie["param"]}
    with pytest.raises(
        ValueError, match=r"param must be master with ties rounded away from zero, but param\[0\] is 1,"
    ):
        ulpgate.check("adamw", contract="remainder", **uneven)
    assert ulpgate.check("adamw", **uneven).verdict == "fail"


def test_a_skipped_step_keeps_every_bit():
    t = {"param": F32([-0.0, 1]), "grad": F32([np.nan, np.inf]), "m": F32([1e-44, 0]), "v": F32([0, 2])}
    assert ulpgate.check("adamw", **t, noop=True, new_param=t["param"], new_m=t["m"], master=None, new_master=None)
    assert not ulpgate.check("adamw", **t, noop=True, new_param=t["param"] + 0)
    assert not ulpgate.check("adamw", **t, noop=True, new_m=F32([0, 0]))


def test_an_infinite_gradient_spoils_its_element_and_no_other():
    t = {"param": F32([1, 1]), "grad": F32([np.inf, 0]), "m": F32([0, 0]), "v": F32([0, 0])}
    for first, passes in (np.inf, True), (np.nan, True), (-np.inf, False), (0, False):
        assert bool(ulpgate.check("adamw", **t, new_m=F32([first, 0]), new_param=F32([np.nan, 1]))) == passes
    assert not ulpgate.check("adamw", **t, new_m=F32([np.nan, np.nan]))
    assert not ulpgate.check("adamw", **t, new_param=t["param"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": 0}, "at least 1"),
        ({"beta1": 1}, r"beta1 must be in \[0, 1\)"),
        ({"beta2": -0.1}, r"beta2 must be in \[0, 1\)"),
        ({"eps": -1e-8}, "eps must not be negative"),
        ({"v": F32([0, -1, 0])}, r"v\[1\] is -1"),
        ({"sizes": np.array([2, 0, 2])}, "sizes add up to 4, but n is 3"),
        ({"sizes": np.array([4, -1])}, "must not be negative"),
        ({"master_weights": True}, "the tensor master is missing"),
        ({"new_master": F32([0, 0, 0])}, "an input is missing: master"),
        ({"noop": 2}, "noop must be true or false"),
    ],
)
def test_bad_input_is_refused(change, message):
    t = inputs(n=3)
    with pytest.raises(ValueError, match=message):
        ulpgate.check("adamw", **t | step(t) | change)


def test_a_saved_file_sets_the_params(command, tmp_path):
    t = inputs(n=60, dtype=BF16)
    t |= {"master": t["param"].astype(F32), "grad": t["grad"].astype(F32)}
    save_file(t | step(t) | {"sizes": np.array([0, 60, 0], np.int32)}, tmp_path / "t.safetensors", {"noop": "False"})
    assert "n=60,master_weights=true,grad_dtype=f32,tensors=3" in command("check", "adamw", "t.safetensors")
    command("check", "adamw", "t.safetensors", "--set", "bias_correction=false", status=1)


PLUGIN = """
import ulpgate

@ulpgate.kernel("adamw")
def flat(param, m, v, noop):
    assert noop is True
    return param, m, v
"""

SUITE = """
sweep { op = "adamw", n = 5, noop = true, master_weights = { false, true }, kernels = "flat", timed = false }
sweep {
  op = "adamw", n = 70, lr = 0.5, weight_decay = 0.1, tensors = { 0, 7 }, inputs = { "normal", "edges" }, timed = false,
  dtype = { "bf16", "f32" }, master_weights = { false, true },
  where = function(case) return case.master_weights == (case.dtype == "bf16") end,
  kernels = { "torch_single", "torch_foreach", "torch_fused" },
}
"""


def test_python_kernels_and_pytorchs_optimizer(command, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "suite.lua").write_text(SUITE)
    options = "--plugin", "mine.py", "--plugin", "upstream", "--python", sys.executable, "--backend", "host"
    flat, mastered, *others = json.loads(command("run", "suite.lua", *options, "--format", "json"))["results"]
    assert (flat["verdict"], mastered["reason"]) == ("pass", "declined: it does not take master")
    assert len(others) > 100
    assert {result["verdict"] for result in others} == {"pass"}

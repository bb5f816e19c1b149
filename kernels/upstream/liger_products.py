"""Liger-Kernel on the ops that multiply matrices."""

import math
import os
from functools import partial
from types import SimpleNamespace
from typing import Any

from _lazy import load
from _settings import strict_loader, tune_only_if_timed
from ulpgate import Case, kernel

LONGEST_ROW = 65536

# Otherwise the fused head's loss is another kernel wherever the CuTe DSL is installed, as it is beside quack.
os.environ.setdefault("LIGER_KERNEL_IMPL_CROSS_ENTROPY_LOSS_AND_GRAD", "nvidia-triton")

liger = partial(kernel, backend="gpu", packages="liger-kernel", imports="liger_kernel.ops")


def mlp_module(case: Case) -> Any:
    """The module has no weights of its own: each call lends it the case's."""
    config = SimpleNamespace(hidden_size=case.hidden, intermediate_size=case.width, hidden_act="silu")
    with load("torch", "device")("meta"):
        module = strict_loader("liger_kernel.transformers.swiglu", "LigerSwiGLUMLP")(case)(config)
    return partial(load("torch.func", "functional_call"), module)


@liger(
    "swiglu_mlp",
    name="liger",
    contract="eager",
    supports=lambda case: case.width <= LONGEST_ROW or f"Liger refuses a width over {LONGEST_ROW}",
    prepare=mlp_module,
)
def swiglu_mlp(state: Any, x: Any, w_gate: Any, w_up: Any, w_down: Any) -> Any:
    return state({"gate_proj.weight": w_gate, "up_proj.weight": w_up, "down_proj.weight": w_down}, x)


def rows_are_aligned(case: Case) -> bool | str:
    pack = 4 if case.dtype == "f32" else 8
    return (case.dense and case.hidden % pack == case.width % pack == 0) or "needs dense rows of a multiple of 16 bytes"


def fused_mlp_function(case: Case) -> Any:
    """Liger races 64 kernels for each shape."""
    tuners = [load("liger_kernel.ops.mlp", f"_swiglu_kernel_{name}") for name in ("forward", "backward_dI")]
    tune_only_if_timed(case, tuners)
    return strict_loader("liger_kernel.ops.mlp", "LigerMLPFunction")(case)


# Triton multiplies f32 as TF32. In 16 bits the contract is the same as `fused`.
@liger("swiglu_mlp", name="liger_fused", contract="tf32", supports=rows_are_aligned, prepare=fused_mlp_function)
def fused_swiglu_mlp(state: Any, x: Any, w_gate: Any, w_up: Any, w_down: Any) -> Any:
    return state.apply(x.unsqueeze(0), w_gate, w_up, w_down).squeeze(0)


def scale_folds(case: Case) -> bool | str:
    if case.logit_scale == 1 or (abs(math.frexp(case.logit_scale)[0]) == 0.5 and case.dtype != "f16"):
        return True
    return "Liger has no logit_scale, and only a power of two folds into x exactly (in f16, not even that)"


def declare_head(name: str, accum_dtype: str | None) -> None:
    function = strict_loader("liger_kernel.ops.fused_linear_cross_entropy", "LigerFusedLinearCrossEntropyFunction")

    @liger("linear_cross_entropy", name=name, contract=name, supports=scale_folds, prepare=function)
    def head(state: Any, x: Any, weight: Any, bias: Any, target: Any, logit_scale: float, **params: Any) -> Any:
        if logit_scale != 1:
            x, bias = x * logit_scale, None if bias is None else bias * logit_scale
        options = [params[name] for name in ("ignore_index", "z_loss", "label_smoothing", "reduction")]
        accumulator = accum_dtype and load("torch", accum_dtype)
        return state.apply(x, weight, target, bias, None, *options, params["softcap"] or None, False, accumulator)[0]


declare_head("liger", None)
declare_head("liger_f32", "float32")

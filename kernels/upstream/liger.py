"""Liger-Kernel's Triton kernels, with its defaults."""

from functools import partial
from typing import Any

from _lazy import loader
from ulpgate import Case, kernel

LONGEST_ROW = 65536

liger = partial(kernel, backend="cuda", packages="liger-kernel")


def fits(length: int) -> bool | str:
    return length <= LONGEST_ROW or f"Liger refuses rows longer than {LONGEST_ROW}"


def declare_rms_norm(name: str, casting_mode: str, contract: str) -> None:
    def supports(case: Case) -> bool | str:
        return fits(case.hidden)

    function = loader("liger_kernel.ops.rms_norm", "LigerRMSNormFunction")

    @liger("rms_norm", name=name, contract=contract, overwrites="d_y", supports=supports, prepare=function)
    def rms_norm(state: Any, x: Any, weight: Any, eps: float, offset: float) -> Any:
        return state.apply(x, weight, eps, offset, casting_mode)


declare_rms_norm("liger", "llama", "llama")
declare_rms_norm("liger_gemma", "gemma", "f32")
declare_rms_norm("liger_none", "none", "native")


@liger(
    "swiglu",
    name="liger",
    contract="eager",
    overwrites="gate up",
    supports=lambda case: fits(case.width),
    prepare=loader("liger_kernel.ops.swiglu", "LigerSiLUMulFunction"),
)
def swiglu(state: Any, gate: Any, up: Any) -> Any:
    return state.apply(gate, up)


@liger(
    "cross_entropy",
    name="liger",
    contract="liger",
    overwrites="logits",
    prepare=loader("liger_kernel.ops.cross_entropy", "LigerCrossEntropyFunction"),
)
def cross_entropy(
    state: Any,
    logits: Any,
    target: Any,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    softcap: float,
    z_loss: float,
    logit_scale: float,
) -> Any:
    z = logits if logit_scale == 1 else logits * logit_scale
    return state.apply(z, target, None, ignore_index, z_loss, label_smoothing, reduction, softcap or None)[0]

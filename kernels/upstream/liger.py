"""Liger-Kernel's Triton kernels, with its defaults."""

from functools import partial
from typing import Any

from _lazy import load, loader
from _rotary import tables
from ulpgate import Case, kernel

LONGEST_ROW = 65536

liger = partial(kernel, backend="gpu", packages="liger-kernel", imports="liger_kernel.ops")


def fits(length: int) -> bool | str:
    return length <= LONGEST_ROW or f"Liger refuses rows longer than {LONGEST_ROW}"


def declare_rms_norm(name: str, casting_mode: str, contract: str) -> None:
    def supports(case: Case) -> bool | str:
        return fits(case.hidden)

    function = loader("liger_kernel.ops.rms_norm", "LigerRMSNormFunction")

    @liger("rms_norm", name=name, contract=contract, overwrites="d_y", supports=supports, prepare=function)
    def rms_norm(state: Any, x: Any, weight: Any, eps: float, offset: float) -> Any:
        return state.apply(x, weight, eps, offset, casting_mode)

    fused = loader("liger_kernel.ops.fused_add_rms_norm", "LigerFusedAddRMSNormFunction")

    @liger("add_rms_norm", name=name, contract=contract, views="d_residual=d_x", supports=supports, prepare=fused)
    def add_rms_norm(state: Any, x: Any, residual: Any, weight: Any, eps: float, offset: float) -> Any:
        return state.apply(x, residual, weight, eps, offset, casting_mode)


declare_rms_norm("liger", "llama", "llama")
declare_rms_norm("liger_gemma", "gemma", "f32")
declare_rms_norm("liger_none", "none", "native")


@liger(
    "layer_norm",
    name="liger",
    contract="f32",
    supports=lambda case: fits(case.hidden),
    prepare=loader("liger_kernel.ops.layer_norm", "LigerLayerNormFunction"),
)
def layer_norm(state: Any, x: Any, weight: Any, bias: Any, eps: float) -> Any:
    return state.apply(x, weight, bias, eps)


def declare_rope(name: str, contract: str) -> None:
    """The tables' dtype sets its arithmetic. It wants a k as well as a q, and gets the least: one head of zeros."""

    def prepare(case: Case) -> Any:
        return load("liger_kernel.ops.rope", "rope_forward"), load("liger_kernel.ops.rope", "rope_backward")

    def before(ctx: Any, x: Any, **rest: Any) -> None:
        tables(wide=contract == "f32")(ctx, x, **rest)
        ctx.k, ctx.d_k = x.new_zeros(2, 1, x.shape[0], 1, x.shape[2]).transpose(2, 3)

    def turn(function: Any, ctx: Any, q: Any, k: Any) -> Any:
        return function(q.transpose(0, 1)[None], k, ctx.cos[:, 0], ctx.sin[:, 0])[0][0].transpose(0, 1)

    @liger(
        "rope",
        name=name,
        contract=contract,
        overwrites="x d_y",
        supports=lambda case: case.layout == "half" or "it has only the layout half",
        prepare=prepare,
        before=before,
    )
    def rope(state: Any, ctx: Any, x: Any) -> Any:
        return turn(state[0], ctx, x, ctx.k)

    @rope.backward
    def rope_backward(state: Any, ctx: Any, d_y: Any) -> Any:
        return turn(state[1], ctx, d_y, ctx.d_k)


declare_rope("liger", "eager")
declare_rope("liger_f32", "f32")


@liger(
    "geglu",
    name="liger",
    contract="eager",
    overwrites="gate up",
    supports=lambda case: fits(case.width),
    prepare=loader("liger_kernel.ops.geglu", "LigerGELUMulFunction"),
)
def geglu(state: Any, gate: Any, up: Any) -> Any:
    return state.apply(gate, up)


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

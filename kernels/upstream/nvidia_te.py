"""TransformerEngine's cross-entropy, RMSNorm and SwiGLU."""

import math
from functools import partial
from typing import Any

from _lazy import load, loader
from _packed_swiglu import pack, untimed_only
from ulpgate import Case, kernel

PACKAGE = "transformer_engine.pytorch"

transformer_engine = partial(kernel, name="transformer_engine", backend="cuda", packages="transformer-engine")


@transformer_engine(
    "cross_entropy",
    contract="default",
    supports=lambda case: case.dtype != "f16" or "it takes only bf16 and f32 logits",
    prepare=loader(f"{PACKAGE}.cross_entropy", "parallel_cross_entropy"),
)
def cross_entropy(
    state: Any, logits: Any, target: Any, reduction: str, ignore_index: int, label_smoothing: float
) -> Any:
    loss = state(logits.unsqueeze(0), target.unsqueeze(0), label_smoothing, reduction == "mean", None, ignore_index)
    return loss.sum() if reduction == "sum" else loss.squeeze(0)


def prepare_rms_norm(case: Case) -> Any:
    """The functions under its RMSNorm module. The module owns its weight, so it could only be given a copy."""
    extensions = f"{PACKAGE}.cpp_extensions"
    return load(extensions, "rmsnorm_fwd"), load(extensions, "rmsnorm_bwd"), load(f"{PACKAGE}.constants", "TE_DType")


@transformer_engine(
    "rms_norm",
    contract="f32",
    supports=lambda case: case.offset in (0, 1) or "its offset is 0 or 1",
    prepare=prepare_rms_norm,
)
def rms_norm(state: Any, ctx: Any, x: Any, weight: Any, eps: float, offset: float) -> Any:
    forward, _, dtypes = state
    ctx.x = x.contiguous()
    y, _, ctx.rstd = forward(ctx.x, weight, eps, None, None, dtypes[x.dtype], 0, offset == 1)
    return y


@rms_norm.backward
def rms_norm_backward(state: Any, ctx: Any, d_y: Any, weight: Any, offset: float) -> Any:
    _, backward, _ = state
    return backward(d_y.contiguous(), ctx.x, ctx.rstd, weight, 0, offset == 1)


def prepare_swiglu(case: Case) -> Any:
    if (case.limit, case.alpha, case.up_offset) == (0, 1, 0):
        return load(f"{PACKAGE}.ops", "SwiGLU")()
    clamped = load(f"{PACKAGE}.ops", "ClampedSwiGLU")
    return clamped(limit=case.limit or math.inf, alpha=case.alpha, glu_linear_offset=case.up_offset)


@transformer_engine("swiglu", contract="f32", supports=untimed_only, prepare=prepare_swiglu)
def swiglu(state: Any, gate: Any, up: Any, **params_held_by_state: Any) -> Any:
    return state(pack(gate, up))

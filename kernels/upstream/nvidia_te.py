"""TransformerEngine's cross-entropy, norms, gates and rotary embedding."""

import math
from functools import partial
from typing import Any

from _lazy import load, loader
from _packed_swiglu import pack, untimed_only
from _rotary import scale_of, tables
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


def prepare_norm(case: Case) -> Any:
    """The functions under the norm's module. The module owns its weight, so it could only be given a copy."""
    extensions, norm = f"{PACKAGE}.cpp_extensions", case.op.replace("_", "")
    return load(extensions, f"{norm}_fwd"), load(extensions, f"{norm}_bwd"), load(f"{PACKAGE}.constants", "TE_DType")


@transformer_engine(
    "rms_norm",
    contract="f32",
    supports=lambda case: case.offset in (0, 1) or "its offset is 0 or 1",
    prepare=prepare_norm,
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


@transformer_engine("layer_norm", contract="f32", prepare=prepare_norm)
def layer_norm(state: Any, ctx: Any, x: Any, weight: Any, bias: Any, eps: float) -> Any:
    forward, _, dtypes = state
    ctx.x = x.contiguous()
    y, ctx.mean, ctx.rstd = forward(ctx.x, weight, bias, eps, None, None, dtypes[x.dtype], 0, False)
    return y


@layer_norm.backward
def layer_norm_backward(state: Any, ctx: Any, d_y: Any, weight: Any) -> Any:
    _, backward, _ = state
    return backward(d_y.contiguous(), ctx.x, ctx.mean, ctx.rstd, weight, 0, False)


@transformer_engine(
    "rope",
    contract="f32",
    supports=lambda case: scale_of(case.attention_factor, case.factor) == 1 or "it has no attention factor",
    prepare=loader(f"{PACKAGE}.attention.rope", "apply_rotary_pos_emb"),
    before=tables(),
)
def rope(state: Any, ctx: Any, x: Any, layout: str) -> Any:
    return state(x[:, None], ctx.angles[:, None], interleaved=layout == "interleaved", fused=True)[:, 0]


@transformer_engine(
    "geglu", contract="f32", supports=untimed_only, prepare=lambda case: load(f"{PACKAGE}.ops", "GEGLU")()
)
def geglu(state: Any, gate: Any, up: Any) -> Any:
    return state(pack(gate, up))


def prepare_swiglu(case: Case) -> Any:
    if (case.limit, case.alpha, case.up_offset) == (0, 1, 0):
        return load(f"{PACKAGE}.ops", "SwiGLU")()
    clamped = load(f"{PACKAGE}.ops", "ClampedSwiGLU")
    return clamped(limit=case.limit or math.inf, alpha=case.alpha, glu_linear_offset=case.up_offset)


@transformer_engine("swiglu", contract="f32", supports=untimed_only, prepare=prepare_swiglu)
def swiglu(state: Any, gate: Any, up: Any, **params_held_by_state: Any) -> Any:
    return state(pack(gate, up))

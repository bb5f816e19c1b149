"""quack's CuTe DSL kernels, with the tilings of its heuristics."""

from functools import partial
from typing import Any

from _lazy import load, loader
from ulpgate import Case, kernel


def fits(case: Case) -> bool | str:
    length = case.vocab if case.op == "cross_entropy" else case.hidden
    if length % 2 and case.dtype != "f32":
        return "quack does not compile for 16-bit rows of odd length"
    return case.dense or "quack needs aligned rows"


quack = partial(
    kernel, name="quack", backend="cuda", packages="quack-kernels nvidia-cutlass-dsl", imports="quack", supports=fits
)


@quack("rms_norm", contract="f32", prepare=loader("quack.rmsnorm", "rmsnorm"))
def rms_norm(state: Any, x: Any, weight: Any, eps: float, offset: float) -> Any:
    return state(x, weight, eps=eps, weight_offset=offset)


@quack("add_rms_norm", contract="f32", views="d_residual=d_x", prepare=loader("quack.rmsnorm", "RMSNormFunction"))
def add_rms_norm(state: Any, x: Any, residual: Any, weight: Any, eps: float, offset: float) -> Any:
    return state.apply(x, weight, None, residual, None, None, eps, True, offset)


def load_layer_norm(case: Case) -> Any:
    return load("quack.rmsnorm", "layernorm_fwd"), load("quack.rmsnorm", "layernorm_bwd")


def widen_parameters(ctx: Any, weight: Any, bias: Any) -> None:
    """Its forward takes them only in f32, so a model would keep them so."""
    ctx.weight, ctx.bias = weight.float(), bias.float()


@quack("layer_norm", contract="f32", prepare=load_layer_norm, before=widen_parameters)
def layer_norm(state: Any, ctx: Any, x: Any, weight: Any, bias: Any, eps: float) -> Any:
    y, ctx.rstd, ctx.mean = state[0](x, ctx.weight, ctx.bias, eps, return_rstd=True, return_mean=True)
    return y


@layer_norm.backward
def layer_norm_backward(state: Any, ctx: Any, x: Any, weight: Any, d_y: Any) -> Any:
    return state[1](x, weight, d_y, ctx.rstd, ctx.mean)


@quack(
    "cross_entropy",
    fused=True,
    overwrites="logits",
    supports=lambda case: fits(case) if case.reduction != "none" else "its fused form has no weights for rows",
    prepare=loader("quack.cross_entropy", "cross_entropy_fwd"),
)
def cross_entropy(state: Any, logits: Any, target: Any, d_loss: Any, reduction: str, ignore_index: int) -> Any:
    """The fused form takes no upstream gradient. That goes in as every class's weight, which costs no second pass."""
    share = d_loss / (target != ignore_index).sum().clamp(min=1) if reduction == "mean" else d_loss
    weight = share.expand(logits.shape[1]).contiguous()
    losses, d_logits = state(
        logits, target, weight=weight, ignore_index=ignore_index, return_dx=True, inplace_backward=True
    )
    return losses.sum() / d_loss, d_logits


@quack(
    "cross_entropy", name="quack_two_pass", overwrites="logits", prepare=loader("quack.cross_entropy", "cross_entropy")
)
def cross_entropy_two_pass(state: Any, logits: Any, target: Any, reduction: str, ignore_index: int) -> Any:
    return state(logits, target, ignore_index=ignore_index, reduction=reduction, inplace_backward=True)

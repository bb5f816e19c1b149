"""PyTorch's functions as ulpgate's ops. Each takes the function's own parameters, and refuses what the op lacks."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._recording import Arguments


def _default_eps(like: torch.Tensor) -> float:
    """The epsilon of x's type in some versions of PyTorch, and of f32 in others, so this one is asked."""
    probe = torch.full((1,), 2.0**-12, dtype=like.dtype, device=like.device)
    is_f32s = torch.rms_norm(probe, [1]).item() > 0.1  # 0.58 under f32's epsilon; at most 0.008 under a 16-bit type's
    return torch.finfo(torch.float32 if is_f32s else like.dtype).eps


def _rms_norm(
    input: torch.Tensor, normalized_shape: Sequence[int], weight: torch.Tensor | None = None, eps: float | None = None
) -> Arguments:
    if weight is None:
        weight = torch.ones(tuple(normalized_shape), dtype=input.dtype)
    if weight.dtype != input.dtype:
        raise ValueError(f"x is {input.dtype} and weight is {weight.dtype}, but the op has one type for both")
    axes = len(normalized_shape)
    layouts = dict.fromkeys(("x", "weight", "y"), lambda tensor: tensor.flatten(-axes))
    return Arguments({"x": input, "weight": weight}, {"eps": _default_eps(input) if eps is None else eps}, layouts)


def _cross_entropy(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Arguments:
    if weight is not None:
        raise ValueError("the op has no class weights")
    if target.is_floating_point():
        raise ValueError("the op's targets are classes, not probabilities")
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    params = {"reduction": reduction, "ignore_index": ignore_index, "label_smoothing": label_smoothing}
    layouts = {"logits": lambda tensor: tensor.movedim(1, -1)} if input.dim() > 2 else {}
    return Arguments({"logits": input, "target": target}, params, layouts)


FUNCTIONS: dict[Any, tuple[str, Callable[..., Arguments]]] = {
    torch.nn.functional.rms_norm: ("rms_norm", _rms_norm),
    torch.rms_norm: ("rms_norm", _rms_norm),
    torch.nn.functional.cross_entropy: ("cross_entropy", _cross_entropy),
}

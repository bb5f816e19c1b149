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


def _norm(x: torch.Tensor, shape: Sequence[int], eps: float, **given: torch.Tensor | None) -> Arguments:
    tensors = {"x": x}
    for name, vector in given.items():
        tensors[name] = torch.full(tuple(shape), name == "weight", dtype=x.dtype) if vector is None else vector
        if tensors[name].dtype != x.dtype:
            raise ValueError(f"x is {x.dtype} and {name} is {tensors[name].dtype}, but the op has one type for both")
    return Arguments(tensors, {"eps": eps}, dict.fromkeys((*tensors, "y"), lambda tensor: tensor.flatten(-len(shape))))


def _rms_norm(
    input: torch.Tensor, normalized_shape: Sequence[int], weight: torch.Tensor | None = None, eps: float | None = None
) -> Arguments:
    return _norm(input, normalized_shape, _default_eps(input) if eps is None else eps, weight=weight)


def _layer_norm(
    input: torch.Tensor,
    normalized_shape: Sequence[int],
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
) -> Arguments:
    return _norm(input, normalized_shape, eps, weight=weight, bias=bias)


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
    torch.nn.functional.layer_norm: ("layer_norm", _layer_norm),
    torch.nn.functional.cross_entropy: ("cross_entropy", _cross_entropy),
}

"""The ops that multiply matrices, as people write them in PyTorch."""

from collections.abc import Callable, Sequence

import torch
from _formulas import eager_swiglu, upcast_cross_entropy, upcast_swiglu
from torch import Tensor
from torch.nn.functional import linear

Triple = Sequence[float]

COEFFICIENTS: dict[str, list[Triple]] = {
    "simple": [(3.4445, -4.7750, 2.0315)],
    "quintic": [
        (4.0848, -6.8946, 2.9270),
        (3.9505, -6.3029, 2.6377),
        (3.7418, -5.5913, 2.3037),
        (2.8769, -3.1427, 1.2046),
        (2.8366, -3.0525, 1.2012),
    ],
}


def eager_swiglu_mlp(x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
    return linear(eager_swiglu(linear(x, w_gate), linear(x, w_up)), w_down)


def upcast_swiglu_mlp(
    x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor, limit: float, alpha: float, up_offset: float
) -> Tensor:
    return linear(upcast_swiglu(linear(x, w_gate), linear(x, w_up), limit, alpha, up_offset), w_down)


def eager_linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    params: tuple[str, int, float, float, float],
    s: float,
) -> Tensor:
    """Granite scales its logits in T, and the loss then upcasts them."""
    logits = linear(x, weight, bias)
    return upcast_cross_entropy(logits if s == 1 else logits * s, target, *params, 1)


def upcast_linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    params: tuple[str, int, float, float, float],
    s: float,
) -> Tensor:
    return upcast_cross_entropy(linear(x, weight, bias), target, *params, s)


def normalized(x: Tensor, eps: float) -> Tensor:
    return x / (torch.linalg.vector_norm(x) + eps)  # type: ignore[no-any-return]


def newton_schulz_step(x: Tensor, a: float, b: float, c: float) -> Tensor:
    gram = x @ x.mT
    return a * x + (b * gram + c * gram @ gram) @ x


def iterate(x: Tensor, step: Callable[..., Tensor], table: list[Triple], first_step: int, steps: int) -> Tensor:
    tall = x.shape[0] > x.shape[1]
    x = x.mT if tall else x
    for i in range(first_step, first_step + steps):
        x = step(x, *table[i % len(table)])
    return x.mT if tall else x

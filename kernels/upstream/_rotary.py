"""The tables that rope kernels are handed. A model makes them once for all its layers, so they are untimed."""

import math
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any


def frequencies(p: SimpleNamespace, device: Any) -> Any:
    """In f32, as models have them."""
    torch, d = import_module("torch"), p.rotary_dim or p.head_dim
    pair = torch.arange(d // 2, dtype=torch.float32, device=device)
    plain = 1 / p.theta ** (2 * pair / d)
    if p.factor == 1:
        return plain
    low, high = (
        d / 2 * math.log(p.original_length / (math.tau * turns), p.theta) for turns in (p.beta_fast, p.beta_slow)
    )
    if p.truncate:
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, d - 1)
    ramp = ((pair - low) / (high - low or 0.001)).clamp(0, 1)
    return plain * (1 - ramp) + plain / p.factor * ramp


def scale_of(attention_factor: float, factor: float) -> float:
    return attention_factor or 1 + 0.1 * math.log(factor)


def tables(*, wide: bool = False, layout: str | None = None) -> Callable[..., None]:
    """A `before` that leaves `angles`, `cos` and `sin` in ctx, each [tokens, 1, rotary_dim].

    The last two are scaled, and in T unless `wide`. Each pair's entry is there twice: placed as in `layout`, or by
    default as in the case.
    """

    def before(ctx: Any, x: Any, positions: Any, **params: Any) -> None:
        p = SimpleNamespace(**params)
        angles = positions.float()[:, None, None] * frequencies(p, x.device)
        ctx.angles = angles.repeat(1, 1, 2) if (layout or p.layout) == "half" else angles.repeat_interleave(2, -1)
        ctx.scale = scale_of(p.attention_factor, p.factor)
        dtype = angles.dtype if wide else x.dtype
        ctx.cos, ctx.sin = (ctx.angles.cos() * ctx.scale).to(dtype), (ctx.angles.sin() * ctx.scale).to(dtype)

    return before

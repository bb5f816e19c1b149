"""The ops as people write them in PyTorch. Adapters import this in `prepare`, so they load without PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional


def llama_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    wide = x.float()
    normed = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)
    return weight * normed.to(x.dtype)


def native_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, eps)


def upcast_rms_norm(x: Tensor, weight: Tensor, eps: float, offset: float) -> Tensor:
    wide = x.float()
    normed = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)
    return (normed * (weight.float() + offset if offset else weight.float())).to(x.dtype)


def llama_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x + residual
    return llama_rms_norm(total, weight, eps), total


def native_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x + residual
    return native_rms_norm(total, weight, eps), total


def upcast_add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, offset: float
) -> tuple[Tensor, Tensor]:
    total = x.float() + residual.float()
    return upcast_rms_norm(total, weight, eps, offset).to(x.dtype), total.to(x.dtype)


def native_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def upcast_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    wide = x.float()
    centred = wide - wide.mean(-1, keepdim=True)
    normed = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps)
    return (normed * weight.float() + bias.float()).to(x.dtype)


def eager_geglu(gate: Tensor, up: Tensor, approximate: str) -> Tensor:
    return functional.gelu(gate, approximate=approximate) * up


def upcast_geglu(gate: Tensor, up: Tensor, approximate: str) -> Tensor:
    return eager_geglu(gate.float(), up.float(), approximate).to(gate.dtype)


def eager_rope(x: Tensor, cos: Tensor, sin: Tensor, layout: str) -> Tensor:
    d = cos.shape[-1]
    if d < x.shape[-1]:
        return torch.cat((eager_rope(x[..., :d], cos, sin, layout), x[..., d:]), -1)
    if layout == "half":
        across = torch.cat((-x[..., d // 2 :], x[..., : d // 2]), -1)
    else:
        across = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    return x * cos + across * sin


def upcast_rope(x: Tensor, cos: Tensor, sin: Tensor, layout: str) -> Tensor:
    return eager_rope(x.float(), cos, sin, layout).to(x.dtype)


def eager_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def upcast_swiglu(gate: Tensor, up: Tensor, limit: float, alpha: float, up_offset: float) -> Tensor:
    g, u = gate.float(), up.float()
    if limit:
        g, u = g.clamp(max=limit), u.clamp(-limit, limit)
    activated = functional.silu(g) if alpha == 1 else g * torch.sigmoid(alpha * g)
    return (activated * (u + up_offset if up_offset else u)).to(gate.dtype)


def reduce_rows(losses: Tensor, counted: Tensor, reduction: str) -> Tensor:
    """What a training loop does with a loss for each token and its loss mask."""
    losses = losses * counted
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / counted.sum().clamp(min=1)


def native_cross_entropy(
    logits: Tensor, target: Tensor, reduction: str, ignore_index: int, label_smoothing: float, logit_scale: float
) -> Tensor:
    z = logits if logit_scale == 1 else logits * logit_scale
    return functional.cross_entropy(
        z, target, reduction=reduction, ignore_index=ignore_index, label_smoothing=label_smoothing
    )


def upcast_cross_entropy(
    logits: Tensor,
    target: Tensor,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    softcap: float,
    z_loss: float,
    logit_scale: float,
) -> Tensor:
    z = logits.float() if logit_scale == 1 else logits.float() * logit_scale
    if softcap:
        z = softcap * torch.tanh(z / softcap)
    if not z_loss:
        return native_cross_entropy(z, target, reduction, ignore_index, label_smoothing, 1)
    # F.cross_entropy does not give its log-sum-exp away, and a second one would double the work.
    counted, lse = target != ignore_index, z.logsumexp(-1)
    wanted = z.gather(-1, (target * counted).unsqueeze(-1)).squeeze(-1)
    if label_smoothing:
        wanted = (1 - label_smoothing) * wanted + label_smoothing * z.mean(-1)
    return reduce_rows(lse - wanted + z_loss * lse.square(), counted, reduction)


def upcast_domino_ce(
    base: Tensor, correction: Tensor, target: Tensor, weight: Tensor, block: int, suffix_start: int
) -> tuple[Tensor, ...]:
    padded = functional.pad(correction.reshape(-1, block - suffix_start, base.shape[1]), (0, 0, suffix_start, 0))
    branches = base + padded.flatten(0, 1), base
    losses = [(functional.cross_entropy(z.float(), target, reduction="none") * weight).sum() for z in branches]
    return *losses, *(z.argmax(-1) for z in branches)

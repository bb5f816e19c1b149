"""gdn_pre in plain PyTorch. A packed batch has static shapes and never waits for the device."""

import torch
from torch import Tensor
from torch.nn import functional

Heads = tuple[int, int, int, int]  # key_heads, value_heads, key_dim, value_dim
Outputs = tuple[Tensor, ...]


def split(x: Tensor, heads: Heads) -> Outputs:
    """Batch first: the convolved channels, z by heads, b and a."""
    key_heads, value_heads, key_dim, value_dim = heads
    values = value_heads * value_dim
    sizes = [2 * key_heads * key_dim + values, values, value_heads, value_heads]
    convolved, z, b, a = torch.split(x.transpose(0, 1), sizes, dim=-1)
    return convolved, torch.unflatten(z, -1, (value_heads, value_dim)), b, a


def sequence_numbers(cu_seqlens: Tensor, tokens: Tensor) -> Tensor:
    return torch.bucketize(tokens, cu_seqlens[1:].long(), right=True)


def after_silu(s: Tensor, heads: Heads, dtype: torch.dtype) -> Outputs:
    """The norm is one step, in f32. Its result has the type of s until it has been repeated."""
    key_heads, value_heads, key_dim, value_dim = heads
    keys, values = torch.split(s, [2 * key_heads * key_dim, value_heads * value_dim], dim=-1)
    wide = torch.unflatten(keys, -1, (2 * key_heads, key_dim)).float()
    normed = (wide * torch.rsqrt(wide.square().sum(-1, keepdim=True) + 1e-6)).to(s.dtype)
    query, key = (part.repeat_interleave(value_heads // key_heads, dim=2) for part in normed.chunk(2, dim=2))
    value = torch.unflatten(values, -1, (value_heads, value_dim))
    return tuple(part.to(dtype).contiguous() for part in (query, key, value))


def gates(z: Tensor, b: Tensor, a: Tensor, rate: Tensor, dt_bias: Tensor, copy_gate: bool) -> Outputs:
    g = -rate * functional.softplus(a.float() + dt_bias)
    return z.contiguous() if copy_gate else z, b.float().sigmoid().contiguous(), g.contiguous()


def eager(
    x: Tensor, weight: Tensor, a_log: Tensor, dt_bias: Tensor, cu_seqlens: Tensor | None, heads: Heads, copy_gate: bool
) -> Outputs:
    """The steps of a model, in T. Packed sequences are spread out, with zeros between them for the taps to read."""
    convolved, z, b, a = split(x, heads)
    seq, gap = len(x), weight.shape[1] - 1
    if cu_seqlens is not None:
        tokens = torch.arange(seq, device=x.device)
        places = tokens + gap * sequence_numbers(cu_seqlens, tokens)
        convolved = x.new_zeros(1, seq + gap * (len(cu_seqlens) - 2), len(weight)).index_copy(1, places, convolved)
    c = functional.conv1d(convolved.transpose(1, 2), weight[:, None], padding=gap, groups=len(weight)).transpose(1, 2)
    c = c[:, :seq] if cu_seqlens is None else c.index_select(1, places)
    return *after_silu(functional.silu(c), heads, x.dtype), *gates(z, b, a, a_log.exp(), dt_bias, copy_gate)


def upcast(
    x: Tensor, weight: Tensor, a_log: Tensor, dt_bias: Tensor, cu_seqlens: Tensor | None, heads: Heads, copy_gate: bool
) -> Outputs:
    """The op's formula in f32. The convolution is shifted products, which a compiler can fuse."""
    convolved, z, b, a = split(x, heads)
    seq, gap = len(x), weight.shape[1] - 1
    padded, taps = functional.pad(convolved.float(), (0, 0, gap, 0)), weight.float()
    tokens = torch.arange(seq, device=x.device)
    c = padded[:, gap:] * taps[:, gap]
    for lag in range(1, gap + 1):
        term = padded[:, gap - lag : gap - lag + seq] * taps[:, gap - lag]
        if cu_seqlens is not None:
            term = torch.where((tokens - lag >= cu_seqlens[sequence_numbers(cu_seqlens, tokens)])[:, None], term, 0)
        c = c + term
    return *after_silu(functional.silu(c), heads, x.dtype), *gates(z, b, a, a_log.float().exp(), dt_bias, copy_gate)

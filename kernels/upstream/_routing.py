"""The router, dispatch and combine in plain PyTorch, and what adapters need to lay rows out as a package wants them."""

import math
from types import SimpleNamespace
from typing import Any

import torch
from _recipes import mx_in_tiles
from torch import Tensor
from torch.nn.functional import pad


def open_groups_only(keys: Tensor, top_k: int, groups: int, top_groups: int) -> Tensor:
    grouped = keys.reshape(len(keys), groups, -1)
    scores = grouped.topk(top_k // top_groups).values.sum(2)
    closed = torch.ones_like(scores, dtype=torch.bool).scatter(1, scores.topk(top_groups).indices, False)
    return grouped.masked_fill(closed[..., None], -math.inf).flatten(1)


def route(logits: Tensor, bias: Tensor | None, p: dict[str, Any]) -> tuple[Tensor, Tensor]:
    top_k, score = p["top_k"], p["score"]
    wide = logits.float()
    scores = wide.sigmoid() if score == "sigmoid" else wide.softmax(1) if score == "softmax_pre" else wide
    keys = scores.detach() if bias is None else scores.detach() + bias
    if p["top_groups"] < p["groups"]:
        keys = open_groups_only(keys, top_k, p["groups"], p["top_groups"])
    chosen = keys.topk(top_k).indices
    weights = scores.gather(1, chosen)
    if score == "softmax":
        weights = weights.softmax(1)
    elif score == "sigmoid" and top_k > 1:
        weights = weights / (weights.sum(1, keepdim=True) + 1e-20)
    probs = torch.zeros_like(logits).scatter(1, chosen, (weights * p["scale"]).to(logits.dtype))
    return probs, torch.zeros_like(logits, dtype=torch.bool).scatter(1, chosen, True)


def rows_of(case: Any) -> int:
    pairs = case.tokens * case.top_k
    most: int = (pairs + min(pairs, case.experts) * (case.align - 1)) // case.align * case.align
    return case.rows or most


def place(routing_map: Tensor, rows: int, align: int, ranks: int, order: str) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's pair as a flat index, which for padding is one past the last; the group sizes; the ranks' counts."""
    tokens, experts = routing_map.shape
    band = {"expert": 1, "recv": experts // ranks, "send": experts}[order]
    counts = routing_map.reshape(ranks, -1, experts).sum(1, dtype=torch.int32)
    pairs = counts.sum(0, dtype=torch.int32)
    padding = -pairs % align
    by_band = routing_map.reshape(ranks, tokens // ranks, -1, band).permute(2, 0, 3, 1)
    row = by_band.flatten().cumsum(0).view(by_band.shape).permute(1, 3, 0, 2).reshape(tokens, experts)
    row = torch.where(routing_map.bool(), row + (padding.cumsum(0) - padding - 1), rows).flatten()
    row_pair = row.new_full((rows + 1,), row.numel()).scatter(0, row, torch.arange(row.numel(), device=row.device))
    return row_pair[:rows], pairs + padding, counts


def take(x: Tensor, index: Tensor) -> Tensor:
    """An index of one past the last row gives zeros."""
    return torch.cat([x, x.new_zeros(1, *x.shape[1:])]).index_select(0, index)


def add_up(rows: Tensor, index: Tensor, count: int) -> Tensor:
    """The transpose of `take`."""
    return rows.new_zeros(count + 1, *rows.shape[1:]).index_add_(0, index, rows)[:count]


def mxfp8(x: Tensor) -> tuple[Tensor, Tensor]:
    outputs = mx_in_tiles(x.contiguous(), "e4m3", "up")
    return outputs["q"].view(torch.uint8), outputs["scale"]


def extended(x: Tensor, rows: int, value: int = 0) -> Tensor:
    """For a package that returns only the rows that are used."""
    return x if len(x) == rows else pad(x, [0, 0] * (x.dim() - 1) + [0, rows - len(x)], value=value)


def as_routing(row_token: Tensor, tokens: int) -> SimpleNamespace:
    """A routing map whose dispatch would give these rows: each run of ascending tokens is an expert."""
    kept = (row_token >= 0).nonzero()[:, 0]
    token = row_token[kept].long()
    skipped = kept - torch.arange(len(kept), device=kept.device)
    starts = torch.ones_like(token, dtype=torch.bool)
    starts[1:] = (token[1:] <= token[:-1]) | (skipped[1:] > skipped[:-1])
    expert = starts.cumsum(0) - 1
    routing_map = torch.zeros(tokens, max(int(starts.sum()), 1), dtype=torch.bool, device=kept.device)
    routing_map[token, expert] = True
    padded = len(kept) < len(row_token)
    return SimpleNamespace(
        kept=kept, token=token, expert=expert, map=routing_map, pad_offsets=skipped[starts] if padded else None
    )


def dense(row_probs: Tensor, routing: SimpleNamespace) -> Tensor:
    return row_probs.new_zeros(routing.map.shape).index_put((routing.token, routing.expert), row_probs[routing.kept])

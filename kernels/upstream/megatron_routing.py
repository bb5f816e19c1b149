"""Megatron Core's unfused router, permute and unpermute. Its fused ones are TransformerEngine's."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from ulpgate import Case, kernel


def prepare(case: Case) -> Any:
    utils = import_module("megatron.core.transformer.moe.moe_utils")
    return SimpleNamespace(utils=utils, formulas=import_module("_routing"), case=case)


megatron = partial(kernel, packages="megatron-core", prepare=prepare)


@megatron("moe_route", name="megatron", contract="groups_in_t")
def route(
    state: Any, logits: Any, expert_bias: Any, top_k: int, score: str, scale: float, groups: int, top_groups: int
) -> Any:
    return state.utils.topk_routing_with_score_function(
        logits,
        top_k,
        use_pre_softmax=score == "softmax_pre",
        num_groups=groups if top_groups < groups else None,
        group_topk=top_groups if top_groups < groups else None,
        scaling_factor=None if scale == 1 else scale,
        score_function=score.removesuffix("_pre"),
        expert_bias=expert_bias,
    )


def count_pairs(ctx: Any, routing_map: Any) -> None:
    """Its dispatcher has this number on the host."""
    ctx.map = routing_map.bool()
    ctx.pairs = int(ctx.map.sum())


@megatron("moe_dispatch", name="megatron", contract="sum_in_t", unrepeatable="d_x", before=count_pairs)
def dispatch(state: Any, ctx: Any, x: Any, probs: Any, rows: int) -> Any:
    extended, rows = state.formulas.extended, state.formulas.rows_of(state.case)
    y, row_probs, row_token, *_ = state.utils.permute(x, ctx.map, probs, num_out_tokens=ctx.pairs)
    row_probs = None if probs is None else extended(row_probs, rows)
    sizes = ctx.map.sum(0).int()
    return extended(y, rows), None, row_probs, extended(row_token.int(), rows, -1), sizes, sizes[None]


def find_routing(state: Any, ctx: Any, row_token: Any, tokens: int) -> None:
    ctx.routing = state.formulas.as_routing(row_token, tokens)


def unpermute(state: Any, routing: Any, x: Any, row_probs: Any) -> Any:
    probs = None if row_probs is None else state.formulas.dense(row_probs, routing)
    rows = x if routing.pad_offsets is None else x[routing.kept]
    return state.utils.unpermute(rows, routing.token, (len(routing.map), x.shape[1]), probs, routing.map)


def untimed_if_padded(case: Case) -> bool | str:
    return not case.timed or case.align == 1 or "it takes no padding, and dropping that would be timed with it"


combining = partial(megatron, "moe_combine", unrepeatable="y", before=find_routing)


@combining(name="megatron", contract="sum_in_t", supports=untimed_if_padded)
def combine(state: Any, ctx: Any, x: Any, row_probs: Any, rows: int) -> Any:
    return unpermute(state, ctx.routing, x, None if row_probs is None else row_probs.to(x.dtype))


@combining(
    name="megatron_fp32",
    contract="f32",
    supports=lambda case: untimed_if_padded(case) if case.row_probs else "only f32 probabilities make it sum in f32",
)
def combine_in_f32(state: Any, ctx: Any, x: Any, row_probs: Any, rows: int) -> Any:
    return unpermute(state, ctx.routing, x, row_probs)

"""TransformerEngine's fused router, and its permute and unpermute with a mask map."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from _lazy import loader
from ulpgate import Case, kernel

PACKAGE = "transformer_engine.pytorch"

transformer_engine = partial(kernel, name="transformer_engine", backend="cuda", packages="transformer-engine")


@transformer_engine(
    "moe_route",
    contract="bias_roundtrip",
    supports=lambda case: (
        case.top_groups == case.groups or case.top_k % case.top_groups == 0 or "top_groups must divide top_k"
    ),
    prepare=loader(f"{PACKAGE}.router", "fused_topk_with_score_function"),
)
def route(
    state: Any, logits: Any, expert_bias: Any, top_k: int, score: str, scale: float, groups: int, top_groups: int
) -> Any:
    limits = (groups, top_groups) if top_groups < groups else (None, None)
    pre = score == "softmax_pre"
    return state(logits.contiguous(), top_k, pre, *limits, scale, score.removesuffix("_pre"), expert_bias)


def prepare(case: Case) -> Any:
    return SimpleNamespace(te=import_module(f"{PACKAGE}.permutation"), formulas=import_module("_routing"), case=case)


def has_rows(case: Case) -> bool | str:
    return case.load != "unrouted" or "it needs at least one row"


def find_row_tokens(state: Any, ctx: Any, routing_map: Any, align: int) -> None:
    """It returns each token's rows. For each row's token, the tokens' numbers are permuted as probabilities."""
    ctx.map = routing_map.bool().contiguous()
    ctx.counts = ctx.map.sum(0)
    numbers = ctx.counts.new_ones(ctx.map.shape).cumsum(0).float()
    x = numbers.new_zeros(len(numbers), 1)
    _, row_numbers, *_ = state.te.moe_permute_and_pad_with_probs(x, numbers, ctx.map, ctx.counts, align)
    ctx.row_token = row_numbers.int() - 1


@transformer_engine(
    "moe_dispatch",
    contract="zero_prob_pads",
    supports=lambda case: has_rows(case) if case.probs or case.align == 1 else "it pads only with probabilities",
    prepare=prepare,
    before=find_row_tokens,
)
def dispatch(state: Any, ctx: Any, x: Any, probs: Any, align: int, rows: int) -> Any:
    extended, rows = state.formulas.extended, state.formulas.rows_of(state.case)
    if probs is None:
        (y, _), row_probs, sizes = state.te.moe_permute(x, ctx.map, len(ctx.row_token)), None, ctx.counts
    else:
        y, row_probs, _, _, sizes = state.te.moe_permute_and_pad_with_probs(x, probs, ctx.map, ctx.counts, align)
        row_probs = extended(row_probs, rows)
    return extended(y, rows), None, row_probs, extended(ctx.row_token, rows, -1), sizes.int(), ctx.counts.int()[None]


def find_row_ids(state: Any, ctx: Any, row_token: Any, tokens: int) -> None:
    """In a model, the permute has made these."""
    ctx.routing = state.formulas.as_routing(row_token, tokens)
    _, ctx.row_id_map = state.te.moe_permute(
        row_token.new_zeros(tokens, 1).float(), ctx.routing.map, len(ctx.routing.kept)
    )


@transformer_engine("moe_combine", contract="f32", supports=has_rows, prepare=prepare, before=find_row_ids)
def combine(state: Any, ctx: Any, x: Any, row_probs: Any, tokens: int, hidden: int, rows: int) -> Any:
    probs = None if row_probs is None else state.formulas.dense(row_probs, ctx.routing)
    return state.te.moe_unpermute(x, ctx.row_id_map, probs, (tokens, hidden), pad_offsets=ctx.routing.pad_offsets)

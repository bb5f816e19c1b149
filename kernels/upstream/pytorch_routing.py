"""PyTorch on the router, dispatch and combine: top-k, index_select and index_add, with nothing read by the host."""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

from ulpgate import Case, kernel


def prepare(case: Case) -> Any:
    return SimpleNamespace(formulas=import_module("_routing"), case=case)


@kernel("moe_route", name="torch_upcast", contract="f32", prepare=prepare)
def route(state: Any, logits: Any, expert_bias: Any, **held_by_state: Any) -> Any:
    return state.formulas.route(logits, expert_bias, state.case.params)


def declare_dispatch(name: str, upcast: bool) -> None:
    contract = "f32" if upcast else "sum_in_t"

    @kernel("moe_dispatch", name=name, contract=contract, unrepeatable="d_x", prepare=prepare)
    def dispatch(state: Any, ctx: Any, x: Any, routing_map: Any, probs: Any, **held_by_state: Any) -> Any:
        f, case = state.formulas, state.case
        ctx.pair, group_sizes, rank_counts = f.place(routing_map, f.rows_of(case), case.align, case.ranks, case.order)
        ctx.token = ctx.pair // case.experts
        y, y_scale = (
            (f.take(t, ctx.token) for t in f.mxfp8(x)) if case.format == "mxfp8" else (f.take(x, ctx.token), None)
        )
        row_probs = None if probs is None else f.take(probs.flatten(), ctx.pair)
        row_token = ctx.token.int().masked_fill(ctx.token == case.tokens, -1)
        return y, y_scale, row_probs, row_token, group_sizes, rank_counts

    @dispatch.backward
    def _(state: Any, ctx: Any, probs: Any, d_y: Any, d_row_probs: Any) -> Any:
        add_up = state.formulas.add_up
        d_x = add_up(d_y.float() if upcast else d_y, ctx.token, state.case.tokens).to(d_y.dtype)
        return d_x, None if probs is None else add_up(d_row_probs, ctx.pair, probs.numel()).view(probs.shape)


def declare_combine(name: str, upcast: bool) -> None:
    contract = "f32" if upcast else "sum_in_t"

    @kernel("moe_combine", name=name, contract=contract, unrepeatable="y", prepare=prepare)
    def combine(state: Any, ctx: Any, x: Any, row_token: Any, row_probs: Any, **held_by_state: Any) -> Any:
        tokens = state.case.tokens
        ctx.padding = row_token < 0
        ctx.token = row_token.masked_fill(ctx.padding, tokens)
        terms = x.float() if upcast else x
        if row_probs is not None:
            ctx.p = row_probs.masked_fill(ctx.padding, 0).to(terms.dtype)[:, None]
            terms = terms * ctx.p
        return state.formulas.add_up(terms, ctx.token, tokens).to(x.dtype)

    @combine.backward
    def _(state: Any, ctx: Any, x: Any, row_probs: Any, d_y: Any) -> Any:
        d_x, d_row_probs = state.formulas.take(d_y.float() if upcast else d_y, ctx.token), None
        if row_probs is not None:
            d_x, d_row_probs = d_x * ctx.p, (d_x * x).sum(1).masked_fill(ctx.padding, 0)
        codes = state.formulas.mxfp8(d_x) if state.case.format == "mxfp8" else (d_x.to(x.dtype), None)
        return *codes, d_row_probs


for declare in declare_dispatch, declare_combine:
    declare("torch_eager", upcast=False)
    declare("torch_upcast", upcast=True)

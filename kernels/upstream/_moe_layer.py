"""A layer of experts as people write it in PyTorch, and as Megatron's and transformers' own functions make it."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from _lazy import load
from _routing import route
from torch import Tensor
from torch.nn.functional import linear, silu

Product = Callable[[Tensor, Tensor, Tensor], Tensor]


class Spread(torch.autograd.Function):
    """Tokens to rows. The backward adds a token's rows in f32, where that of indexing would add them in T."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, row_token: Tensor, token_rows: Tensor) -> Tensor:
        ctx.save_for_backward(token_rows)
        return x[row_token]

    @staticmethod
    def backward(ctx: Any, *d_rows: Tensor) -> tuple[Tensor, None, None]:
        return d_rows[0][ctx.saved_tensors[0]].sum(1), None, None


class Collect(torch.autograd.Function):
    """The transpose of Spread."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, row_token: Tensor, token_rows: Tensor) -> Tensor:
        ctx.save_for_backward(row_token)
        return rows[token_rows].sum(1)

    @staticmethod
    def backward(ctx: Any, *d_y: Tensor) -> tuple[Tensor, None, None]:
        return d_y[0][ctx.saved_tensors[0]], None, None


def looped_product(rows: Tensor, weight: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([linear(*group) for group in zip(torch.split(rows, sizes.tolist()), weight.unbind(), strict=True)])


def grouped_product(rows: Tensor, weight: Tensor, sizes: Tensor) -> Tensor:
    return torch._grouped_mm(rows, weight.mT, sizes.cumsum(0, dtype=torch.int32))


def weighted_gate(projected: Tensor, probs: Tensor) -> Tensor:
    gate, up = projected.float().chunk(2, -1)
    return (silu(gate) * up * probs[:, None]).to(projected.dtype)


@dataclass(frozen=True)
class Layer:
    """Rows sorted by expert, two products round a gate in f32, and each token's sum in f32."""

    params: dict[str, Any]
    product: Product
    gate: Callable[[Tensor, Tensor], Tensor] = weighted_gate
    router_t: bool = False
    probs_after: bool = False

    def __call__(
        self, x: Tensor, router_weight: Tensor, weight1: Tensor, weight2: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        logits = linear(x, router_weight) if self.router_t else linear(x.float(), router_weight.float())
        probs, routing_map = route(logits, bias, self.params)
        experts = routing_map.view(torch.uint8).topk(self.params["top_k"], sorted=False).indices
        order = experts.flatten().argsort(stable=True)
        row_token, token_rows, sizes = order // experts.shape[1], order.argsort().view_as(experts), routing_map.sum(0)
        row_probs = probs.gather(1, experts).flatten().gather(0, order).float()

        projected = self.product(Spread.apply(x, row_token, token_rows), weight1, sizes)  # type: ignore[no-untyped-call]
        gated = self.gate(projected, torch.ones_like(row_probs) if self.probs_after else row_probs)
        rows = self.product(gated, weight2, sizes)
        rows = rows * row_probs[:, None] if self.probs_after else rows
        return Collect.apply(rows, row_token, token_rows).to(x.dtype), routing_map  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class MegatronLayer:
    """The steps of its MoELayer on one rank with moe_router_dtype fp32, where TransformerEngine is absent."""

    params: dict[str, Any]
    fused_gate: bool

    def gate(self, projected: Tensor, probs: Tensor) -> Tensor:
        if self.fused_gate:
            fused = load("megatron.core.fusions.fused_bias_swiglu", "weighted_bias_swiglu_impl")
            return fused(projected, None, probs[:, None])  # type: ignore[no-any-return]
        gate, up = projected.chunk(2, -1)
        return (silu(gate) * up * probs[:, None]).to(projected.dtype)

    def __call__(
        self, x: Tensor, router_weight: Tensor, weight1: Tensor, weight2: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        how, utils = SimpleNamespace(**self.params), load("megatron.core.transformer.moe.moe_utils", "__dict__")
        probs, routing_map = utils["topk_routing_with_score_function"](
            utils["router_gating_linear"](x.contiguous(), router_weight, None, torch.float32),
            how.top_k,
            use_pre_softmax=how.score == "softmax_pre",
            num_groups=how.groups,
            group_topk=how.top_groups if how.top_groups < how.groups else None,
            scaling_factor=how.scale,
            score_function="sigmoid" if how.score == "sigmoid" else "softmax",
            expert_bias=bias,
        )
        rows, row_probs, row_token, *_ = utils["permute"](x, routing_map, probs, num_out_tokens=len(x) * how.top_k)
        sizes = routing_map.sum(0).cpu()
        rows = looped_product(self.gate(looped_product(rows, weight1, sizes), row_probs), weight2, sizes)
        return utils["unpermute"](rows, row_token, x.shape), routing_map


class QwenLayer:
    """The router and the experts of transformers' Qwen3MoeSparseMoeBlock, called on the case's weights."""

    def __init__(self, hidden: int, ffn: int, experts: int, top_k: int, score: str) -> None:
        config = load("transformers", "Qwen3MoeConfig")(
            hidden_size=hidden,
            moe_intermediate_size=ffn,
            num_experts=experts,
            num_experts_per_tok=top_k,
            norm_topk_prob=score == "softmax",
        )
        config._experts_implementation = "eager"
        with torch.device("meta"):
            self.block = load("transformers.models.qwen3_moe.modeling_qwen3_moe", "Qwen3MoeSparseMoeBlock")(config)

    def __call__(self, x: Tensor, router_weight: Tensor, weight1: Tensor, weight2: Tensor) -> tuple[Tensor, Tensor]:
        _, probs, experts = torch.func.functional_call(self.block.gate, {"weight": router_weight}, (x,))
        weights = {"gate_up_proj": weight1, "down_proj": weight2}
        y = torch.func.functional_call(self.block.experts, weights, (x, experts, probs))
        return y, experts.new_zeros(len(x), len(router_weight), dtype=torch.bool).scatter(1, experts, True)

"""Megatron Core's cross-entropies on one tensor-parallel rank, its gates and its rotary embeddings."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from _lazy import load, loader
from _packed_swiglu import pack, untimed_only
from _rotary import tables
from ulpgate import Case, kernel

megatron = partial(kernel, packages="megatron-core", imports="megatron.core")


def lone_group() -> Any:
    """An all-reduce over one rank changes nothing, so PyTorch's fake backend serves, and it opens no socket."""
    distributed = import_module("torch.distributed")
    if not distributed.is_initialized():
        store = load("torch.testing._internal.distributed.fake_pg", "FakeStore")()
        distributed.init_process_group("fake", store=store, rank=0, world_size=1)
    return distributed.group.WORLD


def masked(row_losses: Callable[..., Any]) -> Callable[..., Any]:
    """Megatron gives a loss for each token; its training loop masks and reduces them."""
    reduce_rows, group = load("_formulas", "reduce_rows"), lone_group()

    def loss(logits: Any, target: Any, reduction: str, ignore_index: int, *rest: float) -> Any:
        return reduce_rows(row_losses(logits, target, *rest, tp_group=group), target != ignore_index, reduction)

    return loss


def prepare_unfused(case: Case) -> Any:
    return masked(load("megatron.core.tensor_parallel", "vocab_parallel_cross_entropy"))


def prepare_fused(case: Case) -> Any:
    row_losses = load("megatron.core.fusions.fused_cross_entropy", "fused_vocab_parallel_cross_entropy")
    load("_compiling", "ready_dynamo")(case)
    return masked(row_losses)


def gate_loader(name: str) -> Callable[[Case], Any]:
    """Its gates are f32 only while torch.compile fuses them. Past the recompile limit they would run in T."""

    def prepare(case: Case) -> Any:
        function = load(f"megatron.core.fusions.fused_bias_{name}", f"bias_{name}_impl")
        load("_compiling", "ready_dynamo")(case)
        return function

    return prepare


def can_smooth(case: Case) -> bool | str:
    return case.vocab > 1 or not case.label_smoothing or "it smooths over the other classes, and there are none"


@megatron(
    "cross_entropy",
    name="megatron",
    contract="default",
    overwrites="logits",
    supports=can_smooth,
    prepare=prepare_unfused,
)
def cross_entropy(
    state: Any, logits: Any, target: Any, vocab: int, reduction: str, ignore_index: int, label_smoothing: float
) -> Any:
    # Megatron's smoothing is the share of the other classes alone; the op's includes the target's.
    return state(logits, target, reduction, ignore_index, label_smoothing * (vocab - 1) / vocab)


@megatron(
    "cross_entropy",
    name="megatron_fused",
    contract="default",
    backend="cuda",
    overwrites="logits",
    prepare=prepare_fused,
)
def fused_cross_entropy(state: Any, logits: Any, target: Any, reduction: str, ignore_index: int) -> Any:
    return state(logits, target, reduction, ignore_index)


@megatron(
    "swiglu",
    name="megatron",
    contract="f32",
    backend="cuda",
    supports=untimed_only,
    prepare=gate_loader("swiglu"),
)
def swiglu(state: Any, gate: Any, up: Any, limit: float) -> Any:
    return state(pack(gate, up), None, clamp_value=limit or None)


@megatron(
    "geglu",
    name="megatron",
    contract="f32",
    backend="cuda",
    supports=untimed_only,
    prepare=gate_loader("geglu"),
)
def geglu(state: Any, gate: Any, up: Any) -> Any:
    return state(pack(gate, up), None)


@megatron(
    "rope",
    name="megatron",
    contract="eager",
    prepare=loader("megatron.core.models.common.embeddings.rope_utils", "_apply_rotary_pos_emb_bshd"),
    before=tables(),
)
def rope(state: Any, ctx: Any, x: Any, layout: str) -> Any:
    return state(x[:, None], ctx.angles[:, None], layout == "interleaved", mscale=ctx.scale)[:, 0]


def is_latent(case: Case) -> bool | str:
    """Other powers of two would work, but it tunes itself for each, over 16 compilations."""
    if (case.layout, case.head_dim, case.rotary_dim or 64) != ("interleaved", 64, 64):
        return "it is tried only as latent attention uses it, on 64 interleaved elements"
    return not case.timed or "it leaves y in halves, and putting that in order would be timed with it"


@megatron(
    "rope",
    name="megatron_fused",
    contract="eager",
    backend="cuda",
    supports=is_latent,
    prepare=loader("megatron.core.fusions.fused_mla_yarn_rope_apply", "fused_mla_rope_inplace"),
    before=tables(layout="half"),
)
def fused_rope(state: Any, ctx: Any, x: Any, head_dim: int) -> Any:
    halves = state(x.contiguous().clone()[:, None], ctx.cos[:, None], ctx.sin[:, None], 0, head_dim)[:, 0]
    return halves.unflatten(-1, (2, -1)).transpose(-1, -2).flatten(-2)

"""flash-linear-attention's gated delta rule: its Triton kernels, and the PyTorch forms that it tests them against."""

import os
from functools import partial
from itertools import pairwise
from typing import Any

from _lazy import load, loader
from _settings import strict_loader
from ulpgate import Case, kernel

OPS = "fla.ops.gated_delta_rule"
LARGEST_KEY_DIM = 256
CHUNKS = 16, 32, 64
MOST_NAIVE_STATE_ELEMENTS = 1 << 28  # autograd keeps several states for each step

# Otherwise FLA hands the call to FlashQLA where that is installed, which is another kernel.
os.environ.setdefault("FLA_FLASH_QLA", "0")

fla = partial(kernel, "gated_delta_rule", packages="fla-core", imports=OPS)


def refuses_backward() -> bool:
    """FLA's own condition: with these Tritons its backward gave wrong results on Hopper, so it raises an error."""
    flag = partial(load, "fla.utils")
    if not (flag("IS_NVIDIA_HOPPER") and flag("TRITON_ABOVE_3_4_0") and not flag("TRITON_ABOVE_3_7_1")):
        return False
    return not load("fla.ops.common.backends.tilelang", "TileLangBackend").can_use()


def chunks_fit(case: Case) -> bool | str:
    if case.key_dim > LARGEST_KEY_DIM or case.chunk not in CHUNKS:
        return f"FLA needs a key_dim of at most {LARGEST_KEY_DIM}, and a chunk of 16, 32 or 64"
    if case.backward and refuses_backward():
        return (
            "on Hopper FLA refuses its backward with Triton from 3.4.0 to before 3.7.1; "
            "install a later Triton or tilelang, or judge the forward alone with backward=false"
        )
    return True


def call(
    function: Any, query: Any, key: Any, value: Any, initial_state: Any, final_state: Any, scale: float, **given: Any
) -> Any:
    """By keyword, since FLA's functions differ in whether g or beta comes first."""
    wanted = final_state is not None
    return function(
        query, key, value, scale=scale or None, initial_state=initial_state, output_final_state=wanted, **given
    )


def operands(given: dict[str, Any], *more: str) -> dict[str, Any]:
    names = "query", "key", "value", "beta", "g", "initial_state", "final_state", "scale", *more
    return {name: given[name] for name in names}


@fla(name="fla", contract="chunked", backend="cuda", supports=chunks_fit, prepare=loader(OPS, "chunk_gated_delta_rule"))
def chunked(state: Any, chunk: int, **given: Any) -> Any:
    return call(state, chunk_size=chunk, **operands(given, "cu_seqlens"))


@fla(
    name="fla_recurrent",
    backend="cuda",
    supports=lambda case: not case.backward or "FLA's recurrent kernel has no backward; set backward=false",
    prepare=loader(OPS, "fused_recurrent_gated_delta_rule"),
)
def recurrent(state: Any, **given: Any) -> Any:
    return call(state, **operands(given, "cu_seqlens"))


def one_by_one(function: Any, given: dict[str, Any]) -> Any:
    """The PyTorch forms take no cu_seqlens, and leave y in f32."""
    whole, cat = operands(given), load("torch", "cat")
    if given["cu_seqlens"] is None:
        y, final_state = call(function, **whole)
        return y.to(given["value"].dtype), final_state
    ys, states = [], []
    for number, (begin, end) in enumerate(pairwise(given["cu_seqlens"].tolist())):
        part = whole | {name: whole[name][:, begin:end] for name in ("query", "key", "value", "beta", "g")}
        if whole["initial_state"] is not None:
            part["initial_state"] = whole["initial_state"][number : number + 1]
        y, final_state = call(function, **part)
        ys.append(y.to(given["value"].dtype))
        states.append(final_state)
    return cat(ys, 1), None if whole["final_state"] is None else cat(states)


def is_small(case: Case) -> bool | str:
    elements = case.batch * case.seq * case.heads * case.key_dim * case.value_dim
    return elements <= MOST_NAIVE_STATE_ELEMENTS or "its loop in Python is for small cases"


@fla(name="fla_naive", supports=is_small, prepare=strict_loader(f"{OPS}.naive", "naive_recurrent_gated_delta_rule"))
def naive(state: Any, **given: Any) -> Any:
    return one_by_one(state, given)


@fla(
    name="fla_naive_chunk",
    contract="chunked_f32",
    supports=is_small,
    prepare=strict_loader(f"{OPS}.naive", "naive_chunk_gated_delta_rule"),
)
def naive_chunked(state: Any, chunk: int, **given: Any) -> Any:
    return one_by_one(partial(state, chunk_size=chunk), given)

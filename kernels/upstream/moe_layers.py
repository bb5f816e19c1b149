"""moe_mlp in PyTorch, in Megatron Core and in transformers."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from _lazy import load
from _settings import sum_in_f32
from ulpgate import Case, kernel

declare = partial(kernel, "moe_mlp")
formula = partial(load, "_moe_layer")


def strict(case: Case, name: str, *arguments: Any, **keywords: Any) -> Any:
    """A layer whose products sum in f32."""
    sum_in_f32(case)
    return formula(name)(*arguments, **keywords)


def layer(state: Any, x: Any, router_weight: Any, weight1: Any, weight2: Any, expert_bias: Any, **params: Any) -> Any:
    return state(x, router_weight, weight1, weight2, expert_bias)


def looped(**ways: bool) -> Callable[[Case], Any]:
    return lambda case: strict(case, "Layer", case.params, formula("looped_product"), **ways)


declare(name="torch_loop", prepare=looped())(layer)
declare(name="torch_probs_after", contract="probs_after", prepare=looped(probs_after=True))(layer)
declare(name="torch_router_t", contract="router_t", prepare=looped(router_t=True))(layer)


def can_group(case: Case) -> bool | str:
    if case.dtype != "bf16":
        return "torch._grouped_mm is a loop but for bf16"
    return (case.dense and case.hidden % 8 == case.ffn % 8 == 0) or "torch._grouped_mm needs rows aligned to 16 bytes"


def prepare_grouped(case: Case) -> Any:
    """A timed case has its gate compiled, as a model would."""
    gate = formula("weighted_gate")
    gate = load("_compiling", "compiled")(gate, case) if case.timed and case.backend == "cuda" else gate
    return strict(case, "Layer", case.params, formula("grouped_product"), gate)


declare(name="torch_grouped", supports=can_group, prepare=prepare_grouped)(layer)


def prepare_megatron(case: Case) -> Any:
    load("megatron.core.transformer.moe.moe_utils", "permute")
    return strict(case, "MegatronLayer", case.params, fused_gate=case.backend == "cuda")


declare(name="megatron", contract="unfused", packages="megatron-core", unrepeatable="y d_x", prepare=prepare_megatron)(
    layer
)


def is_qwen(case: Case) -> bool | str:
    try:
        stacked = int(version("transformers").split(".")[0]) >= 5
    except PackageNotFoundError:
        return "transformers is not installed"
    if not stacked:
        return "before version 5, transformers has a module for each expert"
    return case.score != "sigmoid" or "Qwen3's router is a softmax"


def prepare_qwen(case: Case) -> Any:
    return strict(case, "QwenLayer", case.hidden, case.ffn, case.experts, case.top_k, case.score)


@declare(name="transformers", contract="eager", packages="transformers", supports=is_qwen, prepare=prepare_qwen)
def qwen(state: Any, x: Any, router_weight: Any, weight1: Any, weight2: Any, score: str) -> Any:
    return state(x, router_weight, weight1, weight2)

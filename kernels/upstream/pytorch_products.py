"""PyTorch on the ops that multiply matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

from _lazy import load
from _strict import strict_loader
from ulpgate import Case, kernel

formula = partial(strict_loader, "_products")


def compiled(name: str) -> Callable[[Case], Any]:
    return lambda case: load("_compiling", "compiled")(formula(name)(case), case)


@kernel("swiglu_mlp", name="torch_eager", contract="eager", prepare=formula("eager_swiglu_mlp"))
def eager_swiglu_mlp(state: Any, x: Any, w_gate: Any, w_up: Any, w_down: Any) -> Any:
    return state(x, w_gate, w_up, w_down)


def swiglu_mlp(
    state: Any, x: Any, w_gate: Any, w_up: Any, w_down: Any, limit: float, alpha: float, up_offset: float
) -> Any:
    return state(x, w_gate, w_up, w_down, limit, alpha, up_offset)


kernel("swiglu_mlp", name="torch_upcast", contract="eager", prepare=formula("upcast_swiglu_mlp"))(swiglu_mlp)
kernel("swiglu_mlp", name="torch_compile", contract="eager", prepare=compiled("upcast_swiglu_mlp"))(swiglu_mlp)


def head(state: Any, x: Any, weight: Any, bias: Any, target: Any, **params: Any) -> Any:
    names = "reduction", "ignore_index", "label_smoothing", "softcap", "z_loss"
    return state(x, weight, bias, target, tuple(params[name] for name in names), params["logit_scale"])


declare_head = partial(kernel, "linear_cross_entropy")
declare_head(name="torch_eager", contract="unfused", prepare=formula("eager_linear_cross_entropy"))(head)
declare_head(name="torch_upcast", contract="default", prepare=formula("upcast_linear_cross_entropy"))(head)
declare_head(name="torch_compile", contract="default", prepare=compiled("upcast_linear_cross_entropy"))(head)

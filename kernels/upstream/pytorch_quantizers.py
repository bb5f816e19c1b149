"""PyTorch on the quantizers: each one's definition, eager and compiled, and the cast of `Tensor.to`."""

from collections.abc import Callable
from typing import Any

from _lazy import load, loader
from ulpgate import Case, kernel

Function = Callable[..., Any]


def supports(case: Case) -> bool | str:
    return not case.params.get("noop") or "it has no noop flag"


def compiles(case: Case) -> bool | str:
    if case.backend == "cuda" and case.params.get("format", "").endswith("fnuz"):
        return "Triton has no fnuz types on NVIDIA's GPUs"
    return supports(case)


def eager_and_compiled(function: Function) -> None:
    """The state is the op's recipe, which takes the case's params last."""
    op = function.__name__

    def prepare(case: Case, compile: bool) -> Function:
        recipe, params = load("_recipes", op), {**case.params, "dtype": case.dtype}
        if compile:
            recipe = load("_compiling", "compiled_for_shape")(recipe, case)
        return lambda *tensors: recipe(*tensors, params)

    kernel(op, name="torch_eager", supports=supports, prepare=lambda case: prepare(case, False))(function)
    kernel(op, name="torch_compile", supports=compiles, prepare=lambda case: prepare(case, True))(function)


@eager_and_compiled
def fp8_quantize(state: Any, x: Any, encode_scale: Any, amax_history: Any, **held_by_state: Any) -> Any:
    return state(x, encode_scale, amax_history)


@eager_and_compiled
def mxfp8_quantize(state: Any, x: Any, **held_by_state: Any) -> Any:
    return state(x)


@eager_and_compiled
def mxfp4_quantize(state: Any, x: Any, **held_by_state: Any) -> Any:
    return state(x)


@eager_and_compiled
def nvfp4_quantize(state: Any, x: Any, rbits: Any, rbits_col: Any, **held_by_state: Any) -> Any:
    return state(x, rbits, rbits_col)


@eager_and_compiled
def dequantize(state: Any, direction: str, **given: Any) -> Any:
    suffix = "_col" if direction == "col" else ""
    return state(*(given[name + suffix] for name in ("q", "scale", "tensor_scale")))


@eager_and_compiled
def group_requantize(state: Any, q: Any, scale: Any, group_sizes: Any, **held_by_state: Any) -> Any:
    return state(q, scale, group_sizes)


@eager_and_compiled
def cast(state: Any, x: Any, **held_by_state: Any) -> Any:
    return state(x)


@kernel(
    "cast",
    name="torch_native",
    contract="overflowing",
    supports=lambda case: case.format != "e2m1" or "PyTorch has no cast to FP4",
    prepare=loader("_codes", "patterns"),
)
def native_cast(state: Any, x: Any, format: str, span: int) -> Any:
    return state(x, span).to(load("_codes", "DTYPES")[format])

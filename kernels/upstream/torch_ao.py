"""torchao's quantizers: eager, compiled as its users run them, and its Triton kernels for FP8 in blocks."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from _lazy import load
from ulpgate import Case, kernel

Function = Callable[..., Any]
Limit = Callable[[Case], bool | str]

BLOCKWISE = "torchao.prototype.blockwise_fp8_training.kernels"
EXACT_DIVISION = {"eager_numerics.division_rounding": True}  # Triton's own is approximate, and meets no contract

torchao = partial(kernel, packages="torchao", imports="torchao")


def eager_and_compiled(supports: Limit, **terms: Any) -> Callable[[Function], Function]:
    def compiles(case: Case) -> bool | str:
        if case.backend == "cuda" and case.params.get("format", "").endswith("fnuz"):
            return "Triton has no fnuz types on NVIDIA's GPUs"
        if case.backend == "host" and case.op.startswith("mx"):
            return "Inductor's C++ backend has no E8M0 type"
        return supports(case)

    def prepare(case: Case, compile: bool) -> Function:
        function, params = load("_torchao", case.op), {**case.params, "dtype": case.dtype}
        if compile:
            function = load("_compiling", "compiled_for_shape")(function, case, **EXACT_DIVISION)
        return lambda *tensors: function(*tensors, params)

    def declare(function: Function) -> Function:
        named = partial(torchao, function.__name__, **terms)
        named(name="torchao", supports=supports, prepare=partial(prepare, compile=False))(function)
        named(name="torchao_compile", supports=compiles, prepare=partial(prepare, compile=True))(function)
        return function

    return declare


def has_its_eps(case: Case) -> bool | str:
    return case.amax_eps in (0, 1e-12) or "its amax_eps is 1e-12"


def takes_dtype(case: Case) -> bool | str:
    return case.dtype != "f16" or "it takes only bf16 and f32"


@eager_and_compiled(lambda case: True)
def cast(state: Any, x: Any, format: str, span: int) -> Any:
    return state(x)


@eager_and_compiled(lambda case: has_its_eps(case) if case.scaling == "current" else "it has only current scaling")
def fp8_quantize(state: Any, x: Any, format: str, direction: str, pow2: bool, amax_eps: float) -> Any:
    return state(x)


@eager_and_compiled(takes_dtype)
def mxfp8_quantize(state: Any, x: Any, format: str, direction: str, swizzle: bool, scale_rule: str) -> Any:
    return state(x)


@eager_and_compiled(takes_dtype)
def mxfp4_quantize(state: Any, x: Any, direction: str, swizzle: bool, scale_rule: str) -> Any:
    return state(x)


@eager_and_compiled(takes_dtype, contract="torchao", backend="host")
@eager_and_compiled(takes_dtype, contract="torchao_cuda", backend="cuda")
def nvfp4_quantize(state: Any, x: Any, direction: str, swizzle: bool, amax: Any) -> Any:
    return state(x)


@eager_and_compiled(lambda case: case.scheme != "fp8" or "it divides by the scale that it quantized with")
def dequantize(state: Any, q: Any, scale: Any, tensor_scale: Any, scheme: str, format: str, swizzle: bool) -> Any:
    return state(q, scale, tensor_scale)


def blockwise_supports(case: Case) -> bool | str:
    if case.scaling not in ("1x128", "128x128") or case.pow2 or case.format != "e4m3":
        return "it has only e4m3 in blocks, without pow2"
    if case.cols % 128 or (case.rows % 128 and (case.scaling, case.direction) != ("1x128", "row")):
        return "it takes only whole blocks"
    return has_its_eps(case) if case.dtype != "f16" else "its eps underflows in f16"


@cache
def tuner_of(name: str) -> tuple[Any, list[Any]]:
    """It races up to 45 kernels for each shape. An untimed case takes the first, and is spared the wait."""
    tuner = load(BLOCKWISE, f"triton_fp8_blockwise_{name}_kernel")
    return tuner, tuner.configs


def prepare_blockwise(case: Case) -> tuple[Function, Function]:
    """For rows and for columns. Those for weights write column-major, which is the other direction's row-major."""
    if case.scaling == "1x128":
        names = "act_quant_lhs", "act_quant_transposed_lhs"
    else:
        names = "weight_quant_transposed_rhs", "weight_quant_rhs"
    for name in names:
        tuner, configs = tuner_of(name)
        tuner.configs = configs if case.timed else configs[:1]
    by_rows, by_columns = (load(BLOCKWISE, f"triton_fp8_blockwise_{name}") for name in names)
    return by_rows, by_columns


@torchao("fp8_quantize", name="torchao_triton", backend="cuda", supports=blockwise_supports, prepare=prepare_blockwise)
def fp8_blockwise(state: Any, x: Any, scaling: str, direction: str, pow2: bool, amax_eps: float) -> Any:
    outputs = {}
    for suffix, quantize, unwanted in zip(("", "_col"), state, ("col", "row"), strict=True):
        if direction != unwanted:
            pair = [tensor.t() if scaling == "128x128" else tensor for tensor in quantize(x.contiguous())]
            outputs[f"q{suffix}"], outputs[f"scale{suffix}"] = pair
    return outputs

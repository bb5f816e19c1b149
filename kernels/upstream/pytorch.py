"""PyTorch: each op's formula on tensors of T, ATen's own op, the formula in f32, and that formula compiled."""

from collections.abc import Callable
from typing import Any

from _aten import cpu_layer_norm_fits, cpu_softmax_fits
from _lazy import load, loader
from _rotary import tables
from ulpgate import Case, kernel

Declaration = Callable[[Callable[..., Any]], None]
Supports = Callable[[Case], bool | str] | None


def upcast_and_compiled(
    op: str,
    contract: str,
    *,
    compiles: Supports = None,
    before: Callable[..., None] | None = None,
    alone: Callable[[Case], bool] = lambda case: False,
    **options: Any,
) -> Declaration:
    """Declares `torch_upcast` and `torch_compile`, whose state is the op's f32 formula."""
    formula = loader("_formulas", f"upcast_{op}")

    def compiled(case: Case) -> Any:
        return load("_compiling", "compiled_for_shape" if alone(case) else "compiled")(formula(case), case, **options)

    def declare(function: Callable[..., Any]) -> None:
        kernel(op, name="torch_upcast", contract=contract, prepare=formula, before=before)(function)
        kernel(op, name="torch_compile", contract=contract, supports=compiles, prepare=compiled, before=before)(
            function
        )

    return declare


def native(op: str, contract: str, *, on_cpu: Supports = None) -> Declaration:
    """ATen's CPU and CUDA kernels are different code with different defects, so they have different names."""
    formula = loader("_formulas", f"native_{op}")

    def declare(function: Callable[..., Any]) -> None:
        kernel(op, name="torch_native", contract=contract, backend="gpu", prepare=formula)(function)
        kernel(op, name="torch_native_cpu", contract=contract, backend="host", supports=on_cpu, prepare=formula)(
            function
        )

    return declare


@kernel("rms_norm", name="torch_eager", contract="llama", prepare=loader("_formulas", "llama_rms_norm"))
def eager_rms_norm(state: Any, x: Any, weight: Any, eps: float) -> Any:
    return state(x, weight, eps)


@native("rms_norm", "f32")
def native_rms_norm(state: Any, x: Any, weight: Any, eps: float) -> Any:
    return state(x, weight, eps)


@upcast_and_compiled("rms_norm", "f32")
def rms_norm(state: Any, x: Any, weight: Any, eps: float, offset: float) -> Any:
    return state(x, weight, eps, offset)


@kernel("add_rms_norm", name="torch_eager", contract="llama", prepare=loader("_formulas", "llama_add_rms_norm"))
def eager_add_rms_norm(state: Any, x: Any, residual: Any, weight: Any, eps: float) -> Any:
    return state(x, residual, weight, eps)


# The norm's gradient is stored before autograd adds d_sum to it, which `f32` does not admit.
@native("add_rms_norm", "llama")
def native_add_rms_norm(state: Any, x: Any, residual: Any, weight: Any, eps: float) -> Any:
    return state(x, residual, weight, eps)


@upcast_and_compiled("add_rms_norm", "f32")
def add_rms_norm(state: Any, x: Any, residual: Any, weight: Any, eps: float, offset: float) -> Any:
    return state(x, residual, weight, eps, offset)


def layer_norm(state: Any, x: Any, weight: Any, bias: Any, eps: float) -> Any:
    return state(x, weight, bias, eps)


native("layer_norm", "f32", on_cpu=cpu_layer_norm_fits)(layer_norm)
upcast_and_compiled("layer_norm", "f32")(layer_norm)


def geglu(state: Any, gate: Any, up: Any, approximate: str) -> Any:
    return state(gate, up, approximate)


kernel("geglu", name="torch_eager", contract="eager", prepare=loader("_formulas", "eager_geglu"))(geglu)
upcast_and_compiled("geglu", "f32")(geglu)


def rope(state: Any, ctx: Any, x: Any, layout: str) -> Any:
    return state(x, ctx.cos, ctx.sin, layout)


kernel("rope", name="torch_eager", contract="eager", prepare=loader("_formulas", "eager_rope"), before=tables())(rope)
upcast_and_compiled("rope", "f32", before=tables(wide=True))(rope)


@kernel("swiglu", name="torch_eager", contract="eager", prepare=loader("_formulas", "eager_swiglu"))
def eager_swiglu(state: Any, gate: Any, up: Any) -> Any:
    return state(gate, up)


@upcast_and_compiled("swiglu", "f32")
def swiglu(state: Any, gate: Any, up: Any, limit: float, alpha: float, up_offset: float) -> Any:
    return state(gate, up, limit, alpha, up_offset)


@native("cross_entropy", "eager", on_cpu=cpu_softmax_fits)
def native_cross_entropy(
    state: Any, logits: Any, target: Any, reduction: str, ignore_index: int, label_smoothing: float, logit_scale: float
) -> Any:
    return state(logits, target, reduction, ignore_index, label_smoothing, logit_scale)


@upcast_and_compiled("cross_entropy", "default")
def cross_entropy(
    state: Any,
    logits: Any,
    target: Any,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    softcap: float,
    z_loss: float,
    logit_scale: float,
) -> Any:
    return state(logits, target, reduction, ignore_index, label_smoothing, softcap, z_loss, logit_scale)


def keeps_casts(case: Case) -> bool | str:
    if case.backend != "host" or case.dtype == "f32":
        return True
    return "Inductor's C++ backend drops the rounding of base + correction, even with emulate_precision_casts"


# By default Inductor keeps a fused base + correction in f32, but the op requires that sum to be rounded to T.
# With dynamic shapes and many rows it writes a kernel that ptxas takes minutes over.
@upcast_and_compiled(
    "domino_ce", "eager", compiles=keeps_casts, alone=lambda case: case.rows > 1024, emulate_precision_casts=True
)
def domino_ce(state: Any, base: Any, correction: Any, target: Any, weight: Any, block: int, suffix_start: int) -> Any:
    return state(base, correction, target, weight, block, suffix_start)

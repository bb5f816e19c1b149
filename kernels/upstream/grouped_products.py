"""PyTorch, cuBLAS, Megatron Core and TransformerEngine on the grouped products."""

from collections.abc import Callable
from functools import partial
from typing import Any

from _lazy import load
from _settings import strict_loader, sum_in_f32
from ulpgate import Case, kernel

LOOPS = "_grouped_products"

grouped = partial(kernel, "grouped_gemm")


def rows_are_aligned(case: Case) -> bool | str:
    elements = 4 if case.dtype == "f32" else 8
    return (case.dense and case.k % elements == case.n % elements == 0) or "it needs dense rows of whole 16 bytes"


def grouped_mm_supports(case: Case) -> bool | str:
    if case.backend == "cuda" and case.dtype == "bf16" and case.groups >= 1024:
        return "its kernel takes fewer than 1024 groups"
    return rows_are_aligned(case)


@grouped(name="torch_grouped_mm", supports=grouped_mm_supports, prepare=strict_loader("torch", "_grouped_mm"))
def grouped_mm(state: Any, x: Any, weight: Any, group_sizes: Any) -> Any:
    return state(x, weight.transpose(1, 2), group_sizes.cumsum(0, dtype=group_sizes.dtype))


def declare_loop(name: str, make: Callable[[], Any], **declared: Any) -> None:
    def prepare(case: Case) -> Any:
        sum_in_f32(case)
        return make()

    @grouped(name=name, prepare=prepare, **declared)
    def loop(state: Any, x: Any, weight: Any, bias: Any, group_sizes: Any) -> Any:
        return state.forward(x, weight, bias, group_sizes)

    @loop.backward
    def _(state: Any, x: Any, weight: Any, bias: Any, group_sizes: Any, d_y: Any) -> Any:
        return state.backward(x, weight, bias, group_sizes, d_y)


def loop_of(product: str) -> Callable[[], Any]:
    return lambda: load(LOOPS, "Loop")(load(LOOPS, product))


def emulation_of(recipe: str) -> Callable[[], Any]:
    return lambda: load(LOOPS, "emulating")(recipe)


def has_blockwise_fp8(case: Case, *summed: int) -> bool | str:
    if case.arch != "sm_90":
        return "cuBLAS has blockwise FP8 only on Hopper"
    if not case.dense or any(length % 512 for length in summed):
        return "it needs dense tensors, and a weight's rows of scales in whole 16 bytes"
    return True


declare_loop("cublas_loop", loop_of("dense"), backend="cuda")
declare_loop("torch_loop_cpu", loop_of("dense"), backend="host")
declare_loop(
    "cublas_loop_tf32",
    loop_of("dense_tf32"),
    contract="tf32",
    backend="cuda",
    supports=lambda case: case.dtype == "f32" or "TF32 is for f32",
)
declare_loop(
    "cublas_loop_fp8_block",
    loop_of("blockwise"),
    contract="fp8_block",
    backend="cuda",
    supports=lambda case: "it has no bias" if case.bias else has_blockwise_fp8(case, case.k, case.n),
)
for recipe in "fp8_block", "fp8_block_f32", "mxfp8", "nvfp4", "nvfp4_row":
    declare_loop(f"torch_emulated_{recipe}", emulation_of(recipe), contract=recipe)


def prepare_scaled(case: Case) -> Any:
    return partial(strict_loader(LOOPS, "scaled_loop")(case), dtype=load("_codes", "DTYPES")[case.dtype])


def lay_out_groups(ctx: Any, x: Any, x_scale: Any, group_sizes: Any) -> None:
    ctx.groups = load(LOOPS, "padded_groups")(x, x_scale, group_sizes)


@kernel(
    "grouped_gemm_fp8",
    name="cublas_loop",
    backend="cuda",
    supports=lambda case: has_blockwise_fp8(case, case.k),
    prepare=prepare_scaled,
    before=lay_out_groups,
)
def scaled_loop(state: Any, ctx: Any, weight: Any, weight_scale: Any) -> Any:
    return state(ctx.groups, weight, weight_scale)


def prepare_megatron(case: Case) -> Any:
    linear = strict_loader("megatron.core.tensor_parallel", "linear_with_grad_accumulation_and_async_allreduce")(case)
    alone = {"gradient_accumulation_fusion": False, "allreduce_dgrad": False, "sequence_parallel": False}
    return partial(linear, **alone), load("torch", "cat")


@grouped(name="megatron", contract="bias_after_round", packages="megatron-core", prepare=prepare_megatron)
def sequential_experts(state: Any, x: Any, weight: Any, bias: Any, group_sizes: Any) -> Any:
    """As SequentialMLP does it: one linear layer for each expert. TEGroupedMLP calls TransformerEngine."""
    linear, join = state
    biases = [None] * len(weight) if bias is None else bias.unbind()
    experts = zip(x.split(group_sizes.tolist()), weight.unbind(), biases, strict=True)
    return join([linear(*expert) for expert in experts])


@grouped(
    name="transformer_engine",
    contract="tf32",
    backend="cuda",
    packages="transformer-engine",
    supports=rows_are_aligned,
    prepare=strict_loader("transformer_engine.pytorch.cpp_extensions", "general_grouped_gemm"),
)
def general_grouped_gemm(state: Any, ctx: Any, x: Any, weight: Any, bias: Any, group_sizes: Any) -> Any:
    sizes, y = group_sizes.tolist(), x.new_empty(len(x), weight.shape[1])
    ctx.multiply = partial(state, quantization_params=[None] * len(sizes), out_dtype=x.dtype, m_splits=sizes)
    ctx.weights, ctx.inputs = list(weight), list(x.split(sizes))
    biases = None if bias is None else list(bias)
    ctx.multiply(ctx.weights, ctx.inputs, [y], single_output=True, bias=biases, use_bias=bias is not None)
    return y


@general_grouped_gemm.backward
def general_grouped_gemm_backward(ctx: Any, x: Any, weight: Any, bias: Any, d_y: Any) -> Any:
    upstream = list(d_y.split([len(rows) for rows in ctx.inputs]))
    d_x, d_weight, has_bias = x.new_empty(x.shape), weight.new_empty(weight.shape), bias is not None
    ctx.multiply(ctx.weights, upstream, [d_x], single_output=True, layout="NN", grad=True)
    biases = list(bias) if has_bias else None
    _, d_bias, _ = ctx.multiply(
        ctx.inputs, upstream, list(d_weight), layout="NT", grad=True, bias=biases, use_bias=has_bias
    )
    return d_x, d_weight, load("torch", "stack")(d_bias) if has_bias else None

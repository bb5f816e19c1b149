"""TransformerEngine's quantizers, and its reference for NVFP4 in plain PyTorch."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from _lazy import load
from ulpgate import Case, kernel

PACKAGE = "transformer_engine.pytorch"
ITS_RHT_SIGNS = 0xD7E8
USAGES = {"": "rowwise", "_col": "columnwise"}

transformer_engine = partial(kernel, name="transformer_engine", backend="cuda", packages="transformer-engine")


def make(quantizer: str, case: Case, **options: Any) -> Any:
    made = load(PACKAGE, quantizer)(rowwise=case.direction != "col", columnwise=case.direction != "row", **options)
    made.internal, made.optimize_for_gemm = True, case.params.get("swizzle", False)
    return made


def fp8_dtype(case: Case) -> Any:
    return getattr(load(PACKAGE, "DType"), f"kFloat8{case.format.upper()}")


def suffixes(direction: str) -> list[str]:
    return {"row": [""], "col": ["_col"], "both": ["", "_col"]}[direction]


def blocks_of(quantized: Any, direction: str, crop: Callable[[Any, Any, str], Any]) -> dict[str, Any]:
    """`crop` takes the scales, the codes and the suffix, and drops the scales' padding."""
    outputs: dict[str, Any] = {}
    for suffix in suffixes(direction):
        q, scale = (getattr(quantized, f"_{USAGES[suffix]}_{part}") for part in ("data", "scale_inv"))
        outputs |= {f"q{suffix}": q, f"scale{suffix}": crop(scale, q, suffix)}
    return outputs


def takes_blocks(case: Case, block: int) -> bool | str:
    if int(case.arch.removeprefix("sm_")) < 100:
        return "it needs compute capability 10.0"
    return not (case.rows % block or case.cols % block) or f"rows and cols must be multiples of {block}"


def fp8_supports(case: Case) -> bool | str:
    if case.format.endswith("fnuz"):
        return "it has no fnuz formats"
    return case.scaling != "delayed" or "its history is updated by a module's recipe, not by the quantizer"


def prepare_fp8(case: Case) -> Any:
    options = {"fp8_dtype": fp8_dtype(case), "force_pow_2_scales": case.pow2, "amax_epsilon": case.amax_eps}
    if case.scaling == "current":
        return make("Float8CurrentScalingQuantizer", case, device="cuda", **options)
    return make("Float8BlockQuantizer", case, block_scaling_dim=1 if case.scaling == "1x128" else 2, **options)


def find_amax(ctx: Any, x: Any, scaling: str) -> None:
    """Current scaling keeps its amax to itself, so that output is the adapter's."""
    ctx.amax = x.abs().nan_to_num(0, math.inf).max().float() if scaling == "current" else None


@transformer_engine("fp8_quantize", supports=fp8_supports, prepare=prepare_fp8, before=find_amax)
def fp8(state: Any, ctx: Any, x: Any, format: str, direction: str, scaling: str, pow2: bool, amax_eps: float) -> Any:
    def crop(scale: Any, q: Any, suffix: str) -> Any:
        return scale.t()[: len(q)] if scaling == "1x128" else scale[:, : math.ceil(q.shape[1] / 128)]

    quantized = state(x.contiguous())
    if scaling != "current":
        return blocks_of(quantized, direction, crop)
    figures = {"tensor_scale": quantized._scale_inv, "amax": ctx.amax}
    return {"q": quantized._data, "q_col": quantized._transpose, **figures, **{f"{k}_col": figures[k] for k in figures}}


@transformer_engine(
    "mxfp8_quantize",
    contract="te",
    supports=partial(takes_blocks, block=32),
    prepare=lambda case: make("MXFP8Quantizer", case, fp8_dtype=fp8_dtype(case), with_2d_quantization=case.block_2d),
)
def mxfp8(state: Any, x: Any, format: str, direction: str, swizzle: bool, block_2d: bool) -> Any:
    def crop(scale: Any, q: Any, suffix: str) -> Any:
        rows, cols = q.shape
        return scale if swizzle else scale[: rows // 32, :cols] if suffix else scale[:rows, : cols // 32]

    return blocks_of(state(x.contiguous()), direction, crop)


def transforms(case: Case) -> bool | str:
    if case.rht and (case.direction == "row" or case.rht_signs not in (0, ITS_RHT_SIGNS)):
        return "its Hadamard transform is columnwise, with its own signs or none"
    return True


def nvfp4_options(case: Case) -> dict[str, Any]:
    return {"with_rht": case.rht, "with_random_sign_mask": case.rht_signs != 0, "row_scaled_nvfp4": case.row_scaled}


def prepare_nvfp4(case: Case) -> Any:
    options = {"with_post_rht_amax": case.rht, "with_2d_quantization": case.block_2d, **nvfp4_options(case)}
    return make("NVFP4Quantizer", case, **options)


def tensor_scales(amax: Any, suffix: str) -> dict[str, Any]:
    """It stores amax alone. The division is in f64, as PyTorch would multiply by a rounded reciprocal."""
    return {f"amax{suffix}": amax, f"tensor_scale{suffix}": (amax.double() / 2688).float()}


@transformer_engine(
    "nvfp4_quantize",
    supports=lambda case: transforms(case) if (answer := takes_blocks(case, 16)) is True else answer,
    prepare=prepare_nvfp4,
)
def nvfp4(
    state: Any, x: Any, direction: str, swizzle: bool, block_2d: bool, row_scaled: bool, rht: bool, rht_signs: int
) -> Any:
    quantized = state(x.contiguous())
    outputs = blocks_of(quantized, direction, lambda s, q, _: s if swizzle else s[: len(q), : q.shape[1] // 8])
    for suffix in suffixes(direction):
        outputs |= tensor_scales(getattr(quantized, f"_amax_{USAGES[suffix]}"), suffix)
    return outputs


def prepare_reference(case: Case) -> Any:
    return load(f"{PACKAGE}.custom_recipes.reference_nvfp4", "NVFP4QuantizerRef")(
        load(f"{PACKAGE}.custom_recipes.reference_utils", "Fp4Formats").E2M1,
        rowwise=case.direction != "col" or case.row_scaled,
        columnwise=case.direction != "row",
        quant_tile_shape=(16 if case.block_2d else 1, 16),
        **nvfp4_options(case),
    )


@transformer_engine(
    "nvfp4_quantize", name="transformer_engine_ref", backend=None, supports=transforms, prepare=prepare_reference
)
def nvfp4_reference(
    state: Any, x: Any, direction: str, block_2d: bool, row_scaled: bool, rht: bool, rht_signs: int
) -> Any:
    made = state.quantize(x.contiguous())
    outputs = {"q": made.data, "scale": made.scale, "q_col": made.data_t, "scale_col": made.scale_t}
    return outputs | tensor_scales(made.global_amax_row, "") | tensor_scales(made.global_amax_col, "_col")

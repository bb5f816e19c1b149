"""torchao's quantizers, with their results under the ops' names. Each function takes the case's params last."""

from importlib import import_module
from typing import Any

import torch
from _codes import DTYPES, Outputs, each_direction, patterns, turned_back
from torch import Tensor

float8_utils = import_module("torchao.float8.float8_utils")
config, kernels, mx_tensor, nvfp4_tensor, utils = (
    import_module(f"torchao.prototype.mx_formats.{name}")
    for name in ("config", "kernels", "mx_tensor", "nvfp4_tensor", "utils")
)

SCALE_RULES = {"up": config.ScaleCalculationMode.RCEIL, "floor": config.ScaleCalculationMode.FLOOR}


def cast(x: Tensor, p: dict[str, Any]) -> Any:
    v = patterns(x, p["span"]).float()
    if p["format"] == "e2m1":
        return kernels.pack_uint4(kernels.f32_to_f4_unpacked(v))
    return float8_utils.to_fp8_saturated(v, DTYPES[p["format"]])


def fp8_quantize(x: Tensor, p: dict[str, Any]) -> Outputs:
    """The steps of `hp_tensor_to_float8_dynamic`, which keeps amax to itself, and the reciprocal that a GEMM takes."""
    amax = float8_utils.tensor_to_amax(x)
    factor = float8_utils.amax_to_scale(amax, DTYPES[p["format"]], p["pow2"])
    q = float8_utils.to_fp8_saturated(x.float() * factor, DTYPES[p["format"]])
    figures = {"tensor_scale": factor.double().reciprocal().float(), "amax": amax.float()}
    return each_direction(q, p["direction"], lambda q: {"q": q, **figures})


def mxfp4_quantize(x: Tensor, p: dict[str, Any], format: str = "e2m1") -> Outputs:
    def by_rows(x: Tensor) -> Outputs:
        scale, q = mx_tensor.to_mx(x, DTYPES[format], 32, SCALE_RULES[p["scale_rule"]], p["swizzle"])
        return {"q": q, "scale": scale.flatten() if p["swizzle"] else scale}

    return each_direction(x, p["direction"], by_rows)


def mxfp8_quantize(x: Tensor, p: dict[str, Any]) -> Outputs:
    return turned_back(mxfp4_quantize(x, p, p["format"]))


def nvfp4_quantize(x: Tensor, p: dict[str, Any]) -> Outputs:
    def by_rows(x: Tensor) -> Outputs:
        amax = x.abs().max()
        tensor_scale = nvfp4_tensor.per_tensor_amax_to_scale(amax)
        scale, q = nvfp4_tensor.nvfp4_quantize(x, 16, tensor_scale)
        scale = utils.to_blocked(scale) if p["swizzle"] else scale
        return {"q": q, "scale": scale, "tensor_scale": tensor_scale, "amax": amax.float()}

    return each_direction(x, p["direction"], by_rows)


def dequantize(q: Tensor, scale: Tensor, tensor_scale: Tensor, p: dict[str, Any]) -> Any:
    dtype = DTYPES[p["dtype"]]
    if p["scheme"] == "nvfp4":
        scale = scale.view(torch.float8_e4m3fn)
        tensor = nvfp4_tensor.NVFP4Tensor(q, scale, 16, dtype, tensor_scale, is_swizzled_scales=p["swizzle"])
        return tensor.dequantize()
    if p["swizzle"]:
        scale = utils.from_blocked(scale, p["rows"], p["cols"] // 32)
    if p["scheme"] == "mxfp4":
        return mx_tensor.to_dtype(q.contiguous(), scale, DTYPES["e2m1"], 32, dtype)
    return mx_tensor.to_dtype(q.contiguous().view(DTYPES[p["format"]]), scale, DTYPES[p["format"]], 32, dtype)

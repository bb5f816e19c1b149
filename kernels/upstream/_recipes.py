"""The quantizers in plain PyTorch, as one would write them for torch.compile."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from _codes import DTYPES, Outputs, each_direction, patterns, turned_back
from torch import Tensor

LARGEST = {"e4m3": 448.0, "e5m2": 57344.0, "e4m3fnuz": 240.0, "e5m2fnuz": 57344.0, "e2m1": 6.0}
TOP_EXPONENT = {"e4m3": 8, "e5m2": 15, "e2m1": 2}
LARGEST_F32 = torch.finfo(torch.float32).max
FP8_TILES = {"1x128": (1, 128), "128x128": (128, 128)}
NAN_SCALE = 255
HADAMARD = [[(-1) ** (i & j).bit_count() / 4 for j in range(16)] for i in range(16)]


def divide(a: Tensor | float, b: Tensor | float) -> Tensor:
    """Triton's f32 division is approximate. One in f64 rounds to the right f32."""
    wide = [term.double() if isinstance(term, Tensor) else term for term in (a, b)]
    return torch.div(*wide).float()


def exponent_field(size: Tensor) -> Tensor:
    return size.view(torch.int32) >> 23 & 0xFF


def power_of_two(field: Tensor) -> Tensor:
    """2^(field - 127)."""
    return (field << 23).clamp(min=1 << 22).view(torch.float32)


def sizes_but_nan(x: Tensor) -> Tensor:
    return torch.where(x.isnan(), 0, x.abs())


def tiled(x: Tensor, height: int, width: int) -> Tensor:
    """As [tile row, row, tile column, column], with zeros to fill the last tiles."""
    rows, cols = x.shape
    if rows % height or cols % width:
        x = F.pad(x, (0, -cols % width, 0, -rows % height))
    return torch.unflatten(torch.unflatten(x, 1, (-1, width)), 0, (-1, height))


def untiled(tiles: Tensor, shape: torch.Size) -> Tensor:
    return tiles.flatten(2).flatten(0, 1)[: shape[0], : shape[1]]


def swizzled(scale: Tensor) -> Tensor:
    return torch.unflatten(tiled(scale, 128, 4), 1, (4, 32)).permute(0, 3, 2, 1, 4).flatten()


def unswizzled(flat: Tensor, rows: int, cols: int) -> Tensor:
    tiles = flat.view(-1, (cols + 3) // 4, 32, 4, 4).permute(0, 3, 2, 1, 4)
    return tiles.flatten(3).flatten(0, 2)[:rows, :cols]


def laid_out(scale: Tensor, height: int, swizzle: bool) -> Tensor:
    """A byte for each tile, repeated on each of its rows."""
    rows = scale.expand(-1, height, -1, -1).flatten(2).flatten(0, 1)
    return swizzled(rows) if swizzle else rows.contiguous()


def e2m1_codes(v: Tensor, rbits: Tensor | None = None) -> Tensor:
    size = torch.where(v.isnan(), 6, v.abs().clamp(max=6))
    if rbits is not None:
        size = (size + rbits * torch.where(size < 2, 2**-9, torch.where(size < 4, 2**-8, 2**-7))).clamp(max=6)
    steps = torch.where(size < 2, size * 2, torch.where(size < 4, size, size * 0.5))
    steps = steps.round() if rbits is None else steps.floor()
    codes = steps.int() + torch.where(size < 2, 0, torch.where(size < 4, 2, 4)).int()
    codes = (codes | (v.signbit() & ~v.isnan()).int() << 3).to(torch.uint8)
    return codes[:, 0::2] | codes[:, 1::2] << 4


def encode(v: Tensor, format: str) -> Tensor:
    if format == "e2m1":
        return e2m1_codes(v)
    return v.clamp(-LARGEST[format], LARGEST[format]).to(DTYPES[format]).view(torch.uint8)


def decode(q: Tensor, format: str) -> Tensor:
    if format != "e2m1":
        return q.view(DTYPES[format]).float()
    codes = (q.int()[..., None] >> 4 * torch.arange(2, dtype=torch.int32, device=q.device)).flatten(1)
    sizes = codes & 7
    return (torch.where(sizes < 2, sizes * (126 << 23), sizes + 252 << 22) | codes >> 3 << 31).view(torch.float32)


def cast(x: Tensor, p: dict[str, Any]) -> Tensor:
    v = patterns(x, p["span"]).float()
    if not p["stochastic"]:
        return encode(v, p["format"])
    return e2m1_codes(v.repeat_interleave(256, 1), torch.arange(256, device=x.device).repeat(v.shape[1]))


def fp8_factor(amax: Tensor, format: str, pow2: bool, amax_eps: float, most: float) -> Tensor:
    a = amax.clamp(min=amax_eps)
    factor = divide(LARGEST[format], a)
    factor = torch.where((a == 0) | a.isinf(), 1, torch.where(factor.isinf(), most, factor))
    return (factor.view(torch.int32) & 0x7F800000).view(torch.float32) if pow2 else factor


def fp8_in_tiles(x: Tensor, format: str, scaling: str, pow2: bool, amax_eps: float) -> Outputs:
    tiles = tiled(x.float(), *FP8_TILES[scaling])
    amax = sizes_but_nan(tiles).amax((1, 3), keepdim=True)
    factor = fp8_factor(amax, format, pow2, amax_eps, torch.finfo(x.dtype).max)
    return {"q": encode(untiled(tiles * factor, x.shape), format), "scale": divide(1, factor)[:, 0, :, 0]}


def next_delayed(amax: Tensor, factor: Tensor, history: Tensor, target: float, amax_algo: str) -> Outputs:
    history = torch.cat([torch.maximum(history[:1], amax), history[1:]])
    a = history.max() if amax_algo == "max" else history[0]
    return {
        "new_encode_scale": torch.where((a > 0) & a.isfinite(), divide(target, a).clamp(max=LARGEST_F32), factor),
        "new_amax_history": F.pad(history.roll(-1)[1:], (1, 0)),
    }


def fp8_quantize(x: Tensor, encode_scale: Tensor, amax_history: Tensor, p: dict[str, Any]) -> Outputs:
    format, scaling, pow2, amax_eps = (p[name] for name in ("format", "scaling", "pow2", "amax_eps"))
    if scaling in FP8_TILES:
        return each_direction(x, p["direction"], lambda x: fp8_in_tiles(x, format, scaling, pow2, amax_eps))
    amax = sizes_but_nan(x.float()).max()
    factor = encode_scale if scaling == "delayed" else fp8_factor(amax, format, pow2, amax_eps, LARGEST_F32)
    figures = {"tensor_scale": divide(1, factor), "amax": amax}
    outputs = each_direction(encode(x.float() * factor, format), p["direction"], lambda q: {"q": q, **figures})
    if scaling == "delayed":
        target = LARGEST[format] * 2.0 ** -p["margin"]
        outputs.update(next_delayed(amax, factor, amax_history, target, p["amax_algo"]))
    return outputs


def mx_in_tiles(x: Tensor, format: str, scale_rule: str, height: int = 1, swizzle: bool = False) -> Outputs:
    tiles = tiled(x.float(), height, 32)
    amax = tiles.abs().amax((1, 3), keepdim=True)
    if scale_rule == "up":
        bits = (amax * (1 / LARGEST[format])).view(torch.int32)
        field = torch.where(bits <= 1 << 22, 0, bits + 0x7FFFFF >> 23)
    else:
        field = (exponent_field(amax) - TOP_EXPONENT[format]).clamp(min=0)
    scale = torch.where(amax < math.inf, field, NAN_SCALE).to(torch.uint8)
    q = encode(untiled(tiles * power_of_two(254 - field), x.shape), format)
    return {"q": q, "scale": laid_out(scale, height, swizzle)}


def mxfp8_quantize(x: Tensor, p: dict[str, Any]) -> Outputs:
    height = 32 if p["block_2d"] else 1
    by_rows = partial(mx_in_tiles, format=p["format"], scale_rule=p["scale_rule"], height=height, swizzle=p["swizzle"])
    return turned_back(each_direction(x, p["direction"], by_rows))


def mxfp4_quantize(x: Tensor, p: dict[str, Any]) -> Outputs:
    by_rows = partial(mx_in_tiles, format="e2m1", scale_rule=p["scale_rule"], swizzle=p["swizzle"])
    return each_direction(x, p["direction"], by_rows)


def hadamard(x: Tensor, signs: int) -> Tensor:
    """Adding 0 makes an exact zero positive. It rounds to bf16 in integers, since Inductor would drop a cast."""
    signed = [[-entry if signs >> i & 1 else entry for entry in row] for i, row in enumerate(HADAMARD)]
    y = x.float().view(-1, 16) @ torch.tensor(signed, device=x.device)
    bits = (y + 0.0).view(x.shape).view(torch.int32)
    return (bits + 0x7FFF + (bits >> 16 & 1) & -0x10000).view(torch.float32)


def nvfp4_in_tiles(x: Tensor, rbits: Tensor | None, rht: bool, p: dict[str, Any]) -> Outputs:
    height = 16 if p["block_2d"] else 1
    tiles = tiled((hadamard(x, p["rht_signs"]) if rht else x).float(), height, 16)
    a = sizes_but_nan(tiles).amax((1, 3), keepdim=True)
    amax = a.amax(2, keepdim=True) if p["row_scaled"] else a.max()
    factor = torch.where((amax == 0) | amax.isinf(), 1, divide(2688, amax).clamp(max=LARGEST_F32))
    scale = encode(a * (factor * (1 / 6)), "e4m3")
    multiplier = divide(1, decode(scale, "e4m3") * divide(1, factor)).clamp(max=LARGEST_F32)
    amax = amax.flatten() if p["row_scaled"] else amax
    q = e2m1_codes(untiled(tiles * multiplier, x.shape), rbits)
    return {"q": q, "scale": laid_out(scale, height, p["swizzle"]), "tensor_scale": divide(amax, 2688), "amax": amax}


def nvfp4_quantize(x: Tensor, rbits: Tensor | None, rbits_col: Tensor | None, p: dict[str, Any]) -> Outputs:
    by_rows = partial(nvfp4_in_tiles, rbits=rbits, rht=p["rht"] and p["direction"] == "row", p=p)
    return each_direction(x, p["direction"], by_rows, partial(nvfp4_in_tiles, rbits=rbits_col, rht=p["rht"], p=p))


def e8m0_values(scale: Tensor) -> Tensor:
    return torch.where(scale == NAN_SCALE, math.nan, power_of_two(scale.int()))


def times_tiles(values: Tensor, factors: Tensor, height: int, width: int) -> Tensor:
    return untiled(tiled(values, height, width) * factors[:, None, :, None], values.shape)


def dequantized_rows(q: Tensor, scale: Tensor, tensor_scale: Tensor, p: dict[str, Any]) -> Tensor:
    scheme = p["scheme"]
    values = decode(q, p["format"] if scheme.endswith("fp8") else "e2m1")
    if scheme == "fp8":
        return values * tensor_scale if scale is None else times_tiles(values, scale, *FP8_TILES[p["scaling"]])
    width = 16 if scheme == "nvfp4" else 32
    if p["swizzle"]:
        scale = unswizzled(scale, values.shape[0], values.shape[1] // width)
    factors = decode(scale, "e4m3") * tensor_scale.view(-1, 1) if scheme == "nvfp4" else e8m0_values(scale)
    return times_tiles(values, factors, 1, width)


def dequantize(q: Tensor, scale: Tensor, tensor_scale: Tensor, p: dict[str, Any]) -> Tensor:
    if p["direction"] == "col" and p["scheme"] == "mxfp8":
        q, scale = q.t(), scale.t()
    y = dequantized_rows(q, scale, tensor_scale, p).to(DTYPES[p["dtype"]])
    return (y.t() if p["direction"] == "col" else y).contiguous()


def swizzled_by_group(scale: Tensor, group_sizes: Tensor) -> Tensor:
    """Groups are whole tiles of 128 rows, so their own swizzles only reorder those of the whole. Spare rows go last."""
    tiles = swizzled(scale).view(scale.shape[0] // 128, -1, 512)
    across, down = (torch.arange(count, device=scale.device) for count in tiles.shape[:2])
    ends = F.pad(group_sizes.cumsum(0) // 128, (1, 0))
    start = torch.where(ends <= down[:, None], ends, 0).amax(1)
    end = torch.where(ends > down[:, None], ends, len(down)).amin(1)
    places = start * len(across) + across[:, None] * (end - start) + down - start
    return torch.empty_like(tiles).flatten(0, 1).index_put((places.flatten(),), tiles.flatten(0, 1)).flatten()


def group_requantize(q: Tensor, scale: Tensor, group_sizes: Tensor, p: dict[str, Any]) -> Outputs:
    w = times_tiles(decode(q, p["format"]), e8m0_values(scale), 1, 32)
    columns = mx_in_tiles(w.t(), "e4m3", "up")
    return {
        "q_col": columns["q"].t().contiguous(),
        "scale_col": swizzled_by_group(columns["scale"], group_sizes),
        "scale_swizzled": swizzled(scale),
        **({"y": w.bfloat16()} if p["y"] else {}),
    }

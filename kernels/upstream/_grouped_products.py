"""Grouped products as loops of PyTorch's dense ones. They read the group sizes on the host."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from _recipes import decode, e8m0_values, fp8_in_tiles, mx_in_tiles, nvfp4_in_tiles, times_tiles
from torch import Tensor

# Writes a b' to `out`, plus the bias if there is one. The names say which of x, weight and d_y the operands are.
Product = Callable[[Tensor, Tensor, Tensor, Tensor | None, tuple[str, str]], None]
Gradients = tuple[Tensor, Tensor, Tensor | None]

FP8_ROWS = 16  # cuBLAS takes blockwise scales only for a multiple of this many rows


def spans(group_sizes: Tensor) -> Iterator[tuple[int, slice]]:
    first = 0
    for group, size in enumerate(group_sizes.tolist()):
        yield group, slice(first, first + size)
        first += size


@dataclass
class Loop:
    product: Product

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None, group_sizes: Tensor) -> Tensor:
        y = x.new_empty(len(x), weight.shape[1])
        for g, rows in spans(group_sizes):
            if rows.start < rows.stop:
                self.product(y[rows], x[rows], weight[g], None if bias is None else bias[g], ("x", "weight"))
        return y

    def backward(self, x: Tensor, weight: Tensor, bias: Tensor | None, group_sizes: Tensor, d_y: Tensor) -> Gradients:
        d_x, d_weight = x.new_empty(x.shape), weight.new_empty(weight.shape)
        d_bias = None if bias is None else bias.new_empty(bias.shape)
        for g, rows in spans(group_sizes):
            if rows.start < rows.stop:
                self.product(d_x[rows], d_y[rows], weight[g].t(), None, ("d_y", "weight"))
                self.product(d_weight[g], d_y[rows].t(), x[rows].t(), None, ("d_y", "x"))
            else:
                d_weight[g].zero_()
            if d_bias is not None:
                d_bias[g] = d_y[rows].sum(0, dtype=torch.float32)
        return d_x, d_weight, d_bias


def dense(out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, names: tuple[str, str]) -> None:
    if bias is None:
        torch.mm(a, b.t(), out=out)
    else:
        torch.addmm(bias, a, b.t(), out=out)


def dense_tf32(out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, names: tuple[str, str]) -> None:
    """The setting is the whole worker's, and a model's other layers run between the passes, so it lasts one product."""
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        dense(out, a, b, bias, names)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def fp8_blocks(x: Tensor, name: str, pow2: bool = True) -> dict[str, Tensor]:
    return fp8_in_tiles(x.contiguous(), "e4m3", "128x128" if name == "weight" else "1x128", pow2, 0.0)


def decoded(x: Tensor, name: str, recipe: str) -> tuple[Tensor, Tensor | float]:
    """Codes times their blocks' scales, and each row's f32 scale."""
    if recipe.startswith("fp8_block"):
        made = fp8_blocks(x, name, recipe == "fp8_block")
        return times_tiles(decode(made["q"], "e4m3"), made["scale"], 128 if name == "weight" else 1, 128), 1.0
    if recipe == "mxfp8":
        made = mx_in_tiles(x.contiguous(), "e4m3", "up")
        return times_tiles(decode(made["q"], "e4m3"), e8m0_values(made["scale"]), 1, 32), 1.0
    layout = {"block_2d": (recipe, name) == ("nvfp4", "weight"), "row_scaled": (recipe, name) == ("nvfp4_row", "x")}
    made = nvfp4_in_tiles(x.contiguous(), None, False, {**layout, "swizzle": False})
    values = times_tiles(decode(made["q"], "e2m1"), decode(made["scale"], "e4m3"), 1, 16)
    return values, made["tensor_scale"].view(-1, 1)


def emulated(out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, names: tuple[str, str], recipe: str) -> None:
    (left, row_scales), (right, column_scales) = decoded(a, names[0], recipe), decoded(b, names[1], recipe)
    product = left @ right.t() * (row_scales * torch.as_tensor(column_scales, device=out.device).t())
    out.copy_(product if bias is None else product + bias)


def emulating(recipe: str) -> Loop:
    return Loop(partial(emulated, recipe=recipe))


def by_columns(x: Tensor) -> Tensor:
    return x.t().contiguous().t()


def scaled_mm(a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor, out: Tensor) -> Tensor:
    left, right = a.view(torch.float8_e4m3fn), b.view(torch.float8_e4m3fn)
    return torch._scaled_mm(left, right.t(), a_scale, b_scale.t(), out_dtype=out.dtype, out=out)


def blockwise(out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, names: tuple[str, str]) -> None:
    left, right = fp8_blocks(a, names[0]), fp8_blocks(b, names[1])
    right_scale = right["scale"].contiguous() if names[1] == "weight" else by_columns(right["scale"])
    scaled_mm(left["q"], by_columns(left["scale"]), right["q"], right_scale, out)


def padded_groups(x: Tensor, x_scale: Tensor, group_sizes: Tensor) -> list[tuple[int, slice, Tensor, Tensor]]:
    """Each group that has rows, laid out as cuBLAS wants it."""
    groups = []
    for g, rows in spans(group_sizes):
        padding = (0, 0, 0, (rows.start - rows.stop) % FP8_ROWS)
        if rows.start < rows.stop:
            codes, scales = F.pad(x[rows], padding), F.pad(x_scale[rows], padding)
            groups.append((g, rows, codes.contiguous(), by_columns(scales)))
    return groups


def scaled_loop(
    groups: list[tuple[int, slice, Tensor, Tensor]], weight: Tensor, weight_scale: Tensor, dtype: torch.dtype
) -> Tensor:
    """A group's padding lands on the next group's rows, which are written after it."""
    rows = groups[-1][1].stop
    y = weight.new_empty(rows + FP8_ROWS, weight.shape[1], dtype=dtype)
    for g, span, codes, scales in groups:
        scaled_mm(codes, scales, weight[g], weight_scale[g], y[span.start : span.start + len(codes)])
    return y[:rows]

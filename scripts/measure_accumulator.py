#!/usr/bin/env python3
"""Checks the accumulator model against a Hopper GPU, and prints a Markdown table. It needs PyTorch and ulpgate.

Each row is one cuBLAS product with an f32 result. A corner of it is compared bit for bit with the model, and judged.
Exits 1 unless every product passes its own contracts, and long positive FP8 sums without promotion fail the default.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import ulpgate
from torch import Tensor

SIDE = 2048  # of the product: enough tiles that cuBLAS does not split its sums
CORNER = (16, 128)
LONG = 4096  # from this k on, positive sums without promotion must fail


@dataclass
class Unit:
    name: str
    dtype: torch.dtype
    multiply: Callable[[Tensor, Tensor], Tensor]
    block: int
    aligned_bits: int
    kept_bits: int
    promoted_every: int | None = None


def wide_mm(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a, b.t(), out_dtype=torch.float32)


def scaled_mm(a: Tensor, b: Tensor, fast: bool) -> Tensor:
    one = torch.ones((), device=a.device)
    return torch._scaled_mm(a, b.t(), one, one, out_dtype=torch.float32, use_fast_accum=fast)


UNITS = [
    Unit("bf16", torch.bfloat16, wide_mm, 16, 25, 23),
    Unit("FP8", torch.float8_e4m3fn, partial(scaled_mm, fast=False), 32, 13, 13, 128),
    Unit("FP8, fast", torch.float8_e4m3fn, partial(scaled_mm, fast=True), 32, 13, 13),
]


def binade(x: Tensor) -> Tensor:
    return (x.view(torch.int64) & 0x7FF << 52).view(torch.float64)


def modelled(unit: Unit, a: Tensor, b: Tensor) -> Tensor:
    """In ascending order. A product's exponent is the sum of its factors', and a subnormal's is the least normal's."""
    least, dropped = torch.finfo(unit.dtype).smallest_normal, 52 - unit.kept_bits
    pieces = a.shape[1] // (unit.promoted_every or a.shape[1])
    left, right = (x.reshape(len(x), pieces, -1, unit.block) for x in (a, b))
    left_tops, right_tops = (binade(x).clamp(min=least) * (x != 0) for x in (left, right))
    sums = a.new_zeros(len(a), len(b), pieces)
    for step in range(left.shape[2]):
        terms = torch.cat([left[:, None, :, step] * right[:, :, step], sums[..., None]], -1)
        top = torch.maximum((left_tops[:, None, :, step] * right_tops[:, :, step]).amax(-1), binade(sums))
        quantum = top.clamp(min=2.0**-500) * 2.0**-unit.aligned_bits
        sums = (terms / quantum[..., None]).trunc().sum(-1) * quantum
        sums = (sums.view(torch.int64) >> dropped << dropped).view(torch.float64)
    return sum(sums.float().unbind(-1), torch.zeros((), device=a.device))


def judged(a: Tensor, b: Tensor, y: Tensor) -> list[Any]:
    """Under the default contract, and then `hopper` or `fast_accum`."""
    a, b, y = a.cpu(), b.cpu()[None], y.cpu().contiguous()
    shared: dict[str, Any] = {"group_sizes": torch.tensor([len(a)], dtype=torch.int32), "y": y, "oracle": "fast"}
    if a.dtype == torch.bfloat16:
        check = partial(ulpgate.check, "grouped_gemm", x=a.float(), weight=b.float(), **shared)
        return [check(contract=contract) for contract in ("default", "hopper")]
    blocks = a.shape[1] // 128
    scales: dict[str, Any] = {"x_scale": torch.ones(len(a), blocks), "weight_scale": torch.ones(1, 1, blocks)}
    check = partial(ulpgate.check, "grouped_gemm_fp8", x=a, weight=b, **scales, **shared)
    return [check(contract=contract) for contract in ("default", "fast_accum")]


def measure(unit: Unit, data: str, k: int, device: str) -> bool:
    draw = torch.rand if data == "positive" else torch.randn
    a, b = ((64 * draw(SIDE, k, device=device)).to(unit.dtype) for _ in range(2))
    y = unit.multiply(a, b)[: CORNER[0], : CORNER[1]]
    a, b = a[: CORNER[0]], b[: CORNER[1]]
    exact, sizes = a.double() @ b.double().t(), a.double().abs() @ b.double().abs().t()
    bias = ((y - exact) * exact.sign()).sum() / exact.abs().sum()
    same = (modelled(unit, a.double(), b.double()) == y).double().mean()
    default, other = judged(a, b, y)
    shown = (f"{r.verdict}, {r.budget_used:.2g}" if r.verdict != "undecided" else r.verdict for r in (default, other))
    worst = ((y - exact).abs() / sizes).max() * 2**24
    print(f"| {unit.name} | {data} | {k} | {same:.1%} | {bias:.1e} | {worst:.3g} | {' | '.join(shown)} |", flush=True)
    if unit.promoted_every or unit.dtype == torch.bfloat16:
        return bool(default.verdict == "pass" and other.verdict != "fail")
    return bool(other.verdict != "fail" and (default.verdict == "fail" or data != "positive" or k < LONG))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", type=int, nargs="+", default=[128, 1024, 4096, 32768], help="multiples of 128")
    arguments = parser.parse_args()
    if any(k < 128 or k % 128 for k in arguments.k):
        parser.error("each k must be a positive multiple of 128")
    if not torch.cuda.is_available() or torch.cuda.get_device_capability()[0] != 9:
        parser.error("it needs a Hopper GPU that PyTorch can use")
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    columns = "Same bits as the model | Relative bias | Largest error, u S | `default` | `hopper` or `fast_accum`"
    print(f"| Operands | Data | k | {columns} |\n|---|---|---:|---:|---:|---:|---|---|")
    agreed = [measure(unit, data, k, "cuda") for unit in UNITS for data in ("normal", "positive") for k in arguments.k]
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()

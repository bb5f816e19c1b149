#!/usr/bin/env python3
"""Times Liger's RMSNorm and SwiGLU with PyTorch's own profiler, at each shape that a run timed them, and compares.

Run it on the machine that made the run, with an interpreter that has ulpgate, PyTorch and Liger.
"""

import argparse
import importlib
import statistics
from collections.abc import Callable

import torch
import ulpgate
from torch.profiler import ProfilerActivity, profile

SAMPLES = 15


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda", requires_grad=True)


def launch_of(op: str, rows: int, cols: int) -> Callable[[], object]:
    """Makes new inputs, since Liger overwrites them, and returns a forward and backward on them."""
    ops = importlib.import_module(f"liger_kernel.ops.{op}")
    inputs, d_y = (normal(rows, cols), normal(cols) if op == "rms_norm" else normal(rows, cols)), normal(rows, cols)
    if op == "rms_norm":
        return lambda: torch.autograd.grad(ops.LigerRMSNormFunction.apply(*inputs, 1e-6), inputs, d_y.detach())
    return lambda: torch.autograd.grad(ops.LigerSiLUMulFunction.apply(*inputs), inputs, d_y.detach())


def profiled_ns(op: str, rows: int, cols: int) -> float:
    eviction = torch.empty(2 * torch.cuda.get_device_properties(0).L2_cache_size, dtype=torch.uint8, device="cuda")
    launch_of(op, rows, cols)()
    samples = []
    for _ in range(SAMPLES):
        launch = launch_of(op, rows, cols)
        eviction.zero_()
        torch.cuda.synchronize()
        with profile(activities=[ProfilerActivity.CUDA]) as trace:
            launch()
            torch.cuda.synchronize()
        samples.append(1e3 * sum(event.self_device_time_total for event in trace.key_averages()))
    return float(statistics.median(samples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="an HDF5 file from `ulpgate run production --plugin upstream`")
    results = ulpgate.load(parser.parse_args().run)["results"]
    for name, ours in zip(results["id"], results["time_ns"], strict=True):
        op, dtype, params, _, kernel = name.split("/")
        if op in ("rms_norm", "swiglu") and (dtype, kernel) == ("bf16", "liger") and ours > 0:
            rows, cols = (int(param.split("=")[1]) for param in params.split(","))
            theirs = profiled_ns(op, rows, cols)
            print(f"{name}: ulpgate {ours / 1e3:.1f} us, profiler {theirs / 1e3:.1f} us, {ours / theirs - 1:+.1%}")


if __name__ == "__main__":
    main()

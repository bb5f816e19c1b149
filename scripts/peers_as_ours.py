"""Peers under our kernels' names, so that paired rounds can compare the two:

ulpgate run production --filter 'swiglu_mlp/*/portable' --old-plugin scripts/peers_as_ours.py
"""

from importlib import import_module
from typing import Any

from ulpgate import kernel


@kernel("swiglu_mlp", name="portable", contract="eager", backend="cuda", packages="liger-kernel")
def swiglu_mlp(x: Any, w_gate: Any, w_up: Any, w_down: Any) -> Any:
    linear = import_module("torch.nn.functional").linear
    gated = import_module("liger_kernel.ops.swiglu").LigerSiLUMulFunction
    return linear(gated.apply(linear(x, w_gate), linear(x, w_up)), w_down)


@kernel("grouped_gemm", name="sm90", backend="cuda", packages="torch")
def grouped_gemm(x: Any, weight: Any, group_sizes: Any) -> Any:
    ends = group_sizes.cumsum(0, dtype=group_sizes.dtype)
    return import_module("torch")._grouped_mm(x, weight.transpose(1, 2), ends)

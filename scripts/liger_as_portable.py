"""Liger's SwiGLU module under our kernel's name, so that paired rounds can compare the two:

ulpgate run production --filter 'swiglu_mlp/*/portable' --old-plugin scripts/liger_as_portable.py
"""

from importlib import import_module
from typing import Any

from ulpgate import kernel


@kernel("swiglu_mlp", name="portable", contract="eager", backend="cuda", packages="liger-kernel")
def swiglu_mlp(x: Any, w_gate: Any, w_up: Any, w_down: Any) -> Any:
    linear = import_module("torch.nn.functional").linear
    gated = import_module("liger_kernel.ops.swiglu").LigerSiLUMulFunction
    return linear(gated.apply(linear(x, w_gate), linear(x, w_up)), w_down)

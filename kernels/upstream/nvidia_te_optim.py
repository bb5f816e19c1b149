"""The three kernels under TransformerEngine's FusedAdam, which would give each a state of its own making.

Written from the source, and never run against the installed package.
"""

from functools import partial
from importlib import import_module
from typing import Any

from _lazy import load
from _lists import as_lists, grad_dtype
from ulpgate import Case, kernel

STATE = "param", "m", "v", "master"

adamw = partial(kernel, "adamw", backend="cuda", overwrites=STATE, packages="transformer-engine")


def on_gpu(value: float, dtype: str) -> Any:
    torch = import_module("torch")
    return torch.tensor([value], dtype=getattr(torch, dtype), device="cuda")


def bound(name: str, case: Case, lr: Any, step: Any, *more: Any) -> Any:
    """A function of the lists: gradients, params, m, v and any masters."""
    apply = load("transformer_engine.pytorch.optimizers", "multi_tensor_applier")
    function, flag = load("transformer_engine_torch", name), on_gpu(int(case.noop), "int32")
    modes = int(case.decoupled), int(case.bias_correction)
    arguments = lr, case.beta1, case.beta2, case.eps, step, *modes, case.weight_decay, *more
    return lambda lists: apply(function, flag, lists, *arguments)


def plain(case: Case) -> bool | str:
    return (not case.noop and case.grad_scale == 1) or "only the capturable kernels take noop and grad_scale"


def prepare_capturable(case: Case) -> Any:
    name = "multi_tensor_adam_capturable_master" if case.master_weights else "multi_tensor_adam_capturable"
    return bound(name, case, on_gpu(case.lr, "float32"), on_gpu(case.step, "int32"), on_gpu(case.grad_scale, "float32"))


def step_adamw(
    state: Any, param: Any, grad: Any, m: Any, v: Any, master: Any, sizes: Any, **params_held_by_state: Any
) -> Any:
    state(as_lists(sizes, grad, param, m, v, *([] if master is None else [master])))
    return param, m, v, master


adamw(
    name="transformer_engine",
    supports=plain,
    prepare=lambda case: bound("multi_tensor_adam", case, case.lr, case.step),
)(step_adamw)

adamw(
    name="transformer_engine_capturable",
    overwrites=[*STATE, "grad"],
    supports=lambda case: grad_dtype(case) == case.dtype or "its gradients have the dtype of param",
    prepare=prepare_capturable,
)(step_adamw)


@adamw(
    contract="remainder",
    supports=lambda case: "splitting the master is work that a model does not have" if case.timed else plain(case),
    prepare=lambda case: bound("multi_tensor_adam_param_remainder", case, case.lr, case.step),
)
def transformer_engine_remainder(
    state: Any, param: Any, grad: Any, m: Any, v: Any, master: Any, sizes: Any, **params_held_by_state: Any
) -> Any:
    """A master's bits are those of param, shifted up, plus a signed 16-bit remainder."""
    torch = import_module("torch")
    remainder = master.view(torch.int16)[::2].contiguous()
    state(as_lists(sizes, grad, param, m, v, remainder))
    return param, m, v, ((param.view(torch.int16).int() << 16) + remainder).view(torch.float32)

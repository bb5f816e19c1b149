"""torch.optim.AdamW and Adam, through the function under both, in its three forms.

PyTorch has no master weights. With them an adapter does what a training loop does: it widens the gradient, steps the
master and copies it to param.
"""

from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from _lazy import load
from _lists import as_lists, grad_dtype
from ulpgate import Case, kernel

STATE = "param", "m", "v", "master"


def supports(case: Case, *, fused: bool) -> bool | str:
    if not case.bias_correction:
        return "it always corrects the bias"
    if not fused and (case.noop or case.grad_scale != 1):
        return "only the fused form takes a loss scale and skips a step"
    if case.grad_scale == 0:
        return "it divides by a loss scale, the inverse of grad_scale"
    stepped = "f32" if case.master_weights else case.dtype
    if case.moment_dtype != stepped or (stepped != "f32" and grad_dtype(case) != stepped):
        return "its gradients and moments have the dtype of the weights that it steps"
    return fused or stepped == "f32" or "in 16 bits it rounds after every operation, which no contract admits"


def prepare(case: Case, *, foreach: bool, fused: bool) -> Any:
    torch = import_module("torch")
    device = "cuda" if fused and case.backend != "host" else "cpu"
    steps = torch.zeros(max(case.tensors, 1), device=device)
    options: dict[str, Any] = {"foreach": foreach, "fused": fused, "amsgrad": False, "maximize": False}
    if case.grad_scale != 1:
        options["grad_scale"] = torch.tensor(1 / case.grad_scale, device=device)
    if case.noop:
        options["found_inf"] = torch.ones((), device=device)
    adam = partial(load("torch.optim.adam", "adam"), max_exp_avg_sqs=[], state_steps=list(steps), **options)
    return SimpleNamespace(adam=adam, steps=steps)


def step_adamw(
    state: Any,
    param: Any,
    grad: Any,
    m: Any,
    v: Any,
    master: Any,
    sizes: Any,
    *,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    step: int,
    decoupled: bool,
    noop: bool,
    **params_held_by_state: Any,
) -> Any:
    weights = param if master is None else master
    state.steps.fill_(step - 1)
    lists = as_lists(sizes, weights, grad.to(weights.dtype), m, v)
    state.adam(
        *lists, lr=lr, beta1=beta1, beta2=beta2, eps=eps, weight_decay=weight_decay, decoupled_weight_decay=decoupled
    )
    if master is not None and not noop:
        param.copy_(master)
    return param, m, v, master


def declare(name: str, *, foreach: bool = False, fused: bool = False) -> None:
    kernel(
        "adamw",
        name=name,
        overwrites=[*STATE, "grad"] if fused else STATE,
        supports=partial(supports, fused=fused),
        prepare=partial(prepare, foreach=foreach, fused=fused),
    )(step_adamw)


declare("torch_single")
declare("torch_foreach", foreach=True)
declare("torch_fused", fused=True)

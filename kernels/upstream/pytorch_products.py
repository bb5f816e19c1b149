"""PyTorch on the ops that multiply matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

from _lazy import load
from _settings import strict_loader
from ulpgate import Case, kernel

formula = partial(strict_loader, "_products")


def compiled(name: str) -> Callable[[Case], Any]:
    return lambda case: load("_compiling", "compiled")(formula(name)(case), case)


@kernel("swiglu_mlp", name="torch_eager", contract="eager", prepare=formula("eager_swiglu_mlp"))
def eager_swiglu_mlp(state: Any, x: Any, w_gate: Any, w_up: Any, w_down: Any) -> Any:
    return state(x, w_gate, w_up, w_down)


def swiglu_mlp(
    state: Any, x: Any, w_gate: Any, w_up: Any, w_down: Any, limit: float, alpha: float, up_offset: float
) -> Any:
    return state(x, w_gate, w_up, w_down, limit, alpha, up_offset)


kernel("swiglu_mlp", name="torch_upcast", contract="eager", prepare=formula("upcast_swiglu_mlp"))(swiglu_mlp)
kernel("swiglu_mlp", name="torch_compile", contract="eager", prepare=compiled("upcast_swiglu_mlp"))(swiglu_mlp)


def head(state: Any, x: Any, weight: Any, bias: Any, target: Any, **params: Any) -> Any:
    names = "reduction", "ignore_index", "label_smoothing", "softcap", "z_loss"
    return state(x, weight, bias, target, tuple(params[name] for name in names), params["logit_scale"])


declare_head = partial(kernel, "linear_cross_entropy")
declare_head(name="torch_eager", contract="unfused", prepare=formula("eager_linear_cross_entropy"))(head)
declare_head(name="torch_upcast", contract="default", prepare=formula("upcast_linear_cross_entropy"))(head)
declare_head(name="torch_compile", contract="default", prepare=compiled("upcast_linear_cross_entropy"))(head)


def declare_newton_schulz(name: str, make: Callable[[str], Callable[[Case], Any]], takes_table: bool) -> None:
    def supports(case: Case) -> bool | str:
        return takes_table or not case.triples or "compiled coefficients are constants"

    def prepare(case: Case) -> Any:
        return make("normalized")(case), make("newton_schulz_step")(case)

    @kernel("newton_schulz", name=name, contract="eager", supports=supports, prepare=prepare)
    def newton_schulz(
        state: Any, x: Any, abc: Any, steps: int, coefficients: str, first_step: int, normalize: bool, eps: float
    ) -> Any:
        normalized, step = state
        table = load("_products", "COEFFICIENTS")[coefficients] if abc is None else abc.tolist()
        return load("_products", "iterate")(normalized(x, eps) if normalize else x, step, table, first_step, steps)


declare_newton_schulz("torch_eager", formula, takes_table=True)
declare_newton_schulz("torch_compile", compiled, takes_table=False)


def muon_supports(case: Case) -> bool | str:
    if case.dtype != "bf16":
        return "Muon computes in bf16"
    return case.coefficients == "simple" or case.steps == 0 or "Muon repeats one triple"


@kernel(
    "newton_schulz",
    name="torch_muon",
    contract="eager",
    overwrites="x",
    supports=muon_supports,
    prepare=strict_loader("torch.optim._muon", "_zeropower_via_newtonschulz"),
)
def muon(state: Any, x: Any, steps: int, coefficients: str, eps: float) -> Any:
    return state(x, load("_products", "COEFFICIENTS")[coefficients][0], steps, eps)

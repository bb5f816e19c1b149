"""`@ulpgate.kernel`: declares a Python function as a kernel of an op."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import update_wrapper
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """What `supports` and `prepare` are told. Each of the op's params is an attribute too."""

    op: str
    dtype: str
    backend: str
    arch: str
    dense: bool
    timed: bool
    params: dict[str, Any] = field(default_factory=dict)
    cleanup: ExitStack = field(default_factory=ExitStack, repr=False, compare=False)  # unwound when the kernel is done

    def __getattr__(self, name: str) -> Any:
        params = self.__dict__.get("params", {})
        if name not in params:
            raise AttributeError(f"the case has no '{name}'; the op's params are {', '.join(params)}")
        return params[name]


@dataclass(eq=False)
class Kernel:
    """A function and its declarations. Calling it calls the function."""

    function: Function
    op: str
    name: str
    contract: str | None
    overwrites: tuple[str, ...]
    unrepeatable: tuple[str, ...]
    backend: str | None
    supports: Callable[[Case], bool | str] | None
    prepare: Callable[[Case], Any] | None
    fused: bool
    packages: tuple[str, ...]
    backward_function: Function | None = None
    views: tuple[str, ...] = ()
    before: Function | None = None
    imports: tuple[str, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return interceptor(self, args, kwargs) if interceptor else self.function(*args, **kwargs)

    def backward(self, function: Function) -> Function:
        """Decorates the function that gives the gradients, in place of autograd."""
        if self.fused:
            raise TypeError(f"{self.name} is fused, so it returns its gradients itself")
        self.backward_function = function
        return function


interceptor: Callable[[Kernel, tuple[Any, ...], dict[str, Any]], Any] | None = None
declared: list[Kernel] | None = None  # collects kernels while a worker loads a plugin


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(names.split() if isinstance(names, str) else names)


def kernel(
    op: str,
    *,
    name: str | None = None,
    contract: str | None = None,
    overwrites: str | Iterable[str] = (),
    unrepeatable: str | Iterable[str] = (),
    backend: str | None = None,
    supports: Callable[[Case], bool | str] | None = None,
    prepare: Callable[[Case], Any] | None = None,
    fused: bool = False,
    packages: str | Iterable[str] = (),
    views: str | Iterable[str] = (),
    before: Function | None = None,
    imports: str | Iterable[str] = (),
) -> Callable[[Function], Kernel]:
    """Declares a function on PyTorch tensors as a kernel, for `ulpgate run SUITE --plugin FILE.py`.

    The function's parameters are bound by name to the op's inputs and params, and it returns the forward's outputs.
    Autograd gives the backward, unless `@the_kernel.backward` names a function for it.

    Args:
        op: the op's name; `ulpgate describe OP` gives its tensors, params and contracts.
        name: in results; by default the function's.
        contract: where it may round; by default the op's first.
        overwrites: inputs whose contents it destroys.
        unrepeatable: outputs whose bits may differ between launches.
        backend: "host", "cuda" or "hip", if it serves only one; or "gpu" for both of the last two.
        supports: returns True, or else False or the reason to skip the case.
        prepare: untimed; what it returns is passed as `state`.
        fused: the function also takes the upstream gradients, and returns the gradients after the outputs.
        packages: distributions whose versions the run should record.
        views: pairs such as "d_residual=d_x", of outputs that it returns as one tensor.
        before: untimed, ahead of every launch, for what a model would have at hand. It is bound like the function,
            and leaves its results in `ctx`.
        imports: slow modules that it will import, which jobs that share a GPU then import as they start.
    """
    if not isinstance(op, str):
        raise TypeError('name the op, as in @ulpgate.kernel("rms_norm")')

    def declare(function: Function) -> Kernel:
        label = name or getattr(function, "__name__", type(function).__name__)
        lists = _names(overwrites), _names(unrepeatable)
        result = Kernel(function, op, label, contract, *lists, backend, supports, prepare, fused, _names(packages))
        result.views, result.before, result.imports = _names(views), before, _names(imports)
        update_wrapper(result, function, updated=())
        if declared is not None:
            declared.append(result)
        return result

    return declare

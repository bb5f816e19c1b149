"""One Python kernel on one case, in PyTorch. `forward` and `backward` are timed, so they hold nothing of ours."""

import ctypes
import difflib
import inspect
from collections.abc import Collection, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import torch

from . import _rocm
from ._kernel import Case, Function, Kernel
from ._native import library

KEPT_CACHE_BYTES = 1 << 28  # PyTorch may keep this much for the next case; the harness needs the rest back
CAPSULE_NAME = b"dltensor"

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def borrow(name: str) -> torch.Tensor:
    """The harness's own buffer, not a copy."""
    lend = library().ug_python_lend
    lend.restype = ctypes.c_void_p
    return torch.utils.dlpack.from_dlpack(new_capsule(lend(name.encode()), CAPSULE_NAME, None))


def parameters_of(function: Function, offered: list[str], spare: Iterable[str]) -> list[str]:
    """Which of the offered names the function takes. `**kwargs` takes the spare ones too."""
    taken = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            taken += [name for name in spare if name not in taken]
        elif name in offered:
            taken.append(name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            near = difflib.get_close_matches(name, offered, 1)
            hint = f"did you mean '{near[0]}'?" if near else f"the choices are {', '.join(offered)}"
            raise TypeError(f"nothing is offered for the parameter '{name}'; {hint}")
    return taken


def as_tensor(name: str, value: Any) -> torch.Tensor:
    """PyTorch cannot read NumPy's arrays of ml_dtypes by itself. A worker need not have NumPy."""
    if type(value).__module__ == "numpy":
        from ._arrays import to_host

        value = to_host(name, value).to_torch()
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"it gave {type(value).__name__} for {name}, not a tensor")
    return value


def by_name(returned: Any, places: list[str], absent: Collection[str] = ()) -> dict[str, torch.Tensor]:
    """A tensor that the case lacks may keep its place in a tuple, or be left out."""
    names = [name for name in places if name not in absent]
    if not isinstance(returned, Mapping):
        values = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(values) not in (len(names), len(places)):
            raise TypeError(f"it must return {', '.join(names)}, but returned {len(values)} values")
        returned = dict(zip(names if len(values) == len(names) else places, values, strict=True))
    return {name: as_tensor(name, returned.get(name)) for name in names}


def hand_over(name: str, given: torch.Tensor, buffer: torch.Tensor) -> None:
    """Widening is exact. Narrowing would be our rounding and not the kernel's, so it is refused."""
    if buffer.dtype == torch.uint8 and given.element_size() == 1:  # codes, which are flat if they are swizzled
        given = given.view(torch.uint8).flatten() if buffer.dim() == 1 else given.view(torch.uint8)
    if given.element_size() == 1 and given.is_floating_point():  # PyTorch promotes none of these
        given = given.float()
    if given.shape != buffer.shape and not given.numel() == buffer.numel() == 1:
        raise TypeError(f"{name} has the shape {list(given.shape)}, not {list(buffer.shape)}")
    if torch.promote_types(given.dtype, buffer.dtype) != buffer.dtype:
        raise TypeError(f"{name} is {given.dtype}, not {buffer.dtype}")
    buffer.copy_(given.detach().reshape(buffer.shape))


def check_views(pairs: Iterable[str], results: Mapping[str, torch.Tensor]) -> None:
    """The two share a buffer of the harness, in which a right tensor would hide a wrong one."""
    for view, of in (pair.split("=") for pair in pairs):
        if view in results and not results[view].is_set_to(results[of]):
            raise TypeError(f"it declares {view} a view of {of}, but returned another tensor")


class Launcher:
    def __init__(self, kernel: Kernel, case: Case, roles: dict[str, str], absent: Collection[str] = ()) -> None:
        self.kernel, self.case, self.on_gpu = kernel, case, case.backend != "host"
        inputs, upstream, outputs, gradients = (
            [name for name in roles if roles[name] == role] for role in ("input", "upstream", "output", "gradient")
        )
        self.inputs, self.upstream, self.outputs, self.gradients = (
            [name for name in names if name not in absent] for names in (inputs, upstream, outputs, gradients)
        )
        self.absent = dict.fromkeys(absent)
        self.forward_gives, self.backward_gives = outputs + (gradients if kernel.fused else []), gradients
        self.autograd = not kernel.fused and not kernel.backward_function and bool(self.gradients)
        # An output that the case lacks may still have a gradient, as a view of an input does. Autograd needs it.
        self.unused = [name for name in absent if not (self.autograd and f"d_{name}" in self.upstream)]
        given = [*inputs, *(upstream if kernel.fused else []), *case.params]
        self.forward_takes = parameters_of(kernel.function, [*given, "state", "ctx"], given)
        self.before_takes = parameters_of(kernel.before, [*given, "state", "ctx"], given) if kernel.before else []
        if kernel.backward_function:
            given += upstream + outputs
            self.backward_takes = parameters_of(kernel.backward_function, [*given, "state", "ctx"], given)
        self.values: dict[str, Any] = {}
        self.results: dict[str, torch.Tensor] = {}
        self.output_dtypes: dict[str, torch.dtype] = {}

    def why_not(self, changed_params: list[str]) -> str | None:
        if self.on_gpu and not torch.cuda.is_available():
            return f"PyTorch {torch.__version__} cannot use this GPU; try --backend host"
        if self.on_gpu and (reason := _rocm.mismatch(self.case.arch, str(torch.__version__), torch.version.hip)):
            return reason
        answer = self.kernel.supports(self.case) if self.kernel.supports else True
        if answer is None:
            raise TypeError("`supports` must return True, False or a reason, not None")
        if isinstance(answer, str) or not answer:
            return answer or "it does not support this case"
        missing = [name for name in changed_params if name not in self.forward_takes + self.before_takes]
        return f"it does not take {', '.join(missing)}" if missing else None

    def prepare(self, stream: int) -> None:
        if self.on_gpu:
            torch.cuda.set_stream(torch.cuda.ExternalStream(stream))  # type: ignore[no-untyped-call]
        self.buffers = {name: borrow(name) for name in self.inputs + self.upstream + self.outputs + self.gradients}
        self.idle_bytes = self.allocated("current")
        self.state = self.kernel.prepare(self.case) if self.kernel.prepare else None
        self.state_bytes = self.allocated("current") - self.idle_bytes

    def allocated(self, figure: str) -> int:
        stats = torch.cuda.memory_stats_as_nested_dict() if self.on_gpu else {}
        return int(stats["requested_bytes"]["all"][figure]) if stats else 0

    def poison_free_memory(self) -> None:
        """The allocator is likely to give the kernel these same blocks, which would otherwise hold the last answer."""
        device, poison = self.buffers[self.outputs[0]].device, library().ug_python_poison()
        sizes = [self.buffers[name].nbytes for name in self.outputs + self.gradients]
        blocks = [torch.full((size,), poison, dtype=torch.uint8, device=device) for size in sizes]
        del blocks

    def before(self) -> None:
        self.results = {}
        self.values = {**self.case.params, **self.absent, "state": self.state, "ctx": SimpleNamespace()}
        self.poison_free_memory()
        for name in self.inputs:
            self.values[name] = (
                self.buffers[name].detach().requires_grad_(self.autograd and f"d_{name}" in self.gradients)
            )
        for name in self.upstream:
            # For a loss in T, autograd would narrow the f32 upstream gradient, and that copy is not the kernel's.
            dtype = self.output_dtypes.get(name.removeprefix("d_")) if self.autograd else None
            self.values[name] = self.buffers[name].detach().to(dtype or self.buffers[name].dtype)
        if self.kernel.before:
            self.kernel.before(**{name: self.values[name] for name in self.before_takes})
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        self.idle_bytes = self.allocated("current")

    def forward(self) -> None:
        returned = self.kernel.function(**{name: self.values[name] for name in self.forward_takes})
        self.results = by_name(returned, self.forward_gives, self.unused)

    def backward(self) -> None:
        if self.kernel.backward_function:
            values = self.values | self.results
            returned = self.kernel.backward_function(**{name: values[name] for name in self.backward_takes})
        elif self.autograd:
            outputs = [self.results[name.removeprefix("d_")] for name in self.upstream]
            if not all(output.requires_grad for output in outputs):
                raise TypeError(f"autograd has no record of it; give the gradients with @{self.kernel.name}.backward")
            inputs = [self.values[name.removeprefix("d_")] for name in self.gradients]
            upstream = [self.values[name] for name in self.upstream]
            upstream = [
                d.view(y.shape) if y.shape != d.shape and y.numel() == d.numel() else d
                for d, y in zip(upstream, outputs, strict=True)
            ]
            returned = torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)
        else:
            return
        self.results |= by_name(returned, self.backward_gives, self.absent)

    def after(self) -> None:
        peak = self.allocated("peak") - self.idle_bytes + self.state_bytes if self.on_gpu else -1
        library().ug_python_set_memory(ctypes.c_int64(peak), ctypes.c_int64(0))
        check_views(self.kernel.views, self.results)
        for name, given in self.results.items():
            if name not in self.absent:
                hand_over(name, given, self.buffers[name])
            self.output_dtypes[name] = given.dtype

    def finish(self) -> None:
        self.values, self.results, self.state = {}, {}, None
        if self.on_gpu and torch.cuda.memory_reserved() > KEPT_CACHE_BYTES:
            torch.cuda.empty_cache()

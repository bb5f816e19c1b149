"""Sees the calls that `capture` saves, and gives each a file."""

import inspect
import itertools
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ._capture import CaptureWarning
from ._functional import FUNCTIONS
from ._kernel import Kernel
from ._launch import as_tensor, by_name
from ._library import Call
from ._recording import Arguments, Recording
from ._signature import Signature


def _input(name: str, value: Any) -> torch.Tensor:
    return as_tensor(name, value) if isinstance(value, np.ndarray) else torch.as_tensor(value)


def _kernel_arguments(
    kernel: Kernel, signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Arguments:
    bound = inspect.signature(kernel.function).bind(*args, **kwargs)
    bound.apply_defaults()
    given = {**kwargs, **bound.arguments}
    names = signature.named("input") + (signature.named("upstream") if kernel.fused else [])
    tensors = {name: _input(name, given[name]) for name in names if given.get(name) is not None}
    params = [name for name in signature.params if name not in tensors and given.get(name) is not None]
    return Arguments(tensors, {name: given[name] for name in params})


def _only_traced() -> bool:
    """Whether the call is being recorded into a CUDA graph, and so has no values yet."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


class Recorder(torch.overrides.TorchFunctionMode):
    def __init__(self, folder: Path, limit: int, ops: Sequence[str] | None, plugins: Sequence[str]) -> None:
        super().__init__()
        self.folder, self.limit, self.ops, self.plugins = folder, limit, ops, plugins
        self.files: list[Path] = []
        self.counts: Counter[str] = Counter()
        self.complaints: set[str] = set()
        self.thread = threading.local()

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling() or func not in FUNCTIONS:
            return func(*args, **kwargs)
        op, translate = FUNCTIONS[func]
        labels = {"ulpgate.kernel": f"torch.nn.functional.{op}"}
        return self._record(op, partial(func, *args, **kwargs), lambda _: translate(*args, **kwargs), labels)

    def intercept(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_compiling():
            return kernel.function(*args, **kwargs)
        labels = {"ulpgate.kernel": kernel.name} | ({"ulpgate.contract": kernel.contract} if kernel.contract else {})
        translate = partial(_kernel_arguments, kernel, args=args, kwargs=kwargs)
        return self._record(kernel.op, partial(kernel.function, *args, **kwargs), translate, labels, kernel.fused)

    def _record(
        self,
        op: str,
        run: Callable[[], Any],
        translate: Callable[[Signature], Arguments],
        labels: Mapping[str, str],
        fused: bool = False,
    ) -> Any:
        wanted = self.counts[op] < self.limit and (self.ops is None or op in self.ops)
        if not wanted or getattr(self.thread, "in_call", False) or _only_traced():
            return run()
        recording = None
        with self._excused(f"a call of {op} was not captured"):
            signature = Signature(op, self.plugins)
            recording = Recording(signature, translate(signature), labels)
        self.thread.in_call = True  # a kernel that is built on torch.nn.functional is one call, not two
        try:
            returned = run()
        finally:
            self.thread.in_call = False
        if recording:
            with self._excused(f"a call of {op} was not captured"):
                names = signature.named("output") + (signature.named("gradient") if fused else [])
                outputs = by_name(returned, names, recording.call.absent())
                recording.take_outputs(outputs)
                path = self._save_new(recording.call)
                if not fused:
                    recording.follow_backward(outputs, partial(self._save_again, path))
        return returned

    def _save_new(self, call: Call) -> Path:
        """Under the first free number: earlier captures stay, and the ranks of a job can share a folder."""
        for number in itertools.count():
            path = self.folder / f"{call.op}-{number:03}.safetensors"
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                continue
            break
        try:
            call.save(path)
        except BaseException:
            path.unlink()
            raise
        self.files.append(path)
        self.counts[call.op] += 1
        return path

    def _save_again(self, path: Path, recording: Recording) -> None:
        with self._excused(f"{path} has no gradients"):
            recording.take_gradients().save(path)

    @contextmanager
    def _excused(self, what: str) -> Iterator[None]:
        """Whatever goes wrong here, the training goes on."""
        try:
            yield
        except Exception as error:
            complaint = f"{what}: {error}"
            if complaint not in self.complaints:
                self.complaints.add(complaint)
                warnings.warn(complaint, CaptureWarning, stacklevel=1)

"""The steps of a training run: recorded from anyone's loop, or read from a train's results."""

import ctypes
import fnmatch
import json
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TextIO

from ._load import load
from ._native import library

HDF5_SIGNATURE = b"\x89HDF"


@dataclass(frozen=True)
class Gradient:
    norm: float
    digest: str  # of its bits


@dataclass(frozen=True)
class Step:
    """As in the table `steps` of a run's file. What was not measured is NaN, or -1."""

    number: int
    loss: float
    time_ns: float
    peak_bytes: int
    gradients: dict[str, Gradient]  # in the order of the forward

    @property
    def gradient_norm(self) -> float:
        return math.hypot(*(gradient.norm for gradient in self.gradients.values()))


def _measure(name: str, value: object) -> Gradient:
    from ._arrays import to_host

    array, norm, digest = to_host(name, value), ctypes.c_double(), ctypes.c_uint64()
    data, count = ctypes.c_void_p(array.bits.ctypes.data), ctypes.c_int64(array.bits.size)
    library().ug_py_measure(data, count, array.dtype.encode(), ctypes.byref(norm), ctypes.byref(digest))
    return Gradient(norm.value, f"{digest.value:016x}")


def _named(gradients: Any) -> Mapping[str, object]:
    if isinstance(gradients, Mapping):
        return gradients
    if not hasattr(gradients, "named_parameters"):
        raise TypeError(f"pass a PyTorch module, or a dict of gradients by name, not {type(gradients).__name__}")
    found = {name: weight.grad for name, weight in gradients.named_parameters() if weight.grad is not None}
    if not found:
        raise ValueError("the module has no gradients: record a step after backward() and before zero_grad()")
    return found


def _cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


class SeriesWriter:
    def __init__(self, file: TextIO) -> None:
        self._file, self._count = file, 0
        self._restart()

    def _restart(self) -> None:
        if cuda := _cuda():
            cuda.synchronize()
            cuda.reset_peak_memory_stats()
        self._start_ns = time.perf_counter_ns()

    def step(self, loss: Any, gradients: Any) -> Step:
        """Call it once a step, after the backward, with a PyTorch module or a dict of any framework's arrays."""
        if cuda := _cuda():
            cuda.synchronize()
        time_ns, peak_bytes = time.perf_counter_ns() - self._start_ns, cuda.max_memory_allocated() if cuda else -1
        measured = {name: _measure(name, value) for name, value in _named(gradients).items()}
        value = float(loss.item() if hasattr(loss, "item") else loss)
        step = Step(self._count + 1, value, time_ns, peak_bytes, measured)
        print(json.dumps(asdict(step)), file=self._file, flush=True)
        self._count += 1
        self._restart()
        return step


@contextmanager
def record(path: str | os.PathLike[str], *, replace: bool = False) -> Iterator[SeriesWriter]:
    """Writes a line of JSON for each `step`, at once, so a run that dies keeps what it had.

    Args:
        path: a new file.
        replace: allows one that exists.
    """
    if Path(path).exists() and not replace:
        raise FileExistsError(f"{path} exists, and may be a run to compare with; pass replace=True to write over it")
    with open(path, "w", encoding="utf-8") as file:
        yield SeriesWriter(file)


def _read_recorded(path: Path) -> list[Step]:
    steps = []
    lines = path.read_bytes().split(b"\n")[:-1]  # what follows the last newline was torn by a kill
    for number, line in enumerate(lines, 1):
        try:
            fields = json.loads(line)
            fields["gradients"] = {name: Gradient(**figures) for name, figures in fields["gradients"].items()}
            steps.append(Step(**fields))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"{path}:{number} is not a step that ulpgate.record wrote") from error
    return steps


def _read_stored(path: Path, variant: str) -> list[Step]:
    tables = load(path)
    steps, gradients, ids = tables.get("steps", {"result": ()}), tables.get("gradients", {}), tables["results"]["id"]
    trained = sorted(set(steps["result"]))
    chosen = [i for i in trained if fnmatch.fnmatchcase(ids[i], variant) or ids[i].endswith(f"/{variant}")]
    if len(chosen) != 1:
        choices = ", ".join(ids[i] for i in chosen or trained) or "none"
        raise ValueError(f"'{variant}' must name one variant that trained in {path}; it has {choices}")
    found = {}
    for row in (row for row, result in enumerate(steps["result"]) if result == chosen[0]):
        number, loss, time_ns, peak = (steps[key][row].item() for key in ("number", "loss", "time_ns", "peak_bytes"))
        found[row] = Step(number, loss, time_ns, peak, {})
    for row, tensor, norm, digest in zip(
        *(gradients[key] for key in ("step", "tensor", "norm", "digest")), strict=True
    ):
        if row in found:
            found[row].gradients[tensor] = Gradient(float(norm), digest)
    return list(found.values())


def series(path: str | os.PathLike[str], variant: str = "*") -> list[Step]:
    """The steps in a file of `record`; or in a run's file, those of one variant, by its name or a glob on its id."""
    with open(path, "rb") as file:
        stored = file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE
    return _read_stored(Path(path), variant) if stored else _read_recorded(Path(path))

"""Finds the first step and tensor at which two training runs part."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ._series import Step, series

GAP_FACTOR = 3  # as in a train's own test

Run = Sequence[Step] | str | os.PathLike[str]


@dataclass(frozen=True)
class Parting:
    step: int
    tensor: str  # "loss", or the weight whose gradient it is
    why: str

    def __str__(self) -> str:
        return f"the runs part at step {self.step}, in {self.tensor}: {self.why}"


def _steps_of(run: Run) -> Sequence[Step]:
    steps = series(run) if isinstance(run, str | os.PathLike) else run
    if not steps:
        raise ValueError(f"{run if steps is not run else 'a run'} has no steps")
    return steps


def _gap(a: float, b: float, *, relative: bool) -> float:
    """Infinite, unless both are finite or they are the same."""
    if a == b or (math.isnan(a) and math.isnan(b)):
        return 0
    gap = abs(a - b) / (max(a, b) if relative else 1)
    return gap if math.isfinite(gap) else math.inf


def _gaps(a: Step, b: Step) -> Iterator[tuple[str | None, float]]:
    """In the order in which they were made: the loss, as None, and then the gradients from the last to the first."""
    yield None, _gap(a.loss, b.loss, relative=False)
    for name in reversed(a.gradients | b.gradients):
        both = name in a.gradients and name in b.gradients
        yield name, _gap(a.gradients[name].norm, b.gradients[name].norm, relative=True) if both else math.inf


def _limits(first: Sequence[Step], envelope: Iterable[Run]) -> dict[str | None, float]:
    limits: dict[str | None, float] = {}
    for run in map(_steps_of, envelope):
        if len(run) < len(first):
            raise ValueError(f"a run of the envelope has {len(run)} steps, but needs {len(first)}")
        for a, b in zip(first, run, strict=False):
            for name, gap in _gaps(a, b):
                if math.isinf(gap):
                    raise ValueError(f"at step {b.number}, a run of the envelope has no finite {name or 'loss'}")
                limits[name] = max(limits.get(name, 0), GAP_FACTOR * gap)
    return limits


def _describe(a: Step, b: Step, name: str | None) -> str:
    if name is None:
        return f"it is {a.loss!r} and {b.loss!r}"
    if name not in a.gradients or name not in b.gradients:
        return f"only the {'first' if name in a.gradients else 'second'} run has its gradient"
    norms = a.gradients[name].norm, b.gradients[name].norm
    if not _gap(*norms, relative=True):
        return f"its gradient has the same norm, {norms[0]:.9g}, and other bits"
    return f"its gradient's norm is {norms[0]:.9g} and {norms[1]:.9g}"


def first_parting(first: Run, second: Run, *, envelope: Iterable[Run] = ()) -> Parting | None:
    """None if the runs agree at every step. Within a step, the loss comes first, and then the backward's order.

    Args:
        first, second: files of `record`, or what `series` returns.
        envelope: correct runs that differ from the first only in rounding. With none, any changed bit is a parting.
            With some, a gap must pass 3 times their widest, in the loss or in a gradient's norm.
    """
    ours, theirs = _steps_of(first), _steps_of(second)
    limits = _limits(ours, envelope)
    for a, b in zip(ours, theirs, strict=False):
        for name, gap in _gaps(a, b):
            limit = limits.get(name, 0)
            if gap > limit or (name and not limits and a.gradients[name].digest != b.gradients[name].digest):
                shown = f"{limit:.2%}" if name else f"{limit:.3g}"
                beyond = f", a gap beyond the limit of {shown}" if limits else ""
                return Parting(a.number, name or "loss", _describe(a, b, name) + beyond)
    if len(ours) == len(theirs):
        return None
    shorter = "first" if len(ours) < len(theirs) else "second"
    return Parting(min(len(ours), len(theirs)) + 1, "loss", f"the {shorter} run has ended")

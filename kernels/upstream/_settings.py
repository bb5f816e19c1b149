"""Settings that the whole worker shares. An adapter changes them for its own case alone: later kernels' verdicts, and
Inductor's cache keys, would otherwise depend on the order of the cases."""

from collections.abc import Callable, Iterable
from typing import Any

from _lazy import load
from ulpgate import Case


def override(case: Case, owner: Any, **settings: Any) -> None:
    for name, value in settings.items():
        if (old := getattr(owner, name)) != value:
            setattr(owner, name, value)
            case.cleanup.callback(setattr, owner, name, old)


def without_tf32(case: Case, library: Any) -> None:
    """Setting `allow_tf32` also sets the newer `fp32_precision`, and setting it back does not restore that."""
    op = getattr(library, "conv", library)
    if hasattr(op, "fp32_precision"):
        case.cleanup.callback(setattr, op, "fp32_precision", op.fp32_precision)
    try:
        override(case, library, allow_tf32=False)
    except RuntimeError:  # someone has set `fp32_precision`, and PyTorch does not mix the two
        op.fp32_precision = "ieee"


def sum_in_f32(case: Case) -> None:
    """By default PyTorch lets cuBLAS keep the parts of a split sum in T, which no contract admits."""
    matmul = load("torch.backends.cuda", "matmul")
    without_tf32(case, matmul)
    override(case, matmul, allow_bf16_reduced_precision_reduction=False, allow_fp16_reduced_precision_reduction=False)


def strict_loader(module: str, name: str) -> Callable[[Case], Any]:
    """A `prepare` that keeps PyTorch's products in f32, and whose state is the upstream callable."""

    def prepare(case: Case) -> Any:
        sum_in_f32(case)
        return load(module, name)

    return prepare


def tune_only_if_timed(case: Case, tuners: Iterable[Any]) -> None:
    """In an untimed case, each of these autotuners of Triton's takes its first configuration."""
    if not case.timed:
        for tuner in tuners:
            override(case, tuner, configs=tuner.configs[:1])

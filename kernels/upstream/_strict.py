"""Imports for adapters that multiply matrices."""

from collections.abc import Callable
from typing import Any

from _lazy import load
from ulpgate import Case


def strict_loader(module: str, name: str) -> Callable[[Case], Any]:
    """A `prepare` that keeps PyTorch's products in f32, and whose state is the upstream callable."""

    def prepare(case: Case) -> Any:
        load("_products", "sum_in_f32")()
        return load(module, name)

    return prepare

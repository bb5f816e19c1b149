"""Imports that wait for a case, so that an absent package skips its own results and no others."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from ulpgate import Case


def load(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def loader(module: str, name: str) -> Callable[[Case], Any]:
    """A `prepare` whose state is the upstream callable."""
    return lambda case: load(module, name)

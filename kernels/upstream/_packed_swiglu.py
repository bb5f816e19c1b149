"""For gated kernels that take gate and up as the two halves of one tensor, as one projection leaves them."""

from typing import Any

from _lazy import load
from ulpgate import Case


def untimed_only(case: Case) -> bool | str:
    return not case.timed or "it takes gate and up in one tensor, and joining them would be timed with it"


def pack(gate: Any, up: Any) -> Any:
    return load("torch", "cat")((gate, up), -1)

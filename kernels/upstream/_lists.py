"""adamw's flat tensors as the lists that optimizers take."""

from typing import Any

from ulpgate import Case


def as_lists(sizes: Any, *flat: Any) -> list[list[Any]]:
    """Views, so a tensor that follows one of odd size is misaligned, as it is in a flat parameter buffer."""
    if sizes is None:
        return [[tensor] for tensor in flat]
    lengths = sizes.tolist()
    return [list(tensor.split(lengths)) for tensor in flat]


def grad_dtype(case: Case) -> str:
    return str(case.dtype if case.grad_dtype == "T" else case.grad_dtype)

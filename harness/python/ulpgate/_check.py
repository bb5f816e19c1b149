"""Judges arrays in memory, as `ulpgate check` judges a file."""

import warnings
from typing import Literal

from ._plugins import Plugins, plugin_paths
from ._result import Result, result_from

Oracle = Literal["auto", "mpfr", "fast", "whole"]

_MOST_THREADS = 1024


class BudgetWarning(UserWarning):
    """Something is doubtful about a result, though it does not change the verdict."""


def check(
    op: str,
    /,
    *,
    contract: str | None = None,
    oracle: Oracle = "auto",
    threads: int | None = None,
    plugins: Plugins = (),
    **tensors_and_params: object,
) -> Result:
    """Judges a kernel's outputs against the exact answer for its inputs.

    Tensors and params go by the names that `ulpgate describe OP` gives. Outputs that are left out are not judged.
    `contract` says where the kernel may round; `plugins` are shared libraries that bring more ops.
    Bad input raises TypeError or ValueError. A failure raises nothing: the result is then false.
    """
    from ._signature import Signature

    __tracebackhide__ = True
    for name, word in (("op", op), ("contract", contract or ""), ("oracle", oracle)):
        if not isinstance(word, str):
            raise TypeError(f"{name} takes a name, not {type(word).__name__}")
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MOST_THREADS):
        raise ValueError(f"threads must be an integer from 1 to {_MOST_THREADS}, not {threads!r}")
    call = Signature(op, plugin_paths(plugins)).bind(tensors_and_params)
    return result_from(call.check(contract or "", oracle, threads or 0))


def assert_within_budget(
    op: str,
    /,
    *,
    contract: str | None = None,
    oracle: Oracle = "auto",
    threads: int | None = None,
    plugins: Plugins = (),
    **tensors_and_params: object,
) -> Result:
    """Like `check`, but raises AssertionError unless the verdict is "pass", and issues warnings as BudgetWarning."""
    __tracebackhide__ = True
    result = check(op, contract=contract, oracle=oracle, threads=threads, plugins=plugins, **tensors_and_params)
    if not result:
        raise AssertionError(str(result))
    for warning in result.warnings:
        warnings.warn(f"{result.id}: {warning}", BudgetWarning, stacklevel=2)
    return result

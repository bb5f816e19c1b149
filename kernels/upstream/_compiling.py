"""torch.compile for a sweep, which meets far more shapes than a model does."""

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from _settings import override
from torch.fx.experimental import _config as shape_config
from ulpgate import Case

Formula = Callable[..., Any]

RECOMPILE_LIMIT = 4096
LONG_ROW = 256


def ready_dynamo(case: Case) -> None:
    """Past its recompile limit Dynamo runs eagerly, and after a second shape it compiles for dynamic ones."""
    override(case, torch._dynamo.config, recompile_limit=RECOMPILE_LIMIT, accumulated_recompile_limit=RECOMPILE_LIMIT)
    if case.timed:
        torch._dynamo.reset()


def by_row_length(formula: Formula, first: torch.Tensor, *rest: Any) -> Any:
    """The branch is a guard. Inductor sizes its tiles for the first shape that it sees, and tiles made for a row of 2
    would sum a vocabulary almost serially: verdicts would then depend on the order of the cases."""
    if first.shape[-1] < LONG_ROW:
        return formula(first, *rest)
    return formula(first, *rest)


def compiled_for_shape(formula: Formula, case: Case, **options: Any) -> Formula:
    """Also for untimed cases of formulas that reshape much, which take minutes to compile for dynamic shapes."""
    ready_dynamo(case)
    return torch.compile(formula, fullgraph=True, dynamic=False, options=options)


def compiled(formula: Formula, case: Case, **options: Any) -> Formula:
    """For a timed case, code for that very shape. Otherwise code that many shapes share."""
    if case.timed:
        return compiled_for_shape(formula, case, **options)
    ready_dynamo(case)
    shared = torch.compile(by_row_length, fullgraph=True, dynamic=True, options=options)

    def call(*arguments: Any) -> Any:
        # Params are constants, as in a model. Two sizes that happen to be equal must not be taken for one.
        with (
            torch._dynamo.config.patch(specialize_float=True, specialize_int=True),
            shape_config.patch(use_duck_shape=False),  # type: ignore[attr-defined]
        ):
            return shared(formula, *arguments)

    return call

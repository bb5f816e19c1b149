"""What `check` gives. The fields are columns of the tables `results` and `outputs`, in docs/format.md."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal


@dataclass(frozen=True)
class Output:
    """The figures of one output tensor. Ulps are those of `dtype`."""

    dtype: str
    elements: int
    judged: int  # the rest are void, or unsampled
    unsampled: int  # left out of a huge product's sample
    failed: int
    budget_used: float  # 0 is correctly rounded, above 1 fails
    spread_used: float  # NaN where the test does not apply
    max_ulps: float
    rms_ulps: float
    bias_ulps: float  # positive away from zero
    share_rounded: float
    worst_index: tuple[int, ...]  # with the batch axes folded into the first
    worst_stored: float
    worst_exact: float
    worst_budget: float
    digest: str
    norm_error: float = math.nan  # under the statistical test, as a share of the exact output's norm
    norm_allowed: float = math.nan
    measures: Mapping[str, float] = field(default_factory=dict)  # a quantizer's snr in dB, saturated and flushed


@dataclass(frozen=True, repr=False)
class Result:
    """A verdict with its figures. It is true only if the verdict is "pass", and prints as `ulpgate check` does."""

    id: str
    verdict: Literal["pass", "fail", "undecided"]
    reason: str  # a line for each cause; empty for a pass
    warnings: tuple[str, ...]
    admitted_by: tuple[str, ...]  # for a failure: the contracts that would pass it
    contract: str
    engine: str
    budget_used: float
    spread_used: float
    coverage: float
    outputs: Mapping[str, Output]
    text: str

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.id}, budget used {self.budget_used:.3g}>"


def _number(value: float | str | None) -> float:
    """JSON has null for NaN, and text for the infinities."""
    return math.nan if value is None else float(value)


def _columns(kind: type[Output | Result], record: Mapping[str, Any]) -> dict[str, Any]:
    return {f.name: _number(record[f.name]) if f.type is float else record[f.name] for f in fields(kind)}


def _output_from(record: Mapping[str, Any], measures: Iterable[Mapping[str, Any]]) -> Output:
    own = {measure["name"]: _number(measure["value"]) for measure in measures if measure["tensor"] == record["tensor"]}
    columns = _columns(Output, {**record, "measures": own})
    columns["worst_index"] = tuple(json.loads(record["worst_index"] or "[]"))
    return Output(**columns)


def result_from(record: Mapping[str, Any]) -> Result:
    parsed = {
        "warnings": tuple(record["warnings"].splitlines()),
        "admitted_by": tuple(name for name in record["admitted_by"].split() if name != "none"),
        "outputs": {output["tensor"]: _output_from(output, record["measures"]) for output in record["outputs"]},
        "text": record["text"].rstrip("\n"),
    }
    return Result(**_columns(Result, record) | parsed)

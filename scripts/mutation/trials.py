"""Runs suites on the mutated build, an op and a dtype at a time, and says what became of each mutant."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LOG_BYTES, REACHED, NOT_A_FLOAT = 1 << 16, 1, 2  # as in switch.h
WIDER = str(Path(__file__).with_name("wider.lua"))

CAUGHT = "caught"
MISSED = "missed"  # `edges` passes it, and the wider cases reject it
IN_BUDGET = "within budget"  # it changes bits, and nothing rejects it
NO_CHANGE = "no change"
NOT_RUN = "never run"


@dataclass(frozen=True)
class Part:
    """The cases of one op and dtype in a suite, and what they gave with no mutant on."""

    suite: str
    op: str
    dtype: str
    seconds: float
    digests: dict[str, str]
    log: bytes


@dataclass(frozen=True)
class Fate:
    outcome: str
    result: str = ""  # the id that rejects it, or the first whose bits change
    checks: str = ""


def run(program: Path, suite: str, op: str, dtype: str, **switches: str) -> list[dict[str, Any]]:
    command = [str(program), "run", suite, "--filter", f"{op}/{dtype}/*", "--backend", "host", "--oracle", "fast"]
    command += ["--threads", "1", "--timeout", "20", "--fail-fast", "--format", "json"]
    done = subprocess.run(command, env={**os.environ, "MUTANT_FORMAT": dtype, **switches}, capture_output=True)
    if not done.stdout:
        sys.exit(f"mutate: {' '.join(command)} with {switches}: {done.stderr.decode()[-2000:]}")
    results: list[dict[str, Any]] = json.loads(done.stdout)["results"]
    return results


def digests_of(results: list[dict[str, Any]]) -> dict[str, str]:
    return {r["id"]: " ".join([r["verdict"], *(output["digest"] for output in r["outputs"])]) for r in results}


def parts_of(program: Path, suite: str, ops: list[str]) -> list[tuple[str, str, str]]:
    listed = subprocess.run([program, "list", "cases", suite, "--backend", "host"], stdout=subprocess.PIPE, check=True)
    pairs = {(id.split("/")[0], id.split("/")[1]) for id in listed.stdout.decode().split()}
    return [(suite, op, dtype) for op, dtype in sorted(pairs) if op in ops or not ops]


def survey(program: Path, suite: str, op: str, dtype: str) -> Part:
    with tempfile.NamedTemporaryFile() as log:
        log.truncate(LOG_BYTES)
        start = time.monotonic()
        results = run(program, suite, op, dtype, MUTANT_LOG=log.name)
        for result in results:
            if result["verdict"] not in ("pass", "skipped"):
                sys.exit(f"mutate: with no mutant on, {result['id']} is {result['verdict']}: {result['reason']}")
        return Part(suite, op, dtype, time.monotonic() - start, digests_of(results), Path(log.name).read_bytes())


def is_void(number: int, parts: Iterable[Part]) -> bool:
    """It was to narrow a sum, which turns out to be of integers."""
    return max(part.log[number] for part in parts) == NOT_A_FLOAT and all(p.log[number] != REACHED for p in parts)


def fate_of(program: Path, number: int, parts: list[Part]) -> Fate:
    fate = Fate(NOT_RUN)
    reaching = [part for part in parts if part.log[number] == REACHED]
    for part in sorted(reaching, key=lambda part: (part.suite == WIDER, part.seconds)):
        results = run(program, part.suite, part.op, part.dtype, MUTANT=str(number))
        for result in results:
            if result["verdict"] in ("fail", "crash", "timeout"):
                return Fate(MISSED if part.suite == WIDER else CAUGHT, result["id"], result["failed_checks"])
        changed = [id for id, digests in digests_of(results).items() if digests != part.digests[id]]
        if fate.outcome != IN_BUDGET:
            fate = Fate(IN_BUDGET, changed[0]) if changed else Fate(NO_CHANGE)
    return fate

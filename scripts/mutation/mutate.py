#!/usr/bin/env python3
"""Makes small mistakes in the portable kernels, one at a time, and counts those that `edges` rejects on the host.

It prints Markdown. The exit status is 1 if under 95% of the mutants that change a result are caught, or if a survivor
has no reason in survivors.txt.
"""

import argparse
import json
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from building import ROOT, build
from sites import Mutant, sample
from trials import CAUGHT, IN_BUDGET, MISSED, NO_CHANGE, NOT_RUN, WIDER, Fate, fate_of, is_void, parts_of, survey

LEAST_SHARE = 0.95
CHANGING = CAUGHT, IN_BUDGET, MISSED
OUTCOMES = *CHANGING, NO_CHANGE, NOT_RUN
Fates = dict[Mutant, Fate]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def read_reasons() -> dict[str, str]:
    lines = Path(__file__).with_name("survivors.txt").read_text().splitlines()
    entries = (line.split(": ", 1) for line in lines if line and not line.startswith("#"))
    return {name: reason for names, reason in entries for name in names.split()}


def try_all(options: argparse.Namespace) -> Fates:
    mutants = dict(enumerate(sample(ROOT / "kernels", options.per_kind, options.seed)))
    say(f"building {len(mutants)} mutants in {options.folder}")
    program, mutants = build(options.folder, mutants)
    journal = options.folder / "fates.jsonl"
    earlier = map(json.loads, journal.read_text().splitlines() if options.keep and journal.exists() else [])
    kept = {entry.pop("name"): Fate(**entry) for entry in earlier}
    kept = {name: fate for name, fate in kept.items() if fate.outcome in options.keep}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool, journal.open("a" if options.keep else "w") as out:
        say(f"{len(mutants)} compile; running the suites with none on")
        wanted = [part for suite in ("edges", WIDER) for part in parts_of(program, suite, options.op)]
        parts = list(pool.map(lambda part: survey(program, *part), wanted))
        mutants = {number: mutant for number, mutant in mutants.items() if not is_void(number, parts)}

        def try_one(number: int) -> Fate:
            mutant = mutants[number]
            if mutant.name in kept:
                return kept[mutant.name]
            fate = fate_of(program, number, parts)
            print(json.dumps({"name": mutant.name, **asdict(fate)}) + "\n", end="", file=out, flush=True)
            say(f"{number} {mutant.name} {fate.outcome}: {mutant.place}: {mutant.change.words} {fate.result}")
            return fate

        fates = dict(zip(mutants.values(), pool.map(try_one, mutants), strict=True))
    return {mutant: fate for mutant, fate in fates.items() if fate.outcome != NOT_RUN or not options.op}


def row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def count_row(title: str, fates: list[Fate]) -> str:
    counts = Counter(fate.outcome for fate in fates)
    return row(title, len(fates), *(counts[outcome] for outcome in OUTCOMES))


def report(fates: Fates, reasons: dict[str, str]) -> bool:
    counts = Counter(fate.outcome for fate in fates.values())
    changing = sum(counts[outcome] for outcome in CHANGING)
    share = counts[CAUGHT] / max(changing, 1)
    print(f"**`edges` catches {counts[CAUGHT]} of the {changing} mutants that change a result: {share:.1%}**\n")
    print(row("kind", "mutants", *OUTCOMES), row("---", *["---:"] * (1 + len(OUTCOMES))), sep="\n")
    for kind in sorted({mutant.change.kind for mutant in fates}):
        print(count_row(kind, [fate for mutant, fate in fates.items() if mutant.change.kind == kind]))
    print(count_row("all", list(fates.values())))
    checks = Counter(check for fate in fates.values() if fate.outcome == CAUGHT for check in fate.checks.split())
    print("\nChecks that the first rejection failed:", ", ".join(f"{c} {n}" for c, n in checks.most_common()) + ".")
    for outcome in MISSED, IN_BUDGET, NO_CHANGE, NOT_RUN:
        if counts[outcome]:
            print(f"\n### {outcome.capitalize()}\n")
            print(row("name", "place", "line", "mutation", "reason"), row(*["---"] * 5), sep="\n")
        for mutant in (mutant for mutant, fate in fates.items() if fate.outcome == outcome):
            reason = reasons.get(mutant.name, "**none is given**")
            print(row(mutant.name, mutant.place, f"`{mutant.source}`", f"`{mutant.change.words}`", reason))
    return share >= LEAST_SHARE and all(fate.outcome == CAUGHT or m.name in reasons for m, fate in fates.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-kind", type=int, default=260, help="the most mutants of each of the six kinds")
    parser.add_argument("--seed", type=int, default=0, help="of the choice of mutants")
    parser.add_argument("--op", action="append", default=[], help="run only this op's cases; may be repeated")
    parser.add_argument("--folder", type=lambda path: Path(path).resolve(), default=ROOT / "build-mutants")
    parser.add_argument("--keep", action="append", default=[], choices=OUTCOMES, help="earlier fates not to try again")
    return 0 if report(try_all(parser.parse_args()), read_reasons()) else 1


if __name__ == "__main__":
    sys.exit(main())

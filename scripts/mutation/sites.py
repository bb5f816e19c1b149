"""Finds the places in the portable kernels where a mistake can be made, and writes a switch into each.

Every mutant only inserts text, so that many fit on one line, and none changes anything while it is off. The patterns
rely on clang-format's spacing.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SHARED = {"simt/numbers.h", "simt/span.h", "simt/team.h"}  # the rest of simt/ is the emulator's side
NOT_CODE = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^#.*?$', re.DOTALL | re.MULTILINE)
COMPILE_TIME = re.compile(r"\b(constexpr|static_assert|template|using|enum|alignas|decltype|operator)\b")
ARRAY = re.compile(r"\s*(?!return|else)(const )?[\w:]+(<.*>)? \*?\w+\[|.*\(&\w+\)\[")
FLOAT = re.compile(r"(?<![\w.])(0x[\da-f.]+p-?\d+|\d+\.\d*(e-?\d+)?)f\b")


@dataclass(frozen=True)
class Change:
    kind: str
    words: str
    start: int
    before: str  # inserted at `start`; {} is the mutant's number
    end: int = 0
    after: str = ""


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    source: str
    change: Change
    name: str  # stays the same while its line does

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def closing(line: str, opening: int) -> int | None:
    depth = 0
    for at in range(opening, len(line)):
        depth += (line[at] in "([{") - (line[at] in ")]}")
        if depth == 0:
            return at
    return None


def has_comma(text: str) -> bool:
    while (inner := re.sub(r"\([^()]*\)|\{[^{}]*\}", "", text)) != text:
        text = inner
    return "," in text


def indices(line: str) -> Iterator[Change]:
    for found in [] if ARRAY.match(line) else re.finditer(r"(?<=[\w\])])\[", line):
        index = line[found.start() : (closing(line, found.start()) or len(line)) + 1]
        yield Change("index", f"{index} is one more", found.end(), "mutation::on({}) + ")
        yield Change("index", f"{index} is one less", found.end(), "-mutation::on({}) + ")
    for found in re.finditer(r"for \(\w+ (\w+) = ", line):
        yield Change("index", f"{found[1]} starts one later", found.end(), "mutation::on({}) + ")


def tails(line: str) -> Iterator[Change]:
    for found in re.finditer(r" (<=?|>=?) (?=([\w.]+))", line):
        if not FLOAT.match(found[2]):
            yield Change("tail", f"{found[1]} {found[2]} is one less", found.end(), "-mutation::on({}) + ")
            yield Change("tail", f"{found[1]} {found[2]} is one more", found.end(), "mutation::on({}) + ")
    for found in re.finditer(r"\bceil_div\(", line):
        if end := closing(line, found.end() - 1):
            call = line[found.start() : end + 1]
            floor = call.replace("ceil_div", "mutation::floor_div", 1).replace("{", "{{").replace("}", "}}")
            yield Change(
                "tail", f"{call} rounds down", found.start(), f"(mutation::on({{}}) ? {floor} : ", end + 1, ")"
            )


def barriers(line: str) -> Iterator[Change]:
    if found := re.search(r"\bbarrier\(\);", line):
        yield Change("barrier", "it is dropped", found.start(), "mutation::on({}) ? void() : ")


def accumulators(line: str) -> Iterator[Change]:
    if found := re.fullmatch(r"\s*((?!for|if)[\w.\[\]]+) (\+=|-=|= (::)?fmaf\().*(;)\s*", line):
        words = f"{found[1]} is held in 16 bits"
        yield Change("accumulator", words, found.start(1), "mutation::narrow_sum({}, ", found.start(4), ")")


def constants(line: str) -> Iterator[Change]:
    for found in FLOAT.finditer(line):
        if found[0] != "0.0f":
            before = "(mutation::on({}) ? 1.002f * " + found[0] + " : "
            yield Change("constant", f"{found[0]} is 0.2% larger", found.start(), before, found.end(), ")")
    for found in re.finditer(r" (>>|<<|&|\||%|/|\*|\+|-|==) (0x[\da-f]+|\d+)u?\b(?!\.)", line):
        words = f"{found[1]} {found[2]} is one more"
        yield Change("constant", words, found.start(2), "(mutation::on({}) + ", found.end(), ")")


def roundings(line: str) -> Iterator[Change]:
    for found in re.finditer(r"(?<!> )\b(?:narrow|round_to)(<\w+>)?\((?!float x)", line):
        if end := closing(line, found.end() - 1):
            before = f"mutation::chopped{found[1] or ''}({{}}, "
            yield Change("rounding", "it rounds toward zero", found.end(), before, end, ")")
    value = re.fullmatch(r"\s*(?:const )?float (\w+) = (.*[-+*/(].*);\s*", line)
    if value and not has_comma(value[2]):
        words = f"{value[1]} is rounded to 16 bits"
        yield Change("rounding", words, value.start(2), "mutation::rounded({}, ", value.end(2), ")")


def portable_files(kernels: Path) -> list[str]:
    """Those that the host compiles."""
    names = {path.relative_to(kernels).as_posix() for path in kernels.glob("*/*.cu")}
    found = sorted(name for name in names if not re.search(r"^faulty/|_sm\d+\.", name))
    for name in found:  # it grows on the way
        always = re.sub(r"^#if.*?^#(else|endif)", "", (kernels / name).read_text(), flags=re.DOTALL | re.MULTILINE)
        found += [included for included in re.findall(r'#include "(\w+/.*)"', always) if included not in found]
    return sorted(name for name in found if not name.startswith("simt/") or name in SHARED)


def mutants_of(file: str, text: str) -> Iterator[Mutant]:
    code = NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)
    seen: Counter[str] = Counter()
    for number, (line, source) in enumerate(zip(code.split("\n"), text.split("\n"), strict=True), 1):
        if COMPILE_TIME.search(line):
            continue
        for find in indices, tails, barriers, accumulators, constants, roundings:
            for change in find(line):
                key = f"{file} {line.strip()} {change.words}"
                seen[key] += 1
                name = hashlib.sha256(f"{key} {seen[key]}".encode()).hexdigest()[:8]
                yield Mutant(file, number, source.strip(), change, name)


def sample(kernels: Path, per_kind: int, seed: int) -> list[Mutant]:
    """As many of each kind, so that indices, which are common and easy to catch, do not swamp the rest."""
    every = [mutant for file in portable_files(kernels) for mutant in mutants_of(file, (kernels / file).read_text())]
    taken: Counter[str] = Counter()
    chosen = set()
    for mutant in sorted(every, key=lambda mutant: hashlib.sha256(f"{seed} {mutant.name}".encode()).digest()):
        taken[mutant.change.kind] += 1
        if taken[mutant.change.kind] <= per_kind:
            chosen.add(mutant)
    return [mutant for mutant in every if mutant in chosen]


def with_switches(text: str, numbered: dict[int, Mutant]) -> str:
    lines = text.split("\n")
    insertions = []
    for number, mutant in numbered.items():
        change = mutant.change
        # At one column, a bracket closes before another opens, and the one that encloses more is outside.
        insertions.append((mutant.line, change.start, 1, -change.end, number, change.before.format(number)))
        if change.after:
            insertions.append((mutant.line, change.end, 0, -change.start, -number, change.after))
    for line, column, *_, inserted in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + inserted + lines[line - 1][column:]
    return "\n".join(lines)

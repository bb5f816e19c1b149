"""Checks that includes go one way.

A harness folder may include only those before it in LAYERS. Kernels and references see nothing of the harness but its
public headers, and nothing of each other, so that one mistake cannot be in both.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "include",
    "core",
    "op",
    "oracle",
    "device",
    "worker",
    "suite",
    "store",
    "run",
    "analysis",
    "explain",
    "bisect",
    "cluster",
    "cli",
    "python",
]
SUFFIXES = {".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def part_of(path: Path, root: Path) -> str:
    """'harness/core', 'kernels' or 'references'."""
    folders = path.relative_to(root).parts
    return "/".join(folders[: 2 if folders[0] == "harness" else 1])


def allowed_parts(part: str) -> list[str]:
    order = [f"harness/{layer}" for layer in LAYERS]
    return order[: order.index(part) + 1] if part in order else [part, "harness/include"]


def resolve(name: str, source: Path, root: Path) -> Path | None:
    """The file of ours that an include names, or None for a system header."""
    own = root / source.relative_to(root).parts[0]
    for folder in (source.parent, own, root / "harness/include", root / "harness", root):
        header = (folder / name).resolve()
        if header.is_file() and header.is_relative_to(root):
            return header
    return None


def violations(source: Path, root: Path) -> Iterator[str]:
    part = part_of(source, root)
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        header = resolve(match[1], source, root) if match else None
        if header and part_of(header, root) not in allowed_parts(part):
            yield f"{source.relative_to(root)}:{number}: {part} may not include {header.relative_to(root)}"


def main() -> int:
    root = Path.cwd().resolve()
    sources = [path for top in ("harness", "kernels", "references") for path in sorted((root / top).rglob("*"))]
    found = [text for source in sources if source.suffix in SUFFIXES for text in violations(source, root)]
    for text in found:
        print(text)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

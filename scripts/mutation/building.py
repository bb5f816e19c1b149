"""Builds a copy of the project for the host, with a switch for each mutant in its kernels."""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from sites import Mutant, with_switches

ROOT = Path(__file__).parents[2]
PARTS = "CMakeLists.txt", "cmake", "harness", "references", "kernels", "suites"


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def copy_sources(source: Path, mutants: dict[int, Mutant]) -> None:
    by_file: dict[str, dict[int, Mutant]] = defaultdict(dict)
    for number, mutant in mutants.items():
        by_file[f"kernels/{mutant.file}"][number] = mutant
    for path in (path for part in PARTS for path in (ROOT / part, *(ROOT / part).rglob("*")) if path.is_file()):
        name, content = path.relative_to(ROOT).as_posix(), path.read_bytes()
        if name in by_file:
            content = with_switches(content.decode(), by_file[name]).encode()
        if not name.startswith("kernels/faulty/"):
            write_if_changed(source / name, content)


def build(folder: Path, mutants: dict[int, Mutant]) -> tuple[Path, dict[int, Mutant]]:
    """Gives the program, and the mutants that are in it. Those on a line that does not compile are left out."""
    source, binary = folder / "source", folder / "build"
    flags = f"-O1 -w -I{source / 'kernels'} -include {Path(__file__).with_name('switch.h')}"
    options = ["-DULPGATE_CUDA=OFF", "-DULPGATE_HIP=OFF", f"-DCMAKE_CXX_FLAGS_RELEASE={flags}"]
    options += [f"-DCMAKE_{language}_COMPILER_LAUNCHER=ccache" for language in ("C", "CXX") if shutil.which("ccache")]
    copy_sources(source, mutants)
    configure = ["cmake", "-GNinja", "-S", str(source), "-B", str(binary), *options]
    subprocess.run(configure, check=True, stdout=subprocess.DEVNULL)
    while (done := subprocess.run(["ninja", "-C", binary, "-k", "0"], capture_output=True, text=True)).returncode:
        blamed = set(re.findall(r"kernels/(?:\./)?(\w+/[\w.]+:\d+):\d+: (?:error|  required from)", done.stdout))
        errors = set(re.findall(r"kernels/(?:\./)?(\w+/[\w.]+:\d+):\d+: error", done.stdout))
        broken = [{n for n, mutant in mutants.items() if mutant.place in places} for places in (errors, blamed)]
        if not any(broken):
            sys.exit(f"mutate: the build fails, and no mutant is to blame:\n{done.stdout[-4000:]}")
        mutants = {number: mutant for number, mutant in mutants.items() if number not in (broken[0] or broken[1])}
        copy_sources(source, mutants)
    return binary / "bin/ulpgate", mutants

"""Runs clang-tidy, in parallel, on all the C and host C++ that a build compiles.

usage: tidy.py BUILD_FOLDER [PATH_PREFIX...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The build's flags are GCC's, and clang does not know them all.
CLANG_FLAGS = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument", "-Wno-unused-command-line-argument"]

# From version 21 it leaves out the system's headers, which take two thirds of a C++ file's time.
PROGRAM = shutil.which("clang-tidy-22") or "clang-tidy"


def host_commands(database: Path, prefixes: list[str]) -> dict[str, dict[str, str]]:
    """One command for each source: clang-tidy would otherwise check a file once for each target that has it."""
    wanted = tuple(str(Path(prefix).resolve()) for prefix in prefixes)
    return {
        entry["file"]: entry
        for entry in json.loads(database.read_text(encoding="utf-8"))
        if Path(entry["command"].split()[0]).name != "nvcc" and entry["file"].startswith(wanted)
    }


def tidy(source: str, database_folder: str) -> bool:
    command = [PROGRAM, "--quiet", "--config-file=.clang-tidy", "-p", database_folder, source]
    done = subprocess.run(command + [f"--extra-arg={flag}" for flag in CLANG_FLAGS], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main(build: str, *prefixes: str) -> int:
    database = Path(build) / "compile_commands.json"
    commands = host_commands(database, list(prefixes) or ["/"]) if database.is_file() else {}
    if not commands:
        sys.exit(f"{database} is missing or names none of the sources; scripts/test builds it")
    largest_first = sorted(commands, key=os.path.getsize, reverse=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        (Path(folder) / database.name).write_text(json.dumps(list(commands.values())), encoding="utf-8")
        passed = list(pool.map(lambda source: tidy(source, folder), largest_first))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)

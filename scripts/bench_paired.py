#!/usr/bin/env python3
"""Measures how often paired rounds call a kernel slower than itself, and how often they catch a 3% slowdown.

    scripts/bench_paired.py [BUILD] [--keep FOLDER] [--filter GLOB]

It needs a GPU, and a build with CUDA and the tests. Each of four runs has its own processes and seed.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

RUNS = 4

# 50 kernels against themselves, and 5 against a slowed copy. Those take over 100 us, so that 3% is still 3%.
SUITE = """
local same, slowed = { "portable", "sm90" }, { "slowed" }
local rows = { 64, 256, 1024, 2048, 8192 }
sweep { op = "rms_norm", rows = rows, hidden = { 1024, 4096 }, kernels = same }
sweep { op = "swiglu", rows = rows, width = { 1024, 4096 }, kernels = same }
sweep { op = "cross_entropy", rows = { 16, 64, 256, 1024, 2048 }, vocab = 32000, kernels = same }
sweep { op = "rms_norm", rows = 8192, hidden = { 4096, 7168 }, kernels = slowed }
sweep { op = "swiglu", rows = 8192, width = 4096, kernels = slowed }
sweep { op = "cross_entropy", rows = { 2048, 4096 }, vocab = 32000, kernels = slowed }
"""


def run(build: Path, folder: Path, seed: int, glob: str) -> list[dict[str, Any]]:
    command = [str(build / "bin/ulpgate"), "run", "paired.lua", "--backend", "cuda", "--seed", str(seed)]
    command += ["--plugin", "./slow.so", "--old-plugin", "./quick.so", "--old-plugin", "kernels"]
    command += ["--format", "json", "-o", f"seed{seed}.h5", "--filter", glob]
    env = {**os.environ, "ULPGATE_WRAPPED": str(build / "lib/ulpgate/kernels_cuda.so")}
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
    return [result for result in json.loads(done.stdout)["results"] if result["time_change"]]


def summarise(title: str, results: list[dict[str, Any]]) -> None:
    if not results:
        return
    counts = Counter(result["time_change"] for result in results)
    times = [result["old_time_ns"] / 1e3 for result in results]
    changes = [100 * (result["time_ratio"] - 1) for result in results]
    print(f"{title}: {len(results)} comparisons, of {min(times):.0f} to {max(times):.0f} us")
    print("  " + ", ".join(f"{counts[change]} {change}" for change in ("slower", "faster", "same", "undecided")))
    print(f"  measured changes from {min(changes):+.2f}% to {max(changes):+.2f}%, median {median(changes):+.2f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", nargs="?", default="build", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    parser.add_argument("--filter", default="*", help="of result ids, such as '*/slowed'")
    options = parser.parse_args()
    build = options.build.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "paired.lua").write_text(SUITE)
        for name in ("quick.so", "slow.so"):
            shutil.copy(build / "tests/plugins/slowed_cuda.so", folder / name)
        results = [result for seed in range(RUNS) for result in run(build, folder, seed, options.filter)]
    print(results[0]["device"])
    summarise("A kernel against itself", [result for result in results if result["kernel"] != "slowed"])
    summarise("A kernel slowed by 3%", [result for result in results if result["kernel"] == "slowed"])


if __name__ == "__main__":
    main()

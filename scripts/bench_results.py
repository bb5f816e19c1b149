#!/usr/bin/env python3
"""Times report, compare and merge on 10,000 and on 100,000 results. It needs h5py.

The results are copies of a real timed run's, with their outputs, histograms and samples, each copy for other `rows`.
In the run that is compared with them, every result has other bits and needs more memory, and every other one fails.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np

SUITE = """
sweep { op = "rms_norm", dtype = { "bf16", "f16", "f32" }, rows = 1, hidden = 64, kernels = "portable" }
sweep { op = "swiglu", rows = 1, width = 64, kernels = "portable" }
sweep { op = "cross_entropy", rows = 1, vocab = 64, kernels = "portable" }
"""
PARENTS = {"result": "results", "output": "outputs", "step": "steps"}
COMMANDS = [
    *(f"report base.h5 --format {name}" for name in ("md", "html", "junit", "csv", "json")),
    "report new.h5",
    "compare base.h5 new.h5",
    "merge -o merged.h5 first.h5 second.h5",
]


def repeated(model: Any, table: str, name: str, copies: range) -> Any:
    cells = model[table][name][:]
    if name in ("id", "params", "replay"):
        return np.array([cell.replace(b"rows=1,", b"rows=%d," % (copy + 1)) for copy in copies for cell in cells])
    if name in PARENTS and name == next(iter(model[table])):
        rows = len(next(iter(model[PARENTS[name]].values())))
        return (cells + rows * np.arange(len(copies))[:, None]).ravel()
    cells = np.tile(cells, len(copies))
    return cells * np.random.default_rng(0).uniform(0.9, 1.1, len(cells)) if name.endswith("_ns") else cells


def write_copies(folder: Path, name: str, copies: range, changed: bool = False) -> None:
    with h5py.File(folder / "model.h5") as model, h5py.File(folder / name, "w") as file:
        file.attrs.update(model.attrs)
        for table, columns in model.items():
            if next(iter(columns)) not in PARENTS and table != "results":
                model.copy(table, file)
                continue
            for column in columns:
                cells = repeated(model, table, column, copies)
                if changed and column in ("digest", "peak_bytes"):
                    cells = np.char.upper(cells) if column == "digest" else 2 * cells + (1 << 24)
                if changed and column == "verdict":
                    cells[::2] = b"fail"
                file.create_dataset(f"{table}/{column}", data=cells, compression="gzip", compression_opts=1)


def measure(program: str, folder: Path, command: str) -> tuple[float, float]:
    """Processor seconds, gnuplot's included, and the peak of memory in MiB."""
    process = subprocess.Popen([program, *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"`ulpgate {command}` ended with status {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ulpgate", default=str(Path(__file__).parents[1] / "build/ulpgate"))
    parser.add_argument("--results", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    program = os.path.abspath(arguments.ulpgate)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "suite.lua").write_text(SUITE)
        measure(program, folder, "run suite.lua --backend host -o model.h5")
        with h5py.File(folder / "model.h5") as model:
            each, samples = len(model["results/id"]), len(model["samples/result"])
        for count in arguments.results:
            copies = count // each
            write_copies(folder, "base.h5", range(copies))
            write_copies(folder, "new.h5", range(copies), changed=True)
            write_copies(folder, "first.h5", range(copies // 2))
            write_copies(folder, "second.h5", range(copies // 2, copies))
            print(f"{copies * each} results, {copies * samples} samples")
            for command in COMMANDS:
                seconds, mebibytes = measure(program, folder, command)
                print(f"  {command:40} {seconds:6.2f} s {mebibytes:6.0f} MiB", flush=True)


if __name__ == "__main__":
    main()

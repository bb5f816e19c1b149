#!/usr/bin/env python3
"""Kills `ulpgate run --resume` at random moments, and checks that nothing finished is lost and nothing is left over.

A result is finished once the progress bar has counted it. Each series of kills goes on until a run ends by itself, and
its results must then be those of an unbroken run.
"""

import argparse
import contextlib
import json
import os
import pty
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

SUITE = """
sweep { op = "swiglu", dtype = { "bf16", "f32" }, rows = { 1, 2, 3, 4, 5 }, width = 300, timed = false }
sweep { op = "cross_entropy", rows = { 1, 2 }, vocab = 70, kernels = "portable", timed = false }
known { id = "cross_entropy/*/rows=2,*", reason = "stale, so that the end of the run changes a verdict" }
"""
Results = list[dict[str, Any]]


def require(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(f"kill_runs: {complaint}")


def survivors(folder: Path) -> list[str]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found += [process.name] if (process / "cwd").readlink() == folder else []
    return found


def run_for(program: str, folder: Path, seconds: float) -> tuple[int, int]:
    """Gives the exit status, and how many results the bar last showed."""
    command = [program, "run", "suite.lua", "--backend", "host", "--plugin", "faulty", "-o", "run.h5", "--resume"]
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.kill()
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(screen, 1 << 16):
            shown += piece
    os.close(screen)
    require(process.returncode in (0, 1, -signal.SIGKILL), f"the run failed: {shown[-500:]!r}")
    deadline = time.monotonic() + 10
    while survivors(folder):
        require(time.monotonic() < deadline, f"processes outlived the run: {survivors(folder)}")
        time.sleep(0.005)
    return process.returncode, max(map(int, re.findall(rb"\] (\d+)/", shown)), default=0)


def held(program: str, folder: Path) -> Results:
    """What is on disk. The result file, if it is there, must be whole."""
    results: Results = []
    if (folder / "run.h5").exists():
        done = subprocess.run([program, "report", folder / "run.h5", "--format", "json"], capture_output=True)
        require(done.returncode < 2, done.stderr.decode())
        results = json.loads(done.stdout)["results"]
    journal = folder / "run.h5.journal"
    lines = map(json.loads, journal.read_bytes().split(b"\n")[:-1] if journal.exists() else [])
    return max(results, [line["result"] for line in lines if "result" in line], key=len)


def stamps(results: Results) -> set[tuple[str, int, float]]:
    """A result that was judged again would have another run and time."""
    return {(result["id"], result["run"], result["judge_ns"]) for result in results}


def outcomes(results: Results) -> Results:
    varying = "run", "judge_ns", "worker_ns", "warmup_ns", "sampling_ns"
    return [{name: value for name, value in r.items() if name not in varying} for r in results]


def clear(folder: Path) -> None:
    require(sorted(os.listdir(folder)) == ["run.h5", "suite.lua"], f"files were left: {os.listdir(folder)}")
    (folder / "run.h5").unlink()


def kill_runs(program: str, folder: Path, kills: int, chance: random.Random) -> None:
    (folder / "suite.lua").write_text(SUITE)
    start = time.monotonic()
    wanted_status, _ = run_for(program, folder, 600)
    span, wanted = time.monotonic() - start, held(program, folder)
    moments: Counter[str] = Counter()
    series = 0
    while moments.total() < kills:
        clear(folder)
        before: Results = []
        status = -signal.SIGKILL
        while status == -signal.SIGKILL:
            status, finished = run_for(program, folder, chance.uniform(0, span) if moments.total() < kills else 600)
            now = held(program, folder)
            require(len(now) >= finished, f"{finished} results were finished, and {len(now)} are on disk")
            require(stamps(before) <= stamps(now), "a result was lost, or judged again")
            if status == -signal.SIGKILL:
                moment = "after the last" if len(now) == len(wanted) else "between"
                moments["before the next result" if len(now) == len(before) < len(wanted) else moment] += 1
            before = now
        require((status, outcomes(before)) == (wanted_status, outcomes(wanted)), "it differs from the unbroken run")
        series += 1
    clear(folder)
    print(f"{moments.total()} kills in {series} runs of {len(wanted)} results lost none: {dict(moments)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ulpgate", default=str(Path(__file__).parents[1] / "build/ulpgate"))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = os.path.abspath(arguments.ulpgate)
        kill_runs(program, Path(folder).resolve(), arguments.kills, random.Random(arguments.seed))


if __name__ == "__main__":
    main()

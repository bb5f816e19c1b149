#!/usr/bin/env python3
"""Judges one domino_ce case with each engine, and prints how much faster `fast` is, its MPFR audit included."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path


def judge_seconds(program: str, suite: Path, engine: str) -> tuple[float, int]:
    command = [program, "run", str(suite), "--oracle", engine, "--format", "json"]
    (result,) = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["results"]
    return result["judge_ns"] / 1e9, sum(output["judged"] for output in result["outputs"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ulpgate", default=str(Path(__file__).parents[1] / "build/ulpgate"))
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--vocab", type=int, default=32000)
    arguments = parser.parse_args()
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "case.lua")
        shape = f"rows = {arguments.rows}, vocab = {arguments.vocab}"
        suite.write_text(f'sweep {{ op = "domino_ce", {shape}, kernels = "portable", timed = false }}')
        for engine in "fast", "mpfr":
            seconds[engine], elements = judge_seconds(arguments.ulpgate, suite, engine)
            print(f"{engine}: {elements} elements in {seconds[engine]:.2f} s")
    print(f"fast is {seconds['mpfr'] / seconds['fast']:.0f} times as fast as mpfr")


if __name__ == "__main__":
    main()

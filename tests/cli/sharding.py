"""What the tests of shards, devices and Slurm share: a suite with every kind of verdict, and a run that stalls."""

import os
import subprocess
from contextlib import contextmanager

ROWS = range(1, 17)
SUITE = f"""
sweep {{ op = "rms_norm", dtype = {{ "bf16", "f32" }}, rows = {{ 1, 3 }}, hidden = 70, kernels = "portable" }}
sweep {{ op = "triple", rows = {{ {", ".join(map(str, ROWS))} }}, cols = 3, kernels = "stalls" }}
sweep {{ op = "triple", rows = {{ 1, 2, 3, 4 }}, cols = 5, kernels = {{ "changes_input", "declines", "in_place" }} }}
sweep {{ op = "swiglu", dtype = {{ "bf16", "f16" }}, rows = {{ 1, 2 }}, width = 50, kernels = "portable" }}
known {{ id = "triple/*/rows=[12],cols=5/*/changes_input", reason = "still there" }}
known {{ id = "swiglu/*", reason = "long gone" }}
"""


def arguments(ulpgate, backend="host"):
    return [ulpgate.suite(SUITE), "--backend", backend, "--no-timing", *ulpgate.plugin("misbehaving")]


def outcomes(results):
    """In order, with all that must not depend on how the work was divided."""
    return [
        (r["id"], r["verdict"], r["reason"], r["inputs_digest"], [output["digest"] for output in r["outputs"]])
        for r in results
    ]


def rows_that_stall(results):
    return [int(r["params"].split(",")[0].removeprefix("rows=")) for r in results if r["kernel"] == "stalls"]


def stalling_at(ulpgate, rows):
    """The environment in which `stalls` waits for ever at these rows, while the file `gate` is there."""
    (ulpgate.folder / "gate").touch()
    return {"MISBEHAVING_STOP_AT": str(rows), "MISBEHAVING_GATE": str(ulpgate.folder / "gate")}


@contextmanager
def stalled(ulpgate, rows, *words):
    """Gives the process once a kernel of it waits. The gate is open by then, so the next attempt passes."""
    env = {**os.environ, **stalling_at(ulpgate, rows)}
    command = [ulpgate.program, *map(str, words)]
    with subprocess.Popen(
        command, cwd=ulpgate.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "stalled\n" in iter(process.stderr.readline, "")
            (ulpgate.folder / "gate").unlink()
            yield process
        finally:
            process.kill()

"""Runs the built `ulpgate` as a user would."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("ULPGATE_BUILD", ROOT / "build")).resolve()


class Ulpgate:
    def __init__(self, build, folder):
        self.program, self.plugins, self.folder = build / "bin/ulpgate", build / "tests/plugins", folder

    def __call__(self, *arguments, status=0, env=None, under=None):
        """`under` is a shell command, such as a ulimit, to run first."""
        shell = ["bash", "-c", f'{under} && exec "$@"', "bash"] if under else []
        done = subprocess.run(
            [*shell, self.program, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            timeout=900,
        )
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), (
            done.stdout[-4000:] + done.stderr[-4000:]
        )
        return done

    def results(self, *arguments, **options):
        return json.loads(self(*arguments, "--format", "json", **options).stdout)["results"]

    def suite(self, text, name="suite.lua"):
        (self.folder / name).write_text(text)
        return name

    def plugin(self, name):
        return ["--plugin", self.plugins / f"{name}.so"]

"""Imports the package from the build folder, as `PYTHONPATH=build/lib/ulpgate/python` would."""

import subprocess
import sys

import pytest
from places import BUILD

sys.path.insert(0, str(BUILD / "lib/ulpgate/python"))


@pytest.fixture
def command(tmp_path):
    import ulpgate

    program = ulpgate.prefix() / "bin/ulpgate"

    def run(*arguments, status=0):
        done = subprocess.run([program, *arguments], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run
